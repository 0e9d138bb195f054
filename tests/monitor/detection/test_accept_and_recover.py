"""How far an acceptance reaches, and what proves a recovery. Replayed."""

import pytest

from tests.support.sites import BOUNCED, FAST, deploy, site
from tests.support.synthetic import traffic

ISO, PKGS, HTML, VIDEO = "/srv/iso/a.iso", "/srv/pkgs/a.deb", "/srv/www/a.html", "/srv/tv/a.mp4"


def test_worse_than_a_lumpy_acceptance_fires(replay):
    replay.play(100, (task := deploy(replay), traffic(20)))
    lumpy = traffic(20) * 3 + traffic(0, 20)
    replay.play(60, (task := deploy(replay, task), lumpy))
    replay.accept()
    replay.play(100, (task, lumpy))
    replay.play(300, (deploy(replay, task), traffic(2, 18)))
    assert replay.heard == ["firing"] * 2


def test_accept_leaves_alone_another_folder_and_ending_that_was_idle(replay):
    replay.play(300, (task := deploy(replay), site((FAST, 10, ISO), (FAST, 10, PKGS))))
    replay.play(70, (task, site((FAST, 10, ISO), (FAST, 10, PKGS), (FAST, 50, VIDEO))))
    accepted = (BOUNCED, 10, ISO), (FAST, 10, PKGS)
    replay.play(30, (task := deploy(replay, task), site(*accepted)))
    replay.accept()
    replay.play(200, (task, site(*accepted)))
    replay.play(120, (deploy(replay, task), site(*accepted, (BOUNCED, 50, VIDEO))))
    assert replay.heard == ["firing"] * 2


@pytest.mark.parametrize("between", [0, 100])
def test_accept_just_after_a_restart_keeps_the_other_sources(replay, between):
    replay.play(
        100, (task := deploy(replay), site((FAST, 10, ISO), (FAST, 10, PKGS), (FAST, 10, VIDEO)))
    )
    replay.play(
        30,
        (
            task := deploy(replay, task),
            site((BOUNCED, 10, ISO), (FAST, 10, PKGS), (FAST, 10, VIDEO)),
        ),
    )
    replay.restart()
    replay.accept()
    replay.play(between, (task, site((BOUNCED, 10, ISO), (FAST, 10, PKGS))))
    replay.play(
        120,
        (deploy(replay, task), site((BOUNCED, 10, ISO), (FAST, 10, PKGS), (BOUNCED, 10, VIDEO))),
    )
    assert replay.heard == ["firing"] * 2


def test_a_restart_does_not_resolve_what_nobody_has_asked_for(replay):
    replay.play(70, (task := deploy(replay), site((FAST, 10, ISO), (FAST, 10, PKGS))))
    replay.play(20, (task, site((FAST, 10, ISO), (BOUNCED, 10, PKGS))))
    replay.restart()
    replay.play(60, (task, site((FAST, 10, ISO))))
    assert replay.heard == ["firing"]


def test_an_alert_does_not_recover_just_as_its_copying_resumes(replay):
    half = site((FAST, 10, ISO), (FAST, 5, PKGS), (BOUNCED, 5, PKGS))
    replay.play(70, (task := deploy(replay), site((FAST, 10, ISO), (FAST, 10, PKGS))))
    replay.play(20, (task, half))
    replay.play(120, (task, site((FAST, 10, ISO))))
    replay.play(30, (task, half))
    assert replay.heard == ["firing"]


def test_a_deployment_is_blamed_for_a_source_first_asked_for_late(replay):
    replay.play(100, (task := deploy(replay), site((FAST, 10, ISO), (FAST, 10, PKGS))))
    replay.play(620, (task := deploy(replay, task, binary="2"), site((FAST, 10, ISO))))
    replay.play(30, (task, site((FAST, 10, ISO), (BOUNCED, 10, PKGS))))
    [alert] = replay.alerts.open_alerts()
    assert "with no deployment" not in alert.summary


def test_accept_after_folders_were_hidden_keeps_no_name(replay):
    bad = site((BOUNCED, 10, ISO), (FAST, 10, PKGS))
    replay.play(70, (task := deploy(replay), site((FAST, 10, ISO), (FAST, 10, PKGS))))
    replay.play(20, (task, bad))
    replay.accounting.naming.hide_with(b"key")
    replay.detector.rename_sources(replay.accounting.naming.hide_path)
    replay.play(30, (task, bad))
    replay.accept()
    assert not any("srv" in g.path for b in replay.detector.baselines for g in b.sources)


def test_a_second_source_that_regresses_under_an_open_alert_is_named_before_accept(replay):
    replay.play(70, (task := deploy(replay), site((FAST, 10, ISO), (FAST, 50, PKGS))))
    replay.play(125, (task, site((BOUNCED, 10, ISO), (FAST, 50, PKGS))))
    replay.play(8, (task, site((BOUNCED, 10, ISO), (BOUNCED, 50, PKGS))))
    [alert] = replay.accept()
    accepted = {g.ending for b in replay.detector.baselines for g in b.sources if g.accepted}
    assert accepted == {e for source in alert.evidence.sources for e in source.endings}
