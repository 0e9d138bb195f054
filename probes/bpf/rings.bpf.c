/*
 * io_uring. A request is counted as its completion is posted, when it still holds its file and
 * its buffer. That happens on a thread of the submitting process: its own, a worker or the poller.
 */

enum {
	OP_READV = 1,
	OP_WRITEV = 2,
	OP_READ_FIXED = 4,
	OP_WRITE_FIXED = 5,
	OP_SENDMSG = 9,
	OP_RECVMSG = 10,
	OP_READ = 22,
	OP_WRITE = 23,
	OP_SEND = 26,
	OP_RECV = 27,
	OP_SPLICE = 30,
	OP_URING_CMD = 46,
	OP_SEND_ZC = 47,
	OP_SENDMSG_ZC = 48,
	OP_READ_MULTISHOT = 49,
	OP_RECV_ZC = 58,
	OP_READV_FIXED = 60,
	OP_WRITEV_FIXED = 61,
	OP_URING_CMD128 = 64, /* the newest that is known here */
};

#define SQE_BUFFER_SELECT  (1 << 5)
#define SQE_SKIP_SUCCESS   (1 << 6)
#define CQE_BUFFER	   (1 << 0)
#define CQE_BUFFER_IN_PART (1 << 4)
#define RECV_MULTISHOT	   (1 << 1)
#define RECVSEND_BUNDLE	   (1 << 4)
#define SEND_VECTORIZED	   (1 << 5)

struct stream_key {
	u64 ring;
	u64 user_data;
};

/* Requests that may complete many times. All but their last completion name no request. */
BPF_TABLE("lru_hash", struct stream_key, u64, streams, MAX_STREAMS);

/* These stand in for their namesakes in second copies of the sequels, which finish the work. */
BPF_PROG_ARRAY(ring_sequels, SEQUELS);
BPF_PERCPU_ARRAY(ring_unfinished, struct call, SCRATCH_ROOMS);
BPF_PERCPU_ARRAY(ring_offer_rooms, struct offers, SCRATCH_ROOMS);
BPF_PERCPU_ARRAY(ring_naming_rooms, struct naming, SCRATCH_ROOMS);

struct decoding {
	u8 role, shape;
	bool network;
};

static __always_inline struct decoding decode(u8 opcode)
{
	switch (opcode) {
	case OP_READ:
	case OP_READ_FIXED:
	case OP_READ_MULTISHOT:
		return (struct decoding){ ROLE_READ, SHAPE_BUFFER };
	case OP_READV:
	case OP_READV_FIXED:
		return (struct decoding){ ROLE_READ, SHAPE_VECTORS };
	case OP_RECV:
		return (struct decoding){ ROLE_READ, SHAPE_BUFFER, true };
	case OP_RECVMSG:
		return (struct decoding){ ROLE_READ, SHAPE_MESSAGE, true };
	case OP_WRITE:
	case OP_WRITE_FIXED:
		return (struct decoding){ ROLE_WRITE, SHAPE_BUFFER };
	case OP_WRITEV:
	case OP_WRITEV_FIXED:
		return (struct decoding){ ROLE_WRITE, SHAPE_VECTORS };
	case OP_SEND:
	case OP_SEND_ZC:
		return (struct decoding){ ROLE_WRITE, SHAPE_BUFFER, true };
	case OP_SENDMSG:
	case OP_SENDMSG_ZC:
		return (struct decoding){ ROLE_WRITE, SHAPE_MESSAGE, true };
	case OP_SPLICE:
		return (struct decoding){ ROLE_FAST };
	default:
		return (struct decoding){};
	}
}

static __always_inline bool is_opaque(u64 request, u8 opcode)
{
	if (opcode == OP_RECVMSG) /* each result then includes a header */
		return peek(u16, request + io_sr_msg__flags) & RECV_MULTISHOT;
	return opcode == OP_URING_CMD || opcode == OP_RECV_ZC || opcode >= OP_URING_CMD128;
}

/* Returns whether the buffers are known. Those of a bundle are in a ring that has moved on. */
static __always_inline bool find_buffer(struct call *call, u64 request, bool network, u64 result,
					u32 outcome)
{
	bool provided = outcome & CQE_BUFFER, known = true;
	struct kept_vectors *kept;

	if (network) {
		/* A request that waits for all its bytes advances over those that are done. */
		u32 done =
			call->shape == SHAPE_BUFFER ? peek(u32, request + io_sr_msg__done_io) : 0;
		u16 flags = peek(u16, request + io_sr_msg__flags);

		call->address = follow(request, io_sr_msg__buf) - done;
		call->length = peek(u32, request + io_sr_msg__len) + done;
		call->peeked = peek(u32, request + io_sr_msg__msg_flags) & (MSG_PEEK | MSG_TRUNC);
		known = call->shape == SHAPE_MESSAGE ||
			!(flags & (RECVSEND_BUNDLE | SEND_VECTORIZED));
	} else {
		call->address = follow(request, io_rw__addr);
		call->length = peek(u32, request + io_rw__len);
	}
	if (provided && network && (!call->address || call->shape == SHAPE_MESSAGE)) {
		call->address =
			provided_buffer(follow(request, io_kiocb__ctx), request, outcome >> 16);
		known = known && call->address && !(outcome & CQE_BUFFER_IN_PART);
	}
	if (provided)
		call->shape = SHAPE_BUFFER;
	if (provided && call->length < result)
		call->length = result;
	if (call->role == ROLE_WRITE && call->shape == SHAPE_MESSAGE &&
	    (kept = messages.lookup(&request))) {
		call->shape = SHAPE_KEPT_VECTORS;
		call->address = (u64)kept->vectors;
		call->length = kept->count;
	}
	return known;
}

