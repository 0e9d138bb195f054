/*
 * Recognises a bounce: a write of the very bytes that a read put in a buffer. Only addresses and
 * lengths are compared. They are kept by process, not by thread, because runtimes read on one
 * thread and write on another.
 *
 * Allocators reuse addresses, so an equal start proves nothing. A write matches when it *ends*
 * where the unwritten bytes end, which also covers a header stripped or put in front.
 *
 * Reads of one source that lie end to end are a series. They may be filling one buffer, or each
 * may have its own, in a pool. Only the write tells which, so each keeps a fill of its own.
 */

struct fill_key {
	u64 serial;
	u64 start;
};

/* Bytes that were read and have not been written yet. */
struct fill {
	u64 end; /* 0 once spent; the entry stays, since buffers are used again */
	struct end source;
	u32 chunk; /* the size that the read asked for */
	u32 fd;
	u32 ahead;  /* written in pieces that did not reach the end, so still unproven */
	u32 behind; /* of its series, before its start */
	bool open;  /* its read was short or small, so one that follows is into the same buffer */
	bool continued; /* its series goes on */
};

/*
 * A thread's latest reads of a few bytes, such as a length or a wake-up. Few of those are ever
 * written, so they enter `fills` only when a write or a larger read meets them.
 */
struct scrap {
	u64 start;
	struct fill fill;
	u64 filled; /* where the thread's last fill ends */
};

/* One buffer of a call. */
struct span {
	u64 start;
	u64 length; /* what the caller asked for */
	u64 done;   /* what the kernel moved */
};

/* What one write bounced, over all its buffers. */
struct bounce {
	u64 bytes;
	u64 reclaimed;
	u64 address;
	struct end source; /* of a fast call too */
	u32 chunk, fd;
};

BPF_TABLE("lru_hash", struct fill_key, struct fill, fills, MAX_FILLS);

/*
 * From a fill's end to its start: a word is the fill's length, under more bits of the hash. It is
 * only a hint, always checked in `fills`, so slots may collide.
 */
FLAT_ARRAY(tails, u64, 1 << TAIL_BITS);

static __always_inline u64 *tail_slot(u64 serial, u64 end, u64 *tag)
{
	u64 digest = hash(end + hash(serial));

	*tag = digest << TAIL_BITS >> 32;
	return entry_at(tails, FLAT_TAILS, digest >> (64 - TAIL_BITS));
}

static __always_inline struct fill *fill_ending_at(struct fill_key *key, u64 end)
{
	u64 tag, *tail = tail_slot(key->serial, end, &tag);
	struct fill *fill;

	if (*tail >> 32 != tag)
		return NULL;
	key->start = end - (u32)*tail;
	fill = fills.lookup(key);
	return fill && fill->end == end ? fill : NULL;
}

static __always_inline void note_tail(struct fill_key *key, u64 end)
{
	u64 tag, *tail = tail_slot(key->serial, end, &tag);

	*tail = tag << 32 | (u32)(end - key->start);
}

static __always_inline void put_fill(struct fill_key *key, struct fill *fill)
{
	struct fill *old = fills.lookup(key);

	/* In place if possible: an update takes the LRU's lock. */
	if (likely(old))
		*old = *fill;
	else if (fills.update(key, fill))
		drop(DROP_FILLS_FULL, 1);
	note_tail(key, fill->end);
}

static __always_inline bool continues(struct fill *before, struct fill *fill)
{
	return before->fd == fill->fd && before->source.inode == fill->source.inode;
}

static __always_inline void note_read(u64 serial, struct scrap *scrap, struct span *span,
				      struct end *source, u32 fd)
{
	struct fill_key key = { .serial = serial };
	struct fill *before, fill = {
		.end = span->start + span->done,
		.source = *source,
		.chunk = span->length,
		.fd = fd,
		.open = span->done < span->length || span->length < PIECE_BYTES,
	};
	u64 start = span->start;

	if (scrap->fill.end == start && continues(&scrap->fill, &fill)) {
		start = scrap->start;
		fill.chunk = greater(fill.chunk, scrap->fill.chunk);
		scrap->fill.end = 0;
	}
	if (fill.chunk < SCRAP_BYTES && fill.end - start < SCRAP_BYTES && start != scrap->filled) {
		scrap->start = start;
		scrap->fill = fill;
		return;
	}
	if (scrap->start < fill.end && scrap->fill.end > start)
		scrap->fill.end = 0; /* overwritten */
	scrap->filled = fill.end;

	before = fill_ending_at(&key, start);
	if (before && continues(before, &fill)) {
		if (before->open) { /* as in io.ReadFull or a ring buffer */
			before->chunk = greater(before->chunk, fill.chunk);
			before->open = fill.open;
			before->end = fill.end;
			note_tail(&key, fill.end);
			return;
		}
		before->continued = true;
		fill.behind = before->behind + (start - key.start);
	}
	key.start = start;
	put_fill(&key, &fill);
}

static __always_inline void offer_scrap(u64 serial, struct scrap *scrap, struct span *span)
{
	struct fill_key key = { .serial = serial, .start = scrap->start };

	if (scrap->fill.end != span->start + span->length)
		return;
	put_fill(&key, &scrap->fill);
	scrap->fill.end = 0;
}

/* Bytes that go back where they came from are an update in place or a reply, unless bulk echo. */
static __always_inline bool is_relay(struct fill *fill, struct end *target, u64 length)
{
	return fill->source.inode != target->inode ||
	       (target->kind == KIND_SOCKET && length >= BULK_BYTES);
}

static __always_inline void match_write(u64 serial, struct span *span, struct end *target,
					struct bounce *bounce)
{
	struct fill_key key = { .serial = serial, .start = span->start };
	u64 end = span->start + span->length, reached = span->start + span->done;
	u64 from = span->start, series;
	struct fill *fill = fills.lookup(&key), *last = fill, rest;
	u32 ahead = fill && fill->end ? fill->ahead : 0;

	if (!fill || fill->end != end)
		last = fill_ending_at(&key, end);
	if (last) {
		series = key.start - last->behind;
		from = greater(series, span->start);
		if (reached <= from)
			return;
		if (last != fill && ahead > from - series)
			ahead = 0; /* those pieces were of something else */
		if (fill && from == span->start && last != fill)
			fill->end = 0;
		rest = *last;
		/* What lies before the write may be a small buffer that has yet to go out. */
		last->end = from - ahead > key.start ? from - ahead : 0;
	} else if (fill && fill->end) {
		rest = *fill;
		fill->end = 0;
	} else {
		return;
	}
	if (!is_relay(&rest, target, span->length))
		return;

	if (rest.end == end) {
		bounce->bytes += reached - from;
		bounce->reclaimed += ahead;
		bounce->address = key.start - rest.behind;
		bounce->source = rest.source;
		bounce->chunk = rest.chunk;
		bounce->fd = rest.fd;
		rest.ahead = 0;
		if (reached == end)
			return;
	} else if (span->length >= PIECE_BYTES && (rest.end > end || rest.continued)) {
		rest.ahead += span->done;
	} else {
		return;
	}

	/* The rest of a partial write starts in mid-buffer, or further on in the series. */
	key.start = reached;
	rest.behind = rest.ahead;
	put_fill(&key, &rest);
}
