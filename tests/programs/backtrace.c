/* Prints the frames that a read from copy_loop would have, then waits for stdin. */
#include <execinfo.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((noinline)) void copy_loop(void)
{
	void *returns[16];
	int depth = backtrace(returns, 16);

	printf("[%lu", (unsigned long)read + 8);
	for (int i = 0; i < depth; i++)
		printf(", %lu", (unsigned long)returns[i]);
	printf("]\n");
	fflush(stdout);
	getchar();
}

__attribute__((noinline)) void handle(void)
{
	copy_loop();
}

int main(void)
{
	handle();
	return 0;
}
