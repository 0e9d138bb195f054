/* How the other parts count, index and branch, so that it is quick and the verifier agrees. */

#define EEXIST 17

#define add(counter, amount) __sync_fetch_and_add(&(counter), amount)
#define greater(a, b)	     ((a) > (b) ? (a) : (b))

/* layout.py moves a block that loads this number out of the way. Old verifiers get no such code. */
#ifdef DIRECT_LOADS
#define rarely() bpf_pseudo_fd(0, RARE_MARK)
#else
#define rarely() (void)0
#endif
#define likely(condition)   ((condition) || (rarely(), false))
#define unlikely(condition) ((condition) && (rarely(), true))

/* Without this, LLVM may index with a copy that the verifier has not seen bounded. */
#define bounded(index, count)                    \
	({                                       \
		u64 index_ = (index);            \
		asm volatile("" : "+r"(index_)); \
		if (unlikely(index_ >= (count))) \
			index_ = 0;              \
		asm volatile("" : "+r"(index_)); \
		index_;                          \
	})

static __always_inline u64 hash(u64 value)
{
	return value * 0x9e3779b97f4a7c15ULL;
}

/*
 * An array that is one map value. The kernel puts that value's address in the instruction, so an
 * entry costs no lookup and no branch. A mappable value starts a page, and so a cache line.
 * BCC would keep six copies of the value, so it is shown a byte for each cache line, and
 * tables.py puts a map of the true size in its place.
 */
#define FLAT_ARRAY(name, type, count)                                                   \
	typedef type name##_entries[count];                                             \
	enum { name##_lines = (sizeof(name##_entries) + LINE_BYTES - 1) / LINE_BYTES }; \
	struct name##_value {                                                           \
		u8 lines[name##_lines];                                                 \
	};                                                                              \
	BPF_TABLE("array", u32, struct name##_value, name, 1)

/* programs.py turns `number`, which is the map's FLAT_*, into its descriptor. */
#define value_of(number) ((void *)bpf_pseudo_fd(2 /* BPF_PSEUDO_MAP_VALUE */, number))

/* By the low bits of `index`. The barriers keep the mask for the verifier, and the sum whole. */
#define entry_at(name, number, index)                                                         \
	({                                                                                    \
		name##_entries *all_ = value_of(number);                                      \
		u64 place_ = (index);                                                         \
		asm("" : "+r"(place_));                                                       \
		__auto_type entry_ = *all_ + (place_ & (sizeof(*all_) / sizeof(**all_) - 1)); \
		asm("" : "+r"(entry_));                                                       \
		entry_;                                                                       \
	})
