/* Moves a known number of bytes through io_uring, in one of many ways. */
#include "ends.h"

#include <liburing.h>

enum { GROUP = 7, BUFFERS = 4 };

static struct io_uring ring;
static struct io_uring_sqe *request;
static unsigned int options, completion_flags;

static void open_ring(unsigned int flags)
{
	must(io_uring_queue_init(8, &ring, flags));
}

static long reap(void)
{
	struct io_uring_cqe *completion;
	long result;

	must(io_uring_wait_cqe(&ring, &completion));
	result = completion->res;
	completion_flags = completion->flags;
	io_uring_cqe_seen(&ring, completion);
	errno = -result;
	return result;
}

#define queue(operation, extra, ...)                                                \
	(io_uring_prep_##operation(request = io_uring_get_sqe(&ring), __VA_ARGS__), \
	 request->flags = options | (extra), request->user_data = 0)
#define finish()		(io_uring_submit(&ring), reap())
#define perform(operation, ...) (queue(operation, 0, __VA_ARGS__), finish())

static void write_all(char *from, long size)
{
	for (long sent = 0; sent < size;)
		sent += must(perform(write, out, from + sent, size - sent, -1));
}

static void copy(void)
{
	each(n, perform(read, in, buffer, CHUNK, -1)) write_all(buffer, n);
}

static void by_read(void)
{
	open_ring(0);
	copy();
}

static void by_workers(void)
{
	options = IOSQE_ASYNC;
	by_read();
}

static void by_polled(void)
{
	open_ring(IORING_SETUP_SQPOLL);
	copy();
}

static void receive(int flags)
{
	open_ring(0);
	each(n, perform(recv, in, buffer, CHUNK, flags))
		must(perform(send, out, buffer, n, MSG_WAITALL));
}

static void by_recv(void)
{
	receive(0);
}

/* Small socket buffers make the kernel take each request up again several times. */
static void by_waiting_for_all(void)
{
	must(setsockopt(out, SOL_SOCKET, SO_SNDBUF, &(int){ 4096 }, sizeof(int)));
	receive(MSG_WAITALL);
}

static void by_readv(void)
{
	open_ring(0);
	each(n, perform(readv, in, halves(2 * CHUNK), 2, -1))
		must(perform(writev, out, halves(n), 2, -1));
}

static void by_recvmsg(void)
{
	struct msghdr header;

	open_ring(0);
	each(n, (header = *message(2 * CHUNK), perform(recvmsg, in, &header, 0)))
	{
		header = *message(n);
		must(perform(sendmsg, out, &header, MSG_WAITALL));
	}
}

static void by_linked(void)
{
	open_ring(0);
	for (long at = 0, n; (n = TOTAL - at < CHUNK ? TOTAL - at : CHUNK); at += n) {
		queue(read, IOSQE_IO_LINK, in, buffer, n, at);
		queue(send, 0, out, buffer, n, MSG_WAITALL);
		must(finish());
		must(reap());
	}
}

static void by_registered(void)
{
	open_ring(0);
	must(io_uring_register_files(&ring, (int[]){ in, out }, 2));
	must(io_uring_register_buffers(&ring, &(struct iovec){ room, sizeof(room) }, 1));
	options = IOSQE_FIXED_FILE;
	each(n, perform(read_fixed, 0, buffer, CHUNK, -1, 0)) for (long sent = 0; sent < n;) sent +=
		must(perform(write_fixed, 1, buffer + sent, n - sent, -1, 0));
}

static char *chosen(void)
{
	return room + (completion_flags >> IORING_CQE_BUFFER_SHIFT) * CHUNK;
}

static long from_group(void)
{
	request->buf_group = GROUP;
	return finish();
}

static void by_provided(void)
{
	open_ring(0);
	must(perform(provide_buffers, room, CHUNK, BUFFERS, GROUP, 0));
	each(n, (queue(read, IOSQE_BUFFER_SELECT, in, NULL, CHUNK, -1), from_group()))
	{
		char *full = chosen();

		write_all(full, n);
		must(perform(provide_buffers, full, CHUNK, 1, GROUP, (full - room) / CHUNK));
	}
}

static struct io_uring_buf_ring *buffers;

static void offer(char *empty)
{
	io_uring_buf_ring_add(buffers, empty, CHUNK, (empty - room) / CHUNK, BUFFERS - 1, 0);
	io_uring_buf_ring_advance(buffers, 1);
}

static void open_buffer_ring(void)
{
	open_ring(0);
	buffers = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	must(io_uring_register_buf_ring(
		&ring, &(struct io_uring_buf_reg){ (long)buffers, BUFFERS, GROUP }, 0));
	repeat(i, BUFFERS) offer(room + i * CHUNK);
}

