"""From ticks to a ranking of fixes, on readings that are made up."""

import random

import msgspec
import pytest

from fastpath.cli.output import savings
from fastpath.monitor.accounting.accountant import Accountant, flows_of
from fastpath.monitor.accounting.costs import MAX_KEYS, MAX_PERIODS
from fastpath.monitor.diagnosis.cost import cores_saved
from fastpath.monitor.diagnosis.savings import saving
from fastpath.monitor.inventory.deployments import LiveDeployment
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.records import Cost, Deployment, Service, Tls
from fastpath.monitor.views import fixes
from fastpath.probes.abi import Kind, Path
from fastpath.probes.readings import Activity, SourceSample, Tally
from tests.support.synthetic import TASK

MIB, TICK = 1 << 20, 0.01


def tally(path, mib, folder, port=80, read=0, **ticks):
    sample = [SourceSample((folder,), ".x", weight=1)]
    moved = Tally(path, Kind.FILE, Kind.SOCKET, port, False, mib * MIB, mib, read=read * MIB)
    return msgspec.structs.replace(moved, sources=sample, ticked=sample, **ticks)


ZIPPED = tally(Path.REBUFFERED, 1, "docs", read=4, working=50)
BOUNCED = tally(Path.BOUNCED, 100, "films", port=81, sending=10)


class Site:
    def __init__(self):
        record = Service(id="s", name="site", uid=0, first_seen=0, last_seen=0)
        self.service, self.now = LiveService(record), 1000.0

    def deploy(self):
        for old in self.service.deployments:
            old.record.live = False
        number = len(self.service.deployments) + 1
        times = {"started_at": self.now, "last_seen": self.now}
        record = Deployment(id=f"d{number}", service_id="s", number=number, **times)
        self.service.deployments.append(LiveDeployment(record, self.now))
        return self

    def serve(self, seconds, *tallies, cpu=1.0, tick=TICK, ticks=(0, 0, 0, 0), ticked=None):
        deployment = self.service.current
        for _ in range(seconds):
            self.now += 1
            activity = Activity(TASK, cpu_seconds=cpu, tallies=list(tallies), tick_seconds=tick)
            activity.ticks = ticks
            activity.read_bytes = sum(t.read or t.bytes for t in tallies if t.path != Path.FAST)
            outputs = Accountant().sort(activity)
            self.service.note_traffic(deployment, flows_of(outputs), self.now)
            deployment.costs.note_cpu(cpu, ticked or cpu, tick, self.now - 1, self.now)
            deployment.costs.add(outputs)
            deployment.sources.add(outputs)
        return outputs

    def ranked(self, seconds=86400):
        span = fixes.Span(self.now - seconds, self.now, seconds)
        return fixes.sorted_out(fixes.diagnosed(fixes.candidates(self.service, span), span))


@pytest.fixture
def site():
    return Site().deploy()


def test_ticks_rank_copies_and_give_a_port_that_shares_a_process_its_cost(site):
    outputs = site.serve(30, ZIPPED, BOUNCED)
    to_do, _, _ = site.ranked()
    assert [fix.what for fix in to_do] == [
        "site shrinks /docs/** (.x) to 25% on port 80",
        "site copies /films/** (.x) on port 81",
    ]
    assert [fix.saves_cores for fix in to_do] == pytest.approx([0.5, 0.04], rel=0.03)
    assert sum(usage.cpu_seconds for usage in flows_of(outputs).values()) == pytest.approx(1)
    [(copier, rate)] = next(iter(outputs[True, 81].sources.values())).copies.items()
    assert cores_saved(site.service.current, {81}, {copier: rate}) == pytest.approx(0.04, rel=0.03)


@pytest.mark.parametrize("ticked", [0.6, 1.0, 1.25])
def test_a_clock_that_misses_or_favours_a_service_predicts_the_same(site, ticked):
    zipped = msgspec.structs.replace(ZIPPED, working=round(40 * ticked))
    outputs = site.serve(30, zipped, ticked=ticked)
    [fix], _, _ = site.ranked()
    assert (fix.saves_share, fix.saves_cores) == pytest.approx((0.4, 0.4))
    [(copier, rate)] = next(iter(outputs[True, 80].sources.values())).copies.items()
    assert cores_saved(site.service.current, {80}, {copier: rate}) == pytest.approx(0.4)


def test_a_relay_saves_as_much_of_its_reads_as_of_its_writes():
    writes = Cost(sending=0.3, calling=0.1)
    both = msgspec.structs.replace(writes, reading=0.4)
    saved = [saving(cost, "socket_to_socket", "bounced", TICK).likely for cost in (writes, both)]
    assert saved == pytest.approx([0.22, 0.44])


