"""What a release stored opens whole. record_state.py says what each folder holds."""

import json
import sqlite3
import tarfile
import time
import urllib.request
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from fastpath.monitor.store.database import Store
from tests.promises.record_state import check
from tests.promises.surface import paths
from tests.support.daemon import Daemon
from tests.support.programs import MIB, wait_for
from tests.support.receiver import Receiver
from tests.support.traffic import Copier, Load, make_file

RELEASES = sorted(Path(__file__).parent.glob("release_*"))
DEADLINES = {"marks": "$.expires_at", "silences": "$.ends_at"}


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path):
    with tarfile.open(request.param / "state.tar.xz") as archive:
        archive.extractall(tmp_path)
    facts = {"silences": {"silences": []}} | json.loads((request.param / "facts.json").read_text())
    return SimpleNamespace(config=(request.param / "fastpath.toml").read_text(), **facts)


def postpone_deadlines(database):
    """The recording's mark and silence ran out long ago, and a daemon would forget them."""
    with closing(sqlite3.connect(database)) as connection, connection:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        for table in DEADLINES.keys() & tables:
            change = f"UPDATE {table} SET body = CAST(json_set(CAST(body AS TEXT), ?, ?) AS BLOB)"
            connection.execute(change, (DEADLINES[table], time.time() + 3600))


def kept(old, new):
    """Whether `new` holds all that `old` did."""
    if isinstance(old, dict):
        return all(key in new and kept(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(kept, old, new))
    return old == new


def gist(baseline):
    """Not its ratio, which is worked out anew from these when the measure changes."""
    return baseline["port"], baseline["rate"]["fast"], baseline["accepted"]


@pytest.mark.kernel
def test_the_history_is_whole(release, tmp_path):
    recorded = sum(point["bytes"]["fast"] for point in release.history["points"])
    with closing(Store(tmp_path / "state", 500 * MIB)) as store:
        for seconds in 600, 86400:
            points = store.history(None, seconds, release.history["end"] + 5).points
            assert 1.1 * recorded > sum(point.bytes.fast for point in points) >= recorded > 0
        assert store.notices == []


def test_there_is_a_backup_to_go_back_to(release, tmp_path):
    Store(tmp_path / "state", 500 * MIB).close()
    assert sorted(path.stem for path in tmp_path.glob("state/*.backup-v*")) == [
        "fastpath.db",
        "history.db",
    ]


@pytest.mark.kernel
def test_a_daemon_carries_on_from_it(release, tmp_path):
    token = (tmp_path / "state" / "admin.token").read_text().strip()
    postpone_deadlines(tmp_path / "state" / "fastpath.db")
    with (
        Receiver() as hook,
        Daemon(tmp_path, config=release.config.replace(release.url, hook.url)) as daemon,
    ):
        for name, old in release.services.items():
            new = daemon.get(f"/api/v1/services/{name}")
            for key in "id", "pending_version", "deployments", "alerts":
                assert kept(old[key], new[key]), (name, key)
            assert list(map(gist, new["baselines"])) == list(map(gist, old["baselines"]))
        assert [(s.id, s.service, s.reason, s.held) for s in daemon.client.silences()] == [
            (s["id"], s["service"], s["reason"], s["held"]) for s in release.silences["silences"]
        ]

        def told(name):
            return [alert for alert in hook.alerts() if alert["labels"]["service_name"] == name]

        # It is sent once the service shows that it has not been rolled back meanwhile.
        file = make_file(tmp_path / "file")
        with Load(Copier(daemon.spawn, tmp_path, "waiting", "-file", file).deploy("wrapped")):
            [waiting] = wait_for(lambda: told("waiting"), "the undelivered alert")
        assert waiting["annotations"]["alert_id"] == release.services["waiting"]["alerts"][0]["id"]

        # The stored token still works, and the stored acceptance can still be undone.
        undo = urllib.request.Request(
            f"{daemon.url}/api/v1/services/accepted/accept",
            method="DELETE",
            headers={"Authorization": f"Bearer {token}"},
        )
        urllib.request.urlopen(undo, timeout=20).close()
        assert [b.ratio for b in daemon.client.service("accepted").baselines] == [1.0]

        service = Copier(daemon.spawn, tmp_path, "steady", "-file", file)
        with Load(service.deploy("wrapped")):
            alert = wait_for(lambda: told("steady"), "an alert from the old baseline")[0]
        assert alert["labels"]["service_id"] == release.services["steady"]["id"]
        assert (alert["labels"]["team"], alert["annotations"]["version"]) == ("storage", "2.0")
        assert alert["evidence"]["ratio_before"] == 1
        assert not told("silenced")
        assert set(paths(release.webhook)) <= set(paths(hook.bodies[-1]))


@pytest.mark.kernel
@pytest.mark.parametrize("folder", RELEASES[1:], ids=lambda folder: folder.name)
def test_a_saved_run_is_still_a_baseline(folder, tmp_path):
    baseline = "--min-ratio=0", "--baseline", folder / "saved_run.json"
    assert check(tmp_path, "raw", *baseline).returncode == 0
    result = json.loads(check(tmp_path, "wrapped", *baseline).stdout)
    assert result["failing"] == ["copier"]
    assert "countingReader" in result["programs"][0]["diagnosis"]["culprit"]["wrapper"]
