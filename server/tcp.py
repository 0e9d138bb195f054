"""Addresses, and the things that both servers ask of a TCP socket."""

import contextlib
import errno
import fcntl
import functools
import ipaddress
import select
import socket
import struct
import sys
from pathlib import Path
from typing import NamedTuple

from fastpath.server.errors import ServerError

BACKLOG = 4096
SIOCOUTQNSD = 0x894B
DEEP_SEND_BUFFER = 4 << 20  # the kernel doubles it
# tcpi_last_data_sent and tcpi_last_data_recv of struct tcp_info, in milliseconds.
LAST_DATA = struct.Struct("44x I 4x I")

REMEDIES = {
    errno.EADDRINUSE: "stop the program that holds the port, or choose another with --listen",
    errno.EACCES: "choose a port above 1023 with --listen",
}


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, colon, port = text.rpartition(":")
        bracketed = host.startswith("[") and host.endswith("]")
        valid_port = port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536
        if not colon or not host or not valid_port or (":" in host and not bracketed):
            raise ServerError(
                f"'{text}' is not an address", "write HOST:PORT, as in 127.0.0.1:8000 or [::1]:8000"
            )
        return cls(host[1:-1] if bracketed else host, int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Endpoint(NamedTuple):
    family: int
    sockaddr: tuple[object, ...]


def resolve(address: Address) -> list[Endpoint]:
    try:
        found = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", "not a host name")
        raise ServerError(
            f"cannot resolve '{address.host}' ({reason})", "check the name, or give an IP address"
        ) from error
    return [Endpoint(family, sockaddr) for family, _, _, _, sockaddr in found]


def listening_endpoint(address: Address) -> Endpoint:
    """A name with both kinds of address means IPv4."""
    return min(resolve(address), key=lambda endpoint: endpoint.family)


def reaches(target: Endpoint, listener: Endpoint) -> bool:
    """Whether a connection to `target` would arrive at `listener`. Sends nothing."""
    if target.sockaddr[1] != listener.sockaddr[1]:
        return False
    if listener.sockaddr[0] not in ("0.0.0.0", "::"):
        return target == listener
    if target.family == socket.AF_INET6 and listener.family == socket.AF_INET:
        return False
    if str(target.sockaddr[0]).startswith("127.") or target == listener:
        return True
    # A route to one of this machine's addresses starts from that address. Binding would prove
    # less, since load balancers often run with ip_nonlocal_bind.
    with contextlib.suppress(OSError), socket.socket(target.family, socket.SOCK_DGRAM) as trial:
        trial.connect(target.sockaddr)
        return bool(trial.getsockname()[0] == target.sockaddr[0])
    return False


def listen(address: Address) -> socket.socket:
    """A non-blocking listener. `[::]` takes IPv4 too."""
    family, sockaddr = listening_endpoint(address)
    with contextlib.ExitStack() as on_failure:
        try:
            listener = on_failure.enter_context(socket.socket(family))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            # Accepted sockets inherit it.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if family == socket.AF_INET6:
                listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            listener.bind(sockaddr)
            _stop_pacing_on_loopback(listener)
            listener.listen(BACKLOG)
        except OSError as error:
            remedy = REMEDIES.get(error.errno or 0, "give --listen an address of this machine")
            raise ServerError(
                f"cannot listen on {address} ({error.strerror})", f"{remedy}"
            ) from error
        on_failure.pop_all()
    listener.setblocking(False)
    return listener


def _stop_pacing_on_loopback(listener: socket.socket) -> None:
    """BBR sets a timer for each packet, which is half of a sender's CPU and protects no link here.

    A connection that began with BBR stays paced, so it is the listener that has to choose.
    """
    if ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        with contextlib.suppress(OSError):  # every kernel has Reno, but a sandbox may not
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")


def quiet_seconds(sock: socket.socket) -> tuple[float, float]:
    """Time since data was last sent, and received.

    The kernel knows better than the loop: a slow reader can take minutes to drain enough of a
    send buffer for epoll to report it.
    """
    info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, LAST_DATA.size)
    sent, received = LAST_DATA.unpack(info)
    return sent / 1000, received / 1000


def has_hung_up(sock: socket.socket) -> bool:
    """Whether the peer has ended its stream, even if some of it is still to be read."""
    poller = select.poll()
    poller.register(sock, select.POLLRDHUP)
    return bool(poller.poll(0))


def unsent_bytes(sock: socket.socket) -> int:
    return int.from_bytes(fcntl.ioctl(sock, SIOCOUTQNSD, bytes(4)), sys.byteorder)


def writable_when_sent(sock: socket.socket, wanted: bool = True) -> None:
    """Have epoll report the socket as writable only once all that it was given has left."""
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, wanted)


def deepen_send_buffer(sock: socket.socket) -> None:
    """Let a bulk sender queue more in each call, and so wake less often."""
    if _deeper_than_autotuning():
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, DEEP_SEND_BUFFER)


@functools.cache
def _deeper_than_autotuning() -> bool:
    """SO_SNDBUF turns autotuning off and is capped by net.core.wmem_max, so it can do harm."""
    with contextlib.suppress(OSError), socket.socket() as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, DEEP_SEND_BUFFER)
        tuned = int(Path("/proc/sys/net/ipv4/tcp_wmem").read_text().split()[2])
        return trial.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) > tuned
    return False


def reset_on_close(sock: socket.socket, wanted: bool = True) -> None:
    """It holds too when the kernel closes the socket, for a process that was killed."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", wanted, 0))


def reset(sock: socket.socket) -> None:
    """Close with RST, so that the peer cannot take a broken stream for a complete one."""
    with contextlib.suppress(OSError):
        reset_on_close(sock)
    sock.close()
