/*
 * A process's record, from its first watched call to its exec or exit. It holds enough to name
 * the process after /proc has forgotten it.
 */

#define MAX_FORK_DEPTH 8
#define SIGHUP	       1
#define SIGUSR1	       10
#define SIGUSR2	       12

/* A record's slot by the low bits of its tgid. It is only a hint, which spares the hash map. */
FLAT_ARRAY(shortcuts, u32, 1 << 16);

/* In a slot's place, until the process execs or exits, or the reader wipes the shortcuts. */
#define excluded_mark(tgid) ((tgid) | 1U << 31)

static __always_inline void set_shortcut(u32 tgid, u32 value)
{
	*entry_at(shortcuts, FLAT_SHORTCUTS, tgid) = value;
}

/* Each exec opens the executable anew, while fork shares the open file. */
static __always_inline u64 find_origin(u64 leader, u64 exe)
{
#pragma nounroll
	for (int depth = 0; depth < MAX_FORK_DEPTH; depth++) {
		u64 parent =
			follow(follow(leader, task_struct__real_parent), task_struct__group_leader);

		if (exe_file(parent) != exe)
			break;
		leader = parent;
	}
	return leader;
}

static __always_inline u32 uid_of(u64 task)
{
	return peek(u32, follow(task, task_struct__real_cred) + cred__uid);
}

/* A process may rename itself, or give up root, after its first call. */
static __always_inline void refresh_identity(struct process *process, u64 task)
{
	u64 leader = follow(task, task_struct__group_leader);

	read_kernel(process->comm, sizeof(process->comm), leader + task_struct__comm);
	process->uid = uid_of(task);
	process->cgroup = cgroup_id(cgroup_of(task));
}

static __always_inline void introduce(struct process *process, u64 task)
{
	u64 leader = follow(task, task_struct__group_leader);
	u64 exe = exe_file(task), inode = follow(exe, file__f_inode);
	u64 dentry = follow(exe + file__f_path, path__dentry);
	u64 origin = find_origin(leader, exe);

	process->image = image_of(task);
	process->started_ns = follow(leader, task_struct__start_boottime);
	process->origin_started_ns = follow(origin, task_struct__start_boottime);
	process->origin_pid = visible_pid(origin);
	process->origin_parent_pid = visible_pid(follow(origin, task_struct__real_parent));
	process->exe_inode = follow(inode, inode__i_ino);
	process->exe_size = follow(inode, inode__i_size);
	read_string(process->exe_name, sizeof(process->exe_name),
		    follow(dentry + dentry__d_name, qstr__name));
	refresh_identity(process, task);
}

/* Tells the reader to look. It comes after the change, so that no look can miss that. */
static __always_inline void touch(struct process *process)
{
	u8 *touched = the_board()->touched + bounded(process->serial & SLOT_MASK, RECORDS);

	if (unlikely(!*touched))
		*touched = true;
}

/* With the count of execs, so that the reader cannot reclaim a successor by mistake. */
static __always_inline u64 image_key(u64 task, u32 tgid)
{
	return follow(task, task_struct__self_exec_id) << 32 | tgid;
}

static __always_inline u32 live_threads(u64 task)
{
	return peek(u32, follow(task, task_struct__signal) + signal_struct__live);
}

static __always_inline struct process *vacant_record(u32 owner)
{
	u32 slot = 0;
	s64 held = taken(POOL_RECORDS, owner) - taken(POOL_FREED_RECORDS, owner);
	struct process *process;

	if (held >= share_of(RECORDS) || vacancies.pop(&slot) ||
	    !(process = processes.lookup(&slot))) {
		drop(DROP_PROCESSES_FULL, 1);
		return NULL;
	}
	charge(POOL_RECORDS, owner);
	process->owner = owner;
	process->serial = (process->serial | slot) + SLOT_MASK + 1; /* all else is zero */
	return process;
}

static __always_inline void enter_phase(struct process *process, u8 phase)
{
	if (!the_board()->files_since_ns)
		return;
	process->start_ns = bpf_ktime_get_boot_ns();
	process->files = process->last_file = 0;
	process->phase = phase;
}

