/*
 * Takes the stack that stacks.bpf.c asked for, in a program that tail-calls itself for each turn of
 * the walk. When the kernel allows no more, the innermost part is kept.
 */

#define LEAST_GO_STACK 2048
#define GO_FRAMES      48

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
