"""How often the daemon is right, on an access log that is played against nginx and a Go server.

python -m benchmarks.replay ACCESS_LOG [--trials N] [--jobs N] [--seed N]
"""

import argparse
import random
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that it also runs as a script

from benchmarks import access_log
from benchmarks.access_log import Schedule, Visitors
from fastpath.monitor.accounting.sources import generalised
from tests.support.daemon import Daemon
from tests.support.programs import build_go, free_port, kill_group, peer, wait_for_port

LEARN_SECONDS = 60
WATCH_SECONDS = {"regression": 120, "harmless": 60}
LEAST_SHARE = 0.05
IMAGES = (".gif", ".jpg", ".jpeg", ".png")


class Config(NamedTuple):
    gzipped: tuple[str, ...] = (".html",)
    copied: str = ""  # the prefix of the paths that lose sendfile
    level: int = 1

    def regresses(self, request):
        gzipped, copied = (
            request.ending in self.gzipped,
            request.path.startswith(self.copied or " "),
        )
        return request.ending != ".html" and (gzipped or copied)


class Result(NamedTuple):
    groups: tuple[str, ...]
    seconds: float | None  # from the change to the alert; negative if it came before
    named: bool
    summary: str


class Server:
    def __init__(self, daemon, folder, root, endings):
        self.name, self.port = folder.name, free_port()
        self._spawn, self._folder, self._root, self._endings = daemon.spawn, folder, root, endings
        self._settings, self._process = folder / "settings", None

    def change(self, config, by):
        self._settings.write_text(self._written(config))
        if by == "restart":
            self.stop()
            self._process = self._spawn(self._command())
            wait_for_port(self.port)
        elif by != "nothing":
            self._process.send_signal(signal.SIGHUP if by == "reload" else signal.SIGUSR1)

    def stop(self):
        if self._process:
            kill_group(self._process)

    def _own_copy(self, program):
        """Under its own name, it is a service of its own."""
        binary = self._folder / self.name
        return binary if binary.exists() else shutil.copy(program, binary)


class Nginx(Server):
    ways = ("restart", "reload")

    def _command(self):
        return [self._own_copy(peer("nginx")), "-e", "stderr", "-c", self._settings]

    def _written(self, config):
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        types = {ending: f"x/{ending[1:]}" for ending in self._endings} | {".html": "text/html"}
        gzipped = " ".join(types[ending] for ending in config.gzipped if ending != ".html")
        return f"""
            daemon off; user root; pid {self._folder}/pid; error_log /dev/null; events {{}}
            http {{ {"".join(f"{kind}_temp_path {self._folder};" for kind in kinds)}
              types {{ {"".join(f"{kind} {ending[1:]};" for ending, kind in types.items())} }}
              access_log off; sendfile on; gzip on; gzip_comp_level {config.level};
              gzip_types x/none {gzipped};
              server {{ listen 127.0.0.1:{self.port}; root {self._root};
                location {config.copied or "/none/"} {{ sendfile off; }} }} }}"""


class Go(Server):
    ways = ("restart", "flag")

    def _command(self):
        return [self._own_copy(build_go("static")), self.port, self._root, self._settings]

    def _written(self, config):
        return f"{' '.join(config.gzipped)}\n{config.copied}\n{config.level}"


def regression(dice, coming):
    """One that takes 5% or more of the bytes that are about to be asked for."""
    folders, endings = sorted({r.folder for r in coming} - {""}), sorted({r.ending for r in coming})
    endings = [ending for ending in endings if ending not in ("", ".html")]
    choices = {
        "all copied": [Config(copied="/")],
        "all gzipped": [Config((".html", *endings))],
        "a folder copied": [Config(copied=folder) for folder in folders],
        "an ending gzipped": [Config((".html", ending)) for ending in endings],
    }
    whole = sum(request.size for request in coming)
    large = defaultdict(list)
    for kind, config in ((kind, config) for kind, configs in choices.items() for config in configs):
        if (share := sum(r.size for r in coming if config.regresses(r)) / whole) >= LEAST_SHARE:
            large[kind].append((config, share))
    [kind] = dice.choices(list(large), [1 if kind.startswith("all") else 3 for kind in large])
    return kind, *dice.choice(large[kind])


def harmless(dice, requests):
    """What changes, and which requests the visitors go on to make."""
    folder = dice.choice([name for name, _ in Counter(r.folder for r in requests).most_common(6)])
    shifts = {
        "nothing": lambda _: True,
        "another gzip level": lambda _: True,
        "only HTML": lambda request: request.ending == ".html",
        "only images": lambda request: request.ending in IMAGES,
        "only one folder": lambda request: request.folder == folder,
        "only small files": lambda request: request.size <= 64 << 10,
        "only large files": lambda request: request.size > 64 << 10,
    }
    kind = dice.choice([kind for kind, wanted in shifts.items() if any(map(wanted, requests))])
    return (
        kind,
        Config(level=6 if kind == "another gzip level" else 1),
        [*filter(shifts[kind], requests)],
    )