static void by_buffer_ring(void)
{
	open_buffer_ring();
	each(n, (queue(recv, IOSQE_BUFFER_SELECT, in, NULL, CHUNK, 0), from_group()))
	{
		char *full = chosen();

		write_all(full, n);
		offer(full);
	}
}

static void by_multishot(void)
{
	open_buffer_ring();
	for (long n = 1; n;) {
		if (completion_flags & IORING_CQE_F_MORE) {
			n = reap();
		} else {
			queue(recv_multishot, IOSQE_BUFFER_SELECT, in, NULL, 0, 0);
			n = from_group();
		}
		if (n != -ENOBUFS && must(n)) {
			send_all(out, chosen(), n);
			offer(chosen());
		}
	}
}

static void by_multishot_messages(void)
{
	static struct msghdr header;

	open_buffer_ring();
	queue(recvmsg_multishot, IOSQE_BUFFER_SELECT, in, &header, 0);
	must(from_group());
	io_uring_queue_exit(&ring);
	each(n, read(in, spare, CHUNK))
	{
	}
}

static void by_zero_copy(void)
{
	open_ring(0);
	each(n, perform(read, in, buffer, CHUNK, -1))
	{
		must(perform(send_zc, out, buffer, n, MSG_WAITALL, 0));
		if (completion_flags & IORING_CQE_F_MORE)
			reap(); /* the buffer is free again */
	}
}

static void by_mixed(void)
{
	open_ring(0);
	each(n, read(in, buffer, CHUNK)) write_all(buffer, n);
}

static void splice_through(int source, int *pipe, int target, unsigned int flags)
{
	each(n, perform(splice, source, -1, pipe[1], -1, CHUNK, flags)) while (n) n -=
		must(perform(splice, pipe[0], -1, target, -1, n, flags));
}

static void by_splice(void)
{
	int ends[2];

	must(pipe(ends));
	open_ring(0);
	splice_through(in, ends, out, 0);
}

static void by_written_pipe(void)
{
	int ends[2];

	must(pipe(ends));
	open_ring(0);
	each(n, perform(read, in, buffer, CHUNK, -1))
	{
		must(perform(write, ends[1], buffer, n, -1));
		while (n)
			n -= must(perform(splice, ends[0], -1, out, -1, n, 0));
	}
}

static void by_registered_splice(void)
{
	int files[] = { 0, 0, out, in };

	must(pipe(files));
	open_ring(0);
	must(io_uring_register_files(&ring, files, 4));
	options = IOSQE_FIXED_FILE;
	splice_through(3, (int[]){ 0, 1 }, 2, SPLICE_F_FD_IN_FIXED);
	must(io_uring_unregister_files(&ring));
}

static void by_generating(void)
{
	open_ring(0);
	repeat(i, ROUNDS) write_all(buffer, SMALL);
}

static void by_skipping(void)
{
	open_ring(0);
	queue(write, IOSQE_CQE_SKIP_SUCCESS | IOSQE_IO_LINK, out, buffer, SMALL, -1);
	must(perform(fsync, in, 0));
}

static void by_overflowing(void)
{
	open_ring(0);
	repeat(i, 20)
	{
		queue(write, 0, out, buffer, HEADER, -1);
		io_uring_submit(&ring);
	}
	repeat(i, 20) must(reap());
}

/* Sends the file to each client of PORT, by a ring if RING is set and else by sendfile. */
static void by_serving(void)
{
	struct sockaddr_in at = { AF_INET,
				  htons(atoi(getenv("PORT"))),
				  { htonl(INADDR_LOOPBACK) } };
	int listener = must(socket(AF_INET, SOCK_STREAM, 0));

	must(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)));
	must(bind(listener, (void *)&at, sizeof(at)));
	must(listen(listener, 8));
	open_ring(0);
	for (;; close(out)) {
		out = must(accept(listener, NULL, NULL));
		lseek(in, 0, SEEK_SET);
		if (getenv("RING"))
			copy();
		else
			must(sendfile(out, in, NULL, TOTAL));
	}
}

static const struct way ways[] = {
	WAY(read),	  WAY(workers),
	WAY(polled),	  WAY(recv),
	WAY(readv),	  WAY(waiting_for_all),
	WAY(recvmsg),	  WAY(linked),
	WAY(registered),  WAY(provided),
	WAY(buffer_ring), WAY(multishot),
	WAY(zero_copy),	  WAY(multishot_messages),
	WAY(mixed),	  WAY(splice),
	WAY(generating),  WAY(registered_splice),
	WAY(skipping),	  WAY(overflowing),
	WAY(serving),	  WAY(written_pipe),
};

int main(int count, char **arguments)
{
	return move(ways, sizeof(ways) / sizeof(*ways), count, arguments);
}
