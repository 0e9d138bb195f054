"""Decides the answer to a request. Sending it is the file server's job."""

import contextlib
import errno
import functools
import mimetypes
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from email.utils import formatdate
from http import HTTPStatus
from urllib.parse import quote_from_bytes

import httptools

from fastpath.server.conditions import Span, Validators, precondition, wanted_spans
from fastpath.server.encodings import SUFFIXES, acceptable
from fastpath.server.notices import warn
from fastpath.server.requests import Request
from fastpath.server.root import Root, decode_path, is_hidden
from fastpath.server.versions import Dates, OpenFile

FAILURES = {
    errno.ENOENT: HTTPStatus.NOT_FOUND,
    errno.ENOTDIR: HTTPStatus.NOT_FOUND,
    errno.ELOOP: HTTPStatus.NOT_FOUND,
    errno.ENAMETOOLONG: HTTPStatus.NOT_FOUND,
    errno.EACCES: HTTPStatus.FORBIDDEN,
    errno.EPERM: HTTPStatus.FORBIDDEN,
}
# Of RFC 9110, with PATCH. Any other is not implemented, rather than not allowed.
OTHER_METHODS = {b"POST", b"PUT", b"DELETE", b"CONNECT", b"OPTIONS", b"TRACE", b"PATCH"}
# Browsers and players insist on these, which /etc/mime.types may lack or give to something else.
WEB_TYPES = {
    ".avif": "image/avif",
    ".gz": "application/gzip",
    ".js": "text/javascript",
    ".m3u8": "application/vnd.apple.mpegurl",
    ".m4s": "video/iso.segment",
    ".md": "text/markdown",
    ".mjs": "text/javascript",
    ".mpd": "application/dash+xml",
    ".ts": "video/mp2t",
    ".webp": "image/webp",
    ".woff": "font/woff",
    ".woff2": "font/woff2",
    ".zst": "application/zstd",
}


@dataclass(slots=True)
class Response:
    status: HTTPStatus
    headers: bytes
    body: Sequence[bytes | Span] = ()  # a span is a part of the file
    file: OpenFile | None = None

    def head(self, *, keep_alive: bool) -> bytes:
        return b"%sDate: %s\r\n%sConnection: %s\r\n\r\n" % (
            _status_line(self.status),
            _http_date(int(time.time())),
            self.headers,
            b"keep-alive" if keep_alive else b"close",
        )


def plain(status: HTTPStatus, headers: bytes = b"") -> Response:
    text = b"%d %s\n" % (status, status.phrase.encode())
    return _with_body(status, headers, b"text/plain; charset=utf-8", [text])


class Site:
    def __init__(
        self,
        root: Root,
        index_files: Sequence[str],
        *,
        hide_dot_files: bool = True,
        cache_control: str | None = None,
        precompressed: bool = False,
    ) -> None:
        self._hide_dot_files = hide_dot_files
        self._precompressed = precompressed
        self._caching = b"Cache-Control: %s\r\n" % cache_control.encode() if cache_control else b""
        if precompressed:
            # On every file, so that a cache is right even if a compressed copy comes later.
            self._caching += b"Vary: Accept-Encoding\r\n"
        self._root = root
        self._dates = Dates()
        self._index_files = [os.fsencode(name) for name in index_files]
        mimetypes.init()
        self._types = {
            suffix.encode(): (f"{kind}; charset=utf-8" if kind[:5] == "text/" else kind).encode()
            for suffix, kind in (mimetypes.types_map | WEB_TYPES).items()
        }

    def answer(self, request: Request) -> Response:
        """The caller closes the response's file."""
        if request.refusal:
            return plain(request.refusal)
        if request.method in OTHER_METHODS:
            return plain(HTTPStatus.METHOD_NOT_ALLOWED, b"Allow: GET, HEAD\r\n")
        if request.method not in (b"GET", b"HEAD"):
            return plain(HTTPStatus.NOT_IMPLEMENTED)
        try:
            url = httptools.parse_url(request.target)
            path = decode_path(url.path or b"/")
        except (httptools.HttpParserError, ValueError):
            return plain(HTTPStatus.BAD_REQUEST)
        if self._hide_dot_files and is_hidden(path):
            return plain(HTTPStatus.NOT_FOUND)
        try:
            return self._index(request, path) if path.endswith(b"/") else self._file(request, path)
        except IsADirectoryError:
            location = quote_from_bytes(path).encode() + (b"/?" + url.query if url.query else b"/")
            return plain(HTTPStatus.MOVED_PERMANENTLY, b"Location: %s\r\n" % location)
        except OSError as error:
            if error.errno in FAILURES:
                return plain(FAILURES[error.errno])
            warn("open", f"cannot open a file ({error.strerror})", every=10)
            return plain(HTTPStatus.SERVICE_UNAVAILABLE)

    def _index(self, request: Request, folder: bytes) -> Response:
        for name in self._index_files:
            try:
                return self._file(request, folder + name)
            except (FileNotFoundError, IsADirectoryError):
                continue
        return plain(HTTPStatus.NOT_FOUND)

    def _file(self, request: Request, path: bytes) -> Response:
        file = self._root.open(path)
        coding = None
        if self._precompressed and (copy := self._compressed(request, path, file.status)):
            file.close()
            file, coding = copy
        kind = self._types.get(path[path.rfind(b".") :].lower(), b"application/octet-stream")
        validators = self._validators(path + SUFFIXES[coding] if coding else path, file, coding)
        response = _represent(request, validators, file.status.st_size, kind, coding, self._caching)
        response.file = file
        return response

    def _validators(self, path: bytes, file: OpenFile, coding: bytes | None) -> Validators:
        etag = b'"%s%s"' % (file.version(), b"-" + coding if coding else b"")
        return Validators(etag, *self._dates.of(path, etag, file.status))

    def _compressed(
        self, request: Request, path: bytes, original: os.stat_result
    ) -> tuple[OpenFile, bytes] | None:
        for coding in acceptable(request.headers.get(b"accept-encoding", b"")):
            with contextlib.suppress(OSError):
                file = self._root.open(path + SUFFIXES[coding])
                # In whole seconds, since some compressors copy the original's time no finer.
                if int(file.status.st_mtime) >= int(original.st_mtime):
                    return file, coding
                file.close()  # left over from an earlier version
        return None


