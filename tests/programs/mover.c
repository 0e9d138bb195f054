/* Moves a known number of bytes by system calls, in one of many ways. */
#include "ends.h"
#include "sandboxes.h"

static void by_read(void)
{
	each(n, read(in, buffer, CHUNK)) send_all(out, buffer, n);
}
static void by_recv(void)
{
	each(n, recv(in, buffer, CHUNK, 0)) must(send(out, buffer, n, 0));
}
static void by_readv(void)
{
	each(n, readv(in, halves(2 * CHUNK), 2)) writev(out, halves(n), 2);
}
static void by_sendfile(void)
{
	each(n, sendfile(out, in, NULL, CHUNK))
	{
	}
}
static void by_range(void)
{
	each(n, copy_file_range(in, NULL, out, NULL, CHUNK, 0))
	{
	}
}

static void by_recvmsg(void)
{
	each(n, recvmsg(in, message(2 * CHUNK), 0)) sendmsg(out, message(n), 0);
}

static void by_offsets(void)
{
	long at = 0;

	at += pwrite(out, buffer, pread(in, buffer, CHUNK, at), at);
	at += pwritev(out, halves(preadv(in, halves(2 * CHUNK), 2, at)), 2, at);
	each(n, preadv2(in, halves(2 * CHUNK), 2, at, 0)) at +=
		must(pwritev2(out, halves(n), 2, at, 0));
}

static void through_pipe(int by_sendfile)
{
	int ends[2];

	must(pipe(ends));
	each(n, by_sendfile ? sendfile(ends[1], in, NULL, CHUNK)
			    : splice(in, 0, ends[1], 0, CHUNK, 0)) while (n) n -=
		must(splice(ends[0], NULL, out, NULL, n, 0));
}

static void by_splice(void)
{
	through_pipe(0);
}
static void by_sendfile_to_pipe(void)
{
	through_pipe(1);
}

static int first[2], second[2];

static void splice_all(int from, int to, long size)
{
	while (size)
		size -= must(splice(from, NULL, to, NULL, size, 0));
}

static void by_written_pipe(void)
{
	must(pipe(first));
	each(n, read(in, buffer, CHUNK))
		splice_all(first[0], out, must(write(first[1], buffer, n)));
}

static void by_vmsplice(void)
{
	must(pipe(first));
	each(n, read(in, buffer, CHUNK))
		splice_all(first[0], out, must(vmsplice(first[1], halves(n), 2, 0)));
}

static void by_vmsplice_out(void)
{
	must(pipe(first));
	each(n, splice(in, NULL, first[1], NULL, CHUNK, 0))
		send_all(out, buffer, must(vmsplice(first[0], halves(n), 1, 0)));
}

/* A written header and a spliced body share a pipe. Both pass through a second, twice. */
static void by_header_in_pipe(void)
{
	must(pipe(first) | pipe(second));
	for (long left = TOTAL, n; left; left -= n) {
		send_all(first[1], spare, HEADER);
		n = must(splice(in, NULL, first[1], NULL, CHUNK, 0));
		splice_all(second[0], out, must(tee(first[0], second[1], HEADER + n, 0)));
		splice_all(first[0], second[1], HEADER + n);
		splice_all(second[0], out, HEADER + n);
	}
}

/* What was written has been read again before the pipe is used to splice. */
static void by_reused_pipe(void)
{
	must(pipe(first));
	send_all(first[1], spare, SMALL);
	must(read(first[0], spare, SMALL));
	each(n, splice(in, NULL, first[1], NULL, CHUNK, 0)) splice_all(first[0], out, n);
}

static void *write_at_once(void *unused)
{
	send_all(first[1], calloc(1, TOTAL), TOTAL);
	return NULL;
}

/* The one write returns only when nearly all of it has been spliced out. */
static void by_blocked_writer(void)
{
	pthread_t writer;

	must(pipe(first));
	pthread_create(&writer, NULL, write_at_once, NULL);
	splice_all(first[0], out, TOTAL);
	pthread_join(writer, NULL);
}

/* As a server does with the output of a script. */
static void by_childs_pipe(void)
{
	must(pipe(first));
	if (become_peer())
		_exit(!!write_at_once(NULL));
	close(first[1]);
	splice_all(first[0], out, TOTAL);
}

