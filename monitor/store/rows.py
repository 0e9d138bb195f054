"""Records as rows: the statements that write, delete and retire them."""

import sqlite3
from typing import Literal, NamedTuple

import msgspec

from fastpath.monitor.records import Alert, Baseline, Deployment, Service
from fastpath.monitor.store.sqlite_file import used_bytes

PAST_ALERTS = 1000

Record = Service | Deployment | Baseline | Alert
KeyedTable = Literal["outbox", "announcements", "attempts", "silences", "marks"]

# When memory runs out too, these are given up first. A deployment is saved again while it lives.
_EXPENDABLE = ("attempts", "deployments")


class Write(NamedTuple):
    key: tuple[object, ...]  # the table, then the row's key
    statements: tuple[str, ...]
    parameters: tuple[object, ...]
    size: int = 300  # roughly, in memory
    service_id: str | None = None  # whose removal takes this row with it

    @property
    def worth(self) -> bool:
        return self.key[0] not in _EXPENDABLE


def upsert(record: Record) -> Write:
    match record:
        case Service():
            return _put("services", (record.id,), (), record, record.id)
        case Deployment():
            columns = (record.service_id, record.number, record.live)
            return _put("deployments", (record.id,), columns, record, record.service_id)
        case Baseline():
            key = _baseline_key(record)
            return _put("baselines", key, (record.deployment_id,), record, record.service_id)
        case Alert():
            state = (record.service_id, record.deployment_id, record.status == "firing")
            return _put("alerts", (record.id,), state, record, record.service_id)


def removal(record: Record) -> Write:
    match record:
        case Service():
            # A key of its own, or saving the service again would cancel this.
            statements = [
                f"DELETE FROM {table} WHERE service_id = ?"
                for table in ("deployments", "baselines", "alerts")
            ]
            statements.append("DELETE FROM services WHERE id = ?")
            return Write(("purge", record.id), tuple(statements), (record.id,))
        case Baseline():
            key = _baseline_key(record)
            statement = "DELETE FROM baselines WHERE service_id = ? AND route = ? AND port = ?"
            return Write(("baselines", *key), (statement,), key)
        case Deployment():
            return _remove("deployments", record.id)
        case Alert():
            return _remove("alerts", record.id)


def keyed_row(table: KeyedTable, key: str | int, body: object | None) -> Write:
    """Sets a row of a table that has only a key and a body, or with None deletes it."""
    return _remove(table, key) if body is None else _put(table, (key,), (), body)


def tidy(connection: sqlite3.Connection) -> None:
    # REPLACE gives a row a new rowid, so rowids are in order of writing, whatever the clock did.
    connection.execute(
        "DELETE FROM alerts WHERE rowid IN "
        "(SELECT rowid FROM alerts WHERE firing = 0 ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
        (PAST_ALERTS,),
    )
    connection.execute("DELETE FROM attempts WHERE id NOT IN (SELECT id FROM alerts)")
    connection.execute("DELETE FROM announcements WHERE id NOT IN (SELECT id FROM alerts)")


def shed(connection: sqlite3.Connection, limit_bytes: int) -> int:
    """Over the limit, delete a few of the oldest records that nothing depends on."""
    if used_bytes(connection) <= limit_bytes:
        return 0
    deployments = """
        DELETE FROM deployments WHERE rowid IN (
            SELECT rowid FROM deployments AS old WHERE NOT live
            AND number < (SELECT max(number) FROM deployments WHERE service_id = old.service_id)
            AND id NOT IN (SELECT deployment_id FROM baselines)
            AND id NOT IN (SELECT coalesce(deployment_id, '') FROM alerts WHERE firing = 1)
            ORDER BY rowid LIMIT 20)
    """
    alerts = """
        DELETE FROM alerts WHERE rowid IN (
            SELECT rowid FROM alerts WHERE firing = 0 ORDER BY rowid LIMIT 20)
    """
    return connection.execute(deployments).rowcount or connection.execute(alerts).rowcount


def _baseline_key(baseline: Baseline) -> tuple[object, ...]:
    return baseline.service_id, baseline.route, -1 if baseline.pooled else baseline.port or 0


def _put(
    table: str,
    key: tuple[object, ...],
    columns: tuple[object, ...],
    body: object,
    service_id: str | None = None,
) -> Write:
    encoded = msgspec.json.encode(body)
    marks = "?, " * (len(key) + len(columns))
    statement = f"REPLACE INTO {table} VALUES ({marks}CAST(? AS TEXT))"
    parameters = (*key, *columns, encoded)
    return Write((table, *key), (statement,), parameters, 500 + len(encoded), service_id)


def _remove(table: str, key: str | int) -> Write:
    return Write((table, key), (f"DELETE FROM {table} WHERE id = ?",), (key,))
