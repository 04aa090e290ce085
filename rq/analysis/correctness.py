"""What counts as a right answer: --correct, else the run's own 0/1 field, else a score of 1 where that is plain."""

import re
from collections import defaultdict
from collections.abc import Iterator

from rq.core.errors import QueryError
from rq.core.wording import listing
from rq.query import columns
from rq.query.columns import SCORE
from rq.query.fields.expressions import parse_condition
from rq.query.fields.field import Field
from rq.query.selection import Selection
from rq.query.steps import Series, Step, by_series
from rq.store.entries import has_score_beyond, has_value_beyond
from rq.store.groups import SOLVED_FROM
from rq.store.summaries.health import Health

_ADVICE = "say what counts as right with --correct, as in --correct 'acc = 1' or --correct 'score > 0'"
_NAMES = ("acc", "accuracy", "correct", "is_correct", "success")  # The likeliest first
BY_SCORE = f"({SCORE} >= {SOLVED_FROM!r})"


class Correctness:
    """Defaults are judged by the whole run, so that a filter can't change what a score means."""

    def __init__(self, selection: Selection, correct: str | None) -> None:
        self._selection = selection
        self._given = parse_condition(selection.fields, correct, "--correct").value if correct else None
        self._fields: dict[Series, Field] = {}
        self._undefined: set[Series] = set()
        if not correct:
            for steps in _chosen_runs(selection).values():
                self._choose_default(steps)

    def rule_for(self, series: Series) -> str | None:
        """SQL that is NULL where it can't be told. None if nothing says what is right."""
        if self._given:
            return self._given
        if series in self._fields:
            return f"({self._fields[series].number} = 1)"
        return None if series in self._undefined else BY_SCORE

    @property
    def is_right(self) -> str:
        """The rule of whichever step a rollout is in."""
        rules = {step.ref: self.rule_for(step.series) or "NULL" for step in self._selection.steps}
        return columns.by_step(rules)

    @property
    def undefined_runs(self) -> list[str]:
        return sorted({step.run for step in self._selection.steps if step.series in self._undefined})

    @property
    def why_undefined(self) -> str:
        return f"the top score of {', '.join(self.undefined_runs)} is not 1: {_ADVICE}"

    def needed_by(self, flag: str) -> QueryError:
        return QueryError(f"{flag} needs to know what is right, and {self.why_undefined}")

    def notes(self, is_asked_about: bool) -> Iterator[str]:
        """Which default holds. The plain one is worth a note only if the question turns on it."""
        runs: defaultdict[str, list[str]] = defaultdict(list)
        for series, _ in by_series(self._selection.steps):
            if series in self._fields:
                runs[f"{self._fields[series].name} = 1, since not every score is 0, 1 or -1"].append(series.run)
            elif is_asked_about and self.rule_for(series) == BY_SCORE:
                runs["score >= 1"].append(series.run)
        for rule, names in runs.items():
            yield f"In {listing(dict.fromkeys(names), 3)}, right means {rule}. --correct changes that."

    def _choose_default(self, steps: list[Step]) -> None:
        db = self._selection.db
        is_shaped = has_score_beyond(db, [step.ref for step in steps], (-1, 0, 1))
        is_plain = _has_plain_top_score(self._selection, steps)
        for series, own in by_series(steps):
            if is_shaped and (field := own_verdict(self._selection, own)):
                self._fields[series] = field
            elif not is_plain:
                self._undefined.add(series)


def own_verdict(selection: Selection, steps: list[Step]) -> Field | None:
    """The field in which these steps say, with 0 or 1, whether an answer is right."""
    refs = [step.ref for step in steps]
    resolver = selection.fields.of_steps(refs)
    ranked = sorted(
        (_NAMES.index(last), len(name), name)
        for name in resolver.extra_names()
        if (last := re.split("[./]", name)[-1].lower()) in _NAMES
    )
    fields = (resolver.field(name) for _, _, name in ranked)
    return next((f for f in fields if f.types and f.is_numeric and _is_zero_or_one(selection, refs, f)), None)


def _is_zero_or_one(selection: Selection, steps: list[int], field: Field) -> bool:
    return field.types == {"boolean"} or not has_value_beyond(selection.db, steps, field.number, (0, 1))


def _chosen_runs(selection: Selection) -> dict[str, list[Step]]:
    runs: dict[str, list[Step]] = {step.run: [] for step in selection.steps}
    for step in selection.rows.run_steps:
        if step.run in runs:
            runs[step.run].append(step)
    return runs


def _has_plain_top_score(selection: Selection, steps: list[Step]) -> bool:
    health = Health()
    for step in steps:
        health.add(selection.summaries.health(step.ref))
    top = health.scores.high
    return top is not None and (SOLVED_FROM <= top <= 2 - SOLVED_FROM or not health.beyond_zero_and_minus_one)