static void by_ktls(void)
{
	struct tls12_crypto_info_aes_gcm_128 key = { { TLS_1_2_VERSION, TLS_CIPHER_AES_GCM_128 } };

	must(setsockopt(out, SOL_TCP, TCP_ULP, "tls", 4));
	must(setsockopt(out, SOL_TLS, TLS_TX, &key, sizeof(key)));
	by_sendfile();
}

static void by_peek(void)
{
	each(n, recv(in, spare, CHUNK, MSG_PEEK))
		send_all(out, buffer, must(read(in, buffer, CHUNK)));
}

static void by_header_vector(void)
{
	each(n, read(in, buffer, CHUNK))
		must(writev(out, (struct iovec[]){ { spare, HEADER }, { buffer, n } }, 2));
}

static void by_header_in_place(void)
{
	each(n, read(in, buffer, CHUNK)) send_all(out, buffer - HEADER, HEADER + n);
}

static void by_most_vectors(void)
{
	struct iovec vectors[UIO_MAXIOV];

	repeat(i, UIO_MAXIOV) vectors[i] = (struct iovec){ room + i * 128, 100 };
	each(n, readv(in, vectors, UIO_MAXIOV))
	{
		vectors[(n - 1) / 100].iov_len = (n - 1) % 100 + 1;
		must(writev(out, vectors, (n + 99) / 100));
	}
}

static void by_most_messages(void)
{
	static struct mmsghdr batch[UIO_MAXIOV];

	repeat(i, UIO_MAXIOV) batch[i].msg_hdr = *message(HEADER);
	must(sendmmsg(out, batch, UIO_MAXIOV, 0));
}

static void by_partial_writes(void)
{
	int partial = 0;

	must(setsockopt(out, SOL_SOCKET, SO_SNDBUF, &(int){ 4096 }, sizeof(int)));
	each(n, read(in, buffer, CHUNK)) for (long sent = 0; sent < n; partial += sent < n)
	{
		poll(&(struct pollfd){ out, POLLOUT }, 1, -1);
		sent += must(send(out, buffer + sent, n - sent, MSG_DONTWAIT));
	}
	must(partial - 1);
}

static void by_pieces(void)
{
	each(n, read(in, buffer, CHUNK)) for (long at = 0; at < n; at += 4096)
		send_all(out, buffer + at, n - at < 4096 ? n - at : 4096);
}

static void by_filling_up(void)
{
	for (long held = 1; held;) {
		held = 0;
		each(n, read(in, buffer + held, held < CHUNK ? 4096 : 0)) held += n;
		send_all(out, buffer, held);
	}
}

/* An allocator lays two buffers end to end, and the second is written first. */
static void by_neighbours(void)
{
	each(n, read(in, buffer, CHUNK))
	{
		send_all(out, buffer + CHUNK, must(read(in, buffer + CHUNK, CHUNK)));
		send_all(out, buffer, n);
	}
}

enum { POOL = 32 };

static char pool[POOL][CHUNK];
static pthread_barrier_t all_read;

static void *relay_from_pool(void *own)
{
	repeat(i, 7)
	{
		must(pread(in, own, CHUNK, 0));
		if (i % 2)
			pthread_barrier_wait(&all_read);
		send_all(out, own, CHUNK);
	}
	return NULL;
}

/* Threads read one descriptor into buffers that lie end to end, and write in any order. */
static void by_pooled_threads(void)
{
	pthread_t threads[POOL];

	pthread_barrier_init(&all_read, NULL, POOL);
	repeat(i, POOL) pthread_create(threads + i, NULL, relay_from_pool, pool[i]);
	repeat(i, POOL) pthread_join(threads[i], NULL);
}

/* So does one thread. Its last read asks only for what is left. */
static void by_pool(void)
{
	long sizes[POOL], left = TOTAL;

	repeat(i, POOL) left -= sizes[i] = must(read(in, pool[i], left < CHUNK ? left : CHUNK));
	repeat(i, POOL) send_all(out, pool[i * 13 % POOL], sizes[i * 13 % POOL]);
}

