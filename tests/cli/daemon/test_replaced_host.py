"""A host is replaced while a bad release rolls out. Each service's baseline comes another way."""

import contextlib
import json
import shutil
import signal
from types import SimpleNamespace

import pytest
from msgspec import structs

from fastpath.cli.commands.check import good_run
from fastpath.monitor.sharing import files
from tests.support.commands import fastpath
from tests.support.daemon import Daemon
from tests.support.programs import MIB, ROOT, wait_for
from tests.support.traffic import Copier, Load, make_file

pytestmark = [pytest.mark.kernel, pytest.mark.xdist_group("replaced"), pytest.mark.timeout(400)]

ORIGINS = {
    "stored": "the shared store",
    "shipped": "baselines.d/shipped.json",
    "imported": "an imported file",
}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replaced")
    store, shipped = folder / "store", folder / "baselines.d"
    store.mkdir()
    shipped.mkdir()
    file = make_file(folder / "file", MIB)
    with Daemon(folder, f"--baseline-store=file://{store}") as daemon, contextlib.ExitStack() as on:
        services = {n: Copier(daemon.spawn, folder, n, "-file", file) for n in (*ORIGINS, "good")}
        with contextlib.ExitStack() as loads:
            for name, service in services.items():
                loads.enter_context(Load(service.deploy("raw")))
                daemon.wait_for_baseline(name)
                daemon.client.mark(name, "1.0")
            exports = {name: exported(daemon, name) for name in services}
            assert "The shared store has its baselines" in fastpath(daemon, "retire")
        for service in services.values():
            service.stop()
        daemon.stop()
        shutil.rmtree(daemon.state_dir)
        for path in store.glob("*.json"):
            if program_of(path) in ("shipped", "imported"):
                path.unlink()
        (shipped / "shipped.json").write_text(exports["shipped"])
        (shipped / "torn.json").write_text(exports["shipped"][:100])
        daemon.start()
        told = fastpath(daemon, "baseline", "import", "-", input=exports["imported"])
        assert "has not run here yet" in told
        for name, service in services.items():
            on.enter_context(Load(service.deploy("raw" if name == "good" else "wrapped")))
        yield SimpleNamespace(daemon=daemon, exports=exports, store=store, shipped=shipped)


def program_of(document):
    return json.loads(document.read_text())["services"][0]["program"]


def exported(daemon, name):
    def has_all():
        text = daemon.client.export_baseline(name)
        return '"moved":"fast"' in text and '"version":"1.0"' in text

    wait_for(has_all, "the good stacks and the version", 90, 0.5)
    return fastpath(daemon, "baseline", "export", name)


def test_a_document_names_nothing_of_its_host(host):
    for word in "uid", "pid", "service_id", "deployment_id", host.daemon.client.status().host:
        assert f'"{word}"' not in host.exports["stored"]


@pytest.mark.parametrize("name", ORIGINS)
def test_the_first_deployment_alerts_with_its_culprit_by_comparison(host, name):
    daemon, words = host.daemon, f"the baseline from {ORIGINS[name]}"
    assert words in daemon.wait_for_alert(name)["annotations"]["summary"]
    culprit = wait_for(lambda: daemon.client.alerts(service=name)[0].evidence.culprit, "a culprit")
    assert (culprit.wrapper, culprit.found_by) == ("main.(*countingReader).Read", "comparison")
    assert words in fastpath(daemon, "verify", name, status=1)
    assert f"{words}, last good in 1.0" in fastpath(daemon, "baseline", "show", name)


def test_check_reads_an_export_and_saves_the_same_kind_of_document(host, tmp_path):
    (tmp_path / "export.json").write_text(host.exports["stored"])
    [run] = good_run.load(tmp_path / "export.json")
    assert (run.program, run.ratio, bool(run.fast_stacks)) == ("stored", 1.0, True)
    good_run.save(tmp_path / "run.json", [structs.replace(run, pids=[4242])], None)
    [entry] = files.read(tmp_path / "run.json")
    assert [(outlet.ratio, bool(outlet.stacks)) for outlet in entry.outlets] == [(1.0, True)]
    assert good_run.load(tmp_path / "run.json") == [run]


def test_verify_passes_a_good_first_deployment(host):
    assert "from the shared store" in fastpath(host.daemon, "verify", "good", "--wait=2m")


def test_a_torn_file_is_named_until_a_reload_finds_it_mended(host):
    daemon = host.daemon
    assert "torn.json is no baseline" in fastpath(daemon, "status")
    shutil.copy(ROOT / "tests/promises/release_2/saved_run.json", host.shipped / "torn.json")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "torn.json" not in str(daemon.client.status().warnings), "the reload")


def test_a_reset_learns_anew_and_an_import_brings_the_old_baseline_back(host):
    daemon = host.daemon
    assert "on every host" in fastpath(daemon, "baseline", "reset", "imported")
    daemon.wait_for_alert("imported", "resolved")
    daemon.wait_for_baseline("imported", fast=False)
    fastpath(daemon, "baseline", "import", "-", input=host.exports["imported"])
    wait_for(lambda: len(daemon.alerts("imported", "firing")) == 2, "another alert", 60)


def test_a_forgotten_service_that_still_runs_comes_back_as_a_new_one(host):
    daemon = host.daemon

    def published():
        return [path for path in host.store.glob("*.json") if program_of(path) == "shipped"]

    # It would find its baseline there again. A host publishes once, so wait for that.
    wait_for(published, "its baseline to reach the store", 90, 0.5)[0].unlink()
    assert "Remove baselines.d/shipped.json" in fastpath(daemon, "forget", "shipped")
    assert daemon.wait_for_alert("shipped", "resolved")["annotations"]["resolution"] == "gone"
    daemon.wait_for_baseline("shipped", fast=False)
    detail = daemon.client.service("shipped")
    assert (detail.alerts, len(detail.deployments)) == ([], 1)


def test_a_dead_store_shows_and_retiring_still_resolves_every_alert(host):
    daemon = host.daemon
    host.store.rename(host.store.with_name("away"))
    assert "lacks this host's news" in fastpath(daemon, "retire", "--timeout=3s", status=1)
    assert daemon.wait_for_alert("stored", "resolved")["annotations"]["resolution"] == "gone"
    assert daemon.metric("baseline_store_failing").endswith(" 1.0")
    assert "baselines are not shared: cannot read" in fastpath(daemon, "status")
    assert "may not hear of that" in fastpath(daemon, "baseline", "reset", "good")
    daemon.wait_for_readings(5)
    assert [alert for alert in daemon.client.alerts() if alert.status == "firing"] == []
