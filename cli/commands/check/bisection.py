"""Exit codes as `git bisect run` reads them."""

import signal

from fastpath.cli.commands.check.gate import CheckResult

SKIP = 125
ABORT = 128  # or more; any other code from 1 would call the commit bad

_INTERRUPTIONS = signal.SIGHUP, signal.SIGINT, signal.SIGTERM


def exit_code(outcome: CheckResult) -> int:
    """Only a measurement calls a commit good or bad."""
    if -outcome.command_status in _INTERRUPTIONS:
        return ABORT - outcome.command_status
    return outcome.exit_code if outcome.result in ("pass", "below_minimum") else SKIP
