/*
 * The part of source sampling that every delivery runs. It compares the tally with a threshold,
 * and leaves the rest to a program of its own, which is verified once and seldom runs.
 */

#define OFFERS 2 /* a write adds to one tally for what it bounced, and to one for the rest */

/* A delivery that took a tally from `before` to `after`. */
struct offer {
	struct tally_key key;
	struct end source;
	u64 address; /* in one of its buffers that no read filled, or a fast call's struct file */
	u64 before, after;
	u32 period;
	u32 ticks; /* that it was charged. They are named whether or not a sample is due. */
};

struct offers {
	struct offer list[OFFERS];
	u64 count;
	u64 wants_stack; /* after them */
};

BPF_PERCPU_ARRAY(offer_rooms, struct offers, SCRATCH_ROOMS);

static __always_inline struct offers *offers_of(void *ctx)
{
	u32 room = scratch_room(ctx);

	return offer_rooms.lookup(&room);
}

/* Of a fast call. Unless it fills a pipe, its sample comes at once, and can find the origin itself.
 */
static __always_inline void describe_source(struct call *call, u64 file)
{
	describe(file, &call->bounce.source);
	if (unlikely(call->end.kind == KIND_PIPE))
		note_origin(file, &call->bounce.source);
	else if (call->bounce.source.kind != KIND_PIPE)
		call->pick.address = file;
}

_Static_assert(sizeof(struct end) == sizeof(((struct process *)0)->bulk_source), "");

static __always_inline void note_bulk_read(struct caller *caller, struct end *source)
{
	struct process *process = caller->process;

	*(struct end *)process->bulk_source = *source;
	process->bulk_thread = caller->thread->identity;
	process->bulk_reading = the_board()->reading;
}

/* Reservoir sampling: true with a chance of `part` in `total`, which includes it. */
static __always_inline bool is_picked(u64 part, u64 total)
{
	return part && (part == total || bpf_get_prandom_u32() * total >> 32 < part);
}

static __always_inline void pick_span(struct call *call, struct span *span, u64 bounced)
{
	struct pick *pick = &call->pick;

	if (is_picked(bounced, call->bounce.bytes))
		pick->source = call->bounce.source;
	pick->unmatched += span->done - bounced;
	if (is_picked(span->done - bounced, pick->unmatched))
		pick->address = span->start;
}

/* What samples are spread over. A copy weighs the larger of what it read and what it wrote. */
static __always_inline u64 weight_of(struct tally *tally, u8 path)
{
	u64 bytes = tally->bytes, read = path == PATH_REBUFFERED ? tally->read : 0;

	return greater(bytes, read);
}

static __always_inline bool is_due(struct tally *tally, u64 weight)
{
	return weight > tally->next_sample || tally->reading != the_board()->reading;
}

static __always_inline void offer_sample(struct caller *caller, struct tally_key *key,
					 struct tally *tally, u64 before, struct end source,
					 u64 address, u32 ticks)
{
	u64 after = weight_of(tally, key->path);
	struct offers *offers;
	struct offer *offer;

	if (likely(!ticks && !is_due(tally, after)) || !(offers = offers_of(caller->ctx)))
		return;
	offer = offers->list + caller->offers % OFFERS;
	offers->count = ++caller->offers;
	offer->key = *key;
	offer->source = source;
	offer->address = address;
	offer->before = before;
	offer->after = after;
	offer->ticks = ticks;
	offer->period = caller->period;
	/* Another process may just have taken the thread's slot, and left its own run there. */
	asm volatile("" ::: "memory");
	if (key->path == PATH_REBUFFERED && (caller->thread->identity - hash(key->serial)) >> 32)
		offer->source.inode = 0;
}

/* It does not return, so it comes last. */
static __always_inline void take_samples(struct caller *caller)
{
	struct offers *offers;

	if (caller->offers && (offers = offers_of(caller->ctx))) {
		offers->wants_stack = caller->wants_stack;
		sequels.call(caller->ctx, SEQUEL_SAMPLE);
		drop(DROP_LOST_SOURCES, 1);
	}
	if (caller->wants_stack) {
		sequels.call(caller->ctx, SEQUEL_STACK);
		drop(DROP_LOST_STACKS, 1);
	}
}
