/* The totals of delivered bytes: one for each process, path, route, port and size of chunk. */

#define MAX_VOTES 64 /* so that the vote follows a change of size */

#define FEW_TALLIES 64 /* a process that has opened no more keeps its ports, even in a crowd */

static __always_inline u64 flow_of(struct tally_key *key)
{
	return *(u64 *)&key->port;
}

static __always_inline struct tally *common_tally(u32 period, struct tally_key *key)
{
	struct tally *tally;

	if (period & 1)
		return odd_tallies.lookup(key);
	tally = even_tallies.lookup(key);
	/* The verifier inlines a lookup only if it is of one map, so the two must not be merged. */
	asm volatile("" : "+r"(tally));
	return tally;
}

static __always_inline struct tally *find_tally(u32 period, struct tally_key *key)
{
	struct lane *lane = lane_for(period, key->serial, flow_of(key));

	return is_lane_of(lane, key->serial, flow_of(key)) ? &lane->tally
							   : common_tally(period, key);
}

static __always_inline void open_tally(struct caller *caller, u32 period, struct tally_key *key)
{
	struct process *process = caller->process;
	u32 pool = POOL_EVEN_TALLIES + (period & 1);
	struct tally *zero = (struct tally *)the_board()->zeros;

	refresh_identity(process, caller->task);
	if (process->period != period) {
		process->period = period;
		process->opened = 0;
	}
	if (++process->opened > FEW_TALLIES && key->port && is_crowded(pool, MAX_TALLIES)) {
		key->port = 0;
		drop(DROP_UNNAMED_PORTS, 1);
	}
	if (!has_room(pool, process->owner, MAX_TALLIES) ||
	    (period & 1 ? odd_tallies.insert(key, zero) : even_tallies.insert(key, zero)))
		return;
	charge(pool, process->owner);
}

static __always_inline struct tally *tally_for(struct caller *caller, struct tally_key *key)
{
	u32 period = caller->period = *(volatile u32 *)&the_board()->period;
	struct lane *lane = lane_for(period, key->serial, flow_of(key));
	struct tally *tally;

	if (likely(is_lane_of(lane, key->serial, flow_of(key))))
		return &lane->tally;
	if (likely(tally = common_tally(period, key))) {
		bool moves =
			tally->calls >= BUSY_CALLS && claim_lane(lane, key->serial, flow_of(key));

		return moves ? &lane->tally : tally;
	}
	open_tally(caller, period, key);
	if (!(tally = common_tally(period, key)))
		drop(DROP_TALLIES_FULL, 1);
	return tally;
}

static __always_inline void set_target(struct tally_key *key, u64 serial, struct end *target)
{
	*key = (struct tally_key){
		.serial = serial,
		.port = target->port,
		.target = target->kind,
		.tls = target->tls,
	};
}

static __always_inline void set_source(struct tally_key *key, struct end *source,
				       struct end *target)
{
	bool inbound = target->kind == KIND_SOCKET && !target->port && source->port;

	key->source = source->kind;
	key->port = target->port ?: source->port;
	key->traits = source->small * TRAIT_SMALL | inbound * TRAIT_INBOUND;
}

/* Four buckets for each power of two, so that 32 and 48 KiB are told apart. */
static __always_inline u8 size_bucket(u32 size)
{
	u64 quarters = (u64)size << 2;
	u32 bucket = 0, step;

#pragma unroll
	for (int bits = 16; bits; bits /= 2) {
		/* Without a branch, which the verifier would have to follow both ways. */
		step = ((1ULL << bits) - 1 - size) >> 32 & bits;
		size >>= step;
		bucket += step;
	}
	return bucket << 2 | (quarters >> bucket & 3);
}

static __always_inline void vote(struct tally *tally, u32 chunk)
{
	if (tally->chunk == chunk) {
		if (tally->votes < MAX_VOTES)
			tally->votes++;
	} else if (tally->votes) {
		tally->votes--;
	} else {
		tally->chunk = chunk;
	}
}

