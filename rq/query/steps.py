"""Choose runs, splits and steps: the part of a filter that needs no look at a rollout."""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import groupby
from typing import NamedTuple

from rq.core.attempts import is_earlier_attempt
from rq.core.errors import QueryError
from rq.core.wording import listing
from rq.query.filters.filter import Filter
from rq.store.connection import Connection


class Series(NamedTuple):
    """One split of one run, whose steps make one curve."""

    run: str
    split: str


class Step(NamedTuple):
    ref: int
    run: str
    split: str
    number: int | None

    @property
    def series(self) -> Series:
        return Series(self.run, self.split)

    @property
    def name(self) -> tuple[str, str, int | None]:
        return self.run, self.split, self.number

    @property
    def order(self) -> tuple[str, str, bool, int]:
        return self.run, self.split, self.number is None, self.number or 0


def all_steps(db: Connection) -> list[Step]:
    """Every step in the database, in the order of a listing."""
    sql = "SELECT ref, run, split, step FROM steps ORDER BY run, split, step IS NULL, step"
    return list(map(Step._make, db.execute(sql)))


def step_of(db: Connection, entry: int) -> Step:
    sql = "SELECT ref, run, split, step FROM steps WHERE ref = (SELECT step FROM entries WHERE ref = ?)"
    return Step._make(db.execute(sql, [entry]).fetchone())


def by_series(steps: Iterable[Step]) -> Iterator[tuple[Series, list[Step]]]:
    for series, in_series in groupby(steps, lambda step: step.series):
        yield series, list(in_series)


def chosen_runs(db: Connection, steps: Sequence[Step], chosen: Filter) -> set[str]:
    """The runs that a filter names, among those of these steps and those that have only metrics."""
    names = sorted({*(step.run for step in steps), *db.column("SELECT run FROM logs WHERE run NOTNULL")})
    visible = [name for name in names if chosen.with_earlier_attempts or not is_earlier_attempt(name)]
    runs = set() if chosen.runs else set(visible)
    for pattern in chosen.runs:
        candidates = names if is_earlier_attempt(pattern) else visible
        matching = [pattern] if pattern in names else [name for name in candidates if fnmatchcase(name, pattern)]
        if not matching:
            raise QueryError(f"there is no run named {pattern}. The runs: {listing(names) or 'none yet'}")
        runs.update(matching)
    return runs


def steps_of_runs(db: Connection, steps: Sequence[Step], chosen: Filter) -> list[Step]:
    runs = chosen_runs(db, steps, chosen)
    return [step for step in steps if step.run in runs]


def choose_steps(steps: Sequence[Step], chosen: Filter) -> list[Step]:
    """Apply a filter's splits and steps to the steps of its runs."""
    kept = [step for step in steps if step.split in chosen.splits] if chosen.splits else list(steps)
    if chosen.steps:
        last = {step.series: step.number for step in kept if step.number is not None}
        kept = [step for step in kept if all(c.holds(step.number, last.get(step.series)) for c in chosen.steps)]
    if chosen.only_steps is not None:
        by_ref = {step.ref: step for step in kept}
        kept = [by_ref[ref] for ref in chosen.only_steps if ref in by_ref]
    return kept
