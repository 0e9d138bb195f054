"""Several replayed hosts around one folder."""

import contextlib

import pytest
from msgspec import structs

from fastpath.monitor.baselines import portable
from fastpath.monitor.config.settings import Settings
from fastpath.monitor.records import Bytes, Flow
from fastpath.monitor.sharing import files
from fastpath.monitor.sharing.adoption import Adoption
from fastpath.monitor.sharing.files import Files
from fastpath.monitor.sharing.sharer import Sharer
from fastpath.probes.abi import Path
from fastpath.probes.readings import StartFile
from tests.support.programs import ROOT, wait_for
from tests.support.replay import Replay
from tests.support.synthetic import IDENTITY, TASK, second, tally, traffic

GOOD, BAD = traffic(fast=50), traffic(bounced=50)
PAGES = tally(Path.REBUFFERED, 10, "/srv/pages/a.html")
MIXED = second(tally(Path.FAST, 40), tally(Path.FAST, 10, "/srv/logos/a.gif"), PAGES)
PARTLY_BAD = second(tally(Path.FAST, 40), tally(Path.BOUNCED, 10, "/srv/logos/a.gif"), PAGES)
NEW_COPIER = second(tally(Path.FAST, 40), tally(Path.BOUNCED, 10, "/srv/new/a.png"), PAGES)


class Host(Replay):
    """The store answers between two readings, and all hosts share one clock."""

    def __init__(self, fleet, number, **settings):
        super().__init__(Settings(baseline_store=f"file://{fleet.folder}", **settings))
        self.fleet, self.now, self.task, self.uid = fleet, fleet.now, None, 1000 + number
        if self.settings.hide_folders:
            self.accounting.naming.hide_with(bytes([number]) * 32)
        adoption = Adoption(self.detector, self.alerts, self.accounting.naming)
        self.sharer = Sharer(self.inventory.services, adoption)
        self.sharer.reconfigure(self.settings)

    def before_judging(self, step):
        self.events += [(self.now, a.name, a.resolution) for a in self.sharer.apply(step)]
        self.settle()

    def settle(self):
        def is_settled():
            status = self.sharer.status()
            return not (status and status.waiting and self.fleet.folder.exists())

        wait_for(is_settled, "the store", 30, 0.001)

    def deploy(self, version, stream):
        if self.task:
            self.stop(self.task)
        who = {"service_id": f"id{self.uid}", "uid": self.uid, "binary": str(version)}
        self.task, self.stream = self.start(TASK, IDENTITY, **who), stream
        self.fleet.play(1)
        self.service.deployments[-1].record.version = version
        return self

    def decide(self, undo=False):
        if undo:
            self.alerts.undo_acceptance(self.service, None, self.now + self.skew)
        else:
            self.accept()
        self.sharer.publish(self.service)
        self.settle()


