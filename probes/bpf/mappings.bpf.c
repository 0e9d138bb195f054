/*
 * Finds the file that is mapped at an address, so it also knows mappings older than the monitor.
 * It takes no lock. A tree that changes meanwhile may lead nowhere, so what it finds is checked.
 */

#define OVERLAYFS_MAGIC 0x794c7630

#if defined(mm_struct__mm_mt) && defined(maple_tree__ma_root) && defined(maple_range_64__pivot) && \
	defined(maple_range_64__slot) && defined(maple_arange_64__slot) /* since Linux 6.1 */

#define MAPLE_HEIGHT	8
#define MAPLE_LEAF	1
#define MAPLE_WITH_GAPS 3
#define MAPLE_PIVOTS	15

/* Each pivot is the last address of its slot. Pages are compared, by sign, to spare a branch. */
static __always_inline u64 slot_for(u64 node, u64 slots, u64 address)
{
	WINDOW(pivots, node + maple_range_64__pivot, 0, MAPLE_PIVOTS * 8);
	u64 count = (slots - maple_range_64__pivot) / 8, below = 1, index = 0;

#pragma unroll
	for (u64 i = 0; i < MAPLE_PIVOTS; i++) {
		u64 signs = ((through(pivots, u64, i * 8) >> 12) - (address >> 12)) & (i - count);

		asm volatile("" : "+r"(signs));
		below &= signs >> 63;
		index += below;
	}
	return follow(node + slots, index * 8);
}

static __always_inline u64 find_vma(u64 mm, u64 address)
{
	u64 entry = follow(mm + mm_struct__mm_mt, maple_tree__ma_root);

#pragma nounroll
	for (int level = 0; level < MAPLE_HEIGHT; level++) {
		u64 type = entry >> 3 & 15;
		u64 slots = type == MAPLE_WITH_GAPS ? maple_arange_64__slot : maple_range_64__slot;

		entry = slot_for(entry & ~255ULL, slots, address);
		if (type == MAPLE_LEAF)
			break;
	}
	return entry;
}

#elif defined(mm_struct__mm_rb) && defined(vm_area_struct__vm_rb)

#define TREE_HEIGHT 32

static __always_inline u64 find_vma(u64 mm, u64 address)
{
	u64 node = follow(mm + mm_struct__mm_rb, rb_root__rb_node), vma = 0;

#pragma nounroll
	for (int level = 0; level < TREE_HEIGHT && node; level++) {
		vma = node - vm_area_struct__vm_rb;
		if (address < follow(vma, vm_area_struct__vm_start))
			node = follow(node, rb_node__rb_left);
		else if (address >= follow(vma, vm_area_struct__vm_end))
			node = follow(node, rb_node__rb_right);
		else
			break;
	}
	return vma;
}

#else

#define find_vma(mm, address) 0

#endif

/* Overlayfs maps the file of a layer. Since Linux 6.7 the path that was opened is kept after it. */
static __always_inline u64 opened_path(u64 file)
{
#if defined(backing_file__user_path)
	u64 path = file + backing_file__user_path;
	u64 super = follow(follow(path, path__dentry), dentry__d_sb);

	if (super == follow(follow(path, path__mnt), vfsmount__mnt_sb) &&
	    follow(super, super_block__s_magic) == OVERLAYFS_MAGIC)
		return path;
#endif
	return file + file__f_path;
}

/* Returns whether it could tell. The origin is left alone if the memory maps no file. */
static __always_inline bool locate_mapping(u64 task, u64 address, struct origin *origin)
{
	u64 mm = follow(task, task_struct__mm), vma = find_vma(mm, address);
	u64 file = follow(vma, vm_area_struct__vm_file);
	u16 mode = peek(u16, follow(file, file__f_inode) + inode__i_mode);

	if ((mode & S_IFMT) == S_IFREG) {
		u64 path = opened_path(file), dentry = follow(path, path__dentry);
		u64 top = follow(follow(path, path__mnt), vfsmount__mnt_root);

		/* Shared memory has a file too, which only the kernel knows. */
		if (!is_in_no_folder(dentry) || dentry == top || is_memfd(dentry))
			locate_file(path, origin);
	}
	return follow(vma, vm_area_struct__vm_mm) == mm &&
	       address >= follow(vma, vm_area_struct__vm_start) &&
	       address < follow(vma, vm_area_struct__vm_end);
}