static __always_inline void count_bounce(struct caller *caller, struct call *call)
{
	struct process *process = caller->process;
	struct bounce *bounce = &call->bounce;
	struct tally_key key;
	struct tally *tally;
	u64 before, weight, ticks;

	set_target(&key, process->serial, &call->end);
	set_source(&key, &bounce->source, &call->end);
	key.path = PATH_BOUNCED;
	key.bucket = size_bucket(bounce->chunk);
	if (!(tally = tally_for(caller, &key)))
		return;

	heed(process, HEED_AFTER_COPY);
	before = weight_of(tally, key.path);
	vote(tally, bounce->chunk);
	tally->tls_error = call->end.tls_error;
	add(tally->bytes, bounce->bytes + bounce->reclaimed);
	add(tally->calls, 1);
	if (bounce->reclaimed)
		add(tally->reclaimed, bounce->reclaimed);
	ticks = charge_delivery(caller, tally, bounce->source.inode, &call->end, call->bytes);
	offer_sample(caller, &key, tally, before, call->pick.source, 0, ticks);
	if ((weight = sample_write(caller, &key, bounce->bytes)))
		sample_next_read(process, &key, weight, bounce->fd, bounce->address);
}

/* Chooses the path of bytes that did not bounce. Returns what was read for them. */
static __always_inline u64 classify(struct caller *caller, struct call *call, u64 bytes,
				    struct tally_key *key)
{
	struct process *process = caller->process;
	struct run *run = &caller->thread->run;
	u64 read = run->unclaimed;

	set_target(key, process->serial, &call->end);
	if (call->role == ROLE_FAST) {
		key->path = PATH_FAST;
		set_source(key, &call->bounce.source, &call->end);
		return read_and_sent(run, &call->bounce.source);
	}
	if (bytes && unlikely(feed(run, &call->end, bytes))) {
		key->path = PATH_REBUFFERED;
		set_source(key, &run->source, &call->end);
		run->unclaimed = 0;
		return read;
	}
	key->path = bytes >= LARGE_WRITE_BYTES ? PATH_LARGE : PATH_UNMATCHED;
	if (bytes && unlikely(process->last_bulk_inode) &&
	    process->last_bulk_inode != call->end.inode)
		add(process->turns, 1);
	return 0;
}

/* Without bytes, it leaves an empty tally, which carries the news that kTLS was refused. */
static __always_inline void count_rest(struct caller *caller, struct call *call, u64 bytes)
{
	struct tally_key key;
	u64 read = classify(caller, call, bytes, &key), before, weight, ticks;
	struct end *read_from = &caller->thread->run.source, source = call->bounce.source;
	struct tally *tally = tally_for(caller, &key);

	if (unlikely(!tally))
		return;
	tally->tls_error = call->end.tls_error;
	if (!bytes)
		return;

	before = weight_of(tally, key.path);
	add(tally->bytes, bytes);
	add(tally->calls, 1);
	if (read)
		add(tally->read, read);
	ticks = charge_delivery(caller, tally, key.path == PATH_REBUFFERED ? read_from->inode : 0,
				&call->end, call->bytes);
	if (call->role != ROLE_FAST)
		source = *read_from;
	if (!call->skimmed)
		offer_sample(caller, &key, tally, before, source, call->pick.address, ticks);
	else if (unlikely(is_due(tally, before + bytes)))
		heed(caller->process, HEED_FOR_SAMPLE); /* the next one stands in */
	if (key.path == PATH_UNMATCHED || (key.path == PATH_LARGE && !key.port))
		return;
	weight = sample_write(caller, &key, key.path == PATH_REBUFFERED ? greater(read, 1) : bytes);
	if (weight && key.path == PATH_REBUFFERED)
		sample_next_read(caller->process, &key, weight, caller->thread->run.fd, 0);
}
