"""Packaged servers, whose operators change settings and not code."""

from collections.abc import Sequence

from fastpath.monitor.diagnosis import compression
from fastpath.monitor.diagnosis.catalogue.cause import (
    COPIED,
    NOT_FAST,
    RELAYS,
    SENDS,
    Cause,
    always,
)
from fastpath.monitor.diagnosis.facts import Facts, Symptom

_ALIASES = {"httpd": "apache", "smbd": "samba"}
_CHANGED: tuple[Symptom, ...] = ("rebuffered", "from_memory")


def server_of(facts: Facts) -> str | None:
    """By its name before its runtime, which for Apache is that of whichever module it loads."""
    if facts.runtime in ("nginx", "haproxy"):
        return facts.runtime
    if facts.runtime == "go":
        is_caddy = (facts.program or "").startswith("caddy") or facts.shows("caddyserver/caddy")
        return "caddy" if is_caddy else None
    names = (name for name in (*_OF_SERVER, *_ALIASES) if (facts.program or "").startswith(name))
    return next((_ALIASES.get(name, name) for name in names), None)


def causes(facts: Facts) -> Sequence[Cause]:
    return _OF_SERVER.get(server_of(facts) or "", ())


def _encodes(facts: Facts) -> bool:
    return facts.shows("caddyhttp/encode.") and compression.is_seen(facts)


_HTTP2 = Cause(
    "http2",
    "clients now use HTTP/2, whose frames the server builds in user space",
    "Serve bulk data over HTTP/1.1.",
    NOT_FAST,
    hint=lambda facts: facts.is_faulty,
)
_OF_SERVER: dict[str, Sequence[Cause]] = {
    "nginx": (
        Cause(
            "nginx-cache-bypass",
            "what nginx sent from files now comes from an upstream",
            "Look for `proxy_cache_bypass`, `proxy_no_cache` or a new `proxy_pass`, and for "
            "`Cache-Control`, `Set-Cookie` or `Vary` in the upstream's replies. "
            "`$upstream_cache_status` in the log tells which.",
            routes=["socket_to_socket"],
            evidence=lambda facts: facts.before and facts.before.route == "file_to_socket",
        ),
        Cause(
            "nginx-proxy",
            "nginx never splices what it proxies or spools",
            "Only what it sends from disk can be fast: hits of `proxy_cache`, and files under "
            "`root` or `X-Accel-Redirect`. If the bytes must be relayed, use HAProxy.",
            routes=RELAYS,
            evidence=always,
        ),
        Cause(
            "nginx-sendfile-off",
            "`sendfile` is off for these files, or `directio` applies to them (`nginx -T` shows "
            "every location)",
            "Give them `sendfile on;` and `directio off;`.",
            ["bounced"],
            SENDS,
        ),
        Cause(
            "nginx-gzip",
            "`gzip_types`, or another compressor's, covers these files",
            "Leave them out, or compress them in advance for `gzip_static`.",
            _CHANGED,
            SENDS,
            hint=lambda facts: facts.is_faulty,
        ),
        Cause(
            "nginx-body-filter",
            "`sub_filter`, `ssi` or `charset` recoding applies to these files",
            "Leave them out, by location or with `sub_filter_types` and `ssi_types`.",
            (*COPIED, "read_as_well"),
            SENDS,
        ),
    ),
    "haproxy": (
        Cause(
            "haproxy-compression",
            "`compression type`, or another filter, covers these replies",
            "Leave bulk content out of it.",
            ["rebuffered"],
        ),
        Cause(
            "haproxy-no-splice",
            "this proxy lacks `option splice-response` (`splice-request` for uploads), or "
            "`nosplice` or a used-up `maxpipes` overrides it",
            "Give it the option, and pipes enough.",
        ),
        Cause(
            "haproxy-chunked",
            "the origin sends chunked replies, which HAProxy splices only from 2.9 on",
            "Make the origin send `Content-Length`, or upgrade HAProxy.",
        ),
        _HTTP2,
    ),
    "apache": (
        Cause(
            "apache-sendfile-off",
            "`EnableSendfile` is `Off` for these files, by default or in a `<Directory>` or "
            "`.htaccess`",
            "Turn it on for them.",
            NOT_FAST,
            SENDS,
        ),
        Cause(
            "apache-deflate",
            "an output filter, such as `DEFLATE`, `INCLUDES` or `RATE_LIMIT`, applies to them",
            "Leave these files out of it.",
            NOT_FAST,
            SENDS,
        ),
        _HTTP2,
    ),
    "lighttpd": (
        Cause(
            "lighttpd-backend",
            "`server.network-backend` is not `sendfile`, or `deflate.mimetypes` covers these files",
            "Remove the first, or leave them out of the second.",
            NOT_FAST,
            SENDS,
        ),
        _HTTP2,
    ),
    "vsftpd": (
        Cause(
            "vsftpd-sendfile-off",
            "`use_sendfile` is `NO`, or clients ask for ASCII mode",
            "Remove that line, or have them ask for binary mode.",
            routes=SENDS,
        ),
    ),
    "proftpd": (
        Cause(
            "proftpd-copies",
            "`TransferRate`, `UseSendfile off`, ASCII mode or `MODE Z` applies to these "
            "downloads, each of which rules out sendfile",
            "Leave bulk downloads out of it.",
            routes=SENDS,
        ),
    ),
    "samba": (
        Cause(
            "samba-signing",
            "these sessions are signed or encrypted (`smbstatus` shows it), which rules out "
            "sendfile",
            "Accept the copy, unless this network can do without `server signing` and "
            "`smb encrypt`.",
            NOT_FAST,
            SENDS,
        ),
        Cause(
            "samba-aio",
            "`testparm -v` shows an `aio read size` above 0, as by default, or no `use sendfile`",
            "Give the share both `aio read size = 0` and `use sendfile = yes`.",
            NOT_FAST,
            SENDS,
        ),
    ),
    "caddy": (
        Cause(
            "caddy-templates",
            "Caddy's `templates` handler is in front of these files, and reads each into memory",
            "Give `templates` a matcher that leaves the large files out, such as `/views/*`.",
            NOT_FAST,
            evidence=lambda facts: facts.shows("caddyhttp/templates."),
            blames="caddyhttp/templates.",
        ),
        Cause(
            "caddy-encode",
            "Caddy's `encode` handler is in front of these files",
            "Give `encode` a matcher that leaves the large files out. `file_server` can send "
            "`precompressed` ones.",
            evidence=_encodes,
            hint=lambda facts: facts.shows("caddyhttp/encode."),
            blames="caddyhttp/encode.(*Encode)",
        ),
        Cause(
            "caddy-proxy",
            "Caddy never splices what it proxies",
            "Nothing can be done within `reverse_proxy`. Serve the files with `file_server`, or "
            "relay with HAProxy.",
            routes=["socket_to_socket"],
            evidence=lambda facts: facts.shows("caddyhttp/reverseproxy."),
            fixable=False,
        ),
        _HTTP2,
    ),
}
CAUSES = tuple({cause.id: cause for causes in _OF_SERVER.values() for cause in causes}.values())