static __always_inline bool enrol(u64 task, u32 tgid, u64 key)
{
	struct process *process;
	u32 pid = tgid, slot;

#ifdef PID_NAMESPACE
	pid = visible_pid(task);
#endif
	if (!in_scope(task, pid))
		return false;
	if (is_excluded(task)) {
		set_shortcut(tgid, excluded_mark(tgid));
		return false;
	}
	/* A request may complete as its process exits, when nothing is left to end the record. */
	if (!live_threads(task) || !(process = vacant_record(owner_of(uid_of(task)))))
		return false;

	process->key = key;
	process->pid = pid;
	process->heed = HEED_AT_FIRST;
	introduce(process, task);
	enter_phase(process, PHASE_STARTING);
	process->state = STATE_LIVE;
	slot = process->serial & SLOT_MASK;
	if (slots.insert(&key, &slot))
		process->state = STATE_ENDED; /* another thread was first */
	else
		process->tgid = tgid;
	touch(process);
	return true;
}

/* The calling process's record, or NULL. Only the first look of a call need be `enrolling`. */
static __always_inline struct process *current_process(u32 tgid, bool enrolling)
{
	u32 *shortcut = entry_at(shortcuts, FLAT_SHORTCUTS, tgid), index = *shortcut, *slot;
	struct process *process;
	u64 task, key;

	if (index == excluded_mark(tgid))
		return NULL;
	process = processes.lookup(&index);
	if (likely(process && process->tgid == tgid))
		return process;

	task = bpf_get_current_task();
	key = image_key(task, tgid);
	slot = slots.lookup(&key);
	if (!slot && enrolling && enrol(task, tgid, key))
		slot = slots.lookup(&key);
	if (!slot)
		return NULL;
	*shortcut = index = *slot;
	return processes.lookup(&index);
}

/* Whoever removes the key ends the record. The reader frees it, once it has the last counts. */
static __always_inline void retire(u64 task, u64 execs_ago)
{
	u64 key = image_key(task, peek(u32, task + task_struct__tgid)) - (execs_ago << 32);
	u32 *found = slots.lookup(&key), slot;
	struct process *process;

	set_shortcut(key, 0);
	if (!found)
		return;
	slot = *found;
	if (slots.delete(&key) || !(process = processes.lookup(&slot)))
		return;

	process->tgid = 0;
	process->cpu_ns =
		follow(follow(task, task_struct__signal), signal_struct__sum_sched_runtime) +
		follow(task + task_struct__se, sched_entity__sum_exec_runtime);
	asm volatile("" ::: "memory");
	process->state = STATE_ENDED;
	touch(process);
}

int on_exec(struct bpf_raw_tracepoint_args *ctx)
{
	count_run(GUARD_PROCESSES);
	retire(ctx->args[0], 1);
	return 0;
}

int on_exit(struct bpf_raw_tracepoint_args *ctx)
{
	u64 task = ctx->args[0];
	u32 pid;

	count_run(GUARD_PROCESSES);
	if (live_threads(task))
		return 0;

	retire(task, 0);
	retire(task, 1); /* an exec that fails past the point of no return has no tracepoint */
	pid = visible_pid(task);
	members.delete(&pid);
	return 0;
}

static __always_inline void expect_reload(u64 task)
{
	u64 key = image_key(task, peek(u32, task + task_struct__tgid));
	u32 *found = slots.lookup(&key), slot;
	struct process *process;

	if (!found)
		return;
	slot = *found;
	if ((process = processes.lookup(&slot)))
		enter_phase(process, PHASE_RELOADING);
}

/* These are how daemons are told to reload. User space knows which processes it cares about. */
int on_signal(struct bpf_raw_tracepoint_args *ctx)
{
	struct signal_key key = { .number = ctx->args[0] };
	bool to_process = (u32)ctx->args[3];
	u32 sender;
	u64 now;

	if (!to_process || (key.number != SIGHUP && key.number != SIGUSR1 && key.number != SIGUSR2))
		return 0;

	/* A program's forks use the other two to talk to each other, as PostgreSQL's do all day. */
	if (key.number != SIGHUP && exe_file(ctx->args[2]) == exe_file(bpf_get_current_task()))
		return 0;

	key.pid = visible_pid(ctx->args[2]);
	if (!key.pid)
		return 0;

	expect_reload(ctx->args[2]);
	now = bpf_ktime_get_boot_ns();
	sender = owner_of(bpf_get_current_uid_gid());
	if (!signals.lookup(&key))
		charge(POOL_SIGNALS, sender);
	if (taken(POOL_SIGNALS, sender) > share_of(MAX_SIGNALS) || signals.update(&key, &now))
		drop(DROP_SIGNALS_FULL, 1);
	return 0;
}
