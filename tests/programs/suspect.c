/* Copies FILE for every client, in the way that MODE names: MODE PORT FILE [UPSTREAM_PORT]. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

static char buffer[32 << 10];

__attribute__((noinline)) void bounce(int source, int target)
{
	ssize_t count;

	while ((count = read(source, buffer, sizeof(buffer))) > 0)
		if (write(target, buffer, count) != count)
			return;
}

static void relay(int source, int target, size_t most)
{
	ssize_t count, moved;
	int ends[2];

	if (pipe(ends))
		exit(1);
	fcntl(ends[0], F_SETPIPE_SZ, most);
	while ((count = splice(source, NULL, ends[1], NULL, most, 0)) > 0)
		for (; count > 0; count -= moved)
			if ((moved = splice(ends[0], NULL, target, NULL, count, 0)) < 0)
				exit(1);
	close(ends[0]);
	close(ends[1]);
}

__attribute__((noinline)) void deliver(const char *mode, int source, int target)
{
	ssize_t count;

	if (strstr(mode, "sendfile")) {
		while ((count = sendfile(target, source, NULL, 1 << 30)) > 0)
			;
		if (count < 0)
			bounce(source, target);
	} else if (strstr(mode, "splice")) {
		relay(source, target, strstr(mode, "small") ? 4 << 10 : 256 << 10);
	} else if (strstr(mode, "range")) {
		while (copy_file_range(source, NULL, target, NULL, 1 << 30, 0) > 0)
			;
	} else {
		bounce(source, target);
	}
}

static int tcp(const char *port, int listening)
{
	struct sockaddr_in at = { AF_INET, htons(atoi(port)), { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (listening ? bind(fd, (void *)&at, sizeof(at)) || listen(fd, 8)
		      : connect(fd, (void *)&at, sizeof(at)))
		exit(1);
	return fd;
}

int main(int argc, char **argv)
{
	int flags = O_WRONLY | O_CREAT | O_TRUNC | (strstr(argv[1], "append") ? O_APPEND : 0);
	int listener = tcp(argv[2], 1);
	char copy[4096];

	snprintf(copy, sizeof(copy), "%s.out", argv[0]);
	signal(SIGPIPE, SIG_IGN);
	puts("ready");
	fflush(stdout);
	for (;;) {
		int client = accept(listener, NULL, NULL);
		int source = argc > 4 ? tcp(argv[4], 0) : open(argv[3], O_RDONLY);
		int target = strstr(argv[1], "save") ? open(copy, flags, 0600) : dup(client);

		deliver(argv[1], source, target);
		close(source);
		close(target);
		close(client);
	}
}
