"""What the collector is asked over its Unix socket: one line of JSON each way a connection."""

import os
from pathlib import Path
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from fastpath.monitor.records import MARK_SECONDS, PageRequest, Role

MAX_REQUEST_BYTES = 2 << 20  # a baseline of 1 MiB, as a string
MAX_REPLY_BYTES = 64 << 20

T = TypeVar("T")


class _Request(Struct, tag=True, forbid_unknown_fields=True):
    pass


class GetStatus(_Request):
    pass


class GetOverview(_Request, omit_defaults=True):
    page: PageRequest | None = None


class GetService(_Request):
    service: str


class GetHistory(_Request):
    service: str | None
    seconds: int
    start: int | None = None  # with either of these, the span is fitted to the data
    end: int | None = None


class GetAlerts(_Request, omit_defaults=True):
    limit: int
    service: str | None = None


class GetAlert(_Request):
    id: str


class Mark(_Request, omit_defaults=True):
    service: str
    version: str
    upcoming: bool
    seconds: float = MARK_SECONDS  # how long it may wait for its deployment


class WithdrawMark(_Request):
    service: str


class Verify(_Request):
    service: str
    version: str | None = None
    max_cpu_increase: float | None = None


class GetReport(_Request):
    seconds: int
    limit: int


class GetSilences(_Request):
    pass


class BeginSilence(_Request):
    service: str
    seconds: float
    reason: str


class EndSilence(_Request):
    silence: str  # its id, or the word for its service


class Accept(_Request):
    service: str
    undo: bool
    alert: str | None


class ExportBaseline(_Request):
    service: str


class ImportBaseline(_Request):
    document: str


class ResetBaseline(_Request):
    service: str


class Forget(_Request):
    service: str


class Retire(_Request):
    pass


class SendTestAlert(_Request):
    pass


class IssueLoginCode(_Request):
    role: Role


class RedeemLoginCode(_Request):
    code: str


class EndLogins(_Request):
    logins: dict[str, int]


Request = (
    GetStatus
    | GetOverview
    | GetService
    | GetHistory
    | GetAlerts
    | GetAlert
    | Mark
    | WithdrawMark
    | Verify
    | GetReport
    | GetSilences
    | BeginSilence
    | EndSilence
    | Accept
    | ExportBaseline
    | ImportBaseline
    | ResetBaseline
    | Forget
    | Retire
    | SendTestAlert
    | IssueLoginCode
    | RedeemLoginCode
    | EndLogins
)


class Failure(Struct):
    kind: Literal["not_found", "refused"]
    message: str


class Reply(Struct, Generic[T]):
    result: T | None = None
    failure: Failure | None = None


def socket_path(state_dir: str | os.PathLike[str]) -> Path:
    """The folder is its owner's alone; that is the socket's access control."""
    return Path(state_dir, "run", "collector.sock")
