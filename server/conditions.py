"""Conditional and range requests, as RFC 9110 defines them in sections 13 and 14."""

import re
from datetime import timezone
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import NamedTuple

MAX_RANGES = 16
RANGE = re.compile(rb"([0-9]{0,30})-([0-9]{0,30})")
ENTITY_TAG = re.compile(rb'(?:W/)?"[^"]*"')
# The three forms of section 5.6.7. The parser of mail dates would take much more.
HTTP_DATE = re.compile(
    rb"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:, \d\d %(month)s \d{4} %(time)s GMT"
    rb"|(?:|s|nes|rs|ur)day, \d\d-%(month)s-\d\d %(time)s GMT"
    rb"| %(month)s [ \d]\d %(time)s \d{4})"
    % {b"month": rb"[A-Z][a-z]{2}", b"time": rb"\d\d:\d\d:\d\d"}
)


class Span(NamedTuple):
    start: int
    length: int


class Validators(NamedTuple):
    etag: bytes
    modified: int
    date_is_reliable: bool = True  # no other version is known to have had this date, or a later


def precondition(headers: dict[bytes, bytes], validators: Validators) -> HTTPStatus | None:
    """304 or 412 if a condition stands in the way of sending the file."""
    etag, modified, date_is_reliable = validators
    if (tags := headers.get(b"if-match")) is not None:
        if tags != b"*" and etag not in ENTITY_TAG.findall(tags):
            return HTTPStatus.PRECONDITION_FAILED
    elif (since := _date(headers.get(b"if-unmodified-since"))) is not None and modified > since:
        return HTTPStatus.PRECONDITION_FAILED
    if (tags := headers.get(b"if-none-match")) is not None:
        if tags == b"*" or etag in (tag.removeprefix(b"W/") for tag in ENTITY_TAG.findall(tags)):
            return HTTPStatus.NOT_MODIFIED
    elif (since := _date(headers.get(b"if-modified-since"))) is not None and modified <= since:
        return HTTPStatus.NOT_MODIFIED if date_is_reliable else None
    return None


def wanted_spans(
    headers: dict[bytes, bytes], validators: Validators, size: int
) -> list[Span] | None:
    """The ranges to send: None for the whole file, and an empty list if none can be satisfied."""
    if b"range" not in headers or not size:
        return None
    condition = headers.get(b"if-range", validators.etag)
    same_date = validators.date_is_reliable and _date(condition) == validators.modified
    if condition != validators.etag and not same_date:
        return None
    unit, _, text = headers[b"range"].partition(b"=")
    items = [item.strip() for item in text.split(b",") if item.strip()]
    if unit.lower() != b"bytes" or not 0 < len(items) <= MAX_RANGES:
        return None
    spans = []
    for item in items:
        if item == b"-" or not (match := RANGE.fullmatch(item)):
            return None
        first, last = match.groups()
        if first and last and int(last) < int(first):
            return None
        start = int(first) if first else max(size - int(last), 0)
        end = min(int(last) + 1, size) if first and last else size
        if start < end:
            spans.append(Span(start, end - start))
    # Overlapping ranges must not make a small request cost many times the file.
    return spans if sum(span.length for span in spans) <= size else None


def _date(text: bytes | None) -> int | None:
    """None unless it is one valid date. A repeated field has become a list, so it is not."""
    if not text or not HTTP_DATE.fullmatch(text):
        return None
    try:
        date = parsedate_to_datetime(text.decode("latin-1"))
        return int(date.replace(tzinfo=date.tzinfo or timezone.utc).timestamp())
    except ValueError:
        return None
