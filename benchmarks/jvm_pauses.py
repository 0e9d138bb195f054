"""What `--java-stacks` costs a JVM: the pauses of one run, from the JVM's own safepoint log.

Tomcat serves a file at 48 MiB/s with sendfile off, beside a pool of idle threads of each size.
"""

import argparse
import re
import statistics
import tempfile
from pathlib import Path
from types import SimpleNamespace

from fastpath.monitor.symbols.symbolizer import Symbolizer
from tests.support import suspects
from tests.support.programs import Children
from tests.support.runtimes import java
from tests.support.traffic import Load, make_file

# One dump is several safepoints, and the first of them is PrintThreads.
PAUSE = re.compile(r'Safepoint "(PrintThreads|PrintJNI|FindDeadlocks)".*Total: (\d+) ns')


def pauses(threads, folder):
    """Milliseconds for each dump."""
    log = folder / f"{threads}.log"
    command = java("Storefront", f"-Xlog:safepoint:file={log}", f"-Dthreads={threads}")
    with Children() as children, Symbolizer(java_stacks=True) as symbolizer:

        def spawn(command, **options):
            return children.spawn(command, cwd=folder, **options)

        process, port = suspects.start(spawn, command, "off", make_file(folder / "file"))
        for _ in range(10):
            suspects.download(port, suspects.GET)
        with Load(SimpleNamespace(port=port), 48, suspects.GET):
            assert symbolizer.sample("java", process.pid).result().failure is None
    dumps = []
    for name, nanoseconds in PAUSE.findall(log.read_text()):
        dumps += [0] * (name == "PrintThreads")
        dumps[-1] += int(nanoseconds) / 1e6
    return dumps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[10, 200, 1000])
    print("| Pool threads | Dumps in a run | Median pause | Longest | Paused in all |")
    print("|---|---|---|---|---|")
    for threads in parser.parse_args().threads:
        with tempfile.TemporaryDirectory() as folder:
            dumps = pauses(threads, Path(folder))
        times = (f"{ms:.1f} ms" for ms in (statistics.median(dumps), max(dumps), sum(dumps)))
        print(f"| {threads:,} | {len(dumps)} | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
