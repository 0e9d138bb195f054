"""Asks a running collector for readings, history and commands."""

import os
import socket
from typing import Any, TypeVar, cast

import msgspec

from fastpath.monitor.control import protocol
from fastpath.monitor.errors import MonitorError, NotFoundError, UnreachableError
from fastpath.monitor.records import (
    MARK_SECONDS,
    Alert,
    AlertDetail,
    History,
    Overview,
    PageRequest,
    Role,
    ServiceDetail,
    Silence,
    Status,
    Verification,
    WasteReport,
)

T = TypeVar("T")


class Client:
    """Safe to share among threads. A service is named by its id or its display name."""

    def __init__(self, state_dir: str | os.PathLike[str], timeout: float = 5.0) -> None:
        path = protocol.socket_path(state_dir)
        self._timeout = timeout
        try:
            # A handle outlives a drop of privileges, and escapes the limit on a socket's path.
            self._handle = os.open(path, os.O_PATH)
        except PermissionError as error:
            raise UnreachableError(f"cannot open {path}", "run this with sudo.") from error
        except OSError as error:
            raise UnreachableError(
                f"no daemon is running on {state_dir}",
                "start `fastpath daemon`, or name its folder with --state-dir.",
            ) from error

    def close(self) -> None:
        os.close(self._handle)

    def status(self) -> Status:
        return self._ask(protocol.GetStatus(), Status)

    def overview(self, page: PageRequest | None = None) -> Overview:
        """Everything, or one page of it."""
        return self._ask(protocol.GetOverview(page), Overview)

    def service(self, service: str) -> ServiceDetail:
        return self._ask(protocol.GetService(service), ServiceDetail)

    def history(
        self, service: str | None, seconds: int, start: int | None = None, end: int | None = None
    ) -> History:
        """Of one service or of all: from `start`, or for `seconds`, up to `end` or now."""
        return self._ask(protocol.GetHistory(service, seconds, start, end), History)

    def alerts(self, limit: int = 200, service: str | None = None) -> list[Alert]:
        """Open alerts, then past ones, newest first: all, or those of services by that name."""
        return self._ask(protocol.GetAlerts(limit, service), list[Alert])

    def alert(self, alert_id: str) -> AlertDetail:
        return self._ask(protocol.GetAlert(alert_id), AlertDetail)

    def mark(
        self, service: str, version: str, upcoming: bool = False, seconds: float = MARK_SECONDS
    ) -> str:
        """Label the latest deployment, or the next within `seconds`. Returns what was done."""
        return self._ask(protocol.Mark(service, version, upcoming, seconds), str)

    def withdraw_mark(self, service: str) -> str:
        return self._ask(protocol.WithdrawMark(service), str)

    def verify(
        self, service: str, version: str | None = None, max_cpu_increase: float | None = None
    ) -> Verification:
        """What is known at the next reading. Ask again until it is `settled`."""
        return self._ask(protocol.Verify(service, version, max_cpu_increase), Verification)

    def report(self, seconds: int, limit: int = 20) -> WasteReport:
        return self._ask(protocol.GetReport(seconds, limit), WasteReport)

    def silences(self) -> list[Silence]:
        return self._ask(protocol.GetSilences(), list[Silence])

    def silence(self, service: str, seconds: float, reason: str) -> Silence:
        return self._ask(protocol.BeginSilence(service, seconds, reason), Silence)

    def end_silence(self, silence: str) -> str:
        """By its id, or by its service as it was given. Returns what was done."""
        return self._ask(protocol.EndSilence(silence), str)

    def accept(self, service: str, undo: bool = False, alert: str | None = None) -> str:
        """Accept a service's open alerts, or one of them. Returns what was done."""
        return self._ask(protocol.Accept(service, undo, alert), str)

    def export_baseline(self, service: str) -> str:
        """Its document, as JSON."""
        return self._ask(protocol.ExportBaseline(service), str)

    def import_baseline(self, document: str) -> str:
        """This and the next three return what was done."""
        return self._ask(protocol.ImportBaseline(document), str)

    def reset_baseline(self, service: str) -> str:
        return self._ask(protocol.ResetBaseline(service), str)

    def forget(self, service: str) -> str:
        return self._ask(protocol.Forget(service), str)

    def retire(self) -> str:
        return self._ask(protocol.Retire(), str)

    def send_test_alert(self) -> Alert:
        return self._ask(protocol.SendTestAlert(), Alert)

    def issue_login_code(self, role: Role) -> tuple[str, str]:
        """The dashboard's address, and a code that logs in there once."""
        return self._ask(protocol.IssueLoginCode(role), tuple[str, str])

    def redeem_login_code(self, code: str) -> Role | None:
        """None for a code that is unknown, used or too old."""
        return cast(Role | None, self._ask(protocol.RedeemLoginCode(code), cast(Any, Role | None)))

    def end_logins(self, logins: dict[str, int]) -> dict[str, int]:
        """End dashboard logins, given with their times of issue. Returns all that are ended."""
        return self._ask(protocol.EndLogins(logins), dict[str, int])

    def _ask(self, request: protocol.Request, result: type[T]) -> T:
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(self._timeout)
                connection.connect(f"/proc/self/fd/{self._handle}")
                connection.sendall(msgspec.json.encode(request) + b"\n")
                with connection.makefile("rb") as stream:
                    line = stream.readline(protocol.MAX_REPLY_BYTES)
            reply = msgspec.json.decode(line, type=cast(Any, protocol.Reply)[result])
        except (OSError, msgspec.DecodeError) as error:
            raise UnreachableError(
                f"the collector did not answer ({error})",
                "check that `fastpath daemon` is running.",
            ) from error
        if reply.failure:
            kind = NotFoundError if reply.failure.kind == "not_found" else MonitorError
            raise kind(reply.failure.message)
        return cast(T, reply.result)
