/*
 * Where the bytes in each pipe came from, so that the leg out of it knows its route, and whether
 * they have been through the memory of the process that splices them out.
 */

#define PIPE_BUF_FLAG_CAN_MERGE 0x10 /* only write() sets it */

struct pipe {
	struct end source; /* of the last splice into it, or else the pipe itself */
	u64 writer;	   /* the serial of the last process to fill it from memory */
	s64 written;	   /* and how much of that is left; below 0 until a blocked write returns */
};

BPF_TABLE("lru_hash", u64, struct pipe, pipes, MAX_PIPES);

static __always_inline struct pipe *pipe_of(struct end *end)
{
	u64 key = end->inode;
	struct pipe *pipe = pipes.lookup(&key);

	if (pipe)
		return pipe;
	struct pipe empty = { .source = *end };

	pipes.insert(&key, &empty);
	return pipes.lookup(&key);
}

static __always_inline void note_written(struct pipe *pipe, u64 serial, u64 bytes)
{
	if (pipe->writer != serial) {
		pipe->writer = serial;
		pipe->written = 0;
	}
	add(pipe->written, bytes);
}

/* `copied` of these bytes came from the process's memory, and the rest from `source`. */
static __always_inline void fill_pipe(struct end *end, u64 serial, u64 bytes, u64 copied,
				      struct end *source)
{
	struct pipe *pipe = pipe_of(end);

	if (!pipe)
		return;
	if (copied)
		note_written(pipe, serial, copied);
	if (copied < bytes)
		pipe->source = *source;
}

/*
 * A pipe's first write may still be under way, on another thread. It is taken for the process's own
 * if that holds the writing end, which pipe() puts next to the reading end.
 */
static __always_inline bool is_being_written(u64 task, u32 fd)
{
	struct table table = descriptor_table(task);
	u64 file = entry_of(table, fd), inode = follow(file, file__f_inode), pipe, newest;

	/* Asked again, since another thread may have put something else at that number. */
	if ((peek(u16, inode + inode__i_mode) & S_IFMT) != S_IFIFO ||
	    follow(entry_of(table, fd + 1), file__f_inode) != inode)
		return false;
	pipe = follow(inode, inode__i_pipe);
	newest = (peek(u32, pipe + pipe_inode_info__head) - 1) &
		 (peek(u32, pipe + pipe_inode_info__ring_size) - 1);
	newest = follow(pipe, pipe_inode_info__bufs) + newest * sizeof__pipe_buffer;
	return peek(u32, newest + pipe_buffer__flags) & PIPE_BUF_FLAG_CAN_MERGE;
}

/* Turns `end` into where the bytes came from. Returns how many came from the caller's memory. */
static __always_inline u64 drain_pipe(struct caller *caller, struct call *call, struct end *end,
				      u64 bytes)
{
	u64 key = end->inode, serial = caller->process->serial, copied = bytes;
	struct pipe *pipe = pipes.lookup(&key);

	if (!pipe) {
		if (call->role != ROLE_FAST || !is_being_written(caller->task, call->fd) ||
		    !(pipe = pipe_of(end)))
			return 0;
		pipe->writer = serial;
	}
	/* Of a mix, the written bytes are taken to go first, as a header does. The sums agree. */
	if (pipe->source.inode != key && pipe->written < (s64)bytes)
		copied = greater(pipe->written, 0);
	if (copied && !call->peeked)
		add(pipe->written, -copied);
	*end = pipe->source;
	return pipe->writer == serial ? copied : 0;
}
