/*
 * Samples user stacks on each path that bytes take. The write names the copy loop and its caller;
 * the next read of the same source names the wrapper. Each sample weighs as much as took that path
 * since the one before.
 */

#define MS	      1000000ULL
#define EAGER_SAMPLES 32 /* a new process is sampled often, for its alert or its baseline */
#define EAGER_GAP_NS  (50 * MS)
#define STEADY_GAP_NS (5000 * MS)
#define FAST_GAP_NS   (30000 * MS)
#define CLOCK_BYTES   (128 << 10) /* between looks at the clock */

/* A call makes one at most. snapshots.bpf.c carries it out once the call is counted. */
struct stack_request {
	struct stack_key key;
	u64 weight; /* 0 once it is taken up */
	u64 owner;
};

BPF_PERCPU_ARRAY(stack_requests, struct stack_request, SCRATCH_ROOMS);

static __always_inline struct stack_request *stack_request_of(void *ctx)
{
	u32 room = scratch_room(ctx);

	return stack_requests.lookup(&room);
}

static __always_inline void sample_stack(struct caller *caller, struct tally_key *flow,
					 bool reading, u64 weight)
{
	struct stack_request *request = stack_request_of(caller->ctx);

	if (!request)
		return;
	request->key = (struct stack_key){
		.serial = flow->serial,
		.port = flow->port,
		.source = flow->source,
		.target = flow->target,
		.path = flow->path,
		.reading = reading,
	};
	request->weight = weight;
	request->owner = caller->process->owner;
	caller->wants_stack = true;
}

/*
 * Returns the sample's weight, or 0 if none was due. Threads race on this state. At worst that
 * costs a sample, or takes an extra one.
 */
static __always_inline u64 sample_write(struct caller *caller, struct tally_key *flow, u64 bytes)
{
	struct sampler *sampler = caller->process->samplers + bounded(flow->path, PATHS);
	u64 gap = flow->path == PATH_FAST ? FAST_GAP_NS : STEADY_GAP_NS, weight, now;

	if (!caller->has_stack)
		return 0;
	weight = sampler->unsampled += bytes;
	if (likely(weight >> 10 < sampler->after_kib) || caller->wants_stack)
		return 0;

	now = bpf_ktime_get_ns();
	/* In a crowd a first sample waits, so that short processes leave room for lasting ones. */
	if (!sampler->next_ns && is_crowded(POOL_STACKS, MAX_STACKS))
		sampler->next_ns = now + EAGER_GAP_NS;
	if (now < sampler->next_ns) {
		sampler->after_kib = (weight + CLOCK_BYTES) >> 10;
		return 0;
	}

	sampler->next_ns = now + (sampler->samples++ < EAGER_SAMPLES ? EAGER_GAP_NS : gap);
	sampler->unsampled = 0;
	sampler->after_kib = 0;
	sample_stack(caller, flow, false, weight);
	return weight;
}

static __always_inline void sample_next_read(struct process *process, struct tally_key *flow,
					     u64 weight, u32 fd, u64 address)
{
	process->read_weight = weight;
	process->read_address = address;
	process->read_fd = fd;
	process->read_flow = *(u64 *)&flow->port;
}

static __always_inline void sample_read(struct caller *caller, u32 fd, u64 address)
{
	struct process *process = caller->process;
	u64 weight = process->read_weight;
	struct tally_key flow;

	if (!caller->has_stack || likely(!weight) ||
	    (fd != process->read_fd && address != process->read_address))
		return;

	process->read_weight = 0;
	flow.serial = process->serial;
	*(u64 *)&flow.port = process->read_flow;
	sample_stack(caller, &flow, true, weight);
}
