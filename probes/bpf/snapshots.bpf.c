/*
 * Takes the stack that stacks.bpf.c asked for. Unwinding by .eh_frame is done in user space, and
 * needs only the words that point into code or further up the stack. Those are all that is kept.
 * The rest may be payload, so it passes through this program's own stack and never through a map.
 *
 * Each turn sifts a part of the stack for words that could be addresses, and then vets them against
 * the process's mappings. When the kernel allows no more turns, the innermost part is kept.
 */

#define BLOCK_WORDS    16 /* read at once. A block never crosses a page, which may be absent. */
#define BLOCK_BYTES    (BLOCK_WORDS * 8ULL)
#define BLOCKS	       128 /* sifted in one turn */
#define CANDIDATES     (BLOCKS * BLOCK_WORDS)
#define LOOKUPS	       4 /* of mappings, in one turn */
#define VETTED_BETWEEN 32
#define KNOWN_MAPPINGS 64
#define VM_EXEC	       4
#define LOW_MEMORY     (1ULL << 32) /* never randomised, and its addresses are everyday numbers */
#define LEAST_GO_STACK 2048
#define GO_FRAMES      48

struct range {
	u64 start, end;
};

struct mapping {
	struct range range;
	u64 is_code;
};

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

/* Tests are made by sign, since older verifiers walk each branch anew in each turn of a loop. */
static __always_inline u64 is_negative(u64 value)
{
	asm volatile("" : "+r"(value));
	value >>= 63;
	asm volatile("" : "+r"(value));
	return value;
}

#define is_zero(value) is_negative(opaque(value) - 1)
#define opaque(value)                            \
	({                                       \
		u64 value_ = (value);            \
		asm volatile("" : "+r"(value_)); \
		value_;                          \
	})

static __always_inline u64 holds(struct range *range, u64 address)
{
	return is_negative(~(address - range->start) & (address - range->end));
}

static __always_inline u64 user_word(u64 address)
{
	u64 word;

	read_user(&word, sizeof(word), address);
	return word;
}

/* Returns whether the address is mapped. */
static __always_inline bool look_up(struct mapping *mapping, u64 mm, u64 address)
{
	u64 vma = find_vma(mm, address);

	mapping->range.start = follow(vma, vm_area_struct__vm_start);
	mapping->range.end = follow(vma, vm_area_struct__vm_end);
	mapping->is_code = follow(vma, vm_area_struct__vm_flags) / VM_EXEC & 1;
	return follow(vma, vm_area_struct__vm_mm) == mm && holds(&mapping->range, address);
}

static __always_inline u64 follows_a_call(u64 address)
{
	u64 code = user_word(address - 8);

#define starts(length, mask, bits) is_zero((code >> (64 - 8 * (length)) & (mask)) ^ (bits))
#ifdef REGS_RETURN
	return starts(4, 0xfc000000, 0x94000000) | starts(4, 0xfefff000, 0xd63f0000); /* bl, blr */
#else
#define is_indirect(length) starts(length, 0x38ff, 0x10ff)
	return starts(5, 0xff, 0xe8) | is_indirect(2) | is_indirect(3) | is_indirect(4) |
	       is_indirect(6) | is_indirect(7);
#endif
}

/* A low address could be any number in a file, so there it must be a return address too. */
static __always_inline u64 may_be_return(u64 word, u64 is_code)
{
	return opaque(is_code & is_negative(word - LOW_MEMORY)) ? follows_a_call(word) : is_code;
}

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
	return walk->known + (hash(address >> 21) >> 32) % KNOWN_MAPPINGS;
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

/* Since Go 1.17 a register points at the goroutine, which starts with the bounds of its stack. */
static __always_inline bool is_goroutine(u64 regs)
{
	struct range stack;
	u64 size;

	read_user(&stack, sizeof(stack), follow(regs, REGS_GOROUTINE));
	size = stack.end - stack.start;
	return size >= LEAST_GO_STACK && !(size & (size - 1)) && stack.start >= LOW_MEMORY &&
	       holds(&stack, follow(regs, REGS_SP)) && holds(&stack, follow(regs, REGS_FP));
}

