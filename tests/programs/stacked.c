/*
 * stacked WAY: a thread copies a marked file to a socket through buffers on its stack. Then the
 * program prints a line, and waits for its input to end.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define KIB	   1024
#define FILE_BYTES (2048 * KIB)
#define KEPT	   __attribute__((noipa))

static int source, ends[2];
static volatile size_t variable_bytes = 20 * KIB;

#define COPY(from, to, bytes)                                         \
	for (ssize_t count; (count = read(source, from, bytes)) > 0;) \
	send(ends[0], from == to ? to : memcpy(to, from, count), count, 0)

KEPT void small(void)
{
	char buffer[32 * KIB];

	COPY(&buffer, &buffer, sizeof(buffer)); // small
}

KEPT void huge(void)
{
	char buffer[1024 * KIB];

	COPY(&buffer, &buffer, sizeof(buffer));
}

KEPT void two_buffers(void)
{
	char in[128 * KIB], out[128 * KIB];

	COPY(&in, &out, sizeof(in));
}

KEPT void out_of_reach(void)
{
	char buffer[1024 * KIB];

	read(source, buffer, sizeof(buffer));
	COPY(&buffer, &buffer, 32 * KIB);
}

KEPT void variable(void)
{
	char buffer[variable_bytes];

	COPY(&buffer, &buffer, sizeof(buffer));
}

KEPT void realigned(void)
{
	_Alignas(64) char in[32 * KIB];
	char out[variable_bytes];

	COPY((void *)in, (void *)out, sizeof(out));
}

KEPT void recurse(int depth)
{
	depth ? recurse(depth - 1) : small();
	asm volatile(""); /* or it would be a jump */
}

KEPT void deep(void)
{
	recurse(29);
	asm volatile("");
}

/* A send with this value in the frame pointer's register, as optimised code may have. */
void send_with(long fd, void *buffer, long bytes, uint64_t value);
asm(".type send_with, %function; send_with: .cfi_startproc\n"
#ifdef __x86_64__
    "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16; mov %rcx, %rbp\n"
    "mov $1, %eax; syscall; pop %rbp; .cfi_def_cfa_offset 8; ret\n"
#else
    "stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset 29, -16; .cfi_offset 30, -8\n"
    "mov x29, x3; mov x30, x3; mov x8, 64; svc 0; ldp x29, x30, [sp], 16; ret\n"
#endif
    ".cfi_endproc; .size send_with, . - send_with");

KEPT void pointed_at(void)
{
	uint64_t buffer[4 * KIB];

	while (read(source, buffer, sizeof(buffer)) > 0)
		send_with(ends[0], buffer, sizeof(buffer), (uint64_t)(buffer + 2));
}

KEPT void in_register(void)
{
	uint64_t buffer[4 * KIB];

	while (read(source, buffer, sizeof(buffer)) > 0)
		send_with(ends[0], buffer, sizeof(buffer), buffer[2]);
}

KEPT void *serve(void *way)
{
#define WAY(name)                \
	if (!strcmp(way, #name)) \
	name()
	WAY(small);
	WAY(huge);
	WAY(two_buffers);
	WAY(out_of_reach);
	WAY(variable);
	WAY(realigned);
	WAY(deep);
	WAY(pointed_at);
	WAY(in_register);
	close(ends[0]);
	return NULL;
}

int main(int count, char **words)
{
	static uint64_t payload[FILE_BYTES / 8];
	pthread_t thread;

	/* Text, with words that look like an address in a library, and in a static program. */
	for (size_t i = 0; i < FILE_BYTES / 8; i++)
		memcpy(payload + i,
		       i % 1024 ? i % 64 != 1 ? "hush7hus" : "\1\x10\x40\0\0\0\0\0"
				: "hush7\x7f\0\0",
		       8);
	source = fileno(tmpfile());
	pwrite(source, payload, sizeof(payload), 0);
	socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
	pthread_create(&thread, NULL, serve, words[count - 1]);
	while (read(ends[1], payload, sizeof(payload)) > 0)
		;
	pthread_join(thread, NULL);
	puts("{}");
	fflush(stdout);
	getchar();
}
