"""Response bodies that many requests share, without a copy for each."""

import gzip
import threading

import msgspec
from flask import Response, request

_WORTH_COMPRESSING = 4096


class Body:
    def __init__(self, data: bytes, content_type: str) -> None:
        self.data = data
        self._content_type = content_type
        self._compressed: bytes | None = None
        self._lock = threading.Lock()

    @classmethod
    def json(cls, value: object) -> "Body":
        return cls(msgspec.json.encode(value), "application/json")

    def response(self, status: int = 200) -> Response:
        data, headers = self.data, {"Vary": "Accept-Encoding"}
        if len(data) < _WORTH_COMPRESSING:
            return Response(data, status, content_type=self._content_type)
        if request.accept_encodings["gzip"]:
            data, headers["Content-Encoding"] = self._gzip(), "gzip"
        return Response(data, status, headers, content_type=self._content_type)

    def _gzip(self) -> bytes:
        with self._lock:
            if self._compressed is None:
                self._compressed = gzip.compress(self.data, compresslevel=1)
            return self._compressed