/* Go keeps frame pointers. In other code that register may well point at the payload. */
static __always_inline void follow_frame_pointers(void *ctx, struct walk *walk)
{
	struct snapshot *snapshot = &walk->snapshot;
	long bytes = bpf_get_stack(ctx, snapshot->words, GO_FRAMES * 8, BPF_F_USER_STACK);

	snapshot->is_unwound = true;
	snapshot->count = bytes > 0 ? bytes / 8ULL : 0;
#pragma nounroll
	for (int i = 0; i < GO_FRAMES; i++)
		walk->key.digest = mix(walk->key.digest, snapshot->words[i]);
}

static __always_inline void begin_walk(struct walk *walk, struct call *call, u64 mm)
{
	u64 sp = follow(call->regs, REGS_SP), fp = follow(call->regs, REGS_FP);
	u64 top = follow(mm, mm_struct__start_stack); /* above it are arguments and environment */
	u64 libraries = follow(mm, mm_struct__mmap_base) / 32 * 31; /* 4 TiB lower, on x86-64 */
	struct snapshot *snapshot = &walk->snapshot;
	struct mapping mapping;

	walk->stack.start = sp;
	walk->stack.end = look_up(&mapping, mm, sp) ? mapping.range.end : sp;
	if (holds(&walk->stack, top))
		walk->stack.end = top;
	walk->sifted.end = sp;
	walk->buffer = (struct range){};
	if (call->shape == SHAPE_BUFFER && call->role != ROLE_FAST)
		walk->buffer =
			(struct range){ call->address & -8ULL, call->address + call->length };
	walk->text.start = follow(mm, mm_struct__start_code);
	walk->text.end = follow(mm, mm_struct__end_code);
	walk->mapped = (struct range){ greater(sp < libraries ? sp : libraries, LOW_MEMORY), top };
	walk->count = walk->next = 0;
#pragma nounroll
	for (int i = 0; i < KNOWN_MAPPINGS; i++) {
		walk->known[i].range = (struct range){};
		forget_state();
	}

	snapshot->pc = follow(call->regs, REGS_PC);
	if (may_be_frame(walk, fp, sp))
		keep(walk, PLACE_OF_REGISTER | PLACE_OF_FRAME, fp - sp);
#ifdef REGS_RETURN
	u64 link = follow(call->regs, REGS_RETURN) & ~SIGNATURE_BITS;

	if (look_up(&mapping, mm, link) && may_be_return(link, mapping.is_code))
		keep(walk, PLACE_OF_REGISTER, link);
#endif
	walk->key.digest = mix(walk->key.digest, snapshot->pc);
}

static __always_inline void file_snapshot(struct walk *walk, u32 owner)
{
	struct snapshot *same = stacks.lookup(&walk->key);

	if (same)
		add(same->weight, walk->snapshot.weight);
	else if (!has_room(POOL_STACKS, owner, MAX_STACKS) ||
		 stacks.update(&walk->key, &walk->snapshot))
		drop(DROP_LOST_STACKS, 1);
	else
		charge(POOL_STACKS, owner);
}

/* A CPU has one walk, for its size, and one fexit program may preempt another. */
static __always_inline bool claim(struct walk *walk)
{
	add(walk->users, 1);
	if (walk->users == 1)
		return true;
	add(walk->users, -1);
	return false;
}

int on_stack(void *ctx)
{
	u64 mm = follow(bpf_get_current_task(), task_struct__mm);
	struct stack_request *request = stack_request_of(ctx);
	struct call *call = unfinished_call(ctx);
	u32 zero = 0;
	struct walk *walk = walks.lookup(&zero);

	if (!request || !call || !walk)
		return 0;
	if (request->weight) {
		u64 weight = request->weight;

		request->weight = 0;
		if (!claim(walk)) {
			drop(DROP_LOST_STACKS, 1);
			return 0;
		}
		walk->key = request->key;
		walk->snapshot.weight = weight;
		walk->snapshot.count = walk->snapshot.is_unwound = 0;
		if (is_goroutine(call->regs))
			follow_frame_pointers(ctx, walk);
		else
			begin_walk(walk, call, mm);
	}
	forget_state();
	if (!walk->snapshot.is_unwound && take_turn(walk, mm))
		sequels.call(ctx, SEQUEL_STACK);
	file_snapshot(walk, request->owner);
	add(walk->users, -1);
	return 0;
}
