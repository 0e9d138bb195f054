/* Which processes are watched. */

#define MAX_PID_NS_LEVEL 32
#define MAX_CGROUP_DEPTH 32

/* The task's process as the monitor's PID namespace numbers it, or 0 if that cannot see it. */
static __always_inline u32 visible_pid(u64 task)
{
#ifdef PID_NAMESPACE
	u64 pid = follow(follow(task, task_struct__group_leader), task_struct__thread_pid);
	u32 level = peek(u32, pid + pid__level);

#pragma nounroll
	for (u32 i = 1; i <= MAX_PID_NS_LEVEL && i <= level; i++) {
		u64 upid = pid + pid__numbers + i * sizeof__upid;
		u64 ns = follow(upid, upid__ns) + pid_namespace__ns;

		if (peek(u32, ns + ns_common__inum) == PID_NAMESPACE)
			return peek(u32, upid + upid__nr);
	}
	return 0;
#else
	return peek(u32, task + task_struct__tgid);
#endif
}

static __always_inline u32 membership(u32 pid)
{
	u32 *member = members.lookup(&pid);

	return member ? *member : 0;
}

static __always_inline u64 cgroup_of(u64 task)
{
	return follow(follow(task, task_struct__cgroups), css_set__dfl_cgrp);
}

static __always_inline u64 cgroup_id(u64 cgroup)
{
	return follow(follow(cgroup, cgroup__kn), kernfs_node__id);
}

static __always_inline bool under_watched_cgroup(u64 task)
{
	u64 cgroup = cgroup_of(task), own = cgroup_id(cgroup), id;
	u32 *known = cgroup_verdicts.lookup(&own), verdict = 0;

	if (known)
		return *known;

#pragma nounroll
	for (int depth = 0; depth < MAX_CGROUP_DEPTH && cgroup && !verdict; depth++) {
		id = cgroup_id(cgroup);
		verdict = cgroup_roots.lookup(&id) != NULL;
		cgroup = follow(follow(cgroup + cgroup__self, cgroup_subsys_state__parent),
				cgroup_subsys_state__cgroup);
	}
	cgroup_verdicts.update(&own, &verdict);
	return verdict;
}

static __always_inline bool in_scope(u64 task, u32 pid)
{
	u32 member = membership(pid);

	if (member || !pid)
		return member == MEMBER_WATCHED;
	return WHOLE_HOST || (BY_CGROUP && under_watched_cgroup(task));
}

/* What a name is made from. So an excluded program's forks are left too, until they exec. */
struct program {
	u64 image;
	u64 cgroup;
	char comm[16];
};

BPF_TABLE("lru_hash", struct program, u32, exclusions, MAX_EXCLUSIONS);

static __always_inline u64 exe_file(u64 task)
{
	return follow(follow(task, task_struct__mm), mm_struct__exe_file);
}

/* The open file's address can be reused, so the randomised stack is mixed in. */
static __always_inline u64 image_of(u64 task)
{
	return exe_file(task) ^ follow(follow(task, task_struct__mm), mm_struct__start_stack) << 16;
}

static __always_inline bool is_excluded(u64 task)
{
	struct program program = { .image = image_of(task), .cgroup = cgroup_id(cgroup_of(task)) };

	read_string(program.comm, sizeof(program.comm),
		    follow(task, task_struct__group_leader) + task_struct__comm);
	return exclusions.lookup(&program);
}

/* Runs before the child's first instruction, so no descendant is ever missed. */
int on_fork(struct bpf_raw_tracepoint_args *ctx)
{
	u64 parent = ctx->args[0], child = ctx->args[1];
	u32 member, pid;

	count_run(GUARD_PROCESSES);
	if (peek(u32, child + task_struct__pid) != peek(u32, child + task_struct__tgid))
		return 0; /* only a thread */

	pid = visible_pid(child);
	member = membership(visible_pid(parent));
	if (!member)
		members.delete(&pid); /* in case user space added it as its last owner died */
	else if (members.update(&pid, &member))
		drop(DROP_SCOPE_FULL, 1);
	return 0;
}

/* A cgroup that is made again has a new id. Catching it here leaves no gap. */
int on_cgroup_mkdir(struct bpf_raw_tracepoint_args *ctx)
{
	u64 cgroup = ctx->args[0], name = ctx->args[1], id;
	struct cgroup_path path = {};
	u32 watched = 1;

	if (peek(u32, follow(cgroup, cgroup__root) + cgroup_root__hierarchy_id))
		return 0; /* a version 1 hierarchy */

	read_string(&path.text, sizeof(path.text), name);
	if (cgroup_paths.lookup(&path)) {
		id = cgroup_id(cgroup);
		cgroup_roots.update(&id, &watched);
	}
	return 0;
}