def test_the_smaller_the_writes_the_more_of_their_time_a_fix_saves():
    shares = []
    for kib in 4, 32, 1024:
        site = Site().deploy()
        site.serve(30, msgspec.structs.replace(BOUNCED, calls=100 * 1024 // kib), cpu=0.1)
        shares.append(site.ranked()[0][0].saves_share)
    # As write and sendfile compare on a TCP socket.
    assert shares == pytest.approx([0.86, 0.59, 0.39], abs=0.03)


@pytest.mark.parametrize(("small", "share"), [(False, 0.2), (True, 0)])
def test_the_read_of_a_small_file_is_no_saving(site, small, share):
    icons = tally(Path.BOUNCED, 10, "icons", small=small, chunk=3072)
    site.serve(30, icons, ticks=(20, 0, 0, 0))
    [fix], _, _ = site.ranked()
    assert fix.saves_share == pytest.approx(share)
    assert fix.saves_share_range.high > 0.05


def test_a_long_path_keeps_the_columns_under_their_headings(site):
    site.serve(30, ZIPPED, tally(Path.BOUNCED, 100, "films" * 12, port=81, sending=10))
    to_do, _, _ = site.ranked()
    for fix in to_do:
        fix.advice = ["Mend it."]
    lines = "\n".join(savings.text(savings.TO_DO, to_do)).splitlines()
    assert [line.index("Mend") for line in lines if "Mend" in line] == [lines[0].index("FIX")] * 2


def test_without_a_clock_the_saving_is_unknown_and_bytes_decide(site):
    site.serve(5, ZIPPED, BOUNCED, tick=None)
    to_do, _, _ = site.ranked()
    assert [(fix.port, fix.saves_cores, fix.saves_share_range) for fix in to_do] == [
        (81, None, None),
        (80, None, None),
    ]
    assert to_do[0].sources[0].name == "/films/**"


@pytest.mark.parametrize("tick", [TICK, None])
@pytest.mark.parametrize("restarted", [False, True])
def test_a_fix_on_which_no_tick_fell_names_only_its_own_sources(site, tick, restarted):
    site.serve(5, ZIPPED, tally(Path.BOUNCED, 9, "films"), tick=tick)
    if restarted:
        stored = msgspec.json.encode(site.service.current.snapshot())
        site.service.deployments = [LiveDeployment(msgspec.json.decode(stored, type=Deployment), 0)]

    def sources():
        return {f.method: [(s.name, s.share) for s in f.sources] for f in site.ranked()[0]}

    assert sources() == {"rebuffered": [("/docs/**", 1)], "bounced": [("/films/**", 1)]}
    site.serve(1, tally(Path.BOUNCED, 9, "songs", sending=10))
    assert sources()["bounced"] == [("/songs/**", 1)]


def test_a_deployment_that_was_stored_without_costs_keeps_its_fix(site):
    site.serve(5, BOUNCED)
    record = msgspec.structs.replace(site.service.current.snapshot(), costs=None)
    site.service.deployments = [LiveDeployment(record, 0)]
    [fix], _, _ = site.ranked()
    assert (fix.copied_weight, fix.saves_cores) == (500 * MIB, None)


def test_encryption_is_no_saving_and_hides_no_compression(site):
    site.serve(30, ZIPPED, tally(Path.REBUFFERED, 100, "films", port=443, read=100, working=9))
    site.service.current.tls |= dict.fromkeys([80, 443], Tls(mode="user"))
    to_do, unavoidable, _ = site.ranked()
    first, *rest = [*to_do, *unavoidable]
    assert (first.port, first.diagnosis.tls) == (80, None)
    assert first.saves_share == pytest.approx(0.5, abs=0.01)
    assert [(fix.saves_cores, "encrypts" in fix.what) for fix in rest] == [(0, True)]  # both ports


def test_a_fix_is_credited_for_as_much_traffic_and_comes_back_with_its_fault(site):
    site.serve(30, BOUNCED, cpu=0.2)
    site.deploy().serve(30, tally(Path.FAST, 200, "films", port=81), cpu=0.1)
    to_do, _, [fixed] = site.ranked()
    assert (to_do, fixed.fixed_in, fixed.saves_share) == ([], 2, pytest.approx(0.75))
    site.deploy().serve(30, BOUNCED, cpu=0.2)
    [again], _, fixed = site.ranked()
    assert (again.deployment, again.saves_cores, fixed) == (3, pytest.approx(0.04, rel=0.03), [])


def test_a_restart_that_has_served_nothing_has_fixed_nothing(site):
    site.serve(30, BOUNCED)
    site.deploy().serve(30)
    to_do, _, fixed = site.ranked()
    assert (len(to_do), fixed) == (1, [])


def test_a_long_life_is_bounded_loses_nothing_and_still_tells_its_last_minutes(site):
    ports, total = random.Random(1), 0
    site.serve(3000, ZIPPED)
    for _ in range(200):
        site.serve(1, tally(Path.BOUNCED, 1, "films", port=ports.randrange(1000, 9000), sending=1))
        total += MIB
    stored = site.service.current.snapshot().costs
    costs = [each for period in stored.periods for each in period.costs]
    assert len(stored.periods) <= MAX_PERIODS
    assert len({each.key for each in costs}) <= MAX_KEYS + 1
    assert sum(each.cost.weight for each in costs if each.key.method == "bounced") == total
    assert site.ranked()[0][0].port == 80
    assert 80 not in {fix.port for fix in site.ranked(60)[0]}
