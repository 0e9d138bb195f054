"""Asks the kernel about the other end of a connection within this host: see sock_diag(7)."""

import contextlib
import socket
import struct

NETLINK_SOCK_DIAG = 4
SOCK_DIAG_BY_FAMILY = 20
NLM_F_REQUEST = 1
TCP_LISTEN = 10
ANY = 0xFFFFFFFF

# A struct nlmsghdr, and then inet_diag_req_v2, or the state and rqueue of inet_diag_msg.
QUESTION = struct.Struct("=IHH8x BB2xI 36s 4xII")
ANSWER = struct.Struct("=4xH10x xB54xI")
ENDS = struct.Struct("!HH16s16s")


def is_local(sock: socket.socket) -> bool:
    host = sock.getpeername()[0]
    return bool(host == sock.getsockname()[0] or host.startswith(("127.", "::ffff:127.")))


def unread_bytes(sock: socket.socket) -> int:
    """What the peer has received and not yet read. 0 if the kernel does not say."""
    (host, port, *_), (own_host, own_port, *_) = sock.getpeername(), sock.getsockname()
    with (
        contextlib.suppress(OSError, struct.error),
        socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as kernel,
    ):
        hosts = (socket.inet_pton(sock.family, each) for each in (host, own_host))
        header = QUESTION.size, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST
        ends = ENDS.pack(port, own_port, *hosts)
        question = QUESTION.pack(*header, sock.family, socket.IPPROTO_TCP, ANY, ends, ANY, ANY)
        kernel.sendmsg([question])
        answer, *_ = kernel.recvmsg(1024, 0, socket.MSG_DONTWAIT)
        kind, state, unread = ANSWER.unpack_from(answer)
        if kind == SOCK_DIAG_BY_FAMILY and state != TCP_LISTEN:
            return int(unread)
    return 0