class Fleet(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.hosts, self.now = folder, [], 1000.0

    def host(self, version, stream, **settings):
        self.hosts.append(host := Host(self, len(self.hosts), **settings))
        self.callback(host.sharer.close)
        return host.deploy(version, stream)

    def play(self, seconds):
        for _ in range(seconds):
            self.now += 1
            for host in self.hosts:
                host.play(1, (host.task, host.stream))

    @contextlib.contextmanager
    def outage(self):
        away = self.folder.rename(self.folder.with_name("away"))
        yield
        away.rename(self.folder)

    @property
    def stored(self):
        return b"".join(path.read_bytes() for path in self.folder.glob("*.json"))


@pytest.fixture
def fleet(tmp_path):
    (tmp_path / "store").mkdir()
    with Fleet(tmp_path / "store") as fleet:
        yield fleet


@pytest.mark.parametrize("hide_folders", [False, True])
@pytest.mark.parametrize("bad", [BAD, traffic(large=50), PARTLY_BAD])
def test_a_new_host_alerts_on_its_first_deployment(fleet, bad, hide_folders):
    fleet.host("1.0", MIXED, hide_folders=hide_folders)
    fleet.play(35)
    assert b"1.0" in fleet.stored
    assert (b"logos" in fleet.stored) != hide_folders
    healthy = fleet.host("1.0", MIXED, hide_folders=hide_folders)
    host = fleet.host("1.1", bad, hide_folders=hide_folders)
    fleet.play(4 if bad is BAD else 20)
    assert (host.heard, healthy.heard) == (["firing"], [])
    assert healthy.detector.health_of(healthy.service.current) != "suspect"
    summary = host.alerts.open_alerts()[0].summary
    assert "first deployment on this host (1.1)" in summary
    assert "the baseline from the shared store" in summary
    assert "Last good: 1.0" in summary


@pytest.mark.parametrize("bad", [BAD, PARTLY_BAD, NEW_COPIER, traffic(bounced=50, port=82)])
def test_a_host_that_learned_the_bad_release_in_an_outage_alerts_and_lowers_nothing(fleet, bad):
    fleet.host("1.0", MIXED)
    fleet.play(90)
    before = fleet.stored
    with fleet.outage():
        host = fleet.host("1.1", bad)
        fleet.play(90)
        assert list(host.detector.baselines)
        assert host.heard == []
    fleet.play(40)
    assert host.heard == ["firing"]
    assert b"bounced" not in fleet.stored.replace(b'"bounced":0', b"")
    assert fleet.stored.count(b'"version":"1.0"') == before.count(b'"version":"1.0"') == 1


@pytest.mark.parametrize("is_first", [False, True])
def test_a_good_host_that_started_in_an_outage_adds_what_it_sees(fleet, is_first):
    if not is_first:
        fleet.host("1.0", GOOD)
        fleet.play(40)
    with fleet.outage():
        host = fleet.host("1.1", second(tally(Path.FAST, 40), tally(Path.FAST, 10, "/srv/a.gif")))
        fleet.play(90)
    fleet.play(60)
    assert host.heard == []
    assert b".gif" in fleet.stored


def test_hosts_that_get_a_store_later_keep_what_each_has_learned(fleet):
    hosts = [fleet.host("1.0", stream) for stream in (MIXED, NEW_COPIER)]
    for host in hosts:
        host.sharer.reconfigure(Settings())
    fleet.play(90)
    for host in hosts:
        host.sharer.reconfigure(host.settings)
        fleet.play(40)
    assert [host.heard for host in hosts] == [[], []]
    assert b".png" in fleet.stored


def test_files_on_a_new_host_are_no_change_since_a_release_on_another(fleet):
    fleet.host("1.0", GOOD)
    fleet.play(40)
    host = fleet.host("1.1", BAD)
    written = fleet.now + host.skew - 5
    settings = StartFile(("etc",), "app.conf", written, fleet.now - 1, follows_old=True)
    host.stream = [structs.replace(BAD[0], start_files=(settings,))]
    fleet.play(10)
    assert host.alerts.open_alerts()[0].evidence.what_changed.files == []


def test_steady_hosts_stop_writing_and_seldom_read(fleet):
    hosts = [fleet.host("1.0", stream) for stream in (GOOD, MIXED)]
    fleet.play(120)
    before = [host.sharer.status() for host in hosts]
    fleet.play(900)
    for host, then in zip(hosts, before, strict=True):
        now = host.sharer.status()
        assert now.writes == then.writes <= 3
        assert now.reads - then.reads <= 4
        assert host.heard == []


def test_an_acceptance_holds_for_all_and_so_does_its_undoing(fleet):
    old = fleet.host("1.0", GOOD)
    fleet.play(70)
    canary, peer = fleet.host("1.1", BAD), fleet.host("1.1", BAD)
    fleet.play(10)
    canary.decide()
    fleet.play(30)
    assert peer.heard == ["firing", "accepted"]
    straggler = fleet.host("1.0", GOOD)
    fleet.play(400)  # the old release runs on, and is no fix
    late = fleet.host("1.1", BAD)
    old.deploy("1.1", BAD)
    fleet.play(30)
    assert (old.heard, late.heard, peer.heard) == ([], [], ["firing", "accepted"])
    late.decide(undo=True)
    fleet.play(45)
    assert [host.heard[-1] for host in (old, canary, peer, late)] == ["firing"] * 4
    assert straggler.heard == []


def test_a_fix_ends_an_acceptance_and_pages_no_host_that_awaits_it(fleet):
    host = fleet.host("1.0", GOOD)
    fleet.play(40)
    host.deploy("1.1", BAD)
    waiting = fleet.host("1.1", BAD)
    fleet.play(10)
    host.decide()
    fleet.play(40)
    host.deploy("1.2", GOOD)
    fleet.play(400)
    assert waiting.heard == ["firing", "accepted"]
    waiting.deploy("1.3", BAD)
    fleet.play(5)
    assert waiting.heard == ["firing", "accepted", "firing"]


def test_a_reset_reaches_every_host(fleet):
    first = fleet.host("1.0", GOOD)
    fleet.play(40)
    first.deploy("1.1", BAD)
    other = fleet.host("1.1", BAD)
    fleet.play(10)
    first.sharer.adoption.reset(first.service, first.now + first.skew, first.now + first.skew)
    first.sharer.publish(first.service)
    fleet.play(60)
    assert other.heard == ["firing", "accepted"]
    assert not first.alerts.open_alerts()
    assert [baseline.ratio for baseline in other.detector.baselines] == [0]


def test_a_version_that_is_marked_late_is_published(fleet):
    host = fleet.host(None, GOOD)
    fleet.play(90)
    host.service.current.record.version = "1.0"
    fleet.play(11)
    assert b'"version":"1.0"' in fleet.stored


def test_a_reload_does_not_undo_a_reset(fleet):
    good = fleet.host("1.0", GOOD)
    fleet.play(10)
    exported = good.sharer.adoption.export(good.service, hide_folders=False)
    fleet.hosts.remove(good)
    host = fleet.host("1.1", BAD)
    host.sharer.take_files(Files([("baselines.d/app.json", exported)]))
    fleet.play(10)
    assert host.heard == ["firing"]
    host.sharer.adoption.reset(host.service, host.now + host.skew, host.now + host.skew)
    host.sharer.take_files(Files([("baselines.d/app.json", exported)]))
    fleet.play(30)
    assert host.heard == ["firing"]
    assert not host.alerts.open_alerts()


def test_a_run_that_an_earlier_release_saved_is_a_baseline():
    entries = files.read(ROOT / "tests/promises/release_2/saved_run.json")
    assert [outlet.ratio for entry in entries for outlet in entry.outlets] == [1.0]


@pytest.mark.parametrize("port", [80, 8080])
def test_a_saved_run_judges_a_first_deployment_on_any_port(fleet, port):
    flow = Flow(route="file_to_socket", port=80, bytes=Bytes(fast=1 << 30), ratio=1.0)
    [saved] = portable.of_runs([portable.Run(program="app", flows=[flow])])
    good = fleet.host("1.0", traffic(fast=50, port=port))
    bad = fleet.host("1.1", traffic(bounced=50, port=port))
    for host in good, bad:
        host.sharer.take_files(Files([("baselines.d/run.json", saved)]))
    fleet.play(5)
    assert (good.heard, bad.heard) == ([], ["firing"])


def test_a_port_that_always_bounced_is_no_regression_on_a_new_host(fleet):
    slow = tally(Path.BOUNCED, 50, "/srv/reports/a.pdf", port=81)
    fleet.host("1.0", second(tally(Path.FAST, 50), slow))
    fleet.play(35)
    quiet, moved = fleet.host("1.0", second(slow)), fleet.host("1.1", traffic(bounced=50, port=82))
    fleet.play(30)
    assert (quiet.heard, moved.heard) == ([], ["firing"])
