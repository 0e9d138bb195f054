"""What the report says that a fix would save, against what it saves.

.venv/bin/python -m benchmarks.savings [--rounds N] [--only WORD]

Each service runs twice, as it is and with the fix. The two take turns at the same paced requests,
and the saving is the difference in their CPU time, so other load on the machine matters little.
"""

import argparse
import contextlib
import gzip
import http.client
import itertools
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from fastpath.monitor.views import fixes
from fastpath.monitor.watch import Watch
from fastpath.probes.clock import HURRIED_TICKS
from fastpath.probes.scope import Scope
from tests.support.packaged import HAPROXY, NGINX
from tests.support.programs import MIB, Children, free_port, go_toolchain, peer, wait_for_port

PROGRAMS = Path(__file__).with_name("programs")
TOLERANCE = 0.10  # of the service's CPU time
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
    Case("nginx: sendfile off", "nginx", f"{PLAIN} sendfile off;", PLAIN, FILM, 60),
    Case("HAProxy: no splice", "haproxy", "", "option splice-response", FILM, 26),
    Case("Go: a wrapper beside other work", "go", "wrapped", "plain", FILM, 20),
    Case("Java: a stream copy", "java", "stream", "transfer", FILM, 54),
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


def measure(rig, case, rounds):
    """The top fix, the share that it really saved, and the cores that the service took."""
    servers = [rig.start(case.program, setting) for setting in (case.slow, case.fixed)]
    (slow, _), (fixed, _) = servers
    with contextlib.ExitStack() as stack:
        clients = [http.client.HTTPConnection("127.0.0.1", port) for _, port in servers]
        for client in clients:
            stack.callback(client.close)
            for _ in range(WARMING_TURNS):
                take_turn(client, case)
        watch = stack.enter_context(Watch(Scope((slow.pid, fixed.pid))))
        watch.probes.clock.start(HURRIED_TICKS)
        started, before = time.time(), (cpu_seconds(slow), cpu_seconds(fixed))
        for _ in range(rounds):
            for client in clients:
                take_turn(client, case)
            watch.read()
        spent, left = cpu_seconds(slow) - before[0], cpu_seconds(fixed) - before[1]
        watch.finish_stacks()
        span = fixes.Span(started, time.time(), time.time() - started)
        service = next(
            p.service for p in watch.inventory.processes.values() if p.task.pid == slow.pid
        )
        found = fixes.diagnosed(fixes.candidates(service, span), span)
    for process in slow, fixed:
        process.kill()
    return found[0], 1 - left / spent, spent / span.watched_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--only", default="")
    args = parser.parse_args()
    print("| Service | Predicted | Range | Saved | Cores, predicted | Cores, saved | Within 10 |")
    print("|---|---|---|---|---|---|---|")
    cores, verdicts = {}, []
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        rig.origin = rig.start("nginx", PLAIN)[1]
        for case in (case for case in CASES if args.only in case.name):
            fix, saved, taken = measure(rig, case, args.rounds)
            cores[case.name] = fix.saves_cores, saved * taken
            verdicts.append(abs(fix.saves_share - saved) <= TOLERANCE)
            low, high = fix.saves_share_range.low, fix.saves_share_range.high
            cells = [
                case.name,
                f"{fix.saves_share:.0%}",
                f"{low:.0%} to {high:.0%}",
                f"{saved:.0%}",
            ]
            cells += [f"{each:.4f}" for each in cores[case.name]]
            print("|", " | ".join([*cells, "yes" if verdicts[-1] else "**no**"]), "|", flush=True)
    predicted, real = (sorted(cores, key=lambda name: -cores[name][side]) for side in (0, 1))
    print("The order is right." if predicted == real else f"Predicted {predicted}, but was {real}.")
    return 0 if all(verdicts) and predicted == real else 1


if __name__ == "__main__":
    sys.exit(main())