/* Whole reads fill one large buffer, which goes out in pieces of that size. */
static void gather(long piece)
{
	char *all = (char *)pool;
	long held = 0;

	each(n, read(in, all + held, 4096)) held += n;
	for (long at = 0; at < held; at += piece)
		send_all(out, all + at, held - at < piece ? held - at : piece);
}

static void by_gathering(void)
{
	gather(TOTAL);
}

static void by_odd_pieces(void)
{
	gather(10000);
}

static void by_short_pieces(void)
{
	gather(3072);
}

/* As a buffered writer does: the header and the first bytes are copied, and the rest bounce. */
static void by_buffered_start(void)
{
	repeat(i, 7)
	{
		must(read(in, buffer, CHUNK));
		send_all(out, spare, 4096);
		send_all(out, buffer + 4096 - HEADER, CHUNK - 4096 + HEADER);
	}
}

static void by_length_prefix(void)
{
	each(n, read(in, buffer, 4)) send_all(out, buffer, n + must(read(in, buffer + n, CHUNK)));
}

static void *read_once(void *unused)
{
	return (void *)must(read(in, buffer, CHUNK));
}

static void by_threads(void)
{
	pthread_t reader;

	for (void *n = buffer; n; send_all(out, buffer, (long)n)) {
		pthread_create(&reader, NULL, read_once, NULL);
		pthread_join(reader, &n);
	}
}

static void by_second_buffer(void)
{
	each(n, read(in, buffer, CHUNK)) send_all(out, memcpy(spare, buffer, n), n);
}

/* As a network delivers: every other read is short. A line goes to a log before each write. */
static void by_uneven_reads(void)
{
	int log = file_of(0), turn = 0;

	each(n, recv(in, buffer, turn++ % 2 ? 3 * turn : CHUNK, MSG_WAITALL))
	{
		send_all(log, room, HEADER);
		send_all(out, memcpy(spare, buffer, n), n);
	}
}

static void by_messages(void)
{
	struct iovec vectors[7];
	struct mmsghdr batch[7];
	int from[2], to[2];

	must(socketpair(AF_UNIX, SOCK_DGRAM, 0, from));
	must(socketpair(AF_UNIX, SOCK_DGRAM, 0, to));
	repeat(i, 7)
	{
		vectors[i] = (struct iovec){ buffer + i * 2048, SMALL + i };
		batch[i] = (struct mmsghdr){ { .msg_iov = vectors + i, .msg_iovlen = 1 } };
	}
	must(sendmmsg(from[0], batch, 7, 0));
	must(recvmmsg(from[1], batch, 7, 0, NULL));
	must(sendmmsg(to[0], batch, 7, 0));
}

/* Asks how long a datagram is, as netlink clients do, and then relays it. */
static void by_measuring(void)
{
	int ends[2];

	must(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
	send_all(ends[0], spare, SMALL);
	must(recv(ends[1], NULL, 0, MSG_PEEK | MSG_TRUNC));
	must(recvmsg(ends[1], &(struct msghdr){}, MSG_PEEK | MSG_TRUNC));
	send_all(out, buffer, must(recvmsg(ends[1], message(CHUNK), MSG_TRUNC)));
}

static void by_failing(void)
{
	int appending = file_of(0);

	must(fcntl(appending, F_SETFL, O_APPEND));
	repeat(i, ROUNDS)
	{
		must(-write(-1, buffer, SMALL) - 1);
		must(-recv(out, buffer, SMALL, MSG_DONTWAIT) - 1);
		must(-sendfile(appending, in, NULL, SMALL) - 1);
	}
	send_all(out, buffer, SMALL);
}

static void by_reused_number(void)
{
	int kinds[] = { out, file_of(0), must(open("/dev/null", O_WRONLY)) };

	repeat(i, 3 * ROUNDS)
		send_all(must(dup2(kinds[i % 3], 100)), buffer, must(read(in, buffer, SMALL)));
}

/* The last number of the embedded table, the first beyond it, and the last of a larger one. */
static void by_high_numbers(void)
{
	int numbers[] = { 63, 64, 511 };

	repeat(i, 3) send_all(must(dup2(out, numbers[i])), buffer, must(read(in, buffer, SMALL)));
	repeat(i, 3) close(numbers[i]);
}

/* kTLS is asked of what is no socket: unused numbers, and a socket's name. */
static void by_options_of_nothing(void)
{
	char name[64];

	sprintf(name, "/proc/self/fd/%d", out);
	int numbers[] = { 63, 64, 1 << 20, -1, must(open(name, O_PATH)) };

	repeat(i, 5) must(-setsockopt(numbers[i], SOL_TCP, TCP_ULP, "tls", 4) - 1);
	send_all(out, buffer, SMALL);
}

/* Every connection holds a full buffer before any is written. */
static void by_crowd(void)
{
	static char buffers[1000][SMALL + 15];
	static int ends[1000][2];
	struct rlimit most;

	getrlimit(RLIMIT_NOFILE, &most);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ most.rlim_max, most.rlim_max });
	repeat(i, 1000)
	{
		connect_pair("unix", ends[i]);
		must(read(in, buffers[i], 997));
	}
	repeat(i, 1000) send_all(ends[i][0], buffers[i], 997);
}

