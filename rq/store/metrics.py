"""The trainer's metrics, and the logs that they were read from. The schema describes the columns."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass

from rq.store.connection import Connection
from rq.store.sql import is_under, literal

MetricSeries = dict[int, float]  # By step, in order


@dataclass(slots=True)
class KnownLog:
    ref: int | None
    path: str
    reader: str
    is_replaced: bool = False
    signature: str | None = None
    fingerprint: str = ""
    cursor: str = "{}"
    named_run: str | None = None
    run: str | None = None
    step_offset: int = 0


def all_logs(db: Connection) -> list[KnownLog]:
    return [KnownLog(*row) for row in db.execute("SELECT * FROM logs ORDER BY ref")]


def save_log(db: Connection, log: KnownLog) -> None:
    log.ref = db.execute(f"REPLACE INTO logs VALUES (?{', ?' * (len(log.__slots__) - 1)})", astuple(log)).lastrowid


def save_values(db: Connection, log: KnownLog, values: Mapping[str, MetricSeries]) -> None:
    for name, series in values.items():
        db.execute("INSERT OR IGNORE INTO metric_names (name) VALUES (?)", [name])
        ref = db.value("SELECT ref FROM metric_names WHERE name = ?", name)
        db.executemany(f"REPLACE INTO metric_values VALUES ({log.ref}, {ref}, ?, ?)", series.items())


def remove_logs(db: Connection, run: str) -> None:
    db.execute("DELETE FROM metric_values WHERE log IN (SELECT ref FROM logs WHERE run = ?)", [run])
    db.execute("DELETE FROM logs WHERE run = ?", [run])


def runs_with_metrics(db: Connection, under: str | None = None) -> list[str]:
    """The runs that have a log, or that have one in this file or folder."""
    in_place = is_under("path", literal(under)) if under else "1"
    return db.column(f"SELECT DISTINCT run FROM logs WHERE run NOTNULL AND {in_place} ORDER BY run")


def logs_of(db: Connection, run: str) -> list[KnownLog]:
    return [KnownLog(*row) for row in db.execute("SELECT * FROM logs WHERE run = ? ORDER BY ref", [run])]


def names_in(db: Connection, logs: Iterable[KnownLog]) -> list[str]:
    """The names of the metrics in these logs. It skips through the index, so it is quick however long they are."""
    names = set()
    for log in logs:
        ref = 0
        while ref := db.value("SELECT min(name) FROM metric_values WHERE log = ? AND name > ?", log.ref, ref):
            names.add(db.value("SELECT name FROM metric_names WHERE ref = ?", ref))
    return sorted(names)


def series_in(db: Connection, logs: Iterable[KnownLog], name: str) -> MetricSeries:
    """One metric of some logs, by the steps of the dumps. As in the view `metrics`, a later log's value wins."""
    named = "(SELECT ref FROM metric_names WHERE name = ?)"
    sql = f"SELECT step + ?, value FROM metric_values WHERE log = ? AND name = {named}"
    values = {step: value for log in logs for step, value in db.execute(sql, [log.step_offset, log.ref, name])}
    return {step: math.nan if value is None else value for step, value in sorted(values.items())}


def metric_sql(names_by_run: Mapping[str, str], as_json: bool) -> str:
    """SQL for a metric at the step of an entry `e`. As JSON it is in an array, and is text if it isn't finite."""
    name = f"CASE s.run {' '.join(f'WHEN {literal(run)} THEN {literal(own)}' for run, own in names_by_run.items())} END"
    spelled = (
        """CASE WHEN v.value ISNULL THEN '["NaN"]' WHEN v.value = 9e999 THEN '["Infinity"]'"""
        """ WHEN v.value = -9e999 THEN '["-Infinity"]' ELSE '[' || quote(v.value) || ']' END"""
    )
    return (
        f"(SELECT {spelled if as_json else 'v.value'} FROM steps AS s CROSS JOIN logs AS l ON l.run = s.run"
        f" CROSS JOIN metric_values AS v ON v.log = l.ref AND v.step = s.step - l.step_offset"
        f" AND v.name = (SELECT ref FROM metric_names WHERE name = {name})"
        " WHERE s.ref = e.step ORDER BY l.ref DESC LIMIT 1)"
    )