def _represent(
    request: Request,
    validators: Validators,
    size: int,
    content_type: bytes,
    coding: bytes | None,
    caching: bytes,
) -> Response:
    etag, modified, _ = validators
    headers = b"ETag: %s\r\nLast-Modified: %s\r\n%s" % (etag, _http_date(modified), caching)
    if verdict := precondition(request.headers, validators):
        return Response(verdict, headers) if verdict == HTTPStatus.NOT_MODIFIED else plain(verdict)
    headers += b"Accept-Ranges: bytes\r\nX-Content-Type-Options: nosniff\r\n"
    is_get = request.method == b"GET"
    spans = wanted_spans(request.headers, validators, size) if is_get else None
    if coding:
        headers += b"Content-Encoding: %s\r\n" % coding
        if spans and len(spans) > 1:
            spans = None  # a client would try to decode the multipart wrapping too
    if spans is None:
        return _with_body(HTTPStatus.OK, headers, content_type, [Span(0, size)] if size else [])
    if not spans:
        unsatisfied = b"Content-Range: bytes */%d\r\n" % size
        return plain(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, unsatisfied)
    if len(spans) == 1:
        headers += _content_range(spans[0], size)
        return _with_body(HTTPStatus.PARTIAL_CONTENT, headers, content_type, spans)
    boundary = os.urandom(12).hex().encode()
    opening = b"\r\n--%s\r\nContent-Type: %s\r\n" % (boundary, content_type)
    body: list[bytes | Span] = []
    for span in spans:
        body += [opening + _content_range(span, size) + b"\r\n", span]
    body.append(b"\r\n--%s--\r\n" % boundary)
    multipart = b"multipart/byteranges; boundary=" + boundary
    return _with_body(HTTPStatus.PARTIAL_CONTENT, headers, multipart, body)


def _with_body(
    status: HTTPStatus, headers: bytes, content_type: bytes, body: Sequence[bytes | Span]
) -> Response:
    length = sum(part.length if isinstance(part, Span) else len(part) for part in body)
    headers += b"Content-Type: %s\r\nContent-Length: %d\r\n" % (content_type, length)
    return Response(status, headers, body)


def _content_range(span: Span, size: int) -> bytes:
    return b"Content-Range: bytes %d-%d/%d\r\n" % (span.start, span.start + span.length - 1, size)


@functools.cache
def _status_line(status: HTTPStatus) -> bytes:
    return b"HTTP/1.1 %d %s\r\nServer: fastpath\r\n" % (status, status.phrase.encode())


@functools.lru_cache(maxsize=1024)
def _http_date(seconds: int) -> bytes:
    return formatdate(max(seconds, 0), usegmt=True).encode()
