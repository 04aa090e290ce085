"""Keep each step's summaries, and measure them afresh where ingest has not got to a step yet."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain

import orjson

from rq.store.connection import IN_LIST, Connection, as_list, explained, open_reader
from rq.store.summaries.fields import Fields, Path, measure_fields
from rq.store.summaries.health import Health, measure_health
from rq.store.summaries.lengths import Lengths, measure_lengths

_ROWS_WORTH_WORKERS, _TASKS = 50_000, 32


def unsummarised_steps(db: Connection) -> list[int]:
    return db.column("SELECT ref FROM steps WHERE ref NOT IN (SELECT step FROM summaries)")


def _summary_row(db: Connection, step: int) -> list[object]:
    health, fields = measure_health(db, step).stored(), measure_fields(db, step).stored()
    return [step, orjson.dumps(health).decode(), orjson.dumps(fields).decode(), *measure_lengths(db, step)]


def _summary_rows(task: tuple[str, list[int]]) -> Iterator[list[list[object]]]:
    path, steps = task
    with explained(path), closing(open_reader(path)) as db:
        yield [_summary_row(db, step) for step in steps]


def save_summaries(db: Connection, steps: list[int]) -> None:
    """The steps' rows must be committed, because workers may read them."""
    from rq.core.workers import core_count, in_workers

    rows: Iterable[list[object]] = (_summary_row(db, step) for step in steps)
    beyond = f"SELECT 1 FROM entries WHERE step {IN_LIST} LIMIT 1 OFFSET {_ROWS_WORTH_WORKERS}"
    if len(steps) > 1 and db.value(beyond, as_list(steps)):
        tasks = [(db.path, steps[start::_TASKS]) for start in range(min(len(steps), _TASKS))]
        rows = chain.from_iterable(in_workers(_summary_rows, tasks, min(core_count(), 4)))
    for row in rows:
        db.execute("INSERT INTO summaries VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def step_health(db: Connection, step: int) -> Health:
    stored = db.value("SELECT health FROM summaries WHERE step = ?", step)
    return measure_health(db, step) if stored is None else Health.load(orjson.loads(stored))


def step_lengths(db: Connection, step: int) -> Lengths:
    stored = db.execute("SELECT chars_p50, chars_p95, empty, lengths FROM summaries WHERE step = ?", [step]).fetchone()
    return measure_lengths(db, step) if stored is None else Lengths(*stored)


def step_fields(db: Connection, step: int) -> Fields:
    stored = db.value("SELECT fields FROM summaries WHERE step = ?", step)
    return measure_fields(db, step) if stored is None else Fields.load(orjson.loads(stored))


def step_field_kinds(db: Connection, step: int) -> list[tuple[Path, list[str]]]:
    stored = db.value("SELECT fields FROM summaries WHERE step = ?", step)
    fields = measure_fields(db, step).stored() if stored is None else orjson.loads(stored)
    return [(tuple(path), kinds) for path, _, kinds, *_ in fields[1:]]
