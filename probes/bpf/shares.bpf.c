/* Keeps one user from filling a map for the others. */

#define EVERYONE	(ACCOUNTS - 1)
#define share_of(limit) ((limit) - (limit) / 8)

/* Users whose ids are a multiple of 4,094 apart have one share between them. Root has its own. */
static __always_inline u32 owner_of(u32 uid)
{
	return uid ? 1 + uid % (EVERYONE - 1) : 0;
}

static __always_inline u64 *account_of(u32 pool, u32 owner)
{
	u32 index = pool * ACCOUNTS + owner;

	return shares.lookup(&index);
}

static __always_inline u64 taken(u32 pool, u32 owner)
{
	u64 *entries = account_of(pool, owner);

	return entries ? *entries : 0;
}

static __always_inline bool has_room(u32 pool, u32 owner, u32 limit)
{
	return taken(pool, owner) < share_of(limit);
}

static __always_inline bool is_crowded(u32 pool, u32 limit)
{
	return taken(pool, EVERYONE) > limit / 2;
}

static __always_inline void charge(u32 pool, u32 owner)
{
	u64 *entries;

	if ((entries = account_of(pool, owner)))
		add(*entries, 1);
	if ((entries = account_of(pool, EVERYONE)))
		add(*entries, 1);
}
