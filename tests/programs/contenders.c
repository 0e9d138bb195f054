/*
 * Workers that do nothing but make system calls, all on one CPU, beside a process that keeps
 * waking up: contenders WORKERS ROUNDS NAP_MICROSECONDS
 *
 * In each round a worker bounces three buffers and sends as much by sendfile. Each worker has its
 * own size of buffer, so bytes that are counted for the wrong one show.
 */
#define _GNU_SOURCE
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define SMALL 1009
#define ROOM  4096

static void work(long size, long rounds)
{
	static char room[3][ROOM];
	struct iovec buffers[] = { { room[0], size }, { room[1], size }, { room[2], size } };
	int source = memfd_create("source", 0), target = memfd_create("target", 0);

	if (ftruncate(source, 3 * size))
		err(1, "ftruncate");
	while (rounds--) {
		off_t start = 0;

		if (preadv(source, buffers, 3, 0) != 3 * size ||
		    pwritev(target, buffers, 3, 0) != 3 * size || lseek(target, 0, SEEK_SET) ||
		    sendfile(target, source, &start, 3 * size) != 3 * size)
			err(1, "moving");
	}
	exit(0);
}

int main(int count, char **words)
{
	int workers = atoi(words[1]), nap = atoi(words[3]), status;
	cpu_set_t first = {};
	pid_t waker;

	CPU_SET(0, &first);
	if (sched_setaffinity(0, sizeof(first), &first))
		err(1, "sched_setaffinity");
	if (!(waker = fork()))
		for (;;)
			usleep(nap);
	for (int i = 0; i < workers; i++)
		if (!fork())
			work(SMALL + i, atol(words[2]));
	while (workers-- && wait(&status) > 0 && !status)
		;
	kill(waker, SIGKILL);
	return status != 0;
}
