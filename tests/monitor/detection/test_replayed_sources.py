"""Which bytes are copied, and never forgetting what good was. Replayed."""

import random

import pytest
from msgspec import json

from fastpath.monitor.config.settings import Rule, Settings, Thresholds
from tests.support.replay import Replay
from tests.support.sites import BOUNCED, FAST, GZIPPED, MAPPED, deploy, site
from tests.support.synthetic import second, tally, traffic

ISO, PKGS, HTML = "/srv/iso/a.bin", "/srv/pkgs/a.bin", "/srv/www/a.html"


def named(replay):
    [alert] = replay.alerts.open_alerts()
    return [source.title for source in alert.evidence.sources]


def seconds_to_fire(replay, task, activity, most=120):
    for count in range(1, most):
        replay.play(1, (task, activity))
        if replay.heard[-1:] == ["firing"]:
            return count
    return None


@pytest.mark.parametrize("redeployed", [False, True])
def test_a_twentieth_at_10_mib_a_second_takes_30_seconds(replay, redeployed):
    replay.play(70, (task := deploy(replay), site((FAST, 9.5, ISO), (FAST, 0.5, PKGS))))
    task = deploy(replay, task, binary="2") if redeployed else task
    assert seconds_to_fire(replay, task, site((FAST, 9.5, ISO), (BOUNCED, 0.5, PKGS))) <= 30
    [alert] = replay.alerts.open_alerts()
    assert "Copied: /srv/pkgs/** (.bin), 5% of the bytes." in alert.summary
    assert ("since deployment 2" in alert.summary) == redeployed
    assert alert.baseline_deployment_id == "id-1"
    assert [baseline.deployment_id for baseline in replay.detector.baselines] == ["id-1"]


def test_a_known_copier_that_takes_another_ending_fires_and_other_visitors_do_not(replay):
    image = "/srv/www/a.jpg"
    replay.play(30, (task := deploy(replay), site((FAST, 9, image), (GZIPPED, 1, HTML))))
    replay.reload(task)
    replay.play(300, (task, site((GZIPPED, 10, HTML), (GZIPPED, 10, "/srv/www/new/b.html"))))
    assert replay.heard == []
    replay.play(5, (deploy(replay, task), site((GZIPPED, 9, image), (GZIPPED, 1, HTML))))
    assert named(replay) == ["/srv/www/** (.jpg)"]


def test_a_copier_that_was_fixed_is_retired(replay):
    rest = (FAST, 10, "/srv/docs/a.bin")
    replay.play(90, (task := deploy(replay), site((BOUNCED, 30, ISO), (FAST, 20, PKGS), rest)))
    replay.reload(task)
    replay.play(15, (task, site((FAST, 30, ISO), (FAST, 20, PKGS), rest)))
    assert [(b.ratio, b.copiers) for b in replay.detector.baselines] == [(1, [])]
    replay.reload(task)
    replay.play(20, (task, site((BOUNCED, 30, ISO), (FAST, 20, PKGS), rest)))
    assert named(replay) == ["/srv/iso/** (.bin)"]


def test_a_slide_by_deployments_fires_at_its_first_step(replay):
    replay.play(1800, (task := deploy(replay), traffic(99, 1)))
    replay.play(30, (deploy(replay, task, binary="2"), traffic(87, 13)))
    assert replay.heard == ["firing"]


def test_a_slide_by_a_point_every_two_minutes_fires_by_five_points(replay):
    task = deploy(replay)
    for bounced in range(1, 7):
        replay.play(120, (task, traffic(100 - bounced, bounced)))
    assert replay.heard == ["firing"]
    assert [baseline.ratio for baseline in replay.detector.baselines] == [0.99]