static void *relay_once(void *fd)
{
	char own[SMALL];

	send_all(out, own, must(read((long)fd, own, SMALL)));
	return NULL;
}

static int is_reading(long thread)
{
	char path[64];
	int number = -1;

	sprintf(path, "/proc/%ld/syscall", thread);
	FILE *state = fopen(path, "r");
	int fields = fscanf(state, "%d", &number);

	fclose(state);
	return fields == 1 && number == SYS_read;
}

static void *announce_and_relay(void *slot)
{
	long fd = ((long *)slot)[0];

	((volatile long *)slot)[1] = gettid();
	return relay_once((void *)fd);
}

/* No read returns until all 200 are blocked. */
static void by_blocked_readers(void)
{
	static volatile long slots[200][2];
	pthread_t threads[200];
	int ends[200][2];

	repeat(i, 200)
	{
		connect_pair("unix", ends[i]);
		slots[i][0] = ends[i][0];
		pthread_create(threads + i, NULL, announce_and_relay, (void *)slots[i]);
	}
	repeat(i, 200) while (!slots[i][1] || !is_reading(slots[i][1])) usleep(1000);
	if (become_peer()) {
		repeat(i, 200) send_all(ends[i][1], buffer, SMALL);
		_exit(0);
	}
	repeat(i, 200) pthread_join(threads[i], NULL);
}

static void by_forks(void)
{
	repeat(i, 53)
	{
		if (!must(fork()))
			_exit(!!relay_once((void *)(long)in));
		wait(NULL);
	}
}

/* Requests and their replies share one buffer. Some replies are as long as their request. */
static void by_replies(void)
{
	repeat(i, ROUNDS)
	{
		must(recv(in, buffer, HEADER, MSG_WAITALL));
		send_all(in, buffer, i % 2 ? 307 : HEADER);
	}
	each(n, read(in, spare, CHUNK))
	{
	}
}

static void by_logging(void)
{
	each(n, read(in, buffer, CHUNK)) send_all(out, buffer, HEADER);
}

/* Answers and logs each request of one connection. The first entry is long, as a traceback is. */
static void by_logging_requests(void)
{
	long entry = 8 * SMALL;

	each(n, recv(in, buffer, CHUNK, MSG_WAITALL))
	{
		send_all(in, spare, HEADER);
		send_all(out, spare, entry);
		entry = HEADER;
	}
}

static void by_generating(void)
{
	repeat(i, ROUNDS) send_all(out, buffer, CHUNK);
}

static void by_generating_on_request(void)
{
	repeat(i, ROUNDS)
	{
		must(recv(in, buffer, HEADER, MSG_WAITALL));
		send_all(out, buffer, CHUNK);
	}
	each(n, read(in, spare, CHUNK))
	{
	}
}

static void by_small_reads(void)
{
	for (long held = 1; held;) {
		held = 0;
		each(n, read(in, buffer, held < CHUNK ? 2048 : 0)) held += n;
		send_all(out, spare, held);
	}
}

/* As gzip does with zeros: a thousand bytes in, one out. */
static void by_shrinking(void)
{
	each(n, read(in, buffer, CHUNK)) send_all(out, spare, 37);
}

