"""A service's baselines, in plain sentences."""

from collections.abc import Iterator

from fastpath.base.quantities import size
from fastpath.monitor.accounting.source_names import listing
from fastpath.monitor.accounting.source_table import pooled
from fastpath.monitor.baselines.last_good import usual_ratio
from fastpath.monitor.baselines.model import TrafficModel
from fastpath.monitor.baselines.releases import describe_import
from fastpath.monitor.records import Baseline, Copier, ServiceDetail, SourceShare

_HOW = {
    "bounced": "a bounce",
    "rebuffered": "a second buffer, as for gzip or TLS",
    "estimated": "what looks like a second buffer",
    "memory": "writes from memory",
}


def sentences(detail: ServiceDetail) -> list[str]:
    name = detail.summary.service.name
    if not detail.baselines:
        return [f"{name} has no baseline yet. It gets one after a few seconds of traffic."]
    baselines = sorted(detail.baselines, key=lambda baseline: -baseline.rate.relayed)
    return [line for each in baselines for line in ("", *_describe(name, each, detail))][1:]


def _describe(name: str, baseline: Baseline, detail: ServiceDetail) -> Iterator[str]:
    place = f" on port {baseline.port}" if baseline.port else ""
    place = " on its short-lived ports" if baseline.pooled else place
    route = baseline.route.replace("_", "-")
    sampled = [group for group in baseline.sources if group.ending is not None]
    # Mapped files are among the sources, though outside the ratio.
    fast = pooled(sampled).ratio if sampled else usual_ratio(baseline)
    yield f"{name}'s {route} traffic{place} is {fast:.0%} fast."
    for source in listing(sampled, baseline.port):
        yield f"  {_expectation(source)}"
    if not sampled:
        yield "  Its sources are not known yet, so only its totals and copiers are held."
    if copiers := [c for c in TrafficModel(baseline).stored().copiers or () if c.route]:
        yield f"  It is known to copy by {'; '.join(map(_copier, copiers))}."
    if baseline.cpu_ms_per_gib:
        yield f"  It takes {baseline.cpu_ms_per_gib:,.0f} CPU ms per GiB."
    yield f"  {_origin(baseline, detail)}"


def _expectation(source: SourceShare) -> str:
    subject = f"{source.describe()},"
    subject = subject if source.kind == "file" else f"Traffic {subject}"
    if source.travels == "fast":
        return f"{subject} is fast, and must stay so."
    if source.travels == "copied":
        return f"{subject} is copied."
    return f"{subject} goes both ways, and is {source.ratio:.0%} fast."


def _copier(copier: Copier) -> str:
    chunk = f" through {size(copier.chunk_bytes)} or a little more" if copier.chunk_bytes else ""
    return _HOW[copier.how] + chunk


def _origin(baseline: Baseline, detail: ServiceDetail) -> str:
    if baseline.inherited_from:
        return (
            f"That is what {baseline.inherited_from} did, before this program took over its port."
        )
    if baseline.imported_from:
        undo = " It was accepted; `fastpath accept --undo` undoes it." if baseline.accepted else ""
        return f"That is {describe_import(baseline)}.{undo}"
    last = next((d for d in detail.deployments if d.id == baseline.deployment_id), None)
    which = f"deployment {baseline.deployment_id.rpartition('-')[2]}"
    which += f" ({last.version})" if last and last.version else ""
    if baseline.accepted:
        return (
            f"That was accepted; `fastpath accept --undo` undoes it. It was last seen in {which}."
        )
    return f"The last good one is {which}."
