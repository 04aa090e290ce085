"""What counts as a right answer: --correct, or a score of 1 in the runs where that is plainly what is meant."""

from collections import defaultdict

from rq.core.errors import QueryError
from rq.query.fields.expressions import parse_condition
from rq.query.measures import SCORE
from rq.query.selection import Selection
from rq.store.groups import SOLVED_FROM
from rq.store.summaries.health import Health

_ADVICE = "say what counts as right with --correct, as in --correct 'acc = 1' or --correct 'score > 0'"


class Correctness:
    def __init__(self, selection: Selection, correct: str | None) -> None:
        self.is_default = not correct
        self.undefined_runs = set() if correct else _runs_without_default(selection)
        self.is_right = f"({SCORE} >= {SOLVED_FROM!r})"  # NULL where it can't be told
        if correct:
            self.is_right = parse_condition(selection.fields, correct, "--correct").value

    @property
    def why_undefined(self) -> str:
        return f"the top score of {', '.join(sorted(self.undefined_runs))} is not 1: {_ADVICE}"

    def needed_by(self, flag: str) -> QueryError:
        return QueryError(f"{flag} needs to know what is right, and {self.why_undefined}")


def _runs_without_default(selection: Selection) -> set[str]:
    """Judged by the whole run, so that a filter can't change what a score means."""
    chosen = {step.run for step in selection.steps}
    runs: defaultdict[str, Health] = defaultdict(Health)
    for step in selection.rows.run_steps:
        if step.run in chosen:
            health = selection.summaries.health(step.ref)
            runs[step.run].scores = runs[step.run].scores.merge(health.scores)
            runs[step.run].beyond_zero_and_minus_one += health.beyond_zero_and_minus_one
    return {run for run, health in runs.items() if not _has_default(health)}


def _has_default(health: Health) -> bool:
    top = health.scores.high
    return top is not None and (SOLVED_FROM <= top <= 2 - SOLVED_FROM or not health.beyond_zero_and_minus_one)
