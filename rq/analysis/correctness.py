"""What counts as a right answer.

--correct says so if it is given. Otherwise, if the scores are shaped, it is the run's own correctness field. Failing
that it is a score of 1, provided that 1 is plainly the top score.
"""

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
from rq.store.entries import has_entry, has_score_beyond
from rq.store.groups import SOLVED_FROM
from rq.store.labels import coverage
from rq.store.summaries.health import Health

_ADVICE = "say what counts as right with --correct, as in --correct 'acc = 1' or --correct 'score > 0'"
_UNMISTAKABLE = ("acc", "accuracy", "correct", "is_correct")  # `success` may only say that the grader ran
_USUAL_NAMES = (*_UNMISTAKABLE, "success")  # The likeliest first
_WORDS = "acc|accuracy|correct|correctness|success|pass|passed|solved|resolved|right|exact_match|em"
_ANY_NAME = re.compile(rf"(?:is_|answer_|final_|task_)?(?:{_WORDS})(?:_answer|_reward|_score|_func)*")
BY_SCORE = f"({SCORE} >= {SOLVED_FROM!r})"


class Correctness:
    """The rule for each selected run.

    A default goes by the whole run, so that a filter can't change what a score means.
    """

    def __init__(self, selection: Selection, correct: str | None) -> None:
        self._selection = selection
        self._given = parse_condition(selection.fields, correct, "--correct").value if correct else None
        self._fields: dict[Series, Field] = {}
        self._undefined: set[Series] = set()
        if not correct:
            for steps in _chosen_runs(selection).values():
                self._choose_default(steps)

    def rule_for(self, series: Series) -> str | None:
        """SQL for whether a rollout of this series is right, NULL where that is unknown. None if there is no rule."""
        if self._given:
            return self._given
        if series in self._fields:
            return f"({self._fields[series].number} = 1)"
        return None if series in self._undefined else BY_SCORE

    @property
    def is_right(self) -> str:
        """SQL for whether a rollout is right, by the rule of its own run and split."""
        rules = {step.ref: self.rule_for(step.series) or "NULL" for step in self._selection.steps}
        return columns.by_step(rules)

    @property
    def is_known_wrong(self) -> str:
        """SQL for whether the run's own field calls a rollout wrong. Never, once --correct or --reward has spoken."""
        selection = self._selection
        if self._given or selection.db.reward:
            return "0"
        fields = {series: correctness_field(selection, series) for series, _ in by_series(selection.steps)}
        rules = {series: f"({field.number} IS 0)" if field else "0" for series, field in fields.items()}
        return columns.by_step({step.ref: rules[step.series] for step in selection.steps})

    @property
    def undefined_runs(self) -> list[str]:
        return sorted({step.run for step in self._selection.steps if step.series in self._undefined})

    @property
    def why_undefined(self) -> str:
        return f"the top score of {', '.join(self.undefined_runs)} is not 1: {_ADVICE}"

    def needed_by(self, flag: str) -> QueryError:
        return QueryError(f"{flag} needs to know what is right, and {self.why_undefined}")

    def notes(self, is_asked_about: bool) -> Iterator[str]:
        """Say which default holds. A score of 1 is worth a note only if the question turns on what is right."""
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
        for series, _ in by_series(steps):
            if is_shaped and (field := correctness_field(self._selection, series)):
                self._fields[series] = field
            elif not is_plain:
                self._undefined.add(series)


def correctness_field(selection: Selection, series: Series) -> Field | None:
    """The field or label in which a run's split says whether an answer is right. Every command asks here.

    It has a name such as `acc` or `passed`, and no value but 0 and 1. Both must occur somewhere in the run, since a
    field that never varies says nothing. The exception is a run in which `acc` is always 1 and every rollout is paid.
    """
    of_run = [step for step in selection.rows.run_steps if step.run == series.run]
    in_run, in_split = [step.ref for step in of_run], [step.ref for step in of_run if step.series == series]
    db, resolver = selection.db, selection.fields.of_steps(in_split)
    names = sorted(filter(_says_correct, resolver.extra_names()), key=_likeliest_first)
    labels = (name for name in resolver.label_names() if _says_correct(name))
    for name in [*names, *(name for name in labels if coverage(db, name.removeprefix("labels."), in_split))]:
        field = resolver.field(name)
        if not (field.types and field.is_numeric):
            continue
        has_wrong, has_right = (has_entry(db, in_run, f"{field.number} = {value}") for value in (0, 1))
        is_informative = has_wrong or (_last_word(name) in _UNMISTAKABLE and not has_entry(db, in_run, f"{SCORE} <= 0"))
        if (
            has_right
            and is_informative
            and (field.types == {"boolean"} or not has_entry(db, in_split, f"{field.number} NOT IN (0, 1)"))
        ):
            return field
    return None


def _last_word(name: str) -> str:
    return re.split("[./]", name)[-1].lower()


def _says_correct(name: str) -> bool:
    return bool(_ANY_NAME.fullmatch(_last_word(name))) and "format" not in name.lower()


def _likeliest_first(name: str) -> tuple[int, int, str]:
    word = _last_word(name)
    return _USUAL_NAMES.index(word) if word in _USUAL_NAMES else len(_USUAL_NAMES), len(name), name


def _chosen_runs(selection: Selection) -> dict[str, list[Step]]:
    """All steps of each run that the selection has a step of."""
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
