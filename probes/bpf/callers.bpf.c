/* Who made the call that is being counted. */

struct caller {
	void *ctx;
	u64 task;
	struct process *process;
	struct thread *thread;
	u32 period;	  /* of the tally that it last added to */
	u8 offers;	  /* of samples, which wait for the end of the program */
	bool wants_stack; /* and so does that */
	bool is_first;	  /* of its process's threads */
	bool has_stack;	  /* an io_uring request has none: its submitter has moved on */
};

static __always_inline bool find_caller(void *ctx, struct caller *caller, bool enrolling)
{
	caller->task = this_task();
#ifdef DIRECT_LOADS /* cheaper than a helper call, whose return a CPU's mitigations make slow */
	u32 tgid = own(u32, caller->task + task_struct__tgid);
	u32 id = own(u32, caller->task + task_struct__pid);
#else
	u64 id = bpf_get_current_pid_tgid(), tgid = id >> 32;
#endif

	caller->ctx = ctx;
	caller->is_first = (u32)id == tgid;
	caller->offers = 0;
	caller->wants_stack = false;
	if (unlikely(!(caller->process = current_process(tgid, enrolling))))
		return false;
	caller->thread = thread_of(caller->process, id);
	return true;
}

static __always_inline void mark_unseen(struct caller *caller, u32 reason)
{
	if (!(caller->process->unseen & reason)) {
		caller->process->unseen |= reason;
		touch(caller->process);
	}
}

/*
 * Which of a CPU's scratch rooms is this program's. The kernel lets one task at a time into a
 * program on each CPU, until its last tail call returns, even if that task is preempted. But one
 * fexit program may preempt another, and those are one to a system call.
 */
static __always_inline u32 scratch_room(void *ctx)
{
#if SCRATCH_ROOMS > 1
	u64 regs = first_argument(ctx);
	u32 number = peek(u32, regs + REGS_NUMBER);
	struct syscall *how = syscall_of(number);

	return how ? how->slot : 0;
#else
	return 0;
#endif
}
