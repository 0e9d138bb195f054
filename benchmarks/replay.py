"""How often the daemon is right, on an access log that is played against nginx and a Go server.

python -m benchmarks.replay ACCESS_LOG [--trials N] [--jobs N] [--seed N] [--max-overhead 0.1%]
"""

import argparse
import math
import random
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import chain
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that it also runs as a script

from benchmarks import access_log
from benchmarks.access_log import Schedule, Visitors
from fastpath.monitor.accounting.sources import generalised
from tests.support.daemon import Daemon
from tests.support.programs import build_go, free_port, kill_group, peer, wait_for_port

MAX_LEARN_SECONDS = 300
HARMLESS_SECONDS = 45
RECOVERY_SECONDS = 120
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
    seconds: float | None  # from the change to the alert
    named: bool
    recovered: bool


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


def regression(dice, requests):
    """One that takes 5% or more of the bytes of the log."""
    kinds = Counter()
    for request in requests:
        kinds[f"{request.folder or '/'}any{request.ending}"] += request.size
    requests = [access_log.Request(0, path, size) for path, size in kinds.items()]
    folders, endings = (
        sorted({r.folder for r in requests} - {""}),
        sorted({r.ending for r in requests}),
    )
    endings = [ending for ending in endings if ending not in ("", ".html")]
    choices = {
        "all copied": [Config(copied="/")],
        "all gzipped": [Config((".html", *endings))],
        "a folder copied": [Config(copied=folder) for folder in folders],
        "an ending gzipped": [Config((".html", ending)) for ending in endings],
    }
    whole = sum(request.size for request in requests)
    large = defaultdict(list)
    for kind, config in ((kind, config) for kind, configs in choices.items() for config in configs):
        if (share := sum(r.size for r in requests if config.regresses(r)) / whole) >= LEAST_SHARE:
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


class Trials:
    """One server, which learns from one pass of the log, and then goes through its changes."""

    def __init__(self, daemon, home, requests, args, job):
        self._daemon, self._requests, self._rate = daemon, requests, args.rate
        self._dice, self._heard = random.Random(f"{args.seed} {job}"), 0
        kind = (Nginx, Go)[job % 2]
        (folder := home / f"{kind.__name__.lower()}-{job}x").mkdir()
        self._server = kind(daemon, folder, home / "www", {r.ending for r in requests} - {""})
        self._pass_seconds = min(len(requests) / args.rate, MAX_LEARN_SECONDS)

    def run(self, count):
        """So many regressions, and as many harmless changes, in any order."""
        self._server.change(Config(), "restart")
        with self._visitors(self._requests):
            time.sleep(self._pass_seconds)
        trials = self._dice.sample([self._regression, self._harmless] * count, 2 * count)
        results = [trial() for trial in trials]
        self._server.stop()
        return results

    def _regression(self):
        what, config, share = regression(self._dice, self._requests)
        by = self._dice.choice(self._server.ways)
        size = "under 15%" if share < 0.15 else "15% to 50%" if share < 0.5 else "over 50%"
        with self._visitors(self._requests):
            time.sleep(3)
            early = self._next_alert(0)
            self._server.change(config, by)
            changed = time.monotonic()
            alert = None if early else self._next_alert(self._pass_seconds + HARMLESS_SECONDS)
            seconds = time.monotonic() - changed if alert else None
            self._server.change(Config(), "restart")
            recovered = self._recovers()
        named = bool(alert) and names(alert, config)
        if not named or not recovered:
            self._report(f"{what} by {by}, {config}, recovered: {recovered}", alert or early)
        return self._result(
            "regression", by, (what, f"{size} of the bytes"), seconds, named, recovered
        )

    def _harmless(self):
        what, config, wanted = harmless(self._dice, self._requests)
        by, changed = self._dice.choice([*self._server.ways, "nothing"]), time.monotonic()
        with self._visitors(wanted):
            self._server.change(config, by)
            alert = self._next_alert(HARMLESS_SECONDS)
        seconds = time.monotonic() - changed if alert else None
        if alert:
            self._report(f"{what} by {by}", alert)
            with self._visitors(self._requests):
                self._recovers()
        return self._result("harmless", by, (what,), seconds, False, True)

    def _visitors(self, requests):
        """Those who want only large files ask for no more bytes a second than all did."""
        mean, usual = (statistics.mean(r.size for r in each) for each in (requests, self._requests))
        rate = self._rate * min(1, usual / (mean or 1))
        return Visitors(self._server.port, Schedule(requests, rate, self._dice.random()))

    def _next_alert(self, seconds):
        deadline = time.monotonic() + seconds
        while len(alerts := self._daemon.alerts(self._server.name, "firing")) == self._heard:
            if time.monotonic() >= deadline:
                return None
            time.sleep(0.25)
        self._heard = len(alerts)
        return alerts[-1]

    def _recovers(self):
        deadline = time.monotonic() + RECOVERY_SECONDS
        while len(self._daemon.alerts(self._server.name, "resolved")) < self._heard:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.25)
        return True

    def _report(self, what, alert):
        summary = alert["annotations"]["summary"] if alert else "no alert"
        print(f"wrong: {self._server.name}, {what}: {summary}", flush=True)

    def _result(self, family, by, groups, *outcome):
        return family, Result(("all", type(self._server).__name__, f"by {by}", *groups), *outcome)


