"""`fastpath verify`: the canary gate. It asks a daemon until the answer is settled."""

import argparse
import contextlib
import functools
import os
import ssl
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import urllib3

from fastpath.cli.arguments import connection
from fastpath.cli.arguments.quantities import seconds_between
from fastpath.cli.errors import CommandError
from fastpath.cli.output.facts import evidence, labelled
from fastpath.monitor.errors import UnreachableError
from fastpath.monitor.records import Verification
from fastpath.web.documents import Problem

EXIT_CODES = {"good": 0, "regressed": 1, "unknown": 3}
TOKEN_VARIABLE = "FASTPATH_TOKEN"
MAX_ANSWER_BYTES = 16 << 20
_PAUSE_SECONDS = 0.2  # each answer also waits for a reading

Ask = Callable[[], Verification]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exit status: 0 if it is as good; 1 for a regression; 2 if the daemon cannot be asked; "
        "3 for too little traffic or no baseline."
    )
    connection.add_service(parser)
    add = parser.add_argument
    add(
        "--wait",
        type=seconds_between(0, 86400),
        default=60,
        metavar="TIME",
        help="the longest to wait for a verdict; 60s by default",
    )
    add(
        "--version",
        type=connection.text,
        metavar="V",
        help="wait for the deployment with this mark",
    )
    add(
        "--max-cpu-increase",
        type=_share,
        metavar="SHARE",
        help="also fail if CPU per GiB rises by more than this, such as 25%% or 0.25",
    )
    add("--url", help="ask the dashboard at this address, and not the local socket")
    add("--token-file", metavar="FILE", help=f"its read token; ${TOKEN_VARIABLE} by default")
    add("--ca-file", metavar="FILE", help="trust these PEM certificates, and not the system's")
    connection.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.version == "":  # an unset variable must not widen the gate
        raise CommandError("the version is empty", "give the one that was marked.")
    with contextlib.ExitStack() as stack:
        question = args.service, args.version, args.max_cpu_increase
        if args.url is not None:
            route = _route(args.url)
            pool = stack.enter_context(_pool(args))
            ask = functools.partial(_ask_remotely, pool, route, *question)
        else:
            ask = functools.partial(stack.enter_context(connection.connect(args)).verify, *question)
        answer = _await_verdict(ask, args.wait)
    connection.print_result(args, answer, _lines(answer))
    return EXIT_CODES[answer.verdict]


def _await_verdict(ask: Ask, seconds: float) -> Verification:
    deadline = time.monotonic() + seconds
    answer = ask()
    while not answer.settled and time.monotonic() < deadline:
        time.sleep(_PAUSE_SECONDS)
        try:
            answer = ask()
        except UnreachableError:  # it has answered before, so it may only be busy
            if time.monotonic() >= deadline:
                raise
    return answer


def _lines(answer: Verification) -> list[str]:
    subject = answer.service
    if answer.deployment:
        version = f" ({answer.version})" if answer.version else ""
        subject = f"deployment {answer.deployment} of {subject}{version}"
    lines = [f"{answer.verdict}: {subject}: {answer.reason}"]
    # Bytes that move to a mapped file leave the ratio as it was.
    known = answer.ratio_before is not None and answer.ratio_now is not None
    if known and not (answer.alerts and answer.ratio_before == answer.ratio_now):
        lines += labelled(
            [("Ratio", f"{answer.ratio_before:.1%} before, {answer.ratio_now:.1%} now")]
        )
    for alert in answer.alerts:
        summary = alert.summary != answer.reason and alert.summary
        lines += ["", *labelled([("Alert", alert.id), ("Summary", summary), *evidence(alert)])]
    return [*lines, *answer.notes]


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        value = float(text.removesuffix("%"))
        # A bare 25 would allow 26 times the CPU, where a quarter more was surely meant.
        if 0 <= value <= (10_000 if text.endswith("%") else 1):
            return value / 100 if text.endswith("%") else value
    raise argparse.ArgumentTypeError(f"{text!r} is not a share; write it like 25% or 0.25")


def _route(url: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        plain = not (parts.query or parts.fragment or parts.username) and parts.port != 0
        if parts.scheme in ("http", "https") and parts.hostname and plain:
            return f"{url.rstrip('/')}/api/v1/verify"
    raise CommandError("--url is not a dashboard's address", "write it like http://web-1:9470.")


def _pool(args: argparse.Namespace) -> urllib3.PoolManager:
    if args.ca_file and urlsplit(args.url).scheme != "https":
        raise CommandError("--ca-file is for HTTPS", "write --url like https://web-1:9470.")
    try:
        trust = ssl.create_default_context(cafile=args.ca_file)
    except OSError as error:
        raise CommandError(
            f"cannot use {args.ca_file} ({error.strerror})", "give a file of PEM certificates."
        ) from error
    return urllib3.PoolManager(headers=_headers(args), ssl_context=trust)


def _headers(args: argparse.Namespace) -> dict[str, str]:
    token = os.environ.get(TOKEN_VARIABLE, "")
    if args.token_file:
        try:
            with Path(args.token_file).open(encoding="utf-8", errors="replace") as file:
                token = file.read(4096)
        except OSError as error:
            raise CommandError(
                f"cannot read {args.token_file} ({error.strerror})", "check the path and its mode."
            ) from error
    token = token.removeprefix("\N{BYTE ORDER MARK}").strip()
    if not (token.isascii() and token.isprintable()):
        raise CommandError("that is not a token", "copy read.token from the daemon's state folder.")
    return {"Authorization": f"Bearer {token}"} if token else {}


def _ask_remotely(
    pool: urllib3.PoolManager, route: str, service: str, version: str | None, increase: float | None
) -> Verification:
    query = {"service": service, "version": version, "max_cpu_increase": increase}
    try:
        with pool.request(
            "GET",
            route,
            fields={name: str(value) for name, value in query.items() if value is not None},
            timeout=connection.TIMEOUT_SECONDS,
            retries=False,
            redirect=False,  # the token is for this address alone
            preload_content=False,
        ) as response:
            status, body = response.status, response.read(MAX_ANSWER_BYTES)
    except urllib3.exceptions.SSLError as error:
        raise UnreachableError(
            f"cannot speak TLS with {route} ({error})",
            "check the scheme and name in --url, and give its issuer in --ca-file.",
        ) from error
    except urllib3.exceptions.HTTPError as error:
        raise UnreachableError(
            f"cannot ask {route} ({error.__cause__ or error})", "check --url and the daemon."
        ) from error
    kind = UnreachableError if status >= 500 else CommandError
    try:
        if status == 200:
            return msgspec.json.decode(body, type=Verification)
        problem = msgspec.json.decode(body, type=Problem).error
    except (msgspec.DecodeError, UnicodeError):
        problem = "that is no fastpath dashboard's answer; check --url."
    if status == 401:
        problem = f"give its read.token in --token-file or ${TOKEN_VARIABLE}."
    raise kind(f"{route} answered HTTP {status}", problem)
