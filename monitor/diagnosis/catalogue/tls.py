"""TLS, which has to copy unless the kernel does the encrypting (kTLS)."""

from collections.abc import Sequence

from fastpath.monitor.diagnosis.catalogue.cause import NOT_FAST, Cause, always
from fastpath.monitor.diagnosis.catalogue.servers import server_of
from fastpath.monitor.diagnosis.facts import Facts

_CLAIM = "TLS is encrypted in user space, so every byte has to be copied"
_CHECK = (
    "Check the program's kTLS option (`ssl_conf_command Options KTLS;` in nginx, `ktls on` in a "
    "recent HAProxy; lighttpd's is on by default), that its OpenSSL 3 is built with kTLS, that "
    "the cipher is AES-GCM, and that clients use HTTP/1.1."
)
_WITHOUT_KTLS = ("go", "java", "node", "php", "dotnet", "apache", "caddy", "vsftpd")


def causes(facts: Facts) -> Sequence[Cause]:
    if facts.route in ("file_to_file", "socket_to_file") or not facts.is_faulty:
        return ()
    if facts.tls is None:
        return CAUSES if facts.shows("crypto/tls.(*Conn).Write") else ()
    return () if facts.tls.mode == "kernel" else CAUSES


def _refusal(facts: Facts) -> str | None:
    return facts.tls.errno if facts.tls and facts.tls.mode == "refused" else None


def _was_in_the_kernel(facts: Facts) -> bool:
    return bool(facts.before and facts.before.tls and facts.before.tls.mode == "kernel")


def _cannot_use_ktls(facts: Facts) -> bool:
    program = server_of(facts) or facts.runtime
    return program in _WITHOUT_KTLS or (program == "nginx" and facts.route != "file_to_socket")


CAUSES = (
    Cause(
        "ktls-no-module",
        "the program asked for kTLS, and the kernel's `tls` module is not loaded",
        "If `modinfo tls` finds the module, load it and list it in `/etc/modules-load.d`. "
        "Otherwise this kernel has no kTLS, and the copy is the price of TLS.",
        NOT_FAST,
        evidence=lambda facts: _refusal(facts) == "ENOENT",
        tested=False,
    ),
    Cause(
        "ktls-refused",
        "the program asked for kTLS, and the kernel refused it",
        "Check that the cipher is one that this kernel has for kTLS, such as AES-GCM, and that "
        "any sandbox allows `setsockopt`.",
        NOT_FAST,
        evidence=_refusal,
        tested=False,
    ),
    Cause(
        "ktls-lost",
        "the program used kTLS before, and now encrypts in user space",
        _CHECK,
        NOT_FAST,
        evidence=_was_in_the_kernel,
    ),
    Cause(
        "tls-no-ktls",
        _CLAIM,
        "Nothing can be done within this program, which can send these bytes fast only in plain "
        "text. Leave TLS to a server or a load balancer in front.",
        NOT_FAST,
        evidence=_cannot_use_ktls,
        fixable=False,
    ),
    Cause(
        "tls-host-no-ktls",
        _CLAIM,
        "No setting of the program helps while this host's kernel offers no kTLS. `fastpath "
        "doctor` says what the host lacks.",
        NOT_FAST,
        evidence=lambda facts: not facts.host_has_ktls,
        fixable=False,
    ),
    Cause("tls", _CLAIM, _CHECK, NOT_FAST, evidence=always, tested=False),
)
