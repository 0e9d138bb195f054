"""How often the detector is right, on SYNTHETIC traffic replayed through the real inventory.

python -m benchmarks.verdicts [--seed N] [--trials N] [--jobs N]
"""

import argparse
import random
import statistics
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor

from benchmarks.synthetic_traffic import Service
from tests.support.replay import Replay
from tests.support.synthetic import IDENTITY, TASK

WATCH_SECONDS = {"harmless": 240, "regression": 600}
INSTANCES, ROLLING_SECONDS = 3, 10


def draw(seed, family, number):
    """A service and a change of that family, the same for the same arguments."""
    service = Service(random.Random(f"{seed} {family} {number}"))
    return service, service.harmless() if family == "harmless" else service.regression()


def trial(seed, family, number):
    """Returns the change, and how long after it an alert fired: None if never, or 0 if before."""
    service, change = draw(seed, family, number)
    replay = Replay()
    instances = INSTANCES if change.by == "rolling" else 1
    tasks = [replay.start(TASK, IDENTITY) for _ in range(instances)]
    streams = [service.streams] * instances
    for clock in range(service.history + WATCH_SECONDS[family]):
        turn, wait = divmod(clock - service.history, ROLLING_SECONDS)
        if not wait and 0 <= turn < instances:
            streams[turn] = change.streams
            if change.by == "reload":
                replay.reload(tasks[turn])
            elif change.by != "nothing":
                replay.stop(tasks[turn])
                tasks[turn] = replay.start(TASK, IDENTITY, binary="new")
        seconds = (service.second(s, clock, n, 1 / instances) for n, s in enumerate(streams))
        replay.play(1, *((task, [activity]) for task, activity in zip(tasks, seconds, strict=True)))
        if replay.events:
            return change, max(0, clock + 1 - service.history)
    return change, None


def report(family, results):
    groups = defaultdict(list)
    for change, delay in results:
        for name in "all", change.kind, f"by {change.by}":
            groups[name].append(delay)
    print(f"\n{family:26} trials  alerts   share  median s   p95 s")
    for name, delays in sorted(groups.items(), key=lambda group: (group[0] != "all", group[0])):
        # An alert from before a regression is not a catch.
        fired = sorted(d for d in delays if d or (d == 0 and family == "harmless"))
        times = (
            f"{statistics.median(fired):10.0f}{fired[len(fired) * 95 // 100]:8}" if fired else ""
        )
        print(f"  {name:24}{len(delays):7}{len(fired):8}{len(fired) / len(delays):8.2%}{times}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=5, help="the detector was tuned on 1 to 4")
    parser.add_argument("--trials", type=int, default=2000, help="of each family")
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    print(f"Synthetic traffic, seed {args.seed}.")
    with ProcessPoolExecutor(args.jobs) as pool:
        for family in WATCH_SECONDS:
            jobs = [(args.seed, family, number) for number in range(args.trials)]
            report(family, list(pool.map(trial, *zip(*jobs, strict=True), chunksize=20)))


if __name__ == "__main__":
    main()
