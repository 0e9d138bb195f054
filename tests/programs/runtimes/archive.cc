// Sends FILE to every client, through the standard library or with sendfile: MODE PORT FILE.
#include <arpa/inet.h>
#include <csignal>
#include <fcntl.h>
#include <iostream>
#include <string>
#include <sys/sendfile.h>
#include <unistd.h>
#include <vector>

namespace archive
{
template <int Size> struct Sender {
	int source, target;

	[[gnu::always_inline]] inline bool step(char *buffer)
	{
		ssize_t count = read(source, buffer, Size); // read
		return count > 0 && write(target, buffer, count) == count; // write
	}

	[[gnu::noinline]] void pump()
	{
		std::vector<char> buffer(Size);
		while (step(buffer.data())) {
		}
	}
};

[[gnu::noinline]] void respond(const std::string &mode, int source, int target)
{
	if (mode == "loop")
		Sender<16384>{ source, target }.pump(); // respond
	else
		while (sendfile(target, source, nullptr, 1 << 30) > 0) {
		}
	close(source);
	close(target);
}
} // namespace archive

int main(int, char **arguments)
{
	sockaddr_in address{ AF_INET, htons(std::stoi(arguments[2])), { htonl(INADDR_LOOPBACK) } };
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	int reuse = 1;

	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof(reuse));
	std::signal(SIGPIPE, SIG_IGN);
	if (bind(listener, (sockaddr *)&address, sizeof(address)) || listen(listener, 8))
		return 1;
	std::cout << "ready" << std::endl;
	for (;;) {
		int client = accept(listener, nullptr, nullptr);
		archive::respond(arguments[1], open(arguments[3], O_RDONLY), client);
	}
}