@pytest.mark.parametrize("export", ["/srv/export/a.csv", PKGS])
def test_a_known_copier_that_takes_over_in_a_quiet_spell_is_never_learned(replay, export):
    replay.play(600, (task := deploy(replay), site((FAST, 90, PKGS), (BOUNCED, 10, export))))
    replay.play(1800, (task, site((BOUNCED, 0.001, PKGS), (BOUNCED, 0.0001, export))))
    replay.play(30, (task, site((BOUNCED, 90, PKGS), (BOUNCED, 10, export))))
    assert replay.heard == ["firing"]


def test_two_fifths_move_to_mmap(replay):
    replay.play(120, (task := deploy(replay), site((FAST, 60, ISO), (FAST, 40, PKGS))))
    replay.play(20, (deploy(replay, task), site((FAST, 60, ISO), (MAPPED, 40, PKGS))))
    assert [event[1:] for event in replay.events] == [("FastPathLost", "firing")]
    assert named(replay) == ["/srv/pkgs/** (.bin)"]


@pytest.mark.parametrize("redeployed", [False, True])
@pytest.mark.parametrize("accepted", [False, True])
@pytest.mark.parametrize("copied", [ISO, PKGS])
def test_a_flow_that_is_45_percent_fast_falls_to_nothing(replay, copied, accepted, redeployed):
    task, partly = deploy(replay), site((FAST, 45, PKGS), (BOUNCED, 55, copied))
    if accepted:
        replay.play(60, (task, site((FAST, 45, PKGS), (FAST, 55, copied))))
        replay.play(20, (task := deploy(replay, task), partly))
        replay.accept()
    replay.play(300, (task, partly))
    assert replay.heard == ["firing"] * accepted
    task = deploy(replay, task) if redeployed else task
    replay.play(20, (task, site((BOUNCED, 45, PKGS), (BOUNCED, 55, copied))))
    assert replay.heard == ["firing"] * (1 + accepted)


def test_anything_worse_than_what_was_accepted_fires(replay):
    replay.play(60, (task := deploy(replay), traffic(100)))
    for step, bounced in enumerate((10, 20, 60), 1):
        replay.play(30, (task := deploy(replay, task), traffic(100 - bounced, bounced)))
        replay.accept()
        replay.play(200, (task, traffic(100 - bounced, bounced)))
        assert replay.heard == ["firing"] * step


def test_accepting_a_folder_covers_its_rare_files_and_no_other_folder(replay):
    def mix(history, images, *rare):
        rare = [(history, 5, f"/srv/history/{name}/a.gif") for name in rare]
        return site((history, 10, "/srv/history/a/a.gif"), (images, 50, "/srv/images/a.gif"), *rare)

    replay.play(70, (task := deploy(replay), mix(FAST, FAST, "b", "c")))
    replay.play(20, (task := deploy(replay, task), mix(BOUNCED, FAST, "b")))
    assert named(replay) == ["/srv/history/** (.gif)"]
    replay.accept()
    replay.play(100, (task := deploy(replay, task), mix(BOUNCED, FAST, "c", "d")))
    assert replay.heard == ["firing"]
    replay.play(5, (deploy(replay, task), mix(BOUNCED, BOUNCED)))
    assert named(replay) == ["/srv/images/** (.gif)"]


