"""Keep each step's summaries, and measure them afresh where ingest has not got to a step yet."""

from collections import Counter

import orjson

from rq.store.connection import Connection
from rq.store.fields import Fields, Path, measure_fields
from rq.store.health import Health, measure_health


def unsummarised_steps(db: Connection) -> list[int]:
    return db.column("SELECT ref FROM steps WHERE ref NOT IN (SELECT step FROM summaries)")


def save_summary(db: Connection, step: int) -> None:
    health = measure_health(db, step)
    lengths = sorted(health.lengths)
    parts = (health.stored(), measure_fields(db, step).stored(), [lengths, [health.lengths[n] for n in lengths]])
    db.execute("INSERT INTO summaries VALUES (?, ?, ?, ?)", [step, *(orjson.dumps(part).decode() for part in parts)])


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
