"""Requests that take a host's knowledge out, put it in or end it. Hold the turn."""

import time

from fastpath.monitor.baselines import document
from fastpath.monitor.baselines.document import Entry
from fastpath.monitor.collector import RETIRED_SECONDS, Collector
from fastpath.monitor.errors import MonitorError
from fastpath.monitor.inventory.services import LiveService
from fastpath.monitor.sharing.files import Imports


def export(collector: Collector, service: LiveService) -> str:
    entry = collector.sharer.adoption.export(service, collector.settings.hide_folders)
    if not entry.outlets:
        raise MonitorError(
            f"{service.record.name} has no baseline yet", "give it a few seconds of traffic."
        )
    return document.encode([entry]).decode()


def keep_import(collector: Collector, text: str) -> list[Entry]:
    """Without the turn, since it writes to the disk."""
    entries = document.decode(text.encode(), "that service's baseline").services
    for entry in entries:
        Imports(collector.settings.state_dir).add(entry)
    return entries


def adopt_import(collector: Collector, entry: Entry) -> str:
    services, ended = collector.sharer.give(entry, Imports.ORIGIN, time.time())
    collector.announce(ended)
    name = (
        f"{entry.program} ({where})" if (where := entry.workload or entry.unit) else entry.program
    )
    if not services:
        return f"{name} has not run here yet; its first deployment is held to that baseline"
    theirs = {outlet.place: outlet.decided_at for outlet in entry.outlets}
    exports = (collector.sharer.adoption.export(service, False) for service in services)
    ours = [outlet for export in exports for outlet in export.outlets if outlet.place in theirs]
    if any(outlet.decided_at > theirs[outlet.place] for outlet in ours):
        return (
            f"{name} keeps the baseline of a later `fastpath accept`, or of its undoing;"
            " run `fastpath baseline reset` first to replace it"
        )
    served = {key.port for service in services for key in service.flows}
    ports = [outlet.port for outlet in entry.outlets if outlet.port]
    if served and ports and served.isdisjoint(ports):
        return (
            f"{name} does not use port {ports[0]}, which that baseline is about; a port that has"
            " a baseline of its own keeps it, so run `fastpath baseline reset` first"
        )
    return f"{name} is held to that baseline, or to its own where that is better"


def reset(collector: Collector, service: LiveService) -> str:
    wall, sharer = time.time(), collector.sharer
    ended = sharer.adoption.reset(service, max(wall, service.record.reset_at + 0.001), wall)
    collector.announce(ended)
    collector.store.save([service.record])
    sharer.publish(service)
    _drop_files(collector, service)
    done = f"{service.record.name} has no baseline, and learns one from its next traffic"
    if not (store := sharer.status()):
        return done
    if store.error or store.refused:
        return f"{done}. The other hosts may not hear of that yet; see `fastpath status`"
    return f"{done}. The shared store repeats that on every host"


def forget(collector: Collector, service: LiveService) -> str:
    record, alerts = service.record, collector.alerts
    done = f"{record.name} is forgotten, with its baselines, deployments, alerts and history"
    if service.live:
        done += ". It still runs, so it comes back as a new service"
    if collector.settings.baseline_store:
        done += ". The shared store keeps its baseline, which `fastpath baseline reset` ends"
    collector.announce(alerts.end_all(record.id, time.time()))
    alerts.forget(record.id)
    collector.sharer.adoption.reset(service, record.reset_at, time.time())
    collector.watch.inventory.forget(service)
    collector.announce([])
    collector.store.delete([record])
    for shipped in _drop_files(collector, service)[:1]:
        done += f". Remove {shipped}, or it is loaded again at the next start or reload"
    return done


def retire(collector: Collector) -> str:
    collector.retired_at = time.monotonic()
    collector.watchdog.stand_down(RETIRED_SECONDS)
    collector.announce(ended := collector.alerts.end_all(None, time.time()))
    for service in collector.watch.inventory.services.values():
        if service.record.was_fast or service.record.reset_at:
            collector.sharer.publish(service)
    collector.flush()
    resolved = "1 alert is" if len(ended) == 1 else f"{len(ended)} alerts are"
    return f"{resolved} resolved, and this host judges nothing for {RETIRED_SECONDS // 60} minutes"


def _drop_files(collector: Collector, service: LiveService) -> list[str]:
    """Returns those of baselines.d, which are not the daemon's to remove."""
    shipped = []
    for origin, entry in collector.sharer.drop_files(service):
        if origin == Imports.ORIGIN:
            Imports(collector.settings.state_dir).remove(entry.name)
        else:
            shipped.append(origin)
    return shipped
