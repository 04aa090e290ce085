"""Store each step's summaries, and measure them afresh where they are missing.

To change what a summary holds, delete the stored ones in a migration.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any

import orjson

from rq.store.connection import Connection, explained
from rq.store.entries import has_more_than
from rq.store.opening import open_reader
from rq.store.sql import chunked
from rq.store.summaries.evidence import DumpEvidence, measure_evidence
from rq.store.summaries.fields import FieldSummaries, KeyPath, measure_fields
from rq.store.summaries.health import Health, measure_health
from rq.store.summaries.lengths import Lengths, measure_lengths

_ROWS_WORTH_WORKERS, _MOST_WORKERS, _STEPS_AT_ONCE = 50_000, 16, 1024


class SummaryCache:
    """Gives a step's summaries. They are measured afresh if the step has changed, or under --reward."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def health(self, step: int) -> Health:
        stored = self._stored_of_scores("health", step)
        return Health.load(stored) if stored else measure_health(self._db, step)

    def fields(self, step: int) -> FieldSummaries:
        stored = self._stored_of_scores("fields", step)
        return FieldSummaries.load(stored) if stored else measure_fields(self._db, step)

    def evidence(self, step: int) -> DumpEvidence:
        stored = self._stored_of_scores("evidence", step)
        return DumpEvidence._make(stored) if stored else measure_evidence(self._db, step)

    def lengths(self, step: int) -> Lengths:
        sql = "SELECT chars_p50, chars_p95, empty, lengths FROM summaries WHERE step = ?"
        stored = self._db.execute(sql, [step]).fetchone()
        return Lengths(*stored) if stored else measure_lengths(self._db, step)

    def field_types(self, step: int) -> dict[KeyPath, list[str]]:
        return FieldSummaries.load_types(self._fields_whatever_the_score(step))

    def field_coverage(self, step: int) -> FieldSummaries:
        """Like `fields`, for a caller that ignores how they go with the score, and so is quick under --reward too."""
        return FieldSummaries.load(self._fields_whatever_the_score(step))

    def missing_steps(self) -> list[int]:
        return self._db.column("SELECT ref FROM steps WHERE ref NOT IN (SELECT step FROM summaries)")

    @contextmanager
    def measuring(self, steps: list[int]) -> Iterator[Iterable[list[object]]]:
        """Measure these steps for `save`, in workers if they are large. Their rows must have been committed."""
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

    def _stored(self, column: str, step: int) -> Any:
        text = self._db.value(f"SELECT {column} FROM summaries WHERE step = ?", step)
        return text and orjson.loads(text)

    def _stored_of_scores(self, column: str, step: int) -> Any:
        return None if self._db.reward else self._stored(column, step)

    def _fields_whatever_the_score(self, step: int) -> list[Any]:
        return self._stored("fields", step) or measure_fields(self._db, step).stored()


def _summary_row(db: Connection, step: int) -> list[object]:
    health, fields = measure_health(db, step).stored(), measure_fields(db, step).stored()
    evidence = orjson.dumps([*measure_evidence(db, step)]).decode()
    return [step, orjson.dumps(health).decode(), orjson.dumps(fields).decode(), *measure_lengths(db, step), evidence]


def _summary_rows(task: tuple[str, list[int]]) -> Iterator[list[list[object]]]:
    path, steps = task
    with explained(path), closing(open_reader(path)) as db:
        for some in chunked(steps, _STEPS_AT_ONCE):
            yield [_summary_row(db, step) for step in some]
