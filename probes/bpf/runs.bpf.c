/*
 * Credits what a thread read to the write that it feeds, when the bytes change buffers on the way,
 * as under TLS or compression. A run is a thread's reads of one source. Reading another source,
 * such as the next request, ends it, so a scan of files is not credited to a stranger's reply.
 */

#define CARRY_BYTES  (256 << 10) /* what a compressor may still hold from earlier reads */
#define HEADER_BYTES (1 << 10)	 /* what a reply may put in front of a file */

struct run {
	struct end source;
	u64 target;    /* what it has fed since its last read */
	u64 total;     /* all that it read */
	u64 unclaimed; /* read, and not yet credited to a tally */
	u64 room;      /* how much more output its reads can account for */
	u64 written;   /* all that it fed */
	u32 fd;
	u32 stream; /* low bits of what it fed last, until it answers its source */
};

/* Its seccomp filters. The counts are as at its last call, and kept only under a supervisor. */
struct sandbox {
	u64 filter;
	u64 listened;
	u64 notices;
	u64 read, written;
};

/* Ticks of the clock that no tally has yet. The first four are tested as one word. */
struct meter {
	u16 reading, sending; /* in such calls */
	u16 between;	      /* elsewhere, since its last transfer */
	u16 held;	      /* between the steps of its run */
	u64 regs;	      /* where the kernel saves its registers */
	u32 goroutine;	      /* that spent `between` */
	bool serves;	      /* it has sent more than wake-ups */
};

struct thread {
	u64 identity;
	u32 edges; /* the board's, at its last call */
	struct meter meter;
	struct run run;
	struct scrap scrap;
	struct sandbox sandbox;
} __attribute__((aligned(LINE_BYTES)));

/* By the low bits of the thread id. Two threads in one slot only cut each other's runs short. */
FLAT_ARRAY(threads, struct thread, 1 << RUN_BITS);

static __always_inline struct thread *thread_of(struct process *process, u32 id)
{
	u64 identity = hash(process->serial) + id;
	struct thread *thread = entry_at(threads, FLAT_THREADS, id);

	if (unlikely(thread->identity != identity)) {
		thread->identity = identity;
		thread->run.source.inode = thread->run.total = 0;
		thread->scrap.fill.end = thread->sandbox.filter = 0;
		thread->meter = (struct meter){};
	}
	return thread;
}

/* False during one. After it, reads that had fed nothing must not go to a stranger's reply. */
static __always_inline bool cross_gap(struct thread *thread)
{
	u32 edges = the_board()->edges;

	if (likely(thread->edges == edges))
		return true;
	if (edges & 1)
		return false;
	thread->edges = edges;
	if (!thread->run.stream)
		thread->run.source.inode = thread->run.total = 0;
	return true;
}

static __always_inline void extend_run(struct run *run, struct end *source, u32 fd, u64 bytes)
{
	if (run->source.inode != source->inode)
		*run = (struct run){ .source = *source,
				     .fd = fd,
				     .room = source->kind == KIND_FILE ? HEADER_BYTES : 0 };
	run->source.origin =
		source->origin; /* it may have been renamed, or opened by another name */
	if (run->target) {
		run->target = 0;
		if (run->room > CARRY_BYTES)
			run->room = CARRY_BYTES;
	}
	run->total += bytes;
	run->unclaimed += bytes;
	run->room += bytes + bytes / 16; /* record headers and tags */
}

/* A short write to a file is a line in a log, unless it continues a stream after a short read. */
static __always_inline bool is_log_line(struct run *run, struct end *target, u64 bytes)
{
	return target->kind == KIND_FILE && bytes < BULK_BYTES && run->stream != (u32)target->inode;
}

/* A short read of a socket is a request, and feeds nothing. That of a file may be all of it. */
static __always_inline u64 least_read(struct run *run, struct end *target)
{
	bool serving = run->source.kind == KIND_FILE && target->kind == KIND_SOCKET;

	return serving ? PIECE_BYTES : BULK_BYTES;
}

/* Whether the run accounts for this write. A header is too little to tell. */
static __always_inline bool feed(struct run *run, struct end *target, u64 bytes)
{
	if (run->source.inode == target->inode) {
		run->stream = 0;
		return false;
	}
	if (run->total < least_read(run, target) || bytes > run->room)
		return false;
	if (run->target ? run->target != target->inode : is_log_line(run, target, bytes))
		return false;

	run->stream = run->target = target->inode;
	run->room -= bytes;
	run->written += bytes;
	return run->written >= PIECE_BYTES;
}

/* Returns what was read of the very source that a fast call then sent, after a header at most. */
static __always_inline u64 read_and_sent(struct run *run, struct end *source)
{
	if (likely(run->source.inode != source->inode))
		return 0;
	run->source.inode = run->total = 0;
	return run->written < PIECE_BYTES ? run->unclaimed : 0;
}
