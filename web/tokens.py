"""The two secrets that open the dashboard, kept in the state folder or given in another."""

import contextlib
import hmac
import os
import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from fastpath.base.ownership import outside_control
from fastpath.monitor.records import Role

_USABLE = re.compile(r"[!-~]{16,256}")


class _UntrustedError(ValueError):
    """Someone else may have chosen the token."""


@dataclass(frozen=True)
class Tokens:
    admin: str = field(repr=False)
    read: str = field(repr=False)
    warnings: tuple[str, ...] = ()

    def role_of(self, token: str) -> Role | None:
        token = token.removeprefix("\N{BYTE ORDER MARK}").strip()  # a client sends its file whole
        # Read first: were both files given one token, the scraper must not gain by it.
        if same_secret(token, self.read):
            return "read"
        return "admin" if same_secret(token, self.admin) else None


def same_secret(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def load_tokens(state_dir: str | os.PathLike[str], token_dir: str | None = None) -> Tokens:
    """Read or make both tokens. A file that cannot be used locks its role, and says so."""
    tokens, warnings = [], []
    for name in ("admin.token", "read.token"):
        path = own = Path(state_dir, name)
        try:
            token = None
            if token_dir:
                path = Path(token_dir, name)
                token = _read(path, given=True)
            if token:
                _remove_copy(own, path, token)
            else:
                path = own
                token = _read(own) or _make(own)
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            remedy = "delete it" if isinstance(error, _UntrustedError) else "put that right"
            warnings.append(
                f"cannot use {path} ({reason}), so nobody can log in with it; "
                f"{remedy} and restart the daemon."
            )
            token = secrets.token_urlsafe(32)
        tokens.append(token)
    return Tokens(tokens[0], tokens[1], tuple(warnings))


def _read(path: Path, given: bool = False) -> str | None:
    """A file that is `given` is another's to keep: it may be a link, and its mode is left alone."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | (0 if given else os.O_NOFOLLOW))
    except FileNotFoundError:
        return None
    with open(descriptor, encoding="utf-8-sig", errors="replace") as file:
        status = os.fstat(descriptor)
        if control := outside_control(status):
            raise _UntrustedError(control)
        if status.st_mode & 0o077 and not given:
            os.fchmod(descriptor, 0o600)
        token = file.read(4096).strip()
    if token and not _USABLE.fullmatch(token):
        raise ValueError("a token is 16 to 256 ASCII characters without spaces")
    return token


def _remove_copy(own: Path, given: Path, token: str) -> None:
    """A copy would go on working once the given token is withdrawn."""
    with contextlib.suppress(OSError, ValueError):
        if _read(own) == token and not own.samefile(given):
            own.unlink()


def _make(path: Path) -> str:
    token = secrets.token_urlsafe(32)
    draft = path.with_suffix(".draft")
    draft.unlink(missing_ok=True)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(token + "\n")
        # Not synced: a power cut can at worst leave an empty file, which is made again.
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return token
