"""Small questions that moving through rollouts one at a time needs answered."""

import os

from rq.query.steps import Step
from rq.store.connection import IN_LIST, Connection, as_list


def revision(db: Connection) -> tuple[int, ...]:
    """Differs once rollouts have been added, moved or removed."""
    sql = "SELECT last_entry, (SELECT count(*) FROM steps), (SELECT count(*) FROM files WHERE attempt) FROM state"
    return tuple(db.execute(sql).fetchone())


def step_of(db: Connection, ref: int) -> Step:
    return Step(
        *db.execute("SELECT * FROM steps WHERE ref = (SELECT step FROM entries WHERE ref = ?)", [ref]).fetchone()
    )


def by_step(db: Connection, refs: list[int]) -> list[tuple[int, int]]:
    """Pairs of a step's ref and an entry's."""
    return db.execute(f"SELECT step, ref FROM entries WHERE ref {IN_LIST}", [as_list(refs)]).fetchall()


def runs_under(db: Connection, path: str) -> set[tuple[str, str]]:
    """The runs and splits that were read from a file or folder."""
    real = os.path.realpath(path)
    is_under = "path = ?1 OR path > ?1 || '/' AND path < ?1 || '0'"
    return set(db.execute(f"SELECT DISTINCT run, split FROM files WHERE attempt = 0 AND ({is_under})", [real]))