/* As a server does that computes a checksum for the header. */
static void by_read_then_sendfile(void)
{
	each(n, read(in, buffer, CHUNK))
	{
	}
	send_all(out, spare, HEADER);
	lseek(in, 0, SEEK_SET);
	by_sendfile();
}

/* One thread scans a file. Another answers with what it made itself, after each read. */
static void by_scanning(void)
{
	pthread_t scanner;

	for (void *n = buffer; n; send_all(out, spare, SMALL)) {
		pthread_create(&scanner, NULL, read_once, NULL);
		pthread_join(scanner, &n);
	}
}

static void by_single_bytes(void)
{
	repeat(i, ROUNDS) send_all(out, buffer, must(read(in, buffer, 1)));
}

static void by_lines(void)
{
	repeat(i, 7)
	{
		repeat(at, HEADER) must(read(in, buffer + at, 1));
		send_all(out, buffer, HEADER);
	}
}

/* Asks for kTLS after as many bytes as a handshake, and gives up if it is refused. */
static void by_asking_for_ktls(void)
{
	send_all(out, spare, SMALL);
	setsockopt(out, SOL_TCP, TCP_ULP, "tls", 4);
}

/* Passes on whole TLS records that another program made. */
static void by_passing_records(void)
{
	each(n, read(in, buffer, 16406)) send_all(out, buffer, n);
}

#ifdef __x86_64__
/* Number 20 is getpid to a 32-bit caller, and writev to a 64-bit one. 4 is a 32-bit write. */
static void by_int80(void)
{
	void *low = mmap(NULL, SMALL, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
	long result;

	asm volatile("int $0x80"
		     : "=a"(result)
		     : "a"(20), "D"(out), "S"(halves(CHUNK)), "d"(2)
		     : "memory", "r8", "r9", "r10", "r11");
	asm volatile("int $0x80"
		     : "=a"(result)
		     : "a"(4), "b"(out), "c"(low), "d"(SMALL)
		     : "memory", "r8", "r9", "r10", "r11");
	must(result);
}
#endif

static const struct way ways[] = {
	WAY(read),
	WAY(recv),
	WAY(readv),
	WAY(recvmsg),
	WAY(offsets),
	WAY(sendfile),
	WAY(range),
	WAY(splice),
	WAY(sendfile_to_pipe),
	WAY(written_pipe),
	WAY(vmsplice),
	WAY(vmsplice_out),
	WAY(header_in_pipe),
	WAY(reused_pipe),
	WAY(blocked_writer),
	WAY(childs_pipe),
	WAY(ktls),
	WAY(peek),
	WAY(header_vector),
	WAY(header_in_place),
	WAY(most_vectors),
	WAY(most_messages),
	WAY(partial_writes),
	WAY(pieces),
	WAY(filling_up),
	WAY(threads),
	WAY(second_buffer),
	WAY(uneven_reads),
	WAY(messages),
	WAY(failing),
	WAY(reused_number),
	WAY(high_numbers),
	WAY(options_of_nothing),
	WAY(crowd),
	WAY(blocked_readers),
	WAY(forks),
	WAY(replies),
	WAY(measuring),
	WAY(neighbours),
	WAY(pooled_threads),
	WAY(pool),
	WAY(gathering),
	WAY(odd_pieces),
	WAY(short_pieces),
	WAY(buffered_start),
	WAY(length_prefix),
	WAY(logging),
	WAY(logging_requests),
	WAY(generating),
	WAY(generating_on_request),
	WAY(small_reads),
	WAY(shrinking),
	WAY(read_then_sendfile),
	WAY(scanning),
	WAY(single_bytes),
	WAY(lines),
	WAY(asking_for_ktls),
	WAY(passing_records),
	WAY(seccomp_trap),
	WAY(seccomp_error),
	WAY(seccomp_kill),
	WAY(supervisor),
	WAY(lenient_supervisor),
	WAY(emulation),
	WAY(dispatch),
#ifdef __x86_64__
	WAY(int80),
#endif
};

int main(int count, char **arguments)
{
	return move(ways, sizeof(ways) / sizeof(*ways), count, arguments);
}
