"""What the report says that a fix would save, against what it saves.

.venv/bin/python -m benchmarks.savings [--rounds N] [--only WORD] [--clock scheduler]

Each service runs twice, as it is and with the fix. All take turns at paced requests under one
monitor, and the saving is the difference in the pair's CPU time. The client has a CPU of its own,
as a remote one does: where the scheduler puts it changes what a send on loopback costs by half.
"""

import argparse
import gzip
import http.client
import itertools
import operator
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from fastpath.monitor.views import fixes
from fastpath.monitor.watch import Watch
from fastpath.probes.clock import HOST_TICKS, HURRIED_TICKS
from fastpath.probes.loader import Probes
from fastpath.probes.scope import Scope
from tests.support.packaged import HAPROXY, NGINX
from tests.support.programs import MIB, Children, free_port, go_toolchain, peer, wait_for_port
from tests.support.ticks import CLOCKS, clocked

PROGRAMS = Path(__file__).with_name("programs")
TOLERANCE = 0.10  # of the service's CPU time
CLOCK_CORES = 0.002
TURN_SECONDS = 0.5
WARMING_TURNS = 4
SINK = bytearray(MIB)


class Case(NamedTuple):
    name: str
    program: str
    slow: str
    fixed: str
    paths: list[str]
    rate: int  # requests a second


GZIP = "gzip on; gzip_comp_level 4; types { image/jpeg jpg; } keepalive_requests 1000000;"
PLAIN = "keepalive_requests 1000000;"
SITE = ["/docs/page.html", "/media/photo.jpg", "/media/photo.jpg", "/api/photo.jpg"]
FILM = ["/media/film.jpg"]
# The rates set the savings well apart, since the order of two that are alike means nothing.
CASES = [
    Case("nginx: gzip", "nginx", GZIP, f"{GZIP} gzip_static on;", SITE, 400),
    Case("nginx: sendfile off", "nginx", f"{PLAIN} sendfile off;", PLAIN, FILM, 80),
    Case("HAProxy: no splice", "haproxy", "", "option splice-response", FILM, 24),
    Case("Go: a wrapper beside other work", "go", "wrapped", "plain", FILM, 16),
    Case("Java: a stream copy", "java", "stream", "transfer", FILM, 70),
    Case("nginx: small files", "nginx", f"{PLAIN} sendfile off;", PLAIN, ["/media/icon.jpg"], 1000),
]


class Rig(Children):
    def __init__(self, folder):
        super().__init__()
        self.folder, self._names = folder, (f"service{letter}" for letter in "abcdefghijklmnop")
        words = random.Random(1).choices([f"<w{n}>" for n in range(900)], k=20_000)
        page = " ".join(words).encode()
        files = {"docs/page.html": page, "docs/page.html.gz": gzip.compress(page, 4)}
        sizes = {"photo": 300 << 10, "film": 4 * MIB, "icon": 3 << 10}
        files |= {f"media/{name}.jpg": os.urandom(size) for name, size in sizes.items()}
        for name, data in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(data)
        self.origin = None

    def start(self, program, setting):
        """Each under a name of its own, so that it is a service of its own."""
        name, port = next(self._names), free_port()
        alias, config = self.folder / f"{program}-{name}", self.folder / f"{name}.conf"
        if program == "nginx":
            if self.origin:
                setting += (
                    f" location /api/ {{ proxy_pass http://127.0.0.1:{self.origin}/media/; }}"
                )
            values = {"name": name, "listen": "", "root": self.folder}
            config.write_text(NGINX.format(port=port, setting=setting, **values))
            command = [shutil.copy(peer("nginx"), alias), "-p", self.folder, "-e", "stderr"]
            command += ["-c", config]
        elif program == "haproxy":
            config.write_text(HAPROXY.format(port=port, setting=setting, upstream=self.origin))
            command = [shutil.copy(peer("haproxy"), alias), "-db", "-f", config]
        elif program == "go":
            build = [go_toolchain("debian"), "build", "-o", alias, PROGRAMS / "gallery.go"]
            subprocess.run(build, check=True, env=os.environ | {"CGO_ENABLED": "0"})
            command = [alias, setting, port, self.folder]
        else:
            source = (PROGRAMS / "Archive.java").read_text().replace("Archive", name)
            (self.folder / f"{name}.java").write_text(source)
            subprocess.run([peer("javac"), f"{name}.java"], check=True, cwd=self.folder)
            command = [
                peer("java"),
                "-Xmx128m",
                "-cp",
                self.folder,
                name,
                setting,
                port,
                self.folder,
            ]
        process = self.spawn(command)
        wait_for_port(port)
        return process, port