def names(alert, config):
    """Whether it names sources, and none that did not regress."""

    def is_right(source):
        folder = "/".join(map(generalised, config.copied.split("/")))
        if config.copied:
            return f"/www{folder}" in source["name"] and ".html" not in source["endings"]
        return set(source["endings"]) <= set(config.gzipped) - {".html"}

    sources = alert["evidence"]["sources"]
    return bool(sources) and all(map(is_right, sources))


def trial(daemon, home, requests, args, family, number):
    dice = random.Random(f"{args.seed} {family} {number}")
    kind = (Nginx, Go)[number % 2]
    (folder := home / f"{kind.__name__.lower()}-{family[0]}{number}x").mkdir()
    server = kind(daemon, folder, home / "www", {r.ending for r in requests} - {""})
    schedule, watch = Schedule(requests, args.rate, dice.random()), WATCH_SECONDS[family]
    if family == "regression":
        coming = list(schedule.between(LEARN_SECONDS, LEARN_SECONDS + watch))
        (what, config, share), by = regression(dice, coming), dice.choice(kind.ways)
        size = "under 15%" if share < 0.15 else "15% to 50%" if share < 0.5 else "over 50%"
        groups = (what, f"{size} of the bytes")
    else:
        (what, config, wanted), by = harmless(dice, requests), dice.choice([*kind.ways, "nothing"])
        groups = (what,)
        if len(wanted) < len(requests):
            later = Schedule(wanted, args.rate / 2, dice.random())
            later = (r._replace(second=r.second + LEARN_SECONDS) for r in later)
            schedule = chain(schedule.between(0, LEARN_SECONDS), later)
    server.change(Config(), "restart")
    with Visitors(server.port, schedule):
        time.sleep(LEARN_SECONDS)
        early, changed = daemon.alerts(server.name), time.monotonic()
        server.change(config, by)
        while not (alerts := daemon.alerts(server.name)) and time.monotonic() < changed + watch:
            time.sleep(0.25)
        seconds = -1 if early else time.monotonic() - changed if alerts else None
    server.stop()
    groups = ("all", kind.__name__, f"by {by}", *groups)
    summary = alerts[0]["annotations"]["summary"] if alerts else "no alert"
    named = bool(alerts) and family == "regression" and names(alerts[0], config)
    if (family == "regression" and not (named and seconds > 0)) or (
        family == "harmless" and alerts
    ):
        print(f"wrong: {server.name}, {', '.join(groups[2:])}, {config}: {summary}", flush=True)
    return Result(groups, seconds, named, summary)


def report(family, results):
    groups = defaultdict(list)
    for result in results:
        for name in result.groups:
            groups[name].append(result)
    print(f"\n{family:26} trials  alerts   named  median s   p95 s")
    for name, each in sorted(groups.items(), key=lambda group: (group[0] != "all", group[0])):
        # An alert from before a regression is not a catch.
        fired = sorted(
            r.seconds for r in each if r.seconds and (r.seconds > 0 or family == "harmless")
        )
        named = sum(result.named for result in each) if family == "regression" else "-"
        times = (
            f"{statistics.median(fired):10.0f}{fired[len(fired) * 95 // 100]:8.0f}" if fired else ""
        )
        print(f"  {name:24}{len(each):7}{len(fired):8}{named:>8}{times}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("log", metavar="ACCESS_LOG", type=Path, help=access_log.read.__doc__)
    parser.add_argument("--trials", type=int, default=100, help="regressions, and as many others")
    parser.add_argument("--jobs", type=int, default=25, help="servers that run side by side")
    parser.add_argument("--rate", type=float, default=2, help="of each, in MiB a second")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    if not args.log.is_file():
        parser.error(f"there is no file {args.log}")
    requests = access_log.read(args.log)
    with tempfile.TemporaryDirectory() as name:
        access_log.make_site(requests, (home := Path(name)) / "www")
        print(
            f"{args.log.name}: {len(requests):,} requests, {args.rate:g} MiB/s, seed {args.seed}."
        )
        with Daemon(home) as daemon, ThreadPoolExecutor(args.jobs) as pool:
            trials = {
                family: [
                    pool.submit(trial, daemon, home, requests, args, family, number)
                    for number in range(args.trials)
                ]
                for family in WATCH_SECONDS
            }
            for family, futures in trials.items():
                report(family, [future.result() for future in futures])
            status = daemon.client.status()
            daemon.stop()
            daemon.log_path.unlink()
        dropped = {cause: count for cause, count in status.dropped.items() if count}
        print(f"\nLate readings: {status.late_readings} of {status.readings}. Lost: {dropped}")


if __name__ == "__main__":
    main()
