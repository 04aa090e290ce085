"""Choose runs, splits and steps: the part of a filter that needs no look at a rollout."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from rq.core.errors import QueryError, listing
from rq.query.filters.filter import Filter
from rq.store.connection import Connection


class Step(NamedTuple):
    ref: int
    run: str
    split: str
    number: int | None

    @property
    def order(self) -> tuple[str, str, bool, int]:
        return self.run, self.split, self.number is None, self.number or 0


def all_steps(db: Connection) -> list[Step]:
    """In the order of a listing."""
    return list(map(Step._make, db.execute("SELECT * FROM steps ORDER BY run, split, step IS NULL, step")))


def steps_of_runs(steps: Sequence[Step], chosen: Filter) -> list[Step]:
    names = list(dict.fromkeys(step.run for step in steps))
    runs = set() if chosen.runs else {name for name in names if chosen.with_earlier_attempts or "~" not in name}
    for pattern in chosen.runs:
        sees_earlier = chosen.with_earlier_attempts or "~" in pattern
        matching = {name for name in names if fnmatchcase(name, pattern) and (sees_earlier or "~" not in name)}
        if not (matching or pattern in names):
            raise QueryError(f"there is no run named {pattern}. The runs: {listing(names) or 'none yet'}")
        runs |= {pattern} if pattern in names else matching
    return [step for step in steps if step.run in runs]


def choose_steps(steps: Sequence[Step], chosen: Filter) -> list[Step]:
    if not (chosen.splits or chosen.steps):
        return list(steps)
    last = {(step.run, step.split): step.number for step in steps if step.number is not None}
    return [
        step
        for step in steps
        if (not chosen.splits or step.split in chosen.splits)
        and all(choice.holds(step.number, last.get((step.run, step.split))) for choice in chosen.steps)
    ]