def take_turn(client, case):
    started = time.monotonic()
    paths = itertools.islice(itertools.cycle(case.paths), int(case.rate * TURN_SECONDS))
    for number, path in enumerate(paths):
        time.sleep(max(0, started + number / case.rate - time.monotonic()))
        client.request("GET", path, headers={"Accept-Encoding": "gzip"})
        response = client.getresponse()
        assert response.status == 200
        while response.readinto(SINK):
            pass


def cpu_seconds(process):
    return time.clock_gettime(~process.pid << 3 | 2)


class Trial:
    """One case's two servers."""

    def __init__(self, rig, case):
        self.case = case
        servers = [rig.start(case.program, setting) for setting in (case.slow, case.fixed)]
        self.processes = [process for process, _ in servers]
        self.ports = [port for _, port in servers]

    def take_turns(self):
        for port in self.ports:
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
                take_turn(client, self.case)

    def cpu_seconds(self):
        return [cpu_seconds(process) for process in self.processes]


def measure(watch, trials, rounds):
    """For each, the top fix, the CPU seconds that it took as it is, and those with the fix."""
    started, before = time.time(), [trial.cpu_seconds() for trial in trials]
    for _ in range(rounds):
        for trial in trials:
            trial.take_turns()
            watch.read()
    after = [trial.cpu_seconds() for trial in trials]
    span = fixes.Span(started, time.time(), time.time() - started)
    watch.finish_stacks()
    services = {p.task.pid: p.service for p in watch.inventory.processes.values()}
    for trial, old, new in zip(trials, before, after, strict=True):
        found = fixes.diagnosed(fixes.candidates(services[trial.processes[0].pid], span), span)
        yield found[0], *map(operator.sub, new, old)


def interrupted_share():
    """Of a short spin, the part that went into gaps as long as an interrupt."""
    lost, started = 0, time.thread_time_ns()
    last = time.perf_counter_ns()
    for _ in range(300_000):
        now = time.perf_counter_ns()
        if 1000 < now - last < 100_000:
            lost += now - last
        last = now
    return lost / (time.thread_time_ns() - started)


def cost_of_clock(pairs=60):
    """The cores that the daemon's ticks take. A faster clock lifts them out of the noise."""
    seconds = []
    with Probes(Scope((os.getpid(),))) as probes, tempfile.TemporaryFile(buffering=0) as file:
        file.write(b"a first transfer, so that a tick does all its work")
        for _ in range(pairs):
            with clocked(probes, "perf", HURRIED_TICKS):
                ticking, period = interrupted_share(), probes.clock.period
            probes.clock.close()
            seconds.append((ticking - interrupted_share()) * period)
    return statistics.median(seconds) * HOST_TICKS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--only", default="")
    parser.add_argument("--clock", choices=CLOCKS, default="perf")
    args = parser.parse_args()
    cases = [case for case in CASES if args.only in case.name]
    cpus = sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        os.sched_setaffinity(0, cpus[:1])
        rig.origin = rig.start("nginx", PLAIN)[1]
        os.sched_setaffinity(0, cpus[-1:])
        trials = [Trial(rig, case) for case in cases]
        os.sched_setaffinity(0, cpus[:1])
        for trial in trials * WARMING_TURNS:
            trial.take_turns()
        scope = Scope(tuple(process.pid for trial in trials for process in trial.processes))
        with Watch(scope) as watch, clocked(watch.probes, args.clock, HURRIED_TICKS):
            results = list(measure(watch, trials, args.rounds))

    print("| Service | Predicted | Range | Saved | CPU s, predicted | CPU s, saved | Within 10 |")
    print("|---|---|---|---|---|---|---|")
    ranks, verdicts = {}, []
    for case, (fix, spent, left) in zip(cases, results, strict=True):
        ranks[case.name] = fix.saves_cores, spent - left
        share, bounds, saved = fix.saves_share, fix.saves_share_range, 1 - left / spent
        verdicts.append(abs(share - saved) <= TOLERANCE)
        cells = [case.name, f"{share:.0%}", f"{bounds.low:.0%} to {bounds.high:.0%}"]
        cells += [f"{saved:.0%}", f"{share * spent:.2f}", f"{spent - left:.2f}"]
        print("|", " | ".join([*cells, "yes" if verdicts[-1] else "**no**"]), "|")
    predicted, real = (sorted(ranks, key=lambda name: -ranks[name][side]) for side in (0, 1))
    print("The order is right." if predicted == real else f"Predicted {predicted}, but was {real}.")
    cost = cost_of_clock()
    print(f"The perf clock takes {cost:.2%} of a core; the target is under {CLOCK_CORES:.1%}.")
    return 0 if all(verdicts) and predicted == real and cost < CLOCK_CORES else 1


if __name__ == "__main__":
    sys.exit(main())
