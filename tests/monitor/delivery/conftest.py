"""A store and a notifier that a test can stop and start."""

import contextlib

import pytest

from fastpath.monitor.config import load_settings
from fastpath.monitor.delivery.notifier import Notifier
from fastpath.monitor.store.database import Store
from tests.support.programs import wait_for
from tests.support.receiver import Receiver


class Pipeline(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def start(self, *receivers, confirm_first=False, **overrides):
        self.close()
        self.store = self.enter_context(contextlib.closing(Store(self.folder, 500 << 20)))
        settings = self.settings(*receivers, **overrides)
        notifier = Notifier(self.store, settings, "http://dashboard", confirm_first)
        self.notifier = self.enter_context(contextlib.closing(notifier))
        return notifier

    @staticmethod
    def settings(*receivers, **overrides):
        tables = [r if isinstance(r, dict) else {"url": r.url} for r in receivers]
        return load_settings("/dev/null", {"receivers": tables, "host": "web-1"} | overrides)

    def wait_until_delivered(self):
        wait_for(lambda: not any(r.waiting for r in self.notifier.status()), "delivery")

    def wait_for_failures(self, count=1):
        wait_for(lambda: self.notifier.status()[0].failures >= count, "a failure")
        return self.notifier.status()[0].last_error


@pytest.fixture
def pipeline(tmp_path):
    with Pipeline(tmp_path / "state") as pipeline:
        yield pipeline


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("fastpath.monitor.delivery.pauses.FIRST_RETRY_SECONDS", 0.02)
    monkeypatch.setattr("fastpath.monitor.delivery.pauses.MAX_RETRY_SECONDS", 0.05)


@pytest.fixture
def no_retries(monkeypatch):
    monkeypatch.setattr("fastpath.monitor.delivery.pauses.backoff", lambda _: 3600)
