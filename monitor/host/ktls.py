"""Whether this kernel can encrypt TLS records itself."""

from pathlib import Path

_LAYERS = Path("/proc/sys/net/ipv4/tcp_available_ulp")


def is_loaded() -> bool:
    """An unprivileged server cannot load the module, so it has kTLS only if this is true."""
    try:
        return "tls" in _LAYERS.read_text().split()
    except OSError:
        return False
