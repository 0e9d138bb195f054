/*
 * What is done with a finished transfer, whether a system call or an io_uring request made it.
 * Each byte is counted once, at its destination, from the result.
 */

#define MSG_PEEK    0x02
#define MSG_TRUNC   0x20
#define EINTR	    4
#define EAGAIN	    11
#define EPIPE	    32
#define ECONNRESET  104
#define ETIMEDOUT   110
#define ECANCELED   125
#define ERESTARTSYS 512

static __always_inline bool is_destination(struct end *end)
{
	return end->kind == KIND_SOCKET || end->kind == KIND_FILE;
}

static __always_inline u64 *counters_of(struct process *process, u64 slot)
{
	return process->calls + bounded(slot, CALL_SLOTS) * CALL_FIELDS;
}

/* Waiting, a signal and a peer that left say nothing about the fast path. */
static __always_inline bool is_refusal(u64 error)
{
	return error != EAGAIN && error != EINTR && error != EPIPE && error != ECONNRESET &&
	       error != ETIMEDOUT && error != ECANCELED && error < ERESTARTSYS;
}

/* Returns whether it moved anything. */
static __always_inline bool count_call(struct caller *caller, struct call *call, s64 result)
{
	u64 *in_record = counters_of(caller->process, call->slot);
	struct lane *lane = call_lane(caller, call->slot, in_record);
	u64 *counters = lane ? lane->counters : in_record;

	add(counters[CALL_COUNT], 1);
	if (unlikely(result < 0)) {
		add(counters[CALL_ERRORS], 1);
		if (call->role == ROLE_FAST && is_refusal(-result))
			in_record[CALL_REFUSAL] = -result;
	} else if (likely(!is_batch(call))) {
		add(counters[CALL_BYTES], result);
	}
	return result > 0;
}

static __always_inline void count_read(struct caller *caller, struct call *call)
{
	struct process *process = caller->process;
	bool bulk = call->bytes >= BULK_BYTES;
	u64 source = call->end.small ? SOURCE_SMALL_FILE : SOURCE_LARGE_FILE;
	struct lane *lane;

	if (unlikely(call->peeked))
		return;
	if (bulk) {
		process->last_bulk_inode = call->end.inode;
		note_bulk_read(caller, &call->end);
	}
	if (call->end.kind == KIND_SOCKET)
		source = SOURCE_SOCKET;
	else if (call->end.kind != KIND_FILE)
		return;
	lane = call_lane(caller, call->slot, NULL);
	add((lane ? lane->reads : process->reads)[bounded(2 * source + bulk, 2 * SOURCES)],
	    call->bytes);
	charge_read(caller, &call->end, call->bytes);
	extend_run(&caller->thread->run, &call->end, call->fd, call->bytes);
	note_tls_read(&call->end, call->length, call->bytes);
}

static __always_inline void count_delivery(u8 role, struct caller *caller, struct call *call)
{
	u64 rest = call->bytes - call->bounce.bytes;
	struct run *run = &caller->thread->run;

	if (call->bytes)
		note_tls_write(&call->end, call->bounce.bytes ? 0 : rest, role == ROLE_FAST);
	if (role == ROLE_WRITE && call->bounce.bytes) {
		count_bounce(caller, call);
		run->unclaimed = run->room = 0;
	}
	if (rest || role == ROLE_OPTION)
		count_rest(caller, call, rest);
	if (role == ROLE_FAST && unlikely(call->copied)) {
		call->role = ROLE_WRITE; /* by way of a pipe */
		count_rest(caller, call, call->copied);
	}
	if (call->role == ROLE_WRITE && caller->process->last_bulk_inode)
		caller->process->last_bulk_inode = 0;
}

/* Once its ends are described. Returns whether anything is left to count. */
static __always_inline bool begin(u8 role, struct caller *caller, struct call *call, u64 result)
{
	u64 copied = role == ROLE_WRITE ? result : 0;

	if (role == ROLE_READ) {
		if (unlikely(call->end.kind == KIND_PIPE))
			drain_pipe(caller, call, &call->end, result);
		if (call->end.kind == KIND_NONE)
			return false; /* a character device makes data; it relays none */
	} else {
		if (role == ROLE_FAST && unlikely(call->bounce.source.kind == KIND_PIPE))
			copied = drain_pipe(caller, call, &call->bounce.source, result);
		if (unlikely(call->end.kind == KIND_PIPE))
			fill_pipe(&call->end, caller->process->serial, result, copied,
				  &call->bounce.source);
		if (!is_destination(&call->end))
			return false;
	}
	if (role == ROLE_FAST) {
		call->copied = copied;
		call->bytes = result - copied;
		return true;
	}
	if (likely(call->skimmed = skims(caller->process, call, result)))
		call->bytes = result;
	else
		find_spans(call, result);
	return true;
}

static __always_inline void account_span(u8 role, struct caller *caller, struct call *call)
{
	struct scrap *scrap = &caller->thread->scrap;
	u64 serial = caller->process->serial;
	u64 bounced = call->bounce.bytes;
	struct span span;

	next_span(call, &span);
	if (unlikely(!span.done))
		return;
	if (role == ROLE_READ) {
		note_read(serial, scrap, &span, &call->end, call->fd);
	} else {
		offer_scrap(serial, scrap, &span);
		match_write(serial, &span, &call->end, &call->bounce);
		pick_span(call, &span, call->bounce.bytes - bounced);
	}
}

static __always_inline void finish(u8 role, struct caller *caller, struct call *call)
{
	if (unlikely(is_batch(call)))
		add(counters_of(caller->process, call->slot)[CALL_BYTES], call->bytes);
	if (role == ROLE_READ) {
		count_read(caller, call);
		sample_read(caller, call->fd, call->address);
	} else {
		count_delivery(role, caller, call);
	}
}

/*
 * Older verifiers follow every path through every turn of a loop, and give up on a long one. So a
 * system call's first buffer is handled in line, and the rest by a program that tail-calls itself.
 * Of the 32 turns that the kernel allows, 29 cover a call's 1,024 buffers, and 3 are for samples.
 */
#define SPANS_PER_TURN 36

BPF_PERCPU_ARRAY(unfinished, struct call, SCRATCH_ROOMS);

static __always_inline struct call *unfinished_call(void *ctx)
{
	u32 room = scratch_room(ctx);

	return unfinished.lookup(&room);
}

int on_more_spans(void *ctx)
{
	struct call *call = unfinished_call(ctx);
	struct caller caller;

	if (!call || !find_caller(ctx, &caller, false))
		return 0;

	caller.has_stack = call->slot < RING_SLOTS;
#pragma nounroll
	for (int i = 0; i < SPANS_PER_TURN && call->spans_left; i++)
		account_span(call->role, &caller, call);
	if (call->spans_left) {
		sequels.call(ctx, SEQUEL_SPANS);
		drop(DROP_UNMATCHED_VECTORS, 1);
	}
	finish(call->role, &caller, call);
	touch(caller.process);
	stop_timing();
	take_samples(&caller);
	return 0;
}
