"""What a baseline may learn from odd traffic, and what it may not. Replayed."""

import pytest

from tests.support.sites import BOUNCED, FAST, GZIPPED, deploy, site
from tests.support.synthetic import second, tally, traffic

ISO, PKGS, HTML, VIDEO = "/srv/iso/a.iso", "/srv/pkgs/a.deb", "/srv/www/a.html", "/srv/tv/a.mp4"


@pytest.mark.parametrize("pause", [0, 1, 3])
@pytest.mark.parametrize("stand_in", [(GZIPPED, 9, "/srv/www/a.js"), (BOUNCED, 9, "10.0.0.7:80")])
def test_a_stand_in_is_not_learned_while_the_fast_source_is_only_late(replay, pause, stand_in):
    rest = (FAST, 10, ISO), (GZIPPED, 1, HTML), (BOUNCED, 1, "/srv/export/a.csv")
    rest += ((BOUNCED, 1, "/srv/export/a.txt"),)
    usual = site(*rest, (FAST, 9, "/srv/www/a.js.gz"))
    replay.play(100, (task := deploy(replay), usual * 30 + site(*rest) * pause + usual * 70))
    replay.play(120, (deploy(replay, task), site(*rest, stand_in)))
    assert replay.heard == ["firing"]


def test_a_cache_that_turns_into_a_proxy_to_the_upstream_of_its_misses(replay):
    usual = site((FAST, 19, "/cache/entry"), (BOUNCED, 1, "10.0.0.7:80"))
    replay.play(100, (task := deploy(replay), usual))
    replay.play(120, (deploy(replay, task), site((BOUNCED, 20, "10.0.0.7:80"))))
    assert replay.heard == ["firing"]


@pytest.mark.parametrize(("reloaded", "quiet"), [(True, 8), (False, 1500)])
def test_a_health_check_without_gzip_does_not_make_html_fast(replay, reloaded, quiet):
    day = site((FAST, 9, ISO), (GZIPPED, 3, HTML))
    replay.play(100, (task := deploy(replay), day))
    if reloaded:
        replay.reload(task)
    replay.play(quiet, (task, site((FAST, 0.1, HTML))))
    replay.play(60, (task, day))
    assert replay.heard == []


def test_half_a_minute_without_range_requests_is_no_improvement(replay):
    replay.play(300, (task := deploy(replay), traffic(10, 10)))
    replay.play(25, (task := deploy(replay, task), traffic(10)))
    replay.play(60, (task, traffic(10, 10)))
    assert replay.heard == []


def test_a_fast_source_with_rare_lumps_cannot_lose_a_third(replay):
    replay.play(
        300, (task := deploy(replay), traffic(20) * 10 + traffic(1.1, 20) + traffic(20) * 14)
    )
    assert [g.travels for b in replay.detector.baselines for g in b.sources] == ["fast"]
    replay.play(300, (deploy(replay, task), traffic(13, 7)))
    assert replay.heard == ["firing"]


def test_a_source_improved_to_98_percent_cannot_lose_a_quarter(replay):
    replay.play(100, (task := deploy(replay), traffic(0, 100)))
    replay.play(700, (task := deploy(replay, task), traffic(98, 2)))
    replay.play(300, (deploy(replay, task), traffic(75, 25)))
    assert replay.heard == ["firing"]


def test_a_quiet_night_does_not_teach_a_regressed_release_folder(replay):
    def mix(folder, path, mib):
        return site((FAST, 10, ISO), (path, mib, f"/app/{folder}/a.png"))

    replay.play(100, (task := deploy(replay), mix("blue", FAST, 10)))
    replay.play(700, (task := deploy(replay, task), mix("green", BOUNCED, 0.2)))
    replay.play(120, (task, mix("green", BOUNCED, 10)))
    assert replay.heard == ["firing"]


def test_a_new_copier_is_not_made_known_by_a_source_that_was_copied(replay):
    def mix(chunk, fast, wrapped):
        csv = tally(BOUNCED, 1, "/srv/export/a.csv", chunk=chunk)
        ranges = tally(BOUNCED, 2, VIDEO)
        return second(
            csv, ranges, tally(FAST, fast, VIDEO), tally(BOUNCED, wrapped, VIDEO, chunk=chunk)
        )

    replay.play(100, (task := deploy(replay), mix(32768, 18, 0)))
    replay.play(3, (task := deploy(replay, task), mix(8192, 18, 0)))
    replay.play(120, (task, mix(8192, 4, 14)))
    assert replay.heard == ["firing"]


def test_a_rollback_does_not_fire_for_a_source_that_a_bad_deployment_made_fast(replay):
    good = site((FAST, 10, ISO), (GZIPPED, 5, HTML))
    replay.play(100, (task := deploy(replay), good))
    replay.play(20, (task := deploy(replay, task, binary="2"), site((FAST, 5, HTML))))
    replay.play(20, (task, site((FAST, 5, HTML), (BOUNCED, 10, ISO))))
    replay.play(100, (deploy(replay, task), good))
    assert replay.heard == ["firing", "recovered"]
