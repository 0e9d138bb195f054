/*
 * Most calls of a busy server are chatter: a short request from a client, or a short reply to one.
 * Every one is counted. But while a process does nothing else that could begin a copy, its chatter
 * is skimmed: the buffers are not looked at, so the replies are unmatched.
 *
 * These are how many such calls are heeded after each sign that they may matter. Threads race on
 * the count, which at worst shortens one stretch.
 */

#define HEED_AFTER_COPY HEED_AT_FIRST
#define HEED_AFTER_READ 256 /* of anything else; and in each reading, to find a new relay */
#define HEED_FOR_SAMPLE 4

static __always_inline void heed(struct process *process, u32 calls)
{
	if (process->heed < calls)
		process->heed = calls;
}

static __always_inline bool skims(struct process *process, struct call *call, u64 result)
{
	bool is_chatter = call->end.port && result < PIECE_BYTES && !is_batch(call);
	u32 left;

	if (!is_chatter) {
		if (call->role == ROLE_READ)
			heed(process, HEED_AFTER_READ);
		return false;
	}
	if (!(left = *(volatile u32 *)&process->heed))
		return true;
	process->heed = left - 1;
	return false;
}
