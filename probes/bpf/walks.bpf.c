/*
 * Unwinding by .eh_frame is done in user space, and needs only the words of a stack that point into
 * code or further up the stack. Those are all that a walk keeps. The rest may be payload, so it
 * passes through this program's own stack and never through a map.
 *
 * Each turn sifts a part of the stack for words that could be addresses, and then vets them against
 * the process's mappings.
 */

#define BLOCK_WORDS    16 /* read at once. A block never crosses a page, which may be absent. */
#define BLOCK_BYTES    (BLOCK_WORDS * 8ULL)
#define BLOCKS	       128 /* sifted in one turn */
#define CANDIDATES     (BLOCKS * BLOCK_WORDS)
#define LOOKUPS	       4 /* of mappings, in one turn */
#define VETTED_BETWEEN 32
#define KNOWN_MAPPINGS 128

struct walk {
	u64 users;
	struct range stack;  /* from the stack pointer up */
	struct range buffer; /* the call's own, which is skipped */
	struct range text;   /* of the program itself */
	struct range mapped; /* where libraries and stacks can be */
	struct range sifted; /* in the latest turn that sifted */
	u64 count, next;     /* of the candidates */
	struct mapping known[KNOWN_MAPPINGS];
	u16 candidates[CANDIDATES]; /* places, in words from the first block that was sifted */
	struct stack_key key;
	struct snapshot snapshot;
};

BPF_PERCPU_ARRAY(walks, struct walk, 1);

/* Keeps the walk's state in its map, so that the verifier finds all paths alike and prunes them. */
#define forget_state() asm volatile("" ::: "memory")

static __always_inline u64 may_be_frame(struct walk *walk, u64 word, u64 place)
{
	struct range above = { place, walk->stack.end };

	return holds(&above, word) & holds(&walk->mapped, word) & is_zero(word % 8);
}

static __always_inline void keep(struct walk *walk, u32 place, u64 word)
{
	struct snapshot *snapshot = &walk->snapshot;
	u64 index = snapshot->count++ % STACK_WORDS;

	snapshot->places[index] = place;
	snapshot->words[index] = word;
	walk->key.digest = mix(mix(walk->key.digest, place), word);
}

static __always_inline struct mapping *known_mapping(struct walk *walk, u64 address)
{
	return walk->known + (hash(address >> 17) >> 32) % KNOWN_MAPPINGS;
}

static __always_inline void sift(struct walk *walk)
{
	u64 block[BLOCK_WORDS], start = walk->sifted.end;

	if (holds(&walk->buffer, start))
		start = walk->buffer.end;
	walk->sifted.start = start;
	walk->sifted.end = (start & -BLOCK_BYTES) + BLOCKS * BLOCK_BYTES;
	if (holds(&walk->sifted, walk->buffer.start) && walk->buffer.start > start)
		walk->sifted.end = walk->buffer.start;
	if (walk->sifted.end > walk->stack.end)
		walk->sifted.end = walk->stack.end;
	walk->count = walk->next = 0;

#pragma nounroll
	for (u64 first = 0; first < CANDIDATES; first += BLOCK_WORDS) {
		forget_state();
		u64 address = (walk->sifted.start & -BLOCK_BYTES) + first * 8;

		if (address >= walk->sifted.end)
			break;
		read_user(block, sizeof(block), address);
		struct range text = walk->text, mapped = walk->mapped;
		u64 count = walk->count;

#pragma unroll
		for (u64 i = 0; i < BLOCK_WORDS; i++) {
			u64 word = block[i] & ~SIGNATURE_BITS;

			walk->candidates[count % CANDIDATES] = first + i;
			count += holds(&text, word) | holds(&mapped, word);
			forget_state();
		}
		walk->count = count;
	}
}

static __always_inline u64 next_place(struct walk *walk)
{
	return (walk->sifted.start & -BLOCK_BYTES) +
	       walk->candidates[walk->next % CANDIDATES] * 8ULL;
}

/* Returns false if the next candidate has to wait for its mapping to be looked up. */
static __always_inline bool vet(struct walk *walk)
{
	u64 place = next_place(walk), word = user_word(place) & ~SIGNATURE_BITS;
	struct mapping *mapping = known_mapping(walk, word);
	u64 counts = holds(&walk->sifted, place), base = walk->stack.start;
	u64 is_local = holds(&walk->stack, word);
	u64 is_known = holds(&mapping->range, word);

	if (opaque(counts & ~(is_local | is_known)))
		return false;
	u64 is_return = may_be_return(word, is_known & mapping->is_code & ~is_local);
	u64 is_frame = may_be_frame(walk, word, place);

	if (opaque(counts & (is_return | is_frame)))
		keep(walk, (place - base) | is_frame * PLACE_OF_FRAME, word - is_frame * base);
	walk->next++;
	return true;
}

static __always_inline void learn_next_mapping(struct walk *walk, u64 mm)
{
	u64 word = user_word(next_place(walk)) & ~SIGNATURE_BITS;
	struct mapping found;

	if (look_up(&found, mm, word))
		*known_mapping(walk, word) = found;
	else
		walk->next++;
}

static __always_inline bool has_candidates(struct walk *walk)
{
	forget_state();
	return is_negative((walk->next - walk->count) & ((u64)walk->snapshot.count - STACK_WORDS));
}

/* Returns whether another turn is needed. */
static __always_inline bool take_turn(struct walk *walk, u64 mm)
{
	if (!has_candidates(walk))
		sift(walk);
#pragma nounroll
	for (int lookups = 0; lookups < LOOKUPS && has_candidates(walk); lookups++) {
#pragma nounroll
		for (int i = 0; i < VETTED_BETWEEN && has_candidates(walk); i++)
			if (!vet(walk))
				break;
		if (has_candidates(walk))
			learn_next_mapping(walk, mm);
	}
	if (has_candidates(walk))
		return true;
	return walk->sifted.end < walk->stack.end && walk->snapshot.count < STACK_WORDS;
}
