"""Turns a client's bytes into requests, within limits."""

import ipaddress
import re
from collections import deque
from dataclasses import dataclass, field
from http import HTTPStatus

import httptools

MAX_TARGET = 8 << 10
MAX_HEAD = 32 << 10
MAX_HEADERS = 100

# RFC 9110, section 7.2, with the host of RFC 3986.
HOST = re.compile(
    rb"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|\[v[0-9a-f]+\.[\w.~!$&'()*+,;=:-]+\]"
    rb"|(?:[\w.~!$&'()*+,;=-]|%[0-9a-f]{2})*)(?::[0-9]*)?",
    re.IGNORECASE,
)
REQUEST_LINE = re.compile(rb"([\w!#$%&'*+.^`|~-]+) ([!-~\x80-\xff]+) HTTP/1\.([0-9])\r\n")
END_OF_HEAD = b"\r\n\r\n"


@dataclass(slots=True)
class Request:
    method: bytes = b""
    target: bytes = b""
    version: str = "1.1"
    headers: dict[bytes, bytes] = field(default_factory=dict)  # names in lower case
    keep_alive: bool = False
    refusal: HTTPStatus | None = None


class RequestParser:
    """Queues requests in order. One that ends the connection is the last that is queued."""

    def __init__(self) -> None:
        self.requests: deque[Request] = deque()
        self.in_request = False
        self._parser = httptools.HttpRequestParser(self)
        self._parser.set_dangerous_leniencies(lenient_version=True)  # judged with the headers
        self._request = Request()
        self._ended = False
        self._head = b""  # what has come of the current request
        self._unknown_method = False
        self._size = 0
        self._count = 0

    def feed(self, data: bytes) -> None:
        # A head at a time, so that the line at which the parser gives up is at hand.
        while data and not self._ended:
            seen = self._head[-3:]
            end = (seen + data).find(END_OF_HEAD)
            size = len(data) if end < 0 else end + len(END_OF_HEAD) - len(seen)
            self._feed(data[:size])
            data = data[size:]

    def _feed(self, data: bytes) -> None:
        self._head += data
        try:
            if not self._unknown_method:
                self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            pass  # an offer that a server may ignore
        except httptools.HttpParserInvalidMethodError:
            self._unknown_method = True
        except httptools.HttpParserError:
            self.refuse(HTTPStatus.BAD_REQUEST)
        if self._unknown_method:
            self._refuse_method()
        if len(self._head) > MAX_HEAD:
            self.refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE)

    def _refuse_method(self) -> None:
        """The parser cannot tell a method that it does not know from noise. The whole line can."""
        line = self._head.lstrip(b"\r\n")
        if match := REQUEST_LINE.match(line):
            self._request.method, self._request.target = match[1], match[2]
            self._request.version = f"1.{match[3].decode()}"
            self.refuse(HTTPStatus.NOT_IMPLEMENTED)
        elif b"\n" in line or not line[:1].isalnum():
            self.refuse(HTTPStatus.BAD_REQUEST)

    def refuse(self, status: HTTPStatus) -> None:
        self._request.refusal = self._request.refusal or status
        self._queue()

    def close(self) -> None:
        del self._parser  # it refers back to this object

    def on_message_begin(self) -> None:
        self.in_request = True

    def on_url(self, part: bytes) -> None:
        self._request.method = self._parser.get_method()
        self._request.target += part
        self._size += len(part)
        if len(self._request.target) > MAX_TARGET:
            self.refuse(HTTPStatus.REQUEST_URI_TOO_LONG)

    def on_header(self, name: bytes, value: bytes) -> None:
        self._size += len(name) + len(value) + len(b": \r\n")
        self._count += 1
        if self._size > MAX_HEAD or self._count > MAX_HEADERS:
            self.refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE)
            return
        headers, name, value = self._request.headers, name.lower(), value.strip(b" \t")
        if name == b"host" and name in headers:
            self.refuse(HTTPStatus.BAD_REQUEST)
        headers[name] = headers[name] + b", " + value if name in headers else value

    def on_headers_complete(self) -> None:
        request = self._request
        request.version = self._parser.get_http_version()
        if not request.version.startswith("1."):  # a later 1.x is 1.1: RFC 9110, section 2.5
            self.refuse(HTTPStatus.HTTP_VERSION_NOT_SUPPORTED)
        elif not _has_valid_host(request):
            self.refuse(HTTPStatus.BAD_REQUEST)
        elif refusal := _framing_refusal(request):
            self.refuse(refusal)
        else:
            # No answer depends on a body. Closing after one leaves no room for smuggling.
            length = request.headers.get(b"content-length", b"").lstrip(b"0")
            has_body = length or b"transfer-encoding" in request.headers
            request.keep_alive = self._parser.should_keep_alive() and not has_body
            self._queue()

    def _queue(self) -> None:
        if not self._ended:
            self.requests.append(self._request)
            self._ended = not self._request.keep_alive
        self._request = Request()
        self.in_request = False
        self._head = b""
        self._size = self._count = 0


def _has_valid_host(request: Request) -> bool:
    """RFC 9112, section 3.2."""
    if (host := request.headers.get(b"host")) is None:
        return request.version == "1.0"
    if not (match := HOST.fullmatch(host)):
        return False
    try:
        return not match["ipv6"] or bool(ipaddress.IPv6Address(match["ipv6"].decode()))
    except ValueError:
        return False


def _framing_refusal(request: Request) -> HTTPStatus | None:
    """RFC 9112, sections 6.1 and 6.3. The only coding known here is chunked."""
    if (value := request.headers.get(b"transfer-encoding")) is None:
        return None
    *inner, last = [item.strip() for item in value.strip(b", \t").lower().split(b",")]
    if request.version == "1.0" or last != b"chunked" or b"chunked" in inner:
        return HTTPStatus.BAD_REQUEST  # where the body ends cannot be known
    return HTTPStatus.NOT_IMPLEMENTED if inner else None
