/* One instance of a service: it sends 256 KiB from a port of its own, twice a second. */
#include "ends.h"

int main(void)
{
	int ends[2];

	in = file_of(CHUNK);
	connect_pair("tcp", ends);
	for (;; usleep(500000))
		repeat(i, (256 << 10) / CHUNK)
		{
			long sent = must(sendfile(ends[0], in, &(off_t){ 0 }, CHUNK));

			must(recv(ends[1], NULL, sent, MSG_WAITALL | MSG_TRUNC));
		}
}
