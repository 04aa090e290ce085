"""Keep each step's summaries, and measure them afresh where they are missing or an older rq measured otherwise."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any

import orjson

from rq.store.connection import Connection, explained, open_reader
from rq.store.entries import has_more_than
from rq.store.sql import chunked
from rq.store.summaries.evidence import DumpEvidence, measure_evidence
from rq.store.summaries.fields import FieldSummaries, FieldTypes, measure_fields
from rq.store.summaries.health import Health, measure_health
from rq.store.summaries.lengths import Lengths, measure_lengths

# To change what a part holds, raise VERSION and give the part that number. Others stay quick on an older database.
VERSION = 2
_HEALTH_SINCE, _LENGTHS_SINCE, _FIELD_TYPES_SINCE, _FIELDS_SINCE, _EVIDENCE_SINCE = 1, 1, 1, 2, 2
_ROWS_WORTH_WORKERS, _MOST_WORKERS, _STEPS_AT_ONCE = 50_000, 16, 1024


class SummaryCache:
    def __init__(self, db: Connection) -> None:
        self._db = db
        self._version: int = 1 if db.format == 1 else db.value("SELECT summary_version FROM state")

    def health(self, step: int) -> Health:
        stored = None if self._db.is_rescored else self._stored("health", step, _HEALTH_SINCE)
        return Health.load(orjson.loads(stored[0])) if stored else measure_health(self._db, step)

    def lengths(self, step: int) -> Lengths:
        stored = self._stored("chars_p50, chars_p95, empty, lengths", step, _LENGTHS_SINCE)
        return Lengths(*stored) if stored else measure_lengths(self._db, step)

    def fields(self, step: int) -> FieldSummaries:
        stored = self._stored("fields", step, _FIELDS_SINCE)
        return FieldSummaries.load(orjson.loads(stored[0])) if stored else measure_fields(self._db, step)

    def field_types(self, step: int) -> list[FieldTypes]:
        stored = self._stored("fields", step, _FIELD_TYPES_SINCE)
        return FieldSummaries.load_types(orjson.loads(stored[0]) if stored else measure_fields(self._db, step).stored())

    def evidence(self, step: int) -> DumpEvidence:
        stored = self._stored("evidence", step, _EVIDENCE_SINCE)
        return DumpEvidence._make(orjson.loads(stored[0])) if stored else measure_evidence(self._db, step)

    def missing_steps(self) -> list[int]:
        if self._version != VERSION:
            return self._db.column("SELECT ref FROM steps")
        return self._db.column("SELECT ref FROM steps WHERE ref NOT IN (SELECT step FROM summaries)")

    @contextmanager
    def measuring(self, steps: list[int]) -> Iterator[Iterable[list[object]]]:
        """The rows for `save`. The steps' own rows must be committed, because workers may start on them at once."""
        from rq.workers.local import in_the_background

        db = self._db
        if len(steps) < 2 or not has_more_than(db, steps, _ROWS_WORTH_WORKERS):
            yield (_summary_row(db, step) for step in steps)
            return
        count = min(db.workers.local_count, _MOST_WORKERS, len(steps))
        with in_the_background(_summary_rows, [(db.path, steps[start::count]) for start in range(count)]) as batches:
            yield chain.from_iterable(batches)

    def save(self, rows: Iterable[list[object]]) -> None:
        for row in rows:
            self._db.execute("INSERT OR REPLACE INTO summaries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        self._db.execute("UPDATE state SET summary_version = ?", [VERSION])

    def _stored(self, columns: str, step: int, since: int) -> tuple[Any, ...] | None:
        if not since <= self._version <= VERSION:
            return None
        return next(self._db.execute(f"SELECT {columns} FROM summaries WHERE step = ?", [step]), None)


def _summary_row(db: Connection, step: int) -> list[object]:
    health, fields = measure_health(db, step).stored(), measure_fields(db, step).stored()
    evidence = orjson.dumps([*measure_evidence(db, step)]).decode()
    return [step, orjson.dumps(health).decode(), orjson.dumps(fields).decode(), *measure_lengths(db, step), evidence]


def _summary_rows(task: tuple[str, list[int]]) -> Iterator[list[list[object]]]:
    path, steps = task
    with explained(path), closing(open_reader(path)) as db:
        for some in chunked(steps, _STEPS_AT_ONCE):
            yield [_summary_row(db, step) for step in some]
