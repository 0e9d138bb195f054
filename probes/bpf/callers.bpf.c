/* Who made the call that is being counted. */

struct caller {
	void *ctx;
	u64 task;
	struct process *process;
	struct thread *thread;
	struct board *board;
	u32 period;	  /* of the tally that it last added to */
	u8 offers;	  /* of samples, which wait for the end of the program */
	bool wants_stack; /* and so does that */
	bool has_stack;	  /* an io_uring request has none: its submitter has moved on */
};

/* Two loads are cheaper than a helper call, whose return a CPU's mitigations make slow. */
static __always_inline u64 ids_of(u64 task)
{
#ifdef DIRECT_LOADS
	return (u64)peek(u32, task + task_struct__tgid) << 32 | peek(u32, task + task_struct__pid);
#else
	return bpf_get_current_pid_tgid();
#endif
}

static __always_inline bool find_caller(void *ctx, struct caller *caller, bool enrolling)
{
	u64 ids = ids_of(caller->task = bpf_get_current_task());

	caller->ctx = ctx;
	caller->offers = 0;
	caller->wants_stack = false;
	return (caller->process = current_process(ids >> 32, enrolling)) &&
	       (caller->thread = thread_of(caller->process, ids)) && (caller->board = the_board());
}

static __always_inline void mark_unseen(struct caller *caller, u32 reason)
{
	if (!(caller->process->unseen & reason)) {
		caller->process->unseen |= reason;
		touch(caller->board, caller->process);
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
	struct syscall *how = syscalls.lookup(&number);

	return how ? how->slot : 0;
#else
	return 0;
#endif
}
