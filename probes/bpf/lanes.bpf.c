/*
 * A CPU's own copies of the busiest counters, so that threads on different CPUs write no line in
 * common, and a busy tally needs no hash map. The reader adds each lane to what it stands for, and
 * clears it with its half of the tallies. What finds its lane taken goes on counting in common.
 */

#define BUSY_CALLS 256

struct lane {
	u64 serial;
	u64 flow; /* the second word of a tally_key, or else a call's slot under CALL_LANE */
	union {
		struct tally tally;
		struct {
			u64 counters[CALL_FIELDS];
			u64 reads[SOURCES * 2];
		};
	};
	u64 claims;
};

_Static_assert(sizeof(struct lane) == LANE_WORDS * 8, "");

FLAT_ARRAY(lanes, struct lane, 2 * LANES);

static __always_inline struct lane *lane_for(u32 period, u64 serial, u64 flow)
{
	u64 way = hash(hash(serial) + flow) >> 32 & (LANES_A_CPU - 1);
	u64 first = (u64)bpf_get_smp_processor_id() * LANES_A_CPU & (LANES - 1);

	return entry_at(lanes, FLAT_LANES, (period & 1) * LANES + first + way);
}

static __always_inline bool is_lane_of(struct lane *lane, u64 serial, u64 flow)
{
	return lane->serial == serial && lane->flow == flow;
}

/* Programs may preempt each other, and on the largest hosts CPUs share lanes. */
static __always_inline bool claim_lane(struct lane *lane, u64 serial, u64 flow)
{
	if (lane->claims)
		return false;
	add(lane->claims, 1);
	if (*(volatile u64 *)&lane->claims != 1)
		return false;
	lane->serial = serial;
	lane->flow = flow;
	return true;
}

/*
 * Of one kind of call, or NULL. A process's first thread keeps to its record. Given the counters
 * there, another thread now and then claims a lane for its next calls.
 */
static __always_inline struct lane *call_lane(struct caller *caller, u8 slot, u64 *in_record)
{
	if (likely(caller->is_first))
		return NULL;

	u64 serial = caller->process->serial, flow = CALL_LANE | slot;
	struct lane *lane = lane_for(the_board()->period, serial, flow);

	if (is_lane_of(lane, serial, flow))
		return lane;
	if (in_record && in_record[CALL_COUNT] % BUSY_CALLS == BUSY_CALLS - 1)
		claim_lane(lane, serial, flow);
	return NULL;
}
