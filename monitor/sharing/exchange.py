"""The thread that talks to the shared store, so that no reading ever waits for it."""

import contextlib
import logging
import random
import threading
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from msgspec import structs

from fastpath.base.text import printable
from fastpath.monitor.baselines import document
from fastpath.monitor.baselines.document import DocumentError, Entry, Name
from fastpath.monitor.baselines.merging import essence, merge
from fastpath.monitor.records import SharingStatus
from fastpath.monitor.sharing.configmaps import ConfigMaps
from fastpath.monitor.sharing.folder import Folder
from fastpath.monitor.sharing.stores import TIMEOUT_SECONDS, SharedStore, StoreError

MAX_WAITING = 4096  # services; more than a host can have
MAX_REFUSED = 20  # documents that are named in the status
LONGEST_RETRY_SECONDS = 15
SLOW_SECONDS = 2 * TIMEOUT_SECONDS

_log = logging.getLogger(__name__)


class _Request(NamedTuple):
    offer: Entry  # with no outlets, for a look-up alone
    urgent: bool
    untried: bool


def open_store(url: str) -> SharedStore:
    scheme, place, path, *_ = urlsplit(url)
    if scheme == "s3":
        from fastpath.monitor.sharing.s3 import Bucket  # its library is large

        return Bucket(place, path.strip("/"))
    if scheme == "configmap":
        return ConfigMaps(place, path.strip("/"))
    return Folder(Path(unquote(path)))


class Exchange:
    """An offer waits until the store has it, and is answered with all that the store then has."""

    def __init__(self, url: str, store: SharedStore | None = None) -> None:
        self._store = store
        self._status = SharingStatus(url=url)
        self._changed = threading.Condition()
        self._waiting: dict[Name, _Request] = {}
        self._answers: dict[Name, Entry] = {}
        self._refused: dict[Name, str] = {}
        self._busy_since: float | None = None
        self._closed = False
        threading.Thread(target=self._run, name="baseline-store", daemon=True).start()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def ask(self, offer: Entry, urgent: bool = True) -> None:
        with self._changed:
            if earlier := self._waiting.get(offer.name):
                offer = merge(earlier.offer, offer)
            elif len(self._waiting) >= MAX_WAITING:
                return  # a service that lives on asks again
            untried = not earlier or earlier.untried
            self._waiting[offer.name] = _Request(offer, urgent, untried)
            self._changed.notify_all()

    def take_answers(self) -> dict[Name, Entry]:
        with self._changed:
            answers, self._answers = self._answers, {}
        return answers

    def status(self) -> SharingStatus:
        with self._changed:
            waiting, refused = len(self._waiting), list(self._refused.values())
            status = structs.replace(self._status, waiting=waiting, refused=refused)
        if (since := self._busy_since) and time.monotonic() - since > SLOW_SECONDS:
            status.error = status.error or f"{status.url} is slow to answer; check that it is up."
        return status

    def _run(self) -> None:
        # Now, since the first look-up holds up an alert. That one reports any failure.
        with contextlib.suppress(Exception):
            self._store = self._store or open_store(self._status.url)
        setbacks, pause = 0, 0.0
        while request := self._next(pause):
            self._busy_since = time.monotonic()
            done = self._attempt(request.offer)
            self._busy_since = None
            with self._changed:
                latest = self._waiting.pop(name := request.offer.name)
                if not done or latest is not request:  # at the back, so that it holds up no other
                    self._waiting[name] = latest._replace(untried=done)
            setbacks = 0 if done else min(setbacks + 1, 10)
            # At random, or the hosts that lost a race would all meet again.
            longest = min(0.1 * 2**setbacks, LONGEST_RETRY_SECONDS)
            pause = random.uniform(0, longest) if setbacks else 0.0

    def _next(self, pause: float) -> _Request | None:
        """Only a retry waits out the pause: a write that is refused must delay no look-up."""

        def is_due() -> bool:
            return self._closed or any(request.untried for request in self._waiting.values())

        with self._changed:
            self._changed.wait_for(is_due, pause)
            self._changed.wait_for(lambda: self._waiting or self._closed)
            if self._closed:
                return None
            return max(self._waiting.values(), key=lambda each: (each.untried, each.urgent))

    def _attempt(self, offer: Entry) -> bool:
        """Returns whether there is no use in trying again."""
        status, done, refusal = self._status, True, None
        try:
            done = self._sync(offer)
        except DocumentError as error:
            refusal = printable(str(error))
        except Exception as error:  # whatever a library raises, the thread must live
            expected = isinstance(error, StoreError)
            if not status.error:
                _log.warning("baselines are not shared: %s", error, exc_info=not expected)
            status.error = printable(str(error) if expected else f"{status.url} failed: {error!r}")
            status.failures += 1
            return False
        if status.error:
            _log.info("the baseline store answers again")
        status.error, status.answered_at = None, time.time()
        with self._changed:
            before = self._refused.pop(offer.name, None)
            if refusal and len(self._refused) < MAX_REFUSED:
                self._refused[offer.name] = refusal
        if refusal and refusal != before:
            _log.warning("%s", refusal)
        return done

    def _sync(self, offer: Entry) -> bool:
        self._store = self._store or open_store(self._status.url)
        name = offer.name
        origin = f"{name.program}'s document {name.key} in {self._status.url}"
        self._status.reads += 1
        data, version = self._store.read(name.key)
        found = Entry(**name._asdict())
        if data is not None:
            entries = document.decode(data, origin).services
            if [entry.name for entry in entries] != [name]:
                raise DocumentError(f"{origin} is about another service", "remove it.")
            found = entries[0]
        with self._changed:
            self._answers[name] = found  # a host that may only read is judged by it all the same
        merged = merge(found, offer)
        if essence(merged) == essence(found):
            return True
        data = document.encode([merged])
        document.decode(data, f"what this host would add to {origin}")  # as the others will
        self._status.writes += 1
        if written := self._store.write(name.key, data, version):
            with self._changed:
                self._answers[name] = merged
        return written
