/*
 * The kprobe engine. A system call's wrapper takes the saved user registers as its one argument.
 * That is gone when it returns, so the entry probe keeps it. The context is a struct pt_regs.
 *
 * An entry that outlives its call shows a missed return. The kernel's own count is no use: on 5.10
 * it also rises whenever a probe's read faults.
 */

BPF_HASH(in_flight, u32, u64, MAX_IN_FLIGHT);

int on_call(void *ctx)
{
	u64 regs = *(u64 *)(ctx + KPROBE_ARG0);
	u64 ids = bpf_get_current_pid_tgid();
	u32 thread = ids;

	if (!current_process(ids >> 32, true) || !in_flight.insert(&thread, &regs))
		return 0;
	/* The thread's last return was missed, or the table is full. */
	drop(DROP_MISSED_CALLS, 1);
	in_flight.update(&thread, &regs);
	return 0;
}

int on_return(void *ctx)
{
	u32 thread = bpf_get_current_pid_tgid();
	u64 *saved = in_flight.lookup(&thread), regs;

	if (!saved) {
		/* A process that is left alone pays for both kprobes all the same. */
		start_timing();
		stop_timing();
		return 0;
	}
	regs = *saved;
	in_flight.delete(&thread);
	timed_account(ctx, regs, *(s64 *)(ctx + KPROBE_RESULT));
	return 0;
}

int on_thread_exit(void *ctx)
{
	u32 thread = bpf_get_current_pid_tgid();

	if (!in_flight.delete(&thread))
		drop(DROP_MISSED_CALLS, 1);
	return 0;
}
