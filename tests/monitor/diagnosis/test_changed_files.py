"""Which of the files that a deployment started with are listed, and in what order. Replayed."""

import pytest
from msgspec import json, structs

from fastpath.probes.abi import Path
from fastpath.probes.readings import StartFile
from tests.support.replay import Replay
from tests.support.synthetic import IDENTITY, TASK, second, tally

GOOD, BAD = (second(tally(path, 50, "/srv/www/a.json", 80)) for path in (Path.FAST, Path.BOUNCED))
PACKAGES = "/venv/lib/site-packages"


def regress(ages, replay=None, images=(None, None), **traits):
    """The bad deployment reads these paths, which changed so many seconds before it started."""
    replay = replay or Replay()
    replay.play(100, (task := replay.start(TASK, IDENTITY, container_image=images[0]), GOOD))
    replay.stop(task)
    task, traits = (
        replay.start(TASK, IDENTITY, container_image=images[1]),
        {"follows_old": True} | traits,
    )
    files = []
    for path, age in ages.items():
        _, *folders, name = path.split("/")
        changed_at = replay.now + replay.skew - age
        files.append(StartFile(tuple(folders), name, changed_at, replay.now, **traits))
    replay.play(1, (task, [structs.replace(BAD[0], start_files=tuple(files))]))
    replay.play(10, (task, BAD))
    replay.task = task
    return replay.alerts.open_alerts()[0]


def listed(alert):
    return [file.path for file in alert.evidence.what_changed.files]


def test_settings_come_before_code_and_a_package_is_named_once():
    ages = {f"{PACKAGES}/werkzeug/__pycache__/m{n}.cpython-311.pyc": 3 for n in range(40)}
    ages |= {"/usr/lib/libz.so.1.3": 2, "/etc/app/a.conf": 9, "/etc/app/sites/default": 5}
    alert = regress(ages | {"/app/lib/netty.jar": 4, "/app/Caddyfile": 1})
    assert listed(alert) == [
        *("/etc/app/sites/default", "/etc/app/a.conf", "/usr/lib/libz.so.1.3"),
        *(f"{PACKAGES}/werkzeug/", "/app/lib/netty.jar"),
    ]
    assert "Changed: /etc/app/sites/default; /etc/app/a.conf; " in alert.summary
    assert "; and 3 more." in alert.summary


@pytest.mark.parametrize(
    ("path", "age"),
    [
        ("/etc/app/older.conf", 101),
        ("/etc/app/written-by-itself.conf", -0.5),
        ("/app/__pycache__/compiled_by_the_good_one.cpython-311.pyc", 99),
        ("/etc/app/app.pid", 1),
        ("/var/log/app/current", 1),
        ("/etc/resolv.conf", 1),
        ("/var/lib/samba/msg.lock/8612", 1),
        ("/srv/www/served.json", 1),
        ("/srv/preloaded/index.html", 1),
        ("/srv/preloaded/bundle.js", 1),
    ],
)
def test_what_is_no_change_is_never_kept(path, age):
    alert = regress({path: age})
    assert listed(alert) == []
    assert path.rpartition("/")[2].encode() not in json.encode(alert)


def test_of_what_is_read_while_serving_only_settings_count():
    assert listed(regress({"/app/a.toml": 1, "/up/b.json": 1}, while_serving=True)) == [
        "/app/a.toml"
    ]


def test_the_list_is_left_out_where_everything_is_new():
    many = {f"/etc/app/{n}.conf": 1 for n in range(6)}
    assert len(listed(regress(many))) == 5
    assert listed(regress(many, follows_old=False)) == []
    assert listed(regress({"/etc/a.conf": 1}, follows_old=False)) == ["/etc/a.conf"]
    alert = regress({"/etc/a.conf": 1}, images=("app:1", "app:2"))
    assert listed(alert) == []
    assert "Last good: app:1 (deployment 1)." in alert.summary


def test_hidden_folders_hide_these_names_too():
    replay = Replay()
    replay.accounting.naming.hide_with(b"secret")
    [path] = listed(regress({"/etc/acme/acme.conf": 1}, replay))
    assert path.endswith(".conf")
    assert "acme" not in path


def test_a_name_cannot_break_a_line():
    assert listed(regress({"/etc/a\nb.conf": 1})) == ["/etc/a\\nb.conf"]


def test_the_list_outlives_a_restart_of_the_monitor():
    regress({"/etc/a.conf": 1}, replay := Replay())
    replay.restart()
    replay.play(60, (replay.task, BAD))
    assert listed(replay.alerts.open_alerts()[0]) == ["/etc/a.conf"]
