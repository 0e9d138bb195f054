"""Starting a command that stands still until the probes are attached."""

import contextlib
import ctypes
import os
import pwd
import select
import signal
import warnings  # noqa: F401  (os.execvp imports it, by which time the folder may be unreadable)
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from fastpath.cli.commands.check.interpreter import require_linux_calls
from fastpath.cli.errors import CommandError

_FORWARDED = signal.SIGHUP, signal.SIGINT, signal.SIGTERM
_CHANGING_USER = "run as root to change user"
_MAX_FAMILY, _MAX_THREADS = 32, 64
_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_CLEAR_ALL = 47, 4


class CannotExecuteError(CommandError):
    """The command's own file is missing, or is no program."""


class User(NamedTuple):
    uid: int
    gid: int
    name: str | None = None
    home: str | None = None


def user_for(name: str | None) -> User | None:
    """The named user, or else whoever ran sudo. None means no change."""
    if name is not None:
        try:
            entry = pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
        except (KeyError, OverflowError):
            raise CommandError(f"there is no user {name}", "give --user an existing one.") from None
        user = User(entry.pw_uid, entry.pw_gid, entry.pw_name, entry.pw_dir)
    elif os.geteuid() == 0 and "SUDO_UID" in os.environ:
        uid = os.environ["SUDO_UID"]
        gid = os.environ.get("SUDO_GID", uid)
        if not (uid.isdecimal() and gid.isdecimal()):
            raise CommandError(
                "SUDO_UID or SUDO_GID is not a number", "unset them, or give --user."
            )
        user = User(int(uid), int(gid))
        with contextlib.suppress(KeyError):
            entry = pwd.getpwuid(user.uid)
            user = user._replace(name=entry.pw_name, home=entry.pw_dir)
    else:
        return None
    return None if user.uid == os.geteuid() else user


class HeldCommand:
    """A forked child that executes the command on `release`, and exits if that never comes.

    Make it before any thread is started.
    """

    def __init__(self, command: Sequence[str], user: User | None, stdout: int = 1) -> None:
        require_linux_calls()
        self._program = command[0]
        gate, self._gate = os.pipe()
        self._failure, failure = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            os.close(self._gate)
            _run_when_released(gate, failure, command, user, stdout)
        os.close(gate)
        os.close(failure)
        self._ended = os.pidfd_open(self.pid)
        self._released = False

    def __enter__(self) -> "HeldCommand":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._gate)
        # Still running only if watching failed, and then its work can no longer be judged.
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            signal.pidfd_send_signal(self._ended, signal.SIGTERM)
            os.waitpid(self.pid, os.WNOHANG if self._released else 0)
        os.close(self._failure)

    def release(self) -> None:
        for number in _FORWARDED:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._forward)
        os.write(self._gate, b"\0")
        if reason := os.read(self._failure, 512).decode(errors="replace"):
            error = CommandError if reason.endswith(_CHANGING_USER) else CannotExecuteError
            raise error(f"cannot run {self._program} {reason}.")
        self._released = True

    def has_ended(self, timeout: float) -> bool:
        return bool(select.select([self._ended], [], [], timeout)[0])

    def family(self) -> set[int]:
        """The command and its descendants, as far as /proc lists them."""
        found: set[int] = set()
        waiting = [self.pid]
        while waiting and len(found) < _MAX_FAMILY:
            found.add(pid := waiting.pop())
            with contextlib.suppress(OSError):
                for thread in os.listdir(f"/proc/{pid}/task")[:_MAX_THREADS]:
                    with open(f"/proc/{pid}/task/{thread}/children", "rb", buffering=0) as children:
                        waiting += set(map(int, children.read().split())) - found
        return found

    def wait(self) -> int:
        """The exit code, or minus the signal that ended it."""
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])

    def _forward(self, number: int, _: object) -> None:
        if number != signal.SIGINT or not _in_foreground():  # Ctrl-C reaches it by itself.
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._ended, number)


def _run_when_released(
    gate: int, failure: int, command: Sequence[str], user: User | None, stdout: int
) -> NoReturn:
    advice = _CHANGING_USER
    try:
        if os.read(gate, 1):
            if user:
                _become(user)
            # The command needs none of the capabilities that loading probes does.
            clear = map(ctypes.c_ulong, (_PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0))
            ctypes.CDLL(None).prctl(_PR_CAP_AMBIENT, *clear)
            for number in signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores these.
                signal.signal(number, signal.SIG_DFL)
            os.dup2(stdout, 1)
            advice = "check its path and permissions"
            if "SUDO_UID" in os.environ:
                advice += ", and note that sudo resets PATH"
            os.execvp(command[0], list(command))
    except (OSError, ValueError, OverflowError) as error:
        os.write(failure, f"({getattr(error, 'strerror', error)}); {advice}".encode())
    finally:
        os._exit(127)


def _become(user: User) -> None:
    os.setgroups(os.getgrouplist(user.name, user.gid) if user.name else [])
    os.setresgid(user.gid, user.gid, user.gid)
    os.setresuid(user.uid, user.uid, user.uid)
    if user.name and user.home:
        os.environ.update(USER=user.name, LOGNAME=user.name, HOME=user.home)


def _in_foreground() -> bool:
    for descriptor in range(3):
        with contextlib.suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False
