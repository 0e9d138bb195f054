"""`fastpath config check`: every mistake in the settings, without privileges or a daemon."""

import argparse

from fastpath.base.text import printable
from fastpath.cli.arguments.connection import print_json
from fastpath.monitor.config.certificate import UnusableCertificateError, read_certificate
from fastpath.monitor.config.loading import review_settings
from fastpath.monitor.config.settings import DEFAULT_CONFIG
from fastpath.monitor.config.validation import SettingError
from fastpath.monitor.errors import MonitorError

HAS_MISTAKES = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    summary = "report every mistake in the file and its conf.d"
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    check = actions.add_parser("check", help=summary, description=summary)
    check.epilog = "Exits with 0 if there is none, 1 if there is one, and 2 if it cannot read them."
    place = check.add_mutually_exclusive_group()
    place.add_argument("file", nargs="?", metavar="FILE", help=f"{DEFAULT_CONFIG} by default")
    place.add_argument("--config", metavar="FILE", help="the same, as the daemon takes it")
    check.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    review = review_settings(args.file or args.config)
    try:
        read_certificate(review.settings.dashboard)
    except MonitorError as error:
        unusable = isinstance(error, UnusableCertificateError)
        found = review.mistakes if unusable else review.unread_secrets
        found.append(SettingError(error.cause, error.remedy))
    notes = review.notes + [
        f"{secret.cause}, so it was not checked; the daemon will not start without it."
        for secret in review.unread_secrets
    ]
    if not review.files:
        notes.append(f"there is no {DEFAULT_CONFIG}, so the defaults apply.")
    mistakes = [str(mistake) for mistake in review.mistakes]
    if args.json:
        print_json(
            {"ok": not mistakes, "files": review.files, "mistakes": mistakes, "notes": notes}
        )
    else:
        for kind, lines in ("mistake", mistakes), ("note", notes):
            for line in lines:
                print(printable(f"{kind}: {line}"))
        print(f"{_counted(len(mistakes), 'mistake')} in {_counted(len(review.files), 'file')}.")
    return HAS_MISTAKES if mistakes else 0


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