static __always_inline void account_request(struct caller *caller, u64 ring, u64 request,
					    struct decoding how, s64 result, u32 outcome)
{
	u64 file = follow(request, io_kiocb__file);
	u32 room = scratch_room(caller->ctx);
	struct call *call = ring_unfinished.lookup(&room);
	bool known = true;

	if (!call)
		return;
	*call = (struct call){
		.fd = hash(file) >> 32 | 1U << 31, /* it only has to tell files apart */
		.role = how.role,
		.shape = how.shape,
		.slot = RING_SLOTS + how.role - ROLE_READ,
	};
	if (!count_call(caller, call, result))
		return;

	describe(file, &call->end);
	if (how.role == ROLE_FAST)
		describe_source(call, spliced_file(ring, request));
	else
		known = find_buffer(call, request, how.network, result, outcome);
	if (how.role == ROLE_READ)
		note_origin(file, &call->end);
	if (!begin(how.role, caller, call, result))
		return;
	if (!known) {
		call->spans_left = 0;
		drop(DROP_UNMATCHED_VECTORS, 1);
	}
	ring_sequels.call(caller->ctx, SEQUEL_SPANS);
	drop(DROP_MISSED_CALLS, 1);
}

int on_ring_submit(struct bpf_raw_tracepoint_args *ctx)
{
	u64 request = ctx->args[0];
	u8 opcode = peek(u8, request + io_kiocb__opcode),
	   flags = peek(u8, request + io_kiocb__flags);
	bool opaque = is_opaque(request, opcode);
	struct stream_key key;
	struct caller caller;

	count_run(GUARD_SUBMISSIONS);
	if ((!opaque && !decode(opcode).role) || !find_caller(ctx, &caller, true))
		return 0;

	if (opaque || flags & SQE_SKIP_SUCCESS || !is_callers(request)) {
		mark_unseen(&caller, UNSEEN_IO_URING);
	} else if (flags & SQE_BUFFER_SELECT) {
		key.ring = follow(request, io_kiocb__ctx);
		key.user_data = follow(request + io_kiocb__cqe, io_cqe__user_data);
		streams.update(&key, &request);
	} else if (opcode == OP_SENDMSG || opcode == OP_SENDMSG_ZC) {
		keep_vectors(request);
	}
	return 0;
}

/* A request's memory is used again, so what was noted is checked against it. */
static __always_inline u64 stream_of(struct stream_key *key)
{
	u64 *noted = streams.lookup(key), request = noted ? *noted : 0;

	if (follow(request, io_kiocb__ctx) != key->ring ||
	    follow(request + io_kiocb__cqe, io_cqe__user_data) != key->user_data)
		return 0;
	return request;
}

int on_ring_complete(struct bpf_raw_tracepoint_args *ctx)
{
#if COMPLETION_BY_ADDRESS /* since Linux 6.13 */
	u64 entry = ctx->args[2], user_data = follow(entry, io_uring_cqe__user_data);
	s32 result = peek(s32, entry + io_uring_cqe__res);
	u32 flags = peek(u32, entry + io_uring_cqe__flags);
#else
	u64 user_data = ctx->args[2];
	s32 result = ctx->args[3];
	u32 flags = ctx->args[4];
#endif
	struct stream_key key = { .ring = ctx->args[0], .user_data = user_data };
	u64 request = ctx->args[1];
	struct caller caller;
	struct decoding how;
	u8 opcode;

	count_run(GUARD_COMPLETIONS);
	if (request ? !decode(peek(u8, request + io_kiocb__opcode)).role : !(flags & CQE_BUFFER))
		return 0;
	start_timing();
	if (!find_caller(ctx, &caller, true) || !cross_gap(caller.thread))
		return 0;
	if (!request && !(request = stream_of(&key))) {
		mark_unseen(&caller, UNSEEN_IO_URING); /* it began before the monitor */
		return 0;
	}

	opcode = peek(u8, request + io_kiocb__opcode);
	how = decode(opcode);
	if (!how.role || is_opaque(request, opcode))
		return 0;
	if (is_callers(request))
		account_request(&caller, key.ring, request, how, result, flags);
	else if (result > 0)
		drop(DROP_MISSED_CALLS, 1); /* one process reaped what another submitted */
	touch(caller.process);
	return 0;
}

/* A completion that finds the queue full is never traced. */
int on_ring_overflow(struct bpf_raw_tracepoint_args *ctx)
{
	struct caller caller;

	if (find_caller(ctx, &caller, false))
		mark_unseen(&caller, UNSEEN_IO_URING);
	return 0;
}
