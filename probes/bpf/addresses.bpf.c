/* Tells what a word of user memory points at. */

#define VM_EXEC	   4
#define LOW_MEMORY (1ULL << 32) /* never randomised, and its addresses are everyday numbers */

struct range {
	u64 start, end;
};

struct mapping {
	struct range range;
	u64 is_code;
};

#define opaque(value)                            \
	({                                       \
		u64 value_ = (value);            \
		asm volatile("" : "+r"(value_)); \
		value_;                          \
	})

/* Tests are made by sign, since older verifiers walk each branch anew in each turn of a loop. */
static __always_inline u64 is_negative(u64 value)
{
	value = opaque(value) >> 63;
	return opaque(value);
}

static __always_inline u64 is_zero(u64 value)
{
	return is_negative(opaque(value) - 1);
}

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
