/* The body that every engine runs when a system call returns. It decodes the saved registers. */

/* Returns whether kTLS was refused. That is passed on at once, since the process may give up. */
static __always_inline bool account_option(struct call *call, u64 file, u8 error)
{
	struct connection *known = connection_of(&call->end);

	if (!call->end.port)
		return false;

	note_tls_option(known, sock_of(file), call->address, error);
	call->end.tls = known->tls;
	call->end.tls_error = known->tls_error;
	return known->tls == TLS_REFUSED;
}

static __always_inline u64 argument(struct call *call, u8 index)
{
	switch (index) {
	case 0:
		return call->fd;
	case 1:
		return call->address;
	case 2:
		return call->length;
	default:
		return (TYPED_REGS ? own(u64, call->regs + REGS_ARG3)
				   : follow(call->regs, REGS_ARG3));
	}
}

/*
 * A busy server's own work keeps the probe out of the first cache and the branch predictor, so what
 * counts is a short, straight path. The call is kept on the stack, and each role gets its own copy
 * of the code. Portable loads need that room, and older verifiers would have more states to follow.
 */
#ifdef DIRECT_LOADS
#define BY_ROLE true
#else
#define BY_ROLE false
#endif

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

/*
 * A process has settled once it serves, so what it serves is not taken for what it started with.
 * Returns whether it has read a new file before that.
 */
static __always_inline bool note_start(struct process *process, struct call *call, u64 result)
{
	bool sends_bulk = call->role == ROLE_WRITE && result >= BULK_BYTES;
	bool serves = call->end.port || sends_bulk || call->role == ROLE_FAST;

	if (call->end.kind == KIND_SOCKET && serves) {
		process->phase =
			process->phase == PHASE_STARTING ? PHASE_SETTLED : PHASE_RELOADING_BUSY;
	} else if (call->role == ROLE_READ && call->end.kind == KIND_FILE &&
		   call->end.inode != process->last_file) {
		process->last_file = call->end.inode;
		return true;
	}
	return false;
}

/*
 * By way of the scratch room, whose contents the verifier does not follow. If it saw these decide
 * anything here, it would keep their values apart all through the accounting, at twice the work.
 */
static __always_inline bool note_start_late(struct caller *caller, struct call *call, u64 result)
{
	struct call *room = unfinished_call(caller->ctx);

	if (!room)
		return false;
	room->role = call->role;
	room->end.kind = call->end.kind;
	room->end.port = call->end.port;
	room->end.inode = call->end.inode;
	room->bytes = result;
	asm volatile("" ::: "memory");
	return (s64)room->bytes > 0 && note_start(caller->process, room, room->bytes);
}

/* It does not return, unless the kernel has no sequel. */
static __always_inline void leave_to_sequel(void *ctx, struct call *call)
{
	struct call *room;

	if (BY_ROLE && (room = unfinished_call(ctx)))
		*room = *call;
	sequels.call(ctx, SEQUEL_SPANS);
}

/* `role` is an argument all the way down, so that the compiler drops the others' code early. */
static __always_inline void account_as(u8 role, struct caller *caller, struct call *call,
				       s64 result)
{
	call->role = role;
	if (!begin(role, caller, call, result))
		return;
	if (role != ROLE_FAST && unlikely(call->spans_left)) {
		account_span(role, caller, call);
		if (unlikely(call->spans_left))
			leave_to_sequel(caller->ctx, call);
	}
	finish(role, caller, call);
}

static __always_inline void account_call(struct caller *caller, struct call *call,
					 struct syscall *how, s64 result)
{
	struct table table = descriptor_table(caller->task);
	u64 file = entry_of(table, argument(call, how->target_arg));

	if (unlikely(call->role == ROLE_OPTION && !file))
		return; /* it failed, so nothing is lost */
	describe(file, &call->end);
	/* Only now, since an atomic addition would keep the loads above from overlapping. */
	if (likely(call->role <= ROLE_FAST))
		count_call(caller, call, result);
	else if (call->role > ROLE_OPTION)
		recast(call, file);

