/*
 * The kprobe engine where system call tracepoints can be preempted. A task that is preempted in a
 * program shuts every other on its CPU out of that program. A return probe is never preempted, and
 * an fprobe needs neither tracefs nor a reserve of return slots. The context is a struct pt_regs.
 */

static void *(*const current_task)(void) = (void *)CURRENT_TASK_HELPER;
static u64 (*const saved_registers)(void *task) = (void *)TASK_REGS_HELPER;

int on_any_return(void *ctx)
{
	count_run(GUARD_CALLS);
	timed_account(ctx, saved_registers(current_task()), *(s64 *)(ctx + KPROBE_RESULT));
	return 0;
}
