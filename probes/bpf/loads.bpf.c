/*
 * The two ways of reading kernel memory. Addresses are plain integers, and a name such as
 * file__f_inode is that member's offset in the running kernel's BTF. Either way a failed read gives
 * 0, and so does every read through that 0.
 */

/*
 * Not by BCC's names: for each use of one it indexes kallsyms anew, and where it may not read
 * that, it substitutes an older helper that guesses the address space.
 */
typedef long (*const reader)(void *copy, u32 size, u64 address);

static reader read_kernel = (reader)BPF_FUNC_probe_read_kernel;
static reader read_string = (reader)BPF_FUNC_probe_read_kernel_str;
static reader read_user = (reader)BPF_FUNC_probe_read_user;

#ifdef DIRECT_LOADS

/*
 * bpf_rdonly_cast, which the verifier turns into a move. BCC cannot name a kernel function, so
 * programs.py puts it in place of this number. The type is struct pt_regs, which starts with a
 * plain word.
 */
static void *(*const cast)(u64 address, u32 type) = (void *)CAST_PLACEHOLDER;

#define peek(type, address)		(*(volatile type *)cast(address, PLAIN_WORDS))
#define WINDOW(name, base, from, bytes) const u64 name = (base)
#define through(name, type, offset)	peek(type, name + (offset))

/* A peek still checks its address, and branches. A pointer that the verifier trusts needs neither.
 */
static u64 (*const this_task)(void) = (void *)CURRENT_TASK_HELPER;

#define own(type, address) (*(volatile type *)(address))

#else

#define peek(type, address)                                    \
	({                                                     \
		type value_;                                   \
		read_kernel(&value_, sizeof(value_), address); \
		value_;                                        \
	})

/* A helper call costs far more than the bytes that it copies, so neighbours are fetched at once. */
#define WINDOW(name, base, from, bytes)                \
	const u64 name = (base), name##_from = (from); \
	u64 name##_copy[((bytes) + 7) / 8];            \
	read_kernel(name##_copy, sizeof(name##_copy), name + name##_from)
#define through(name, type, offset)                                          \
	((u64)(offset) - name##_from < sizeof(name##_copy)                   \
		 ? *(type *)((char *)name##_copy + ((offset) - name##_from)) \
		 : peek(type, name + (offset)))

#define this_task bpf_get_current_task
#define own	  peek

#endif

#if TYPED_REGS
#define saved_register(regs, type, offset) own(type, regs + (offset))
#else
#define saved_register through
#endif

/*
 * An fexit program's first argument. Older BTF may only declare its type, and the verifier then
 * refuses to load it.
 */
#ifdef DIRECT_LOADS
#define first_argument(ctx) (*(u64 *)(ctx))
#else
#define first_argument(ctx) peek(u64, (u64)(ctx))
#endif

#define follow(base, member) peek(u64, (base) + (member))