@pytest.mark.parametrize("healthy", [0, 3, 20])
def test_a_flag_that_alternates_from_the_first_minute_and_then_stays_bad(replay, healthy):
    replay.play(healthy, (task := deploy(replay), traffic(50)))
    for _ in range(60):
        replay.play(3, (task, traffic(0, 50)))
        replay.play(3, (task, traffic(50)))
    replay.play(40, (task, traffic(0, 50)))
    assert replay.heard == ["firing"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("share", [0.03, 0.1, 0.5])
def test_range_requests_that_come_in_lumps_are_no_regression(replay, share, seed):
    dice, task = random.Random(seed), None
    for _ in range(3):
        task = deploy(replay, task)
        for _ in range(400):
            ranges = sum(dice.random() < share for _ in range(20))
            replay.play(1, (task, traffic(20 - ranges, ranges)))
    assert replay.heard == []


def test_one_huge_transfer_makes_no_case(replay):
    replay.play(100, (task := deploy(replay), traffic(10)))
    replay.play(2, (task, traffic(10, 900)))
    replay.play(300, (task, traffic(10, 0.01)))
    assert replay.heard == []


RELEASES = ["20261230", "v1.4.2", "app-3f9a2c1d", "blue", "2026-12-30T101500Z"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_new_release_folder_neither_alerts_nor_hides(replay, release):
    def mix(folder, images):
        return site((images, 9, f"/app/{folder}/pub/a.png"), (GZIPPED, 3, f"/app/{folder}/a.html"))

    replay.play(30, (task := deploy(replay), mix("first", FAST)))
    replay.play(100, (task := deploy(replay, task), mix(release, FAST)))
    assert replay.heard == []
    replay.play(5, (deploy(replay, task), mix(release + "2", GZIPPED)))
    assert replay.heard == ["firing"]


@pytest.mark.parametrize("redeployed", [False, True])
def test_folders_that_come_and_go_are_bounded_and_hide_nothing(replay, redeployed):
    dice = random.Random(0)

    def cache(path):
        names = ("".join(dice.choices("ghijklmnop", k=3)) for _ in range(20))
        return site(*((path, 1, f"/cache/{name[0]}{name}/{name}/entry") for name in names))

    task = deploy(replay)
    for _ in range(100):
        replay.play(1, (task, cache(FAST)))
    [baseline] = replay.detector.baselines
    assert replay.heard == []
    assert len(baseline.sources) < 30
    task = deploy(replay, task) if redeployed else task
    for _ in range(20):
        replay.play(1, (task, cache(BOUNCED)))
    assert named(replay) == ["/cache/** (no short ending)"]


def test_one_location_among_hundreds_is_named(replay):
    dice = random.Random(0)
    names = [f"site{a}{b}" for a in "abcdefghijklmnopqrst" for b in "abcdefghij"]

    def locations(path):
        others = ((FAST, 1, f"/srv/{name}/a.png") for name in dice.sample(names[1:], 20))
        return site(*others, (path, 3, f"/srv/{names[0]}/a.png"))

    task = deploy(replay)
    for path in [FAST] * 90 + [BOUNCED] * 20:
        replay.play(1, (task, locations(path)))
    assert named(replay) == ["/srv/siteaa/** (.png)"]


@pytest.mark.parametrize("redeployed", [False, True])
def test_a_cache_that_turns_into_a_proxy_names_the_upstream(replay, redeployed):
    replay.play(100, (task := deploy(replay), site((FAST, 20, "/cache/entry"))))
    task = deploy(replay, task) if redeployed else task
    replay.play(20, (task, site((BOUNCED, 20, "10.0.0.7:8080"))))
    assert named(replay) == ["from 10.0.0.7:8080"]


def test_a_known_copier_that_stands_in_for_precompressed_files(replay):
    image, page = (FAST, 10, "/srv/www/a.png"), (GZIPPED, 1, HTML)
    replay.play(100, (task := deploy(replay), site(image, page, (FAST, 3, "/srv/www/a.js.gz"))))
    replay.play(20, (deploy(replay, task), site(image, page, (GZIPPED, 9, "/srv/www/a.js"))))
    assert named(replay) == ["/srv/www/** (.js)"]


def test_a_new_copied_source_needs_a_deployment_to_be_suspect(replay):
    replay.play(100, (task := deploy(replay), traffic(50)))
    more = site((FAST, 50, "/srv/www/a.bin"), (BOUNCED, 50, "10.0.0.7:80"))
    replay.play(30, (task, more))
    replay.play(100, (deploy(replay, task), more))
    assert replay.heard == []


def test_an_alert_stays_open_while_nobody_asks_for_what_regressed(replay):
    replay.play(70, (task := deploy(replay), site((FAST, 10, ISO), (FAST, 10, PKGS))))
    replay.play(20, (task, site((FAST, 10, ISO), (BOUNCED, 10, PKGS))))
    replay.play(600, (task, site((FAST, 10, ISO))))
    assert replay.heard == ["firing"]
    replay.play(20, (task, site((FAST, 10, ISO), (FAST, 10, PKGS))))
    assert replay.heard == ["firing", "recovered"]


def test_an_idle_bad_blue_is_resolved_and_the_next_one_fires(replay):
    blue = deploy(replay)
    replay.play(30, (blue, traffic(20, port=8080)))
    replay.play(30, (green := deploy(replay, binary="2"), traffic(20, port=8081)))
    for count in 1, 2:
        blue = deploy(replay, blue, binary=f"bad {count}")
        replay.play(10, (blue, traffic(0, 20, port=8080)))
        health_checks = (blue, traffic(0, 0.001, port=8080))
        replay.play(70, (green, traffic(20, port=8081)), health_checks)
        assert replay.heard == ["firing", "recovered"] * count


@pytest.mark.parametrize(("minutes", "heard"), [(0, ["firing"]), (5, ["firing"]), (20, [])])
def test_a_program_that_takes_over_a_port_is_held_to_its_baseline(replay, minutes, heard):
    replay.play(30, (task := deploy(replay), traffic(50)))
    replay.play(3600)
    replay.stop(task)
    replay.play(60 * minutes)
    before = json.encode(replay.detector.baselines.models("id")["file_to_socket", 80].stored())
    replay.play(100, (heir := deploy(replay, service_id="new", name="new"), traffic(0, 50)))
    assert replay.heard == heard
    assert json.encode(*replay.detector.baselines.of("id").values()) == before
    if heard:
        summary = replay.alerts.open_alerts()[0].summary
        assert "the program on that port changed" in summary
        assert "100% under app" in summary
        replay.play(15, (deploy(replay, heir), traffic(50)))
        assert replay.heard == ["firing", "recovered"]


def test_another_container_on_the_same_port_owes_nothing(replay):
    replay.play(30, (task := deploy(replay, workload="a"), traffic(50)))
    replay.play(30, (deploy(replay, task, service_id="new", workload="b"), traffic(0, 50)))
    assert replay.heard == []


def test_a_baseline_without_sources_goes_on_alerting_and_gains_them(replay):
    def mix(iso):
        return site((iso, 10, ISO), (FAST, 40, PKGS), (GZIPPED, 50, HTML))

    replay.play(100, (task := deploy(replay), mix(FAST)))
    for baseline in replay.detector.baselines:
        baseline.sources, baseline.usual_ratio, baseline.ratio = [], None, 0.98
    replay.restart()
    replay.play(5, (task := deploy(replay, task), site((GZIPPED, 50, PKGS), (GZIPPED, 50, HTML))))
    assert replay.alerts.open_alerts()[0].evidence.ratio_before == pytest.approx(0.5, abs=0.01)
    assert named(replay) == []
    replay.play(30, (task := deploy(replay, task), mix(FAST)))
    assert replay.heard == ["firing", "recovered"]
    replay.play(20, (deploy(replay, task), mix(GZIPPED)))
    assert named(replay) == ["/srv/iso/** (.bin)"]


def test_hidden_folders_are_judged_all_the_same(replay):
    replay.play(30, (task := deploy(replay), site((FAST, 9, ISO), (FAST, 1, PKGS))))
    replay.accounting.naming.hide_with(b"key")
    replay.detector.rename_sources(replay.accounting.naming.hide_path)
    replay.play(70, (task, site((FAST, 9, ISO), (FAST, 1, PKGS))))
    replay.play(20, (task, site((FAST, 9, ISO), (BOUNCED, 1, PKGS))))
    kept = json.encode([*replay.detector.baselines, *replay.alerts.open_alerts()])
    assert named(replay)[0].endswith("/** (.bin)")
    assert not any(name in kept for name in (b"srv", b"pkgs"))


def test_a_fast_ratio_that_a_user_set_is_honoured():
    replay = Replay(Settings(detection=Thresholds(fast_ratio=0.5)))
    replay.play(100, (task := deploy(replay), traffic(45, 55)))
    replay.play(100, (deploy(replay, task), traffic(0, 100)))
    assert replay.heard == []


@pytest.mark.parametrize(("rule", "heard"), [("*", []), ("rsync", ["firing"])])
def test_a_rule_that_names_a_one_off_command_applies(rule, heard):
    replay = Replay(Settings(rules=(Rule(service=rule, min_ratio=0.9),)))
    replay.play(20, (deploy(replay, name="rsync"), traffic(0, 50)))
    assert replay.heard == heard


def test_a_minimum_ratio_is_by_weight():
    replay = Replay(Settings(rules=(Rule(service="app", min_ratio=0.9),)))
    replay.play(20, (deploy(replay), site((FAST, 40, ISO), (GZIPPED, 40, HTML))))
    assert replay.alerts.open_alerts()[0].evidence.ratio_now == 0.5


def test_the_bytes_that_go_sniffs_are_no_sources_copies(replay):
    def mix(jpeg):
        sniffed = tally(BOUNCED, 0.1, "/srv/www/rare.ico", chunk=512)
        return second(tally(FAST, 9, "/srv/www/a.gif"), tally(jpeg, 1, "/srv/www/a.jpg"), sniffed)

    replay.play(70, (task := deploy(replay), mix(FAST)))
    replay.play(20, (deploy(replay, task), mix(GZIPPED)))
    assert named(replay) == ["/srv/www/** (.jpg)"]
    assert {group.travels for b in replay.detector.baselines for group in b.sources} == {"fast"}


@pytest.mark.parametrize("accepted", [False, True])
@pytest.mark.parametrize(("rest", "shrinks"), [(0, 10), (8, 15), (20, 10), (8, 1)])
def test_a_folder_that_is_mapped_and_compressed_is_named(replay, rest, shrinks, accepted):
    good = site((FAST, 4, HTML), (FAST, rest, ISO))
    bad = site((MAPPED, 4 / shrinks, None), (FAST, rest, ISO))
    replay.play(90, (task := deploy(replay), good))
    replay.play(30, (task := deploy(replay, task), bad))
    [alert] = replay.alerts.open_alerts()
    [gone] = alert.evidence.gone
    assert (gone.title, gone.share) == ("/srv/www/** (.html)", round(4 / (4 + rest), 4))
    replay.play(300, (task := deploy(replay, task), bad))
    assert replay.heard == ["firing"]
    if accepted:
        replay.accept()
    replay.play(60, (deploy(replay, task), bad if accepted else good))
    assert replay.heard == (["firing"] if accepted else ["firing", "recovered"])
    assert not replay.alerts.open_alerts()


@pytest.mark.parametrize(
    "after",
    [
        [[(FAST, 4, HTML), (FAST, 8, ISO), (MAPPED, 4, None)]],
        [[(FAST, 8, ISO)]],
        [[(FAST, 4, HTML), (FAST, 8, ISO), (MAPPED, 4, None)], [(FAST, 8, ISO), (MAPPED, 4, None)]],
        [[(MAPPED, 0.1, None)]],
    ],
    ids=["new replies", "a folder goes", "one and then the other", "a new status page at night"],
)
def test_writes_from_memory_that_take_no_folders_place_are_harmless(replay, after):
    replay.play(90, (task := deploy(replay), site((FAST, 4, HTML), (FAST, 8, ISO))))
    task = deploy(replay, task)
    for parts in after:
        replay.play(200, (task, site(*parts)))
    assert replay.heard == []


def test_folders_that_pause_by_turns_beside_new_replies_have_not_gone(replay):
    replay.play(90, (task := deploy(replay), site((FAST, 4, HTML), (FAST, 8, ISO))))
    task = deploy(replay, task)
    for source in [HTML, ISO] * 10:
        replay.play(5, (task, site((FAST, 6, source), (MAPPED, 4, None))))
    assert replay.heard == []
