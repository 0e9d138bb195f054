"""Asks the kernel to encrypt a connection over loopback, as a TLS server would."""

import errno
import socket
import struct

from fastpath.monitor.host import ktls

_TCP_ULP, _SOL_TLS, _TLS_TX = 31, 282, 1
_KEY = struct.pack("HH36x", 0x0303, 51)  # TLS 1.2 and AES-128-GCM, with a key of zeros


def kernel_tls_refusal() -> str | None:
    """Why an unprivileged server would be refused, or None if it would not."""
    # For root, asking would load the module: a change, and an answer that holds for no one else.
    if not ktls.is_loaded():
        return "ENOENT: the tls module is not loaded"
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname(), timeout=5) as connection,
    ):
        try:
            connection.setsockopt(socket.SOL_TCP, _TCP_ULP, b"tls")
            connection.setsockopt(_SOL_TLS, _TLS_TX, _KEY)
        except OSError as error:
            return f"{errno.errorcode.get(error.errno or 0)}: {error.strerror}"
    return None
