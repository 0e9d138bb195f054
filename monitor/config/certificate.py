"""The dashboard's certificate and key.

They are held in memory once read, so a web process that is replaced half way through a renewal
still has a pair that works.
"""

import os
import ssl
import tempfile
from pathlib import Path
from typing import IO

from fastpath.monitor.config.settings import Dashboard
from fastpath.monitor.errors import MonitorError

MAX_PEM_BYTES = 256 << 10


class UnusableCertificateError(MonitorError):
    """Both files were read, and make no pair."""


def read_certificate(dashboard: Dashboard) -> bytes | None:
    """The chain and then the key, as PEM, which are known to work. None for plain HTTP."""
    if not (dashboard.tls_cert and dashboard.tls_key):
        return None
    pem = _read("tls_cert", dashboard.tls_cert) + b"\n" + _read("tls_key", dashboard.tls_key)
    server_context(pem)
    return pem


def server_context(pem: bytes) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    with nameless_file(pem) as file:
        try:
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password=_refuse_passphrase)
        except ssl.SSLError as error:
            reason = (error.reason or "not PEM").lower().replace("_", " ")
            raise UnusableCertificateError(
                f"dashboard.tls_cert and tls_key are not a certificate and its key ({reason})",
                "give a PEM chain with the server's certificate first, and that one's PEM key.",
            ) from None
    return context


def nameless_file(content: bytes) -> IO[bytes]:
    """For a secret: in memory, unless this Python was built without the call."""
    in_memory = hasattr(os, "memfd_create")
    file = open(os.memfd_create("secret"), "w+b") if in_memory else tempfile.TemporaryFile()  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file


def _read(key: str, path: str) -> bytes:
    """Errors do not quote `path`: the key itself may have been pasted there."""
    try:
        if not Path(path).is_file():  # opening a pipe would wait for its writer
            raise MonitorError(f"dashboard.{key} names no file", "check the path.")
        with open(path, "rb") as file:
            return file.read(MAX_PEM_BYTES).removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise MonitorError(
            f"dashboard.{key} cannot be read ({error.strerror})", "check the path and its mode."
        ) from None


def _refuse_passphrase() -> bytes:
    """OpenSSL would otherwise ask at the terminal."""
    raise UnusableCertificateError(
        "dashboard.tls_key has a passphrase", "remove it with `openssl pkey -in OLD -out NEW`."
    )
