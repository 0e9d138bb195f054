/* A read or a write, and the walk over its buffers. */

/* These user structures are the same on every 64-bit architecture. */
struct user_iovec {
	u64 base, length;
};

struct user_mmsghdr {
	u64 name, name_length, vectors, count, control, control_length, flags;
	u32 length;
};

#define MMSGHDR_BYTES	  64
#define in_message(field) __builtin_offsetof(struct user_mmsghdr, field)

/* A write's buffers may have several sources. Each has a chance, by its bytes, to stand for all. */
struct pick {
	struct end source; /* of those that bounced */
	u64 address;	   /* of the others, or else a fast call's struct file */
	u64 unmatched;	   /* the bytes of those others */
};

struct call {
	u64 regs;	     /* where the kernel saved them */
	u64 address, length; /* its second and third arguments */
	u64 bytes;
	u64 spans; /* where the next one is described */
	u64 spans_left;
	u64 bytes_left;
	u32 fd;
	u32 copied; /* of a splice's bytes, those that the process had written to the pipe */
	u8 role, shape, slot;
	bool peeked;	/* its bytes will be read again, or may never have been copied */
	bool skimmed;	/* its buffers were not looked at */
	struct end end; /* what it read or wrote */
	struct bounce bounce;
	struct pick pick;
};

/* sendmmsg and recvmmsg return a number of messages, and leave each one's length beside it. */
static __always_inline bool is_batch(struct call *call)
{
	return call->shape == SHAPE_MESSAGES;
}

/* The result does not bound the walk: with MSG_TRUNC it may be more than the buffers hold. */
static __always_inline void find_spans(struct call *call, u64 result)
{
	struct user_iovec array = { call->address, call->length };

	if (call->shape == SHAPE_BUFFER)
		array.length = 1;
	else if (call->shape == SHAPE_MESSAGE)
		read_user(&array, sizeof(array), call->address + in_message(vectors));
	else if (is_batch(call))
		array.length = result;

	call->bytes = is_batch(call) ? 0 : result;
	call->spans = array.base;
	call->spans_left = array.length;
	call->bytes_left = result;
}

/* Takes the call's next buffer. Of a message in a batch, that is its last: headers go first. */
static __always_inline void next_span(struct call *call, struct span *span)
{
	struct user_iovec vector = { call->address, call->length };
	u64 at = call->spans, moved = call->bytes_left;
	u32 length;

	if (unlikely(is_batch(call))) {
		read_user(&vector, sizeof(vector), at + in_message(vectors));
		read_user(&length, sizeof(length), at + in_message(length));
		at = vector.base + (vector.length - 1) * sizeof(vector);
		call->bytes += moved = length;
	}
	if (unlikely(call->shape == SHAPE_KEPT_VECTORS))
		read_kernel(&vector, sizeof(vector), at);
	else if (call->shape != SHAPE_BUFFER && moved &&
		 unlikely(read_user(&vector, sizeof(vector), at)))
		drop(DROP_UNMATCHED_VECTORS, 1);

	span->start = vector.base;
	span->length = vector.length;
	span->done = moved < vector.length ? moved : vector.length;
	call->spans += is_batch(call) ? MMSGHDR_BYTES : sizeof(vector);
	call->spans_left--;
	if (!is_batch(call) && !(call->bytes_left -= span->done))
		call->spans_left = 0;
}
