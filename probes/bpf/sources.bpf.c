/*
 * Samples where a tally's bytes came from. It is stratified sampling: the bytes are cut into
 * strata, and one byte of each, drawn at random, stands for all of it. So the weights are unbiased,
 * whatever the sizes and the rhythm of the calls. Threads race on this state, which at worst
 * costs a sample or takes an extra one.
 */

#define MOST_SOURCES 1024 /* of one process in one reading */
#define FEW_SOURCES  8	  /* which it may have even in a crowd */

BPF_PERCPU_ARRAY(naming_rooms, struct naming, SCRATCH_ROOMS);

/* A reading's first call is a stratum by itself, so that no tally goes without a sample. */
static __always_inline void begin_reading(struct tally *tally, struct offer *offer, u32 reading)
{
	struct tally *last = tally->reading ? tally : find_tally(offer->period + 1, &offer->key);

	if (last && last->reading == reading)
		tally->expected =
			last->expected; /* the halves turned just after the reading began */
	else if (last)
		tally->expected = weight_of(last, offer->key.path) - last->reading_start;
	tally->reading = reading;
	tally->reading_start = tally->stratum_end = offer->before;
	tally->stratum = 0;
}

/* Returns the sample's weight, and draws the next sample. */
static __always_inline u64 close_stratum(struct tally *tally, struct offer *offer, u32 strata)
{
	/* What the call moved beyond the stratum is known to be its own. */
	u64 end = greater(offer->after, tally->stratum_end);
	u64 weight = tally->stratum + end - tally->stratum_end;
	/* Beyond what the last reading had, strata grow, so samples go with the bytes' logarithm.
	 */
	u64 stratum = greater(tally->expected, 2 * (end - tally->reading_start)) / strata + 1;
	u64 random = (u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32();

	tally->stratum = stratum;
	tally->stratum_end = end + stratum;
	tally->next_sample = end + random % stratum;
	return weight ?: 1;
}

static __always_inline bool is_unmatched(struct offer *offer)
{
	return offer->key.path == PATH_UNMATCHED || offer->key.path == PATH_LARGE;
}

/* Returns whether it is known. */
static __always_inline bool recall_origin(struct end *source, struct origin *origin)
{
	if (!has_origin(source))
		return source->kind == KIND_SOCKET;
	*origin = *origin_of(source);
	asm volatile("" : : "r"(origin) : "memory"); /* the copy is checked, and not the slot */
	return origin->seal == seal_of(origin, source);
}

/* Runs do not cross threads, so this is all that hints at the source of such a copy. */
static __always_inline bool was_read_elsewhere(struct caller *caller)
{
	struct process *process = caller->process;
	u64 readings_ago = the_board()->reading - process->bulk_reading;

	return process->bulk_reading && readings_ago <= 1 &&
	       process->bulk_thread != caller->thread->identity;
}

/* Returns whether it could. FORM_NONE is clients, or memory that maps no file. */
static __always_inline bool name_offer(struct caller *caller, struct offer *offer,
				       struct naming *naming, struct source_key *key)
{
	struct origin origin = { .form = FORM_NONE };
	struct end source = offer->source;

	if (offer->key.path == PATH_FAST && offer->address)
		note_origin(offer->address, &source);
	if (is_unmatched(offer)) {
		if (!locate_mapping(caller->task, offer->address, &origin))
			return false;
		key->elsewhere = origin.form == FORM_NONE && was_read_elsewhere(caller);
		source = *(struct end *)caller->process->bulk_source;
	}
	bool recalls = key->elsewhere || !is_unmatched(offer);

	if ((!recalls || recall_origin(&source, &origin)) &&
	    name_origin(naming, &origin, caller->task))
		return true;
	if (!key->elsewhere)
		return false;
	/* Only the hint is lost. */
	key->elsewhere = false;
	clear_name(naming);
	return true;
}

/* The secret keeps one user from making a folder that would be taken for another's. */
static __always_inline u64 digest_of(struct name *name, u64 secret)
{
	u64 digest = mix(secret, name->form);

#pragma unroll
	for (int i = 0; i < NAME_BYTES / 8; i++)
		digest = mix(mix(digest, name->words[i]), secret);
	return digest;
}

static __always_inline bool has_room_for_source(struct process *process, u32 reading)
{
	u32 most = is_crowded(POOL_SOURCES, MAX_SOURCES) ? FEW_SOURCES : MOST_SOURCES;

	if (process->reading != reading) {
		process->reading = reading;
		process->sources = 0;
	}
	return process->sources < most && has_room(POOL_SOURCES, process->owner, MAX_SOURCES);
}

static __always_inline bool count_sample(struct caller *caller, struct source_key *key,
					 struct name *name, u64 weight, u32 ticks)
{
	struct source *source = sources.lookup(key), none = {};
	struct process *process = caller->process;

	if (!source) {
		if (!has_room_for_source(process, the_board()->reading))
			return false;
		/* A name is charged too, so half as many entries always hold the names. */
		if (!names.insert(&key->name, name))
			charge(POOL_SOURCES, process->owner);
		else if (!names.lookup(&key->name))
			return false;
		if (!sources.insert(key, &none))
			charge(POOL_SOURCES, process->owner);
		process->sources++;
		if (!(source = sources.lookup(key)))
			return false;
	}
	add(source->weight, weight);
	add(source->ticks, ticks);
	if (weight)
		add(source->samples, 1);
	return true;
}

static __always_inline void sample_source(struct caller *caller, struct offer *offer)
{
	struct source_key key = { .tally = offer->key, .half = offer->period & 1 };
	struct tally *tally = find_tally(offer->period, &offer->key);
	u32 room = scratch_room(caller->ctx), reading = the_board()->reading;
	struct naming *naming = naming_rooms.lookup(&room);
	u64 weight = 0;

	if (!tally || !naming)
		return;
	if (is_due(tally, offer->after)) {
		if (tally->reading != reading) {
			begin_reading(tally, offer, reading);
			heed(caller->process, HEED_AFTER_READ);
		}
		weight = close_stratum(tally, offer, the_board()->strata);
	} else if (!offer->ticks) {
		return;
	}

	if (name_offer(caller, offer, naming, &key)) {
		__builtin_memcpy(key.ending, &naming->ending, sizeof(naming->ending));
		key.name = digest_of(&naming->name, the_board()->secret);
		if (count_sample(caller, &key, &naming->name, weight, offer->ticks))
			return;
	}
	if (!weight)
		return;
	/* Its weight is kept, or the other sources would be credited with these bytes. */
	add(tally->unnamed, weight);
	/* A pipe that a write filled has no source to lose, nor has a buffer that was not found. */
	if (is_unmatched(offer) ? offer->address : is_destination(&offer->source))
		drop(DROP_LOST_SOURCES, 1);
}

int on_sample(void *ctx)
{
	struct offers *offers = offers_of(ctx);
	struct caller caller;

	if (!offers || !offers->count || !find_caller(ctx, &caller, false))
		return 0;
	sample_source(&caller, offers->list + --offers->count % OFFERS);
	caller.offers = offers->count;
	caller.wants_stack = offers->wants_stack;
	take_samples(&caller);
	return 0;
}
