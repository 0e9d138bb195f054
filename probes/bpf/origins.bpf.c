/*
 * Keeps enough of each source to name it later, since a program may close a file or a socket
 * before it writes what it read. Only a sample pays for the name.
 *
 * An `end` carries the slot of its origin. Slots are shared and written without a lock, so each is
 * sealed: one that was taken over or torn fails its seal, and names nothing.
 */

#define AF_UNIX	   1
#define UNIX_WORDS 14 /* of a struct sockaddr_un, rounded up */

struct origin {
	u64 seal;
	/*
	 * A file: its dentry and its mount, and a fingerprint of the dentry.
	 * A Unix socket: its peer's struct unix_address, and a digest of that.
	 * Another socket: its peer's address, and the port.
	 */
	u64 first, second;
	u32 detail;
	u32 form; /* FORM_* */
};

FLAT_ARRAY(origins, struct origin, 1 << 16);

static __always_inline u64 mix(u64 digest, u64 word)
{
	digest = hash(digest ^ word);
	return digest ^ digest >> 32;
}

static __always_inline u64 seal_of(struct origin *origin, struct end *end)
{
	u64 place = mix(mix(end->inode, origin->first), origin->second);

	return mix(place, (u64)origin->detail << 32 | origin->form);
}

/*
 * It changes when the dentry is freed, which clears d_inode, or is used for another name or
 * folder, which both go into the name's hash, or for another file at the same address.
 */
static __always_inline u32 fingerprint(u64 address)
{
	WINDOW(dentry, address, dentry__d_name, 24);
	u64 name = through(dentry, u64, dentry__d_name + qstr__hash_len);
	u64 inode = through(dentry, u64, dentry__d_inode);

	return mix(mix(name, inode), peek(u32, inode + inode__i_generation));
}

static __always_inline void locate_file(u64 place, struct origin *origin)
{
	WINDOW(path, place, 0, sizeof__path);

	origin->form = FORM_FILE;
	origin->first = through(path, u64, path__dentry);
	origin->second = through(path, u64, path__mnt);
	origin->detail = fingerprint(origin->first);
}

#if defined(unix_sock__addr) && defined(unix_sock__peer) && defined(unix_address__name) && \
	defined(unix_address__len) && defined(unix_address__refcnt)

/* Copies the struct sockaddr_un to zeroed memory, and returns its digest. */
static __always_inline u64 read_unix_address(u64 address, u64 *words)
{
	u64 length = peek(u32, address + unix_address__len), digest = length;

	read_kernel(words, bounded(length, UNIX_WORDS * 8 + 1), address + unix_address__name);
#pragma nounroll
	for (int i = 0; i < UNIX_WORDS; i++)
		digest = mix(digest, words[i]);
	return digest;
}

static __always_inline bool is_shared(u64 address)
{
	return peek(u32, address + unix_address__refcnt) > 1;
}

static __always_inline void locate_unix_peer(u64 sk, struct origin *origin, u64 *words)
{
	u64 own = follow(sk, unix_sock__addr);
	u64 peers = follow(follow(sk, unix_sock__peer), unix_sock__addr);

	/* An accepted socket shares its listener's address. A client that bound one has it alone.
	 */
	if (own && (!peers || is_shared(own)))
		return;
	/* Once the listener is closed, two named ends of a stream look alike. */
	if (own && !is_shared(peers) && peek(u16, sk + sock__sk_type) == SOCK_STREAM)
		peers = 0;
	__builtin_memset(words, 0, UNIX_WORDS * 8);
	origin->form = FORM_UNIX;
	origin->first = peers;
	origin->second = read_unix_address(peers, words);
}

#else /* Unix sockets are a module, whose types are not at hand */

#define read_unix_address(address, words)   0
#define locate_unix_peer(sk, origin, words) ((origin)->form = FORM_UNIX)

#endif

struct unix_room {
	u64 words[UNIX_WORDS];
};

/* A program that interrupts another here spoils a digest, which only costs that name. */
BPF_PERCPU_ARRAY(unix_rooms, struct unix_room, 1);

static __always_inline void locate_peer(u64 sk, struct origin *origin)
{
	u16 family = peek(u16, sk + sock_common__skc_family);
	u16 port = peek(u16, sk + sock_common__skc_dport);
	struct unix_room *room;
	u32 zero = 0;

	if (family == AF_UNIX) {
		if ((room = unix_rooms.lookup(&zero)))
			locate_unix_peer(sk, origin, room->words);
	} else if (family == AF_INET && port) {
		origin->form = FORM_INET;
		origin->first = peek(u32, sk + sock_common__skc_daddr);
		origin->detail = port;
#if defined(sock_common__skc_v6_daddr)
	} else if (family == AF_INET6 && port) {
		origin->form = FORM_INET6;
		origin->first = follow(sk, sock_common__skc_v6_daddr);
		origin->second = follow(sk, sock_common__skc_v6_daddr + 8);
		origin->detail = port;
#endif
	}
}

/* Whether it has an origin. An accepted socket needs none, since all of those are "clients". */
static __always_inline bool has_origin(struct end *source)
{
	return source->kind == KIND_FILE || (source->kind == KIND_SOCKET && !source->port);
}

static __always_inline struct origin *origin_of(struct end *source)
{
	return entry_at(origins, FLAT_ORIGINS, source->origin);
}

/* While the call that reads from `file` still holds it. */
static __always_inline void note_origin(u64 file, struct end *source)
{
	struct origin found = { .form = FORM_NONE }, *kept;
	bool lasting = false;
	u64 sk;

	if (likely(!has_origin(source)))
		return;
	if (source->kind == KIND_FILE) {
		locate_file(file + file__f_path, &found);
	} else {
		/* A stream keeps its peer, so it is asked once, and has a slot that is quick to
		 * find. */
		source->origin = hash(source->inode) >> 48;
		kept = origin_of(source);
		if (likely(kept->seal == seal_of(kept, source)))
			return;
		sk = sock_of(file);
		lasting = peek(u16, sk + sock__sk_type) == SOCK_STREAM;
		locate_peer(sk, &found);
	}
	found.seal = seal_of(&found, source);
	if (!lasting)
		source->origin = found.seal >> 48;
	kept = origin_of(source);
	if (kept->seal != found.seal)
		*kept = found;
}