	if (call->role == ROLE_READ) {
		call->peeked =
			how->flags_arg && argument(call, how->flags_arg) & (MSG_PEEK | MSG_TRUNC);
		note_origin(file, &call->end);
	} else if (call->role == ROLE_FAST) {
		describe_source(call, entry_of(table, argument(call, how->source_arg)));
	} else if (unlikely(call->role == ROLE_OPTION)) {
		if (account_option(call, file, -result))
			leave_to_sequel(caller->ctx, call);
		return;
	}
	if (!BY_ROLE)
		account_as(call->role, caller, call, result);
	else if (call->role == ROLE_READ)
		account_as(ROLE_READ, caller, call, result);
	else if (call->role == ROLE_FAST)
		account_as(ROLE_FAST, caller, call, result);
	else
		account_as(ROLE_WRITE, caller, call, result);
}

static __always_inline void account(void *ctx, u64 saved, s64 result)
{
	WINDOW(regs, saved, REGS_WINDOW, REGS_WINDOW_BYTES);
	u32 number = saved_register(regs, u32, REGS_NUMBER);
	struct syscall *how = syscall_of(number);
	struct caller caller;
	struct offers *offers;
	struct call *room;

	if (!how)
		return;
	/*
	 * A 32-bit call has other numbers and registers, even when a 64-bit program makes it. The
	 * saved registers nearly always rule that out, and otherwise the thread's flags decide.
	 */
	bool compat = unlikely((saved_register(regs, u8, REGS_MODE) & MODE_MASK) != MODE_NATIVE ||
			       saved_register(regs, u64, REGS_LINK) !=
				       saved_register(regs, u64, REGS_RESUME)) &&
		      peek(u32, bpf_get_current_task() + COMPAT_FLAGS) & COMPAT_MASK;
	u8 role = how->role;

	if (!compat && !role)
		return;
	if (unlikely(!compat && role == ROLE_OPTION) &&
	    !is_tls_option(saved_register(regs, u64, REGS_ARG1),
			   saved_register(regs, u64, REGS_ARG2), follow(regs, REGS_ARG3)))
		return;
	if (!find_caller(ctx, &caller, true) || !cross_gap(caller.thread))
		return;
	if (SEES_SKIPPED_CALLS && !compat &&
	    !has_run(&caller, number, role, saved_register(regs, u64, REGS_RESTORED), result))
		return;

	caller.has_stack = true;
	caller.thread->meter.regs = regs;
	if (unlikely(compat || role == ROLE_RING)) {
		if (compat || result >= 0)
			mark_unseen(&caller, compat ? UNSEEN_COMPAT : UNSEEN_IO_URING);
		return;
	}

	struct call local, *call = BY_ROLE ? &local : unfinished_call(ctx);

	if (!call)
		return;
	*call = (struct call){
		.regs = regs,
		.fd = saved_register(regs, u32, REGS_ARG0),
		.address = saved_register(regs, u64, REGS_ARG1),
		.length = saved_register(regs, u64, REGS_ARG2),
		.role = role,
		.shape = how->shape,
		.slot = how->slot,
	};

	if (result > 0 || role == ROLE_OPTION)
		account_call(&caller, call, how, result);
	else if (role <= ROLE_FAST)
		count_call(&caller, call, result);
	touch(caller.process);

	bool reads_new_file = unlikely(caller.process->phase != PHASE_SETTLED) &&
			      note_start_late(&caller, call, result);

	if (likely(!reads_new_file && !caller.offers && !caller.wants_stack))
		return;
	if (BY_ROLE && (room = unfinished_call(ctx))) {
		/* Only what these sequels read, so that the rest need not be kept until here. */
		room->regs = call->regs;
		room->address = call->address;
		room->length = call->length;
		room->fd = call->fd;
		room->role = call->role;
		room->shape = call->shape;
		room->end.inode = call->end.inode;
	}
	/* A read offers no sample. */
	if (reads_new_file && (offers = offers_of(ctx))) {
		offers->wants_stack = caller.wants_stack;
		sequels.call(ctx, SEQUEL_START_FILE);
	}
	take_samples(&caller);
}

static __always_inline void timed_account(void *ctx, u64 saved, s64 result)
{
	start_timing();
	account(ctx, saved, result);
	stop_timing();
}
