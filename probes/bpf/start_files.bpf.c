/*
 * Names the changed files that a process reads as it starts, or after it is told to reload. The
 * loader reads each library's header, so mapped libraries are among them. It runs once a file, and
 * never for a process that has settled: see note_start().
 */

#define STARTING_NS  (STARTING_SECONDS * 1000000000ULL)
#define RELOADING_NS 2000000000ULL /* for a process that serves meanwhile */
#define MOST_FILES   1024	   /* of one start or reload */
#define SYSFS_MAGIC  0x62656572
#define NSEC_MASK    ((1 << 30) - 1) /* the bits above are flags */

#if defined(inode__i_ctime_sec) && defined(inode__i_ctime_nsec) /* since Linux 6.11 */
#define CTIME_SEC  inode__i_ctime_sec
#define CTIME_NSEC inode__i_ctime_nsec
#elif defined(inode____i_ctime) /* since Linux 6.6 */
#define CTIME_SEC  inode____i_ctime
#define CTIME_NSEC (CTIME_SEC + 8)
#elif defined(inode__i_ctime)
#define CTIME_SEC  inode__i_ctime
#define CTIME_NSEC (CTIME_SEC + 8)
#endif

BPF_PERCPU_ARRAY(start_file_rooms, struct start_file, SCRATCH_ROOMS);

/* Not the mtime, which a package or a move keeps from long before. */
static __always_inline u64 changed_ns(u64 inode)
{
#ifdef CTIME_SEC
	return follow(inode, CTIME_SEC) * 1000000000 + (peek(u32, inode + CTIME_NSEC) & NSEC_MASK);
#else
	return 0;
#endif
}

/* What it may write is its own state. The kernel's files have no size, but for those of sysfs. */
static __always_inline bool is_input(u64 file, u64 inode)
{
	return !(peek(u32, file + file__f_mode) & FMODE_WRITE) && follow(inode, inode__i_size) &&
	       (peek(u16, inode + inode__i_mode) & S_IFMT) == S_IFREG &&
	       follow(follow(inode, inode__i_sb), super_block__s_magic) != SYSFS_MAGIC;
}

static __always_inline void note_start_file(struct caller *caller, struct start_file_key *key,
					    u64 file)
{
	u32 room = scratch_room(caller->ctx);
	struct start_file *found = start_file_rooms.lookup(&room);
	struct naming *naming = naming_rooms.lookup(&room);
	struct process *process = caller->process;
	struct origin origin;

	if (!found || !naming || start_files.lookup(key))
		return;
	if (++process->files > MOST_FILES ||
	    !has_room(POOL_START_FILES, process->owner, MAX_START_FILES)) {
		drop(DROP_LOST_START_FILES, 1);
		return;
	}
	locate_file(file + file__f_path, &origin);
	clear_name(naming);
	if (!name_file(naming, &origin, caller->task))
		return;

	found->start_ns = process->start_ns;
	found->phase = process->phase;
	found->follows_old = process->has_old_file;
	found->folders = naming->name;
	read_string(found->name, sizeof(found->name), name_of(naming->dentries[0]));
	if (!start_files.insert(key, found))
		charge(POOL_START_FILES, process->owner);
}

static __always_inline void look_at_file(struct caller *caller, struct call *call)
{
	struct process *process = caller->process;
	struct start_file_key key = { .image = process->image, .inode = call->end.inode };
	u64 file = entry_of(descriptor_table(caller->task), call->fd);
	u64 inode = follow(file, file__f_inode);
	u64 age = bpf_ktime_get_boot_ns() - process->start_ns;

	if (age > (process->phase == PHASE_RELOADING_BUSY ? RELOADING_NS : STARTING_NS)) {
		process->phase = PHASE_SETTLED;
		return;
	}
	if (!is_input(file, inode))
		return;
	key.changed_ns = changed_ns(inode);
	if (key.changed_ns > the_board()->files_since_ns)
		note_start_file(caller, &key, file);
	else
		process->has_old_file = true;
}

int on_start_file(void *ctx)
{
	struct call *call = unfinished_call(ctx);
	struct offers *offers = offers_of(ctx);
	struct caller caller;

	if (!call || !offers || !find_caller(ctx, &caller, false))
		return 0;
	look_at_file(&caller, call);
	caller.wants_stack = offers->wants_stack;
	take_samples(&caller);
	return 0;
}
