"""Keep each step's summaries, and measure them afresh where ingest has not got to a step yet."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain

import orjson

from rq.store.connection import IN_LIST, Connection, as_list, explained, open_reader
from rq.store.fields import Fields, Path, measure_fields
from rq.store.health import Health, measure_health

_ROWS_WORTH_WORKERS, _TASKS = 50_000, 32


def unsummarised_steps(db: Connection) -> list[int]:
    return db.column("SELECT ref FROM steps WHERE ref NOT IN (SELECT step FROM summaries)")


def _summary_row(db: Connection, step: int) -> list[int | str]:
    health = measure_health(db, step)
    lengths = sorted(health.lengths)
    parts = (health.stored(), measure_fields(db, step).stored(), [lengths, [health.lengths[n] for n in lengths]])
    return [step, *(orjson.dumps(part).decode() for part in parts)]


def _summary_rows(task: tuple[str, list[int]]) -> Iterator[list[list[int | str]]]:
    path, steps = task
    with explained(path), closing(open_reader(path)) as db:
        yield [_summary_row(db, step) for step in steps]


def save_summaries(db: Connection, steps: list[int]) -> None:
    """The steps' rows must be committed, because workers may read them."""
    from rq.workers import core_count, in_workers

    rows: Iterable[list[int | str]] = (_summary_row(db, step) for step in steps)
    beyond = f"SELECT 1 FROM entries WHERE step {IN_LIST} LIMIT 1 OFFSET {_ROWS_WORTH_WORKERS}"
    if len(steps) > 1 and db.value(beyond, as_list(steps)):
        tasks = [(db.path, steps[start::_TASKS]) for start in range(min(len(steps), _TASKS))]
        rows = chain.from_iterable(in_workers(_summary_rows, tasks, min(core_count(), 4)))
    for row in rows:
        db.execute("INSERT INTO summaries VALUES (?, ?, ?, ?)", row)


def step_health(db: Connection, step: int, with_lengths: bool = False) -> Health:
    sql = f"SELECT health, {'lengths' if with_lengths else 'NULL'} FROM summaries WHERE step = ?"
    stored = db.execute(sql, [step]).fetchone()
    if stored is None:
        return measure_health(db, step)
    health = Health.load(orjson.loads(stored[0]))
    if with_lengths:
        health.lengths = Counter(dict(zip(*orjson.loads(stored[1]), strict=True)))
    return health


def step_fields(db: Connection, step: int) -> Fields:
    stored = db.value("SELECT fields FROM summaries WHERE step = ?", step)
    return measure_fields(db, step) if stored is None else Fields.load(orjson.loads(stored))


def step_field_kinds(db: Connection, step: int) -> list[tuple[Path, list[str]]]:
    stored = db.value("SELECT fields FROM summaries WHERE step = ?", step)
    fields = measure_fields(db, step).stored() if stored is None else orjson.loads(stored)
    return [(tuple(path), kinds) for path, _, kinds, *_ in fields[1:]]
