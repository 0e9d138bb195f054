"""Deployments, restarts, acceptances and traffic in any order. Seeded."""

import random

import pytest

from fastpath.monitor.config.settings import Rule, Settings
from fastpath.monitor.errors import MonitorError
from tests.support.replay import Replay
from tests.support.sites import BOUNCED, FAST, GZIPPED, MAPPED
from tests.support.synthetic import IDENTITY, TASK, second, tally

ISO, PKGS, HTML, VIDEO = "/srv/iso/a.iso", "/srv/pkgs/a.deb", "/srv/www/a.html", "/srv/tv/a.mp4"
SOURCES = [ISO, PKGS, HTML, VIDEO, "/a", "/srv/iso/x/b.iso", "10.0.0.7:80", "unix:/run/a", None]


def shuffle(seed, steps=40):
    dice = random.Random(seed)
    rules = dice.choice([(), (), (Rule(service="app", min_ratio=0.9),)])
    replay, running = Replay(Settings(rules=rules)), {}

    def part():
        source = dice.choice(SOURCES[: dice.choice([2, 9])])
        if dice.random() < 0.1:
            source = f"/srv/{dice.choice('ghijklmnopqrstuvwxyz') * dice.randint(1, 3)}/a.iso"
        path = dice.choice([FAST] * 4 + [BOUNCED, BOUNCED, GZIPPED, MAPPED]) if source else MAPPED
        port = dice.choice([80] * 8 + [81, 0, dice.randrange(40000, 40030)])
        mib, chunk = dice.choice([1e-6, 0.001, 1, 20, 200]), dice.choice([512, 8192, 32768])
        found = tally(path, mib, source, port, chunk, dice.random() < 0.1)
        if dice.random() < 0.1:
            found.sources = []
        return found

    def load():
        return [
            second(*(part() for _ in range(dice.randint(0, 4))))[0]
            for _ in range(dice.choice([1, 1, 3]))
        ]

    for _ in range(steps):
        act, task = dice.random(), dice.choice([*running, None] if not running else [*running])
        services = list(replay.inventory.services.values())
        wall = replay.now + replay.skew
        try:
            if act < 0.25 or task is None:
                if task and (dice.random() < 0.8 or len(running) > 2):
                    replay.stop(running.pop(task)[0])
                name = dice.choice(["app"] * 4 + ["other"])
                new = replay.start(
                    TASK, IDENTITY, binary=str(dice.randrange(3)), service_id=name, name=name
                )
                running[new.pid] = new, load()
            elif act < 0.33:
                replay.reload(running[task][0])
            elif act < 0.38:
                replay.stop(running.pop(task)[0])
            elif act < 0.48:
                replay.restart()
            elif act < 0.62 and services:
                replay.alerts.accept(dice.choice(services), None, wall)
            elif act < 0.68 and services:
                replay.alerts.undo_acceptance(dice.choice(services), None, wall)
            elif act < 0.70:
                replay.accounting.naming.hide_with(b"key")
                replay.detector.rename_sources(replay.accounting.naming.hide_path)
            elif act < 0.74:
                replay.now += dice.choice([70, 700, 100000])
            else:
                running[task] = running[task][0], load()
        except MonitorError:
            pass
        replay.play(dice.choice([0, 0, 1, 2, 5, 20, 20, 65]), *running.values())
        yield replay


@pytest.mark.parametrize("seed", range(4))
def test_alerts_and_baselines_stay_sound(seed):
    for replay in shuffle(seed):
        groups = [group for baseline in replay.detector.baselines for group in baseline.sources]
        assert all(0 <= g.ratio <= 1 and g.weight > 0 and g.variance >= 0 for g in groups)
        assert all(
            alert.service_id in replay.inventory.services for alert in replay.alerts.open_alerts()
        )
        for service in replay.inventory.services.values():
            for deployment in service.deployments:
                tracks = replay.detector.watchlist.tracks(deployment)
                if any(track.case and track.case.confirmed for track in tracks):
                    assert replay.detector.health_of(deployment) == "suspect"
