/* The body that every engine runs when a system call returns. It decodes the saved registers. */

/* Returns whether kTLS was refused. That is passed on at once, since the process may give up. */
static __always_inline bool account_option(struct call *call, u64 file, u8 error)
{
	struct connection *known;

	if (!call->end.port || !(known = connection_of(&call->end)))
		return false;

	note_tls_option(known, sock_of(file), call->address, error);
	call->end.tls = known->tls;
	call->end.tls_error = known->tls_error;
	return known->tls == TLS_REFUSED;
}

static __always_inline u64 argument(struct call *call, u64 regs, u8 index)
{
	switch (index) {
	case 0:
		return call->fd;
	case 1:
		return call->address;
	case 2:
		return call->length;
	default:
		return follow(regs, REGS_ARG3);
	}
}

#define FMODE_WRITE 2

/* vmsplice is a pipe's writev or readv, and tee is a splice that leaves its bytes behind. */
static __always_inline void recast(struct call *call, u64 file)
{
	call->peeked = call->role == ROLE_TEE;
	if (call->role == ROLE_TEE)
		call->role = ROLE_FAST;
	else
		call->role = peek(u32, file + file__f_mode) & FMODE_WRITE ? ROLE_WRITE : ROLE_READ;
}

static __always_inline void account_call(struct caller *caller, struct call *call, u64 regs,
					 struct syscall *how, s64 result)
{
	struct table table = descriptor_table(caller->task);
	u64 file = entry_of(table, argument(call, regs, how->target_arg));

	if (!file && call->role == ROLE_OPTION)
		return; /* it failed, so nothing is lost */
	if (call->role > ROLE_OPTION)
		recast(call, file);
	describe(file, &call->end);
	if (call->role == ROLE_FAST) {
		file = entry_of(table, argument(call, regs, how->source_arg));
		describe(file, &call->bounce.source);
	} else if (how->flags_arg) {
		call->peeked = argument(call, regs, how->flags_arg) & (MSG_PEEK | MSG_TRUNC);
	}
	note_source(call, file);
	if (call->role == ROLE_OPTION ? !account_option(call, file, -result)
				      : !begin(caller, call, result))
		return;

	if (call->spans_left)
		account_span(caller, call);
	if (call->spans_left)
		sequels.call(caller->ctx, SEQUEL_SPANS);
	finish(caller, call);
}

/*
 * A process has settled once it serves, so what it serves is not taken for what it started with.
 * After that this costs one load. It does not return from a new file, and a read offers no sample.
 */
static __always_inline void note_start(struct caller *caller, struct call *call, s64 result)
{
	struct process *process = caller->process;
	struct offers *offers;

	if (process->phase == PHASE_SETTLED || result <= 0)
		return;
	bool sends_bulk = call->role == ROLE_WRITE && result >= BULK_BYTES;
	bool serves = call->end.port || sends_bulk || call->role == ROLE_FAST;

	if (call->end.kind == KIND_SOCKET && serves) {
		process->phase =
			process->phase == PHASE_STARTING ? PHASE_SETTLED : PHASE_RELOADING_BUSY;
	} else if (call->role == ROLE_READ && call->end.kind == KIND_FILE &&
		   call->end.inode != process->last_file && (offers = offers_of(caller->ctx))) {
		process->last_file = call->end.inode;
		offers->wants_stack = caller->wants_stack;
		sequels.call(caller->ctx, SEQUEL_START_FILE);
	}
}

static __always_inline void account(void *ctx, u64 saved, s64 result)
{
	WINDOW(regs, saved, REGS_WINDOW, REGS_WINDOW_BYTES);
	u32 number = through(regs, u32, REGS_NUMBER);
	struct syscall *how = syscalls.lookup(&number);
	struct caller caller;

	if (!how)
		return;
	/*
	 * A 32-bit call has other numbers and registers, even when a 64-bit program makes it. The
	 * saved registers nearly always rule that out, and otherwise the thread's flags decide.
	 */
	bool compat = ((through(regs, u8, REGS_MODE) & MODE_MASK) != MODE_NATIVE ||
		       through(regs, u64, REGS_LINK) != through(regs, u64, REGS_RESUME)) &&
		      peek(u32, bpf_get_current_task() + COMPAT_FLAGS) & COMPAT_MASK;

	if (!compat && !how->role)
		return;

	/* Not on the stack, which has too little room, and which a sequel could not read. */
	u32 room = SCRATCH_ROOMS > 1 ? how->slot : 0;
	struct call *call = unfinished.lookup(&room);

	if (!call)
		return;
	*call = (struct call){
		.regs = regs,
		.fd = through(regs, u32, REGS_ARG0),
		.address = through(regs, u64, REGS_ARG1),
		.length = through(regs, u64, REGS_ARG2),
		.role = how->role,
		.shape = how->shape,
		.slot = how->slot,
	};

	if (!compat && call->role == ROLE_OPTION &&
	    !is_tls_option(call->address, call->length, follow(regs, REGS_ARG3)))
		return;
	if (!find_caller(ctx, &caller, true))
		return;
	if (SEES_SKIPPED_CALLS && !compat &&
	    !has_run(&caller, number, call->role, through(regs, u64, REGS_RESTORED), result))
		return;

	caller.has_stack = true;
	caller.thread->meter.regs = regs;
	if (compat || call->role == ROLE_RING) {
		if (compat || result >= 0)
			mark_unseen(&caller, compat ? UNSEEN_COMPAT : UNSEEN_IO_URING);
		return;
	}
	if (call->role <= ROLE_FAST)
		count_call(caller.process, call, result);
	if (result > 0 || call->role == ROLE_OPTION)
		account_call(&caller, call, regs, how, result);
	touch(caller.board, caller.process);
	note_start(&caller, call, result);
	take_samples(&caller);
}