def report(family, results):
    groups = defaultdict(list)
    for result in results:
        for name in result.groups:
            groups[name].append(result)
    print(f"\n{family:26} trials  alerts   named  recovered  median s   p95 s")
    for name, each in sorted(groups.items(), key=lambda group: (group[0] != "all", group[0])):
        fired = sorted(result.seconds for result in each if result.seconds)
        line = f"  {name:24}{len(each):7}{len(fired):8}"
        if fired:
            named = sum(result.named for result in each)
            recovered = sum(result.recovered for result in each if result.seconds)
            median, p95 = statistics.median(fired), fired[len(fired) * 95 // 100]
            line += f"{named:8}{recovered:11}{median:10.0f}{p95:8.0f}"
        print(line)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("log", metavar="ACCESS_LOG", type=Path, help=access_log.read.__doc__)
    parser.add_argument("--trials", type=int, default=100, help="regressions, and as many others")
    parser.add_argument("--jobs", type=int, default=20, help="servers that run side by side")
    parser.add_argument("--rate", type=float, default=100, help="requests a second, for each")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--max-overhead", help="the daemon's; 0.1%% is in force at the default rate"
    )
    args = parser.parse_args()
    cap = ["--max-overhead", args.max_overhead] if args.max_overhead else []
    if not args.log.is_file():
        parser.error(f"there is no file {args.log}")
    requests = access_log.read(args.log)
    with tempfile.TemporaryDirectory() as name:
        access_log.make_site(requests, (home := Path(name)) / "www")
        print(f"{args.log.name}: {len(requests):,} requests; seed {args.seed}.")
        with Daemon(home, *cap) as daemon, ThreadPoolExecutor(args.jobs) as pool:
            jobs = [Trials(daemon, home, requests, args, job) for job in range(args.jobs)]
            count = math.ceil(args.trials / args.jobs)
            running, shares = [pool.submit(job.run, count) for job in jobs], []
            while wait(running, timeout=1).not_done:
                shares.append(daemon.client.status().probe_cost.watched_share)
            results = [*chain.from_iterable(job.result() for job in running)]
            for family in "regression", "harmless":
                report(family, [result for name, result in results if name == family])
            status = daemon.client.status()
            daemon.stop()
            daemon.log_path.unlink()
        dropped = {cause: count for cause, count in status.dropped.items() if count}
        print(f"\nLate readings: {status.late_readings} of {status.readings}. Lost: {dropped}")
        if cap:
            in_force = statistics.mean(share < 1 for share in shares)
            median = statistics.median(shares)
            print(f"The cap was in force in {in_force:.0%} of them. Watched: {median:.0%}.")


if __name__ == "__main__":
    main()
