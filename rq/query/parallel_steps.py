"""Do some work for each step of a selection, on all cores if it is large and uses no temporary table."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import TypeVar

from rq.query.selection import Selection
from rq.query.sql_functions import add_functions
from rq.query.steps import Step
from rq.store.connection import Connection, explained, explaining_sql_errors
from rq.store.entries import has_more_than, revision
from rq.store.opening import open_reader

Result = TypeVar("Result")
Work = Callable[[Connection, int], Result]  # Given a step's ref. A partial of an importable function
StepJob = tuple[Work[Result], int]

_ROWS_WORTH_WORKERS = 100_000
_STEPS_IN_A_TASK = 16


def for_each_step(selection: Selection, work: Work[Result]) -> Iterator[tuple[Step, Result]]:
    steps = selection.occupied_steps
    results = run_step_jobs(selection.db, [(work, step.ref) for step in steps], selection.is_as_stored)
    return zip(steps, results, strict=True)


def run_step_jobs(db: Connection, jobs: list[StepJob[Result]], is_as_stored: bool) -> Iterator[Result]:
    """Yield each job's result. They all describe this connection's snapshot, even while an ingest goes on."""
    # A worker has no mask, which an expression may call for
    if db.mask or not (is_as_stored and has_more_than(db, [step for _, step in jobs], _ROWS_WORTH_WORKERS)):
        yield from _worked(db, jobs)
        return
    pool = db.workers.here()
    size, seen = min(_STEPS_IN_A_TASK, len(jobs) // pool.size or 1), revision(db)
    shares = [jobs[start : start + size] for start in range(0, len(jobs), size)]
    done = pool.run(_in_worker, [(db.path, seen, share) for share in shares])
    for share, results in zip(shares, done, strict=True):
        yield from _worked(db, share) if results is None else results


def _worked(db: Connection, jobs: list[StepJob[Result]]) -> Iterator[Result]:
    return (work(db, step) for work, step in jobs)


def _in_worker(task: tuple[str, tuple[int, ...], list[StepJob[Result]]]) -> list[list[Result] | None]:
    """Do some jobs. The answer is None if the database has changed since the parent's snapshot."""
    path, seen, jobs = task
    with (
        explained(path),
        closing(open_reader(path)) as db,
        explaining_sql_errors(db, "the query failed"),
        db.snapshot(),
    ):
        add_functions(db)
        return [list(_worked(db, jobs)) if revision(db) == seen else None]
