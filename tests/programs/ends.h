/*
 * What the programs that move known bytes share. Each is run as PROGRAM WAY [SOURCE TARGET].
 * An end is file, a device's path, unix, or tcp or mptcp with or without a 6. The far side of each
 * socket is a child named "peer". BACKLOG in the environment is the listeners'.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/tls.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TOTAL = 1000003, CHUNK = 32768, HEADER = 101, SMALL = 1009, ROUNDS = 211 };

#define must(call)                     \
	({                             \
		long r_ = (call);      \
		if (r_ < 0) {          \
			perror(#call); \
			_exit(1);      \
		}                      \
		r_;                    \
	})
#define each(n, call)	 for (long n; (n = must(call));)
#define repeat(i, count) for (long i = 0; i < (count); i++)

static char room[4 * CHUNK], *const buffer = room + CHUNK, spare[2 * CHUNK];
static int in, out;

static int file_of(long size)
{
	int fd = must(open("/tmp", O_TMPFILE | O_RDWR, 0600));

	must(ftruncate(fd, size));
	return fd;
}

/* ends[0] is the accepted side. */
static void connect_pair(const char *kind, int ends[2])
{
	struct sockaddr_in v4 = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	struct sockaddr_in6 v6 = { AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT };
	struct sockaddr *address = strchr(kind, '6') ? (void *)&v6 : (void *)&v4;
	int protocol = strstr(kind, "mptcp") ? IPPROTO_MPTCP : 0;
	socklen_t size = address == (void *)&v4 ? sizeof(v4) : sizeof(v6);

	if (!strcmp(kind, "unix"))
		return (void)must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));

	int listener = must(socket(address->sa_family, SOCK_STREAM, protocol));

	must(bind(listener, address, size));
	must(listen(listener, atoi(getenv("BACKLOG") ?: "1")));
	must(getsockname(listener, address, &size));
	ends[1] = must(socket(address->sa_family, SOCK_STREAM, protocol));
	must(connect(ends[1], address, size));
	ends[0] = must(accept(listener, NULL, NULL));
	close(listener);
}

static int become_peer(void)
{
	return !must(fork()) && !prctl(PR_SET_NAME, "peer");
}

static void send_all(int fd, const char *from, long size)
{
	for (long sent = 0; sent < size;)
		sent += must(write(fd, from + sent, size - sent));
}

/* A source of that many bytes or, with none, a sink. */
static int open_end(const char *kind, long size)
{
	int ends[2];

	if (!strcmp(kind, "file"))
		return file_of(size);
	if (*kind == '/')
		return must(open(kind, O_RDWR));
	connect_pair(kind, ends);
	if (become_peer()) {
		close(ends[0]);
		send_all(ends[1], calloc(1, size + 1), size);
		if (size)
			shutdown(ends[1], SHUT_WR);
		while (read(ends[1], spare, sizeof(spare)) > 0) {
		}
		_exit(0);
	}
	close(ends[1]);
	return ends[0];
}

/* Two vectors, apart in memory, that hold n bytes. */
static struct iovec *halves(long n)
{
	static struct iovec vectors[2];

	vectors[0] = (struct iovec){ buffer, n < CHUNK ? n : CHUNK };
	vectors[1] = (struct iovec){ spare, n - vectors[0].iov_len };
	return vectors;
}

#define message(n) (&(struct msghdr){ .msg_iov = halves(n), .msg_iovlen = 2 })

#define WAY(name) { #name, by_##name }

struct way {
	const char *name;
	void (*move)(void);
};

static int move(const struct way *ways, long known, int count, char **arguments)
{
	in = open_end(count > 2 ? arguments[2] : "file", TOTAL);
	out = open_end(count > 3 ? arguments[3] : "tcp", 0);
	repeat(i, known) if (!strcmp(ways[i].name, arguments[1]))
	{
		ways[i].move();
		shutdown(out, SHUT_WR); /* a ring may still hold it open */
		close(in);
		close(out);
		while (wait(NULL) > 0) {
		}
		return 0;
	}
	return 2;
}
