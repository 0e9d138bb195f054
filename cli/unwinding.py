"""Turns a signal into an exception, so that a command cleans up as it stops."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable

_RETRY_SECONDS = 0.05


def raise_on(
    numbers: Iterable[int],
    error: Callable[[int], BaseException] = lambda number: SystemExit(128 + number),
) -> None:
    raised: dict[BaseException | None, int] = {}

    def handle(number: int, _: object) -> None:
        stop = error(number)
        raised[stop] = number
        raise stop

    def send_again(dropped: "sys.UnraisableHookArgs") -> None:
        """Python drops what is raised within a fork's hooks or a finalizer."""
        if number := raised.get(dropped.exc_value):
            threading.Timer(_RETRY_SECONDS, os.kill, (os.getpid(), number)).start()
        else:
            sys.__unraisablehook__(dropped)

    sys.unraisablehook = send_again
    for number in numbers:
        signal.signal(number, handle)
