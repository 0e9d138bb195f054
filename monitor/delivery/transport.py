"""One HTTP POST, bounded in time and in size, whose result never quotes the URL or the reply."""

import base64
import contextlib
import email.utils
import functools
import http.client
import io
import logging
import re
import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError

from fastpath.monitor.delivery.proxy import ProxyError, proxy_for

MAX_REPLY_BYTES = 64 << 10
DRAIN_SECONDS = 0.1

# Its warnings quote the URL.
logging.getLogger("urllib3").propagate = False


class SendResult(NamedTuple):
    detail: str
    status: int | None = None
    retry_after: float | None = None
    reached: bool = True  # False if the receiver cannot have seen the request

    @property
    def delivered(self) -> bool:
        return self.status is not None and 200 <= self.status < 300

    @property
    def not_found(self) -> bool:
        return self.status in (404, 410)

    @property
    def rejected(self) -> bool:
        """The receiver blames the message, so sending it again may never help."""
        return self.status in (400, 413, 422)


def post(url: str, body: bytes, headers: Mapping[str, str], timeout: float) -> SendResult:
    exchange = _Exchange(timeout)
    try:
        response = _request(urlsplit(url), body, headers, exchange)
    except ProxyError as error:
        return SendResult(str(error), reached=False)
    except (HTTPError, OSError, ValueError) as error:
        return SendResult(_reason(error, timeout), reached=exchange.connected)
    note = " (redirects are not followed)" if 300 <= response.status < 400 else ""
    pause = _retry_after(response.headers)
    return SendResult(f"HTTP {response.status}{note}", response.status, pause)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """A date is measured from the reply's own, since the two clocks may differ."""
    value = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    if (then := _time_of(value)) is None:
        return None
    return max(0.0, then - (_time_of(headers.get("Date", "")) or time.time()))


def _time_of(date: str) -> float | None:
    with contextlib.suppress(ValueError, OverflowError):
        if parts := email.utils.parsedate_tz(date):
            return email.utils.mktime_tz(parts)
    return None


class _Exchange:
    def __init__(self, timeout: float) -> None:
        self.deadline = time.monotonic() + timeout
        self.connected = False

    def remaining(self) -> float:
        if (seconds := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return seconds


def _request(
    url: SplitResult, body: bytes, headers: Mapping[str, str], exchange: _Exchange
) -> urllib3.BaseHTTPResponse:
    fields = urllib3.HTTPHeaderDict(_login("Authorization", url))
    fields.update({"Content-Type": "application/json", "User-Agent": "fastpath"})
    fields.update(headers)
    secure = url.scheme == "https"
    options: dict[str, Any] = {"ssl_context": _trust()} if secure else {}
    if proxy := proxy_for(url):
        login = _login("Proxy-Authorization", proxy)
        manager: urllib3.PoolManager = urllib3.ProxyManager(
            _bare(proxy), proxy_headers=login, **options
        )
    else:
        manager = urllib3.PoolManager(**options)
    with manager, manager.connection_from_url(_bare(url)) as pool:
        pool.ConnectionCls = _SecureConnection if secure else _Connection
        pool.conn_kw["exchange"] = exchange
        response = manager.urlopen(
            "POST",
            _bare(url),
            body=body,
            headers=fields,
            timeout=exchange.remaining(),
            retries=False,
            redirect=False,
            preload_content=False,
            decode_content=False,
        )
        # The status decides. A short body is read only so as not to reset its sender.
        exchange.deadline = time.monotonic() + DRAIN_SECONDS
        with contextlib.closing(response), contextlib.suppress(HTTPError, OSError):
            response.read(4096, decode_content=False)
    return response


def _bare(url: SplitResult) -> str:
    """Without the login, and with the host in ASCII."""
    host = (url.hostname or "").encode("idna").decode()
    authority = (f"[{host}]" if ":" in host else host) + (f":{url.port}" if url.port else "")
    return url._replace(netloc=authority, path=url.path or "/", fragment="").geturl()


def _login(header: str, url: SplitResult) -> dict[str, str]:
    if url.username is None:
        return {}
    login = unquote_to_bytes(f"{url.username}:{url.password or ''}")
    return {header: f"Basic {base64.b64encode(login).decode()}"}


def _reason(error: BaseException, timeout: float) -> str:
    """In our own words, since those of urllib3 quote the host and the reply."""
    at_proxy = isinstance(error, urllib3.exceptions.ProxyError)
    for cause in _causes(error):
        if isinstance(cause, TimeoutError):
            return f"no answer{' from the proxy' * at_proxy} within {timeout:g} s"
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"certificate refused: {cause.verify_message.split(',')[0].lower()}"
        if isinstance(cause, ssl.SSLError):
            return "TLS failed"
        if isinstance(cause, OSError):
            if tunnel := re.match(r"Tunnel connection failed: (\d+)", str(cause)):
                return f"the proxy answered HTTP {tunnel[1]}"
            reason = (cause.strerror or "connection closed").lower()
            return f"cannot reach the proxy: {reason}" if at_proxy else reason
    return "the answer is not valid HTTP"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


class _Connection(HTTPConnection):
    """urllib3's timeouts are for each read, so a reply that trickles in would never meet them."""

    def __init__(self, *args: Any, exchange: _Exchange, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._exchange = exchange

    def _new_conn(self) -> socket.socket:
        link = super()._new_conn()
        link.settimeout(self._exchange.remaining())  # for the TLS handshake
        return link

    def request(self, *args: Any, **kwargs: Any) -> None:
        if self.is_closed:
            self.connect()
        self._exchange.connected = True
        self.timeout = self._exchange.remaining()
        super().request(*args, **kwargs)

    def response_class(  # type: ignore[override]
        self, link: socket.socket, **kwargs: Any
    ) -> http.client.HTTPResponse:
        return http.client.HTTPResponse(cast(socket.socket, _Reply(link, self._exchange)), **kwargs)


class _SecureConnection(_Connection, HTTPSConnection):
    pass


class _Reply(io.RawIOBase):
    def __init__(self, link: socket.socket, exchange: _Exchange) -> None:
        self._link = link
        self._source = link.makefile("rb", buffering=0)  # keeps the socket open until it closes
        self._exchange = exchange
        self._received = 0

    def makefile(self, _mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._received > MAX_REPLY_BYTES:
            raise http.client.HTTPException
        self._link.settimeout(self._exchange.remaining())
        count = self._source.readinto(buffer) or 0
        self._received += count
        return count

    def close(self) -> None:
        self._source.close()
        super().close()


@functools.cache
def _trust() -> ssl.SSLContext:
    return ssl.create_default_context()
