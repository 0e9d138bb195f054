/* Sends FILE to every client, or copies it to TARGET: mapper MODE PORT FILE [TARGET]. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

static void deliver(const char *mode, int source, int target)
{
	static char buffer[1 << 16];
	off_t size = lseek(source, 0, SEEK_END);
	ssize_t count = 1;

	lseek(source, 0, SEEK_SET);
	if (!strcmp(mode, "checksum")) {
		for (off_t seen = 0; seen < size && count > 0; seen += count)
			count = pread(source, buffer, sizeof(buffer), seen);
		mode = "sendfile";
	}
	if (!strcmp(mode, "sendfile")) {
		while (sendfile(target, source, NULL, size) > 0)
			;
	} else if (!strcmp(mode, "mmap")) {
		char *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, source, 0);

		for (off_t sent = 0; sent < size && count > 0; sent += count)
			count = write(target, bytes + sent, size - sent);
		munmap(bytes, size);
	} else {
		while (copy_file_range(source, NULL, target, NULL, size, 0) > 0)
			;
		while ((count = read(source, buffer, sizeof(buffer))) > 0 &&
		       write(target, buffer, count) > 0)
			;
	}
}

static void forbid_copy_file_range(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_copy_file_range, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(rules) / sizeof(*rules), rules };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
		exit(1);
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { AF_INET, htons(atoi(argv[2])), { htonl(INADDR_LOOPBACK) } };
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 8))
		return 1;
	if (!strcmp(argv[1], "sandboxed"))
		forbid_copy_file_range();
	puts("ready");
	fflush(stdout);
	for (;;) {
		int client = accept(listener, NULL, NULL), source = open(argv[3], O_RDONLY);
		int target = argc > 4 ? creat(argv[4], 0600) : dup(client);

		deliver(argv[1], source, target);
		close(target);
		close(source);
		close(client);
	}
}
