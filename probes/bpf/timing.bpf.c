/*
 * Times one run in TIMED_ONE_IN, and charges it to the process that waited for it. The kernel's
 * own statistics would slow every BPF program on the host.
 */

#define LONGEST_RUN_NS 5000 /* beyond this it was interrupted */

struct run_time {
	u64 runs;
	u64 ns;
	char comm[16];
	u64 watched;
};

BPF_HASH(run_times, u32, struct run_time, MAX_TIMED); /* by PID */

/* A run that ends in a sample's sequel never stops the watch, and the next is timed instead. */
static __always_inline void start_timing(void)
{
	struct cpu *cpu = this_cpu();

	if (unlikely(--cpu->countdown < 0))
		cpu->began_ns = bpf_ktime_get_ns();
}

static __always_inline void charge_run(u64 task, u64 ns)
{
	u32 pid = visible_pid(task);
	struct run_time zero = {}, *time;

	if (!(time = run_times.lookup(&pid))) {
		run_times.insert(&pid, &zero);
		time = run_times.lookup(&pid);
	}
	if (!time)
		return drop(DROP_LOST_TIMINGS, 1);
	add(time->runs, 1);
	add(time->ns,
	    is_in_gap() ? 0 : ns); /* there it is next to nothing, and must not be scaled */
	time->watched = in_scope(task, pid);
	read_string(time->comm, sizeof(time->comm),
		    follow(task, task_struct__group_leader) + task_struct__comm);
}

static __always_inline void stop_timing(void)
{
	struct cpu *cpu = this_cpu();

	if (likely(cpu->countdown >= 0))
		return;

	u64 ended = bpf_ktime_get_ns(), clock_ns = bpf_ktime_get_ns() - ended;
	s64 ns = ended - cpu->began_ns - clock_ns;

	/* At random, so that no loop keeps step with it. */
	cpu->countdown = bpf_get_prandom_u32() % (2 * TIMED_ONE_IN - 1);
	charge_run(bpf_get_current_task(), ns > LONGEST_RUN_NS ? LONGEST_RUN_NS : greater(ns, 0));
}
