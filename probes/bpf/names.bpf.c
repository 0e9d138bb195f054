/*
 * Names an origin. Of a file's own name, only the last few bytes are read, to the stack, and only
 * its ending is kept.
 */

#define MAX_STEPS	  64 /* up through folders and mounts */
#define MAX_FOLDERS	  16
#define FOLDER_NAME_BYTES 64
#define ENDING_LETTERS	  7		    /* with its dot, a word */
#define MEMFD_PREFIX	  0x3a64666d656dULL /* "memfd:" */
#define CUT		  '*'

/* Loops keep their state here, where the verifier does not follow each value that it may take. */
struct naming {
	struct name name;
	char overrun[FOLDER_NAME_BYTES + 8]; /* never written, but the verifier cannot tell */
	u64 dentries[MAX_STEPS];	     /* the file's, and then its folders' */
	u64 ending;
	u64 dentry, mount;
	u32 depth, length;
};

static __always_inline void clear_name(struct naming *naming)
{
	naming->name = (struct name){ .form = FORM_NONE };
	naming->ending = 0;
}

static __always_inline u64 name_of(u64 dentry)
{
	return follow(dentry + dentry__d_name, qstr__name);
}

static __always_inline u32 name_length(u64 dentry)
{
	return peek(u32, dentry + dentry__d_name + qstr__len);
}

/* Returns its letters as a word, the first lowest, or 0 if the name has no ending. */
static __always_inline u64 ending_of(u64 dentry)
{
	u64 length = name_length(dentry), tail = 0, ending = 0, letters = 0;
	/* Without the first character, since a dot there starts no ending. */
	u64 wanted = length > ENDING_LETTERS + 1 ? ENDING_LETTERS + 1 : length - 1;

	wanted = bounded(wanted, ENDING_LETTERS + 2);
	read_kernel(&tail, wanted, name_of(dentry) + length - wanted);
	tail <<= (64 - 8 * wanted) & 63;
#pragma unroll
	for (int i = 0; i <= ENDING_LETTERS; i++, tail <<= 8) {
		u8 last = tail >> 56, lower = last | 0x20;

		if (last == '.')
			return letters ? ending : 0;
		if ((u8)(lower - 'a') >= 26 && (u8)(last - '0') >= 10)
			return 0;
		letters |= lower & 0x40;
		ending = ending << 8 | lower;
	}
	return 0;
}

/* Lists the dentries up to the task's root, as d_path() does. Returns whether it got there. */
static __always_inline bool climb(struct naming *naming, u64 task)
{
	u64 root = follow(task, task_struct__fs) + fs_struct__root;
	u64 root_dentry = follow(root, path__dentry);
	u64 root_mount = follow(root, path__mnt) - mount__mnt;

#pragma nounroll
	for (int step = 0; step < MAX_STEPS; step++) {
		u64 dentry = *(volatile u64 *)&naming->dentry;
		u64 mount = *(volatile u64 *)&naming->mount;

		if (!dentry)
			return false;
		if (dentry == root_dentry && mount == root_mount)
			return true;
		if (dentry == follow(mount + mount__mnt, vfsmount__mnt_root)) {
			naming->dentry = follow(mount, mount__mnt_mountpoint);
			naming->mount = follow(mount, mount__mnt_parent);
			if (naming->mount == mount)
				return false;
		} else {
			naming->dentries[(*(volatile u32 *)&naming->depth)++ % MAX_STEPS] = dentry;
			naming->dentry = follow(dentry, dentry__d_parent);
			if (naming->dentry == dentry)
				return false;
		}
	}
	return false;
}

/* Writes the folders from the root down, each with a NUL after it. */
static __always_inline void spell_folders(struct naming *naming)
{
	volatile u32 *length = &naming->length, *depth = &naming->depth;
	char *text = (char *)naming->name.words;

#pragma nounroll
	for (int i = 0; i < MAX_FOLDERS && *depth > 1; i++) {
		u64 folder = naming->dentries[(*depth - 1) % MAX_STEPS];
		u64 letters = name_length(folder);
		char *next = text + *length % NAME_BYTES;

		if (letters > FOLDER_NAME_BYTES)
			letters = 0;
		if (*length + letters + 4 > NAME_BYTES)
			break;
		if (letters)
			read_kernel(next, bounded(letters, FOLDER_NAME_BYTES + 1), name_of(folder));
		else
			*next = CUT;
		*length += (letters ?: 1) + 1;
		*depth -= 1;
	}
	if (*depth > 1)
		text[*length % NAME_BYTES] = CUT;
}

/* A file that the kernel made for itself, or for memfd_create(), is its own parent. */
static __always_inline bool is_in_no_folder(u64 dentry)
{
	return follow(dentry, dentry__d_parent) == dentry;
}

static __always_inline bool is_memfd(u64 dentry)
{
	u64 prefix = 0;

	read_kernel(&prefix, 6, name_of(dentry));
	return prefix == MEMFD_PREFIX;
}

static __always_inline bool name_file(struct naming *naming, struct origin *origin, u64 task)
{
	u64 dentry = origin->first;

	naming->dentry = naming->dentries[0] = dentry;
	naming->mount = origin->second - mount__mnt;
	naming->depth = naming->length = 0;
	if (climb(naming, task))
		spell_folders(naming);
	else if (is_in_no_folder(dentry) && is_memfd(dentry))
		naming->name.words[0] = MEMFD_PREFIX;
	else
		naming->name.words[0] = CUT;

	/* Not `dentry`: a file that is mounted by itself goes by the name of its mount point. */
	naming->ending = ending_of(naming->dentries[0]);
	/* Last, so that it also shows a change during the walk. */
	return fingerprint(dentry) == origin->detail;
}

/* Fills in the name and the ending. Returns false if they may be another's. */
static __always_inline bool name_origin(struct naming *naming, struct origin *origin, u64 task)
{
	u64 *words = naming->name.words;

	clear_name(naming);
	naming->name.form = origin->form;
	if (origin->form == FORM_FILE)
		return name_file(naming, origin, task);
	if (origin->form == FORM_UNIX)
		return read_unix_address(origin->first, words) == origin->second;
	words[0] = origin->first;
	words[1] = origin->second;
	words[2] = origin->detail;
	return true;
}
