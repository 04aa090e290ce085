"""A run's health, step by step."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from rq.analysis.arranging import arranged
from rq.analysis.by_step import StepReport, check_bin
from rq.analysis.correctness import Correctness
from rq.core.errors import QueryError
from rq.core.report import Kind, Report, Row
from rq.core.stats import pass_at
from rq.core.values import as_integer, comma_separated
from rq.query.measures import GROUP, GROUP_ID, STEP, count_of, count_true, total_of
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.store.summaries.health import Health
from rq.store.summaries.lengths import Lengths

Outcomes = Counter[tuple[int, int]]  # Groups, by (rollouts judged, rollouts right)


@dataclass(frozen=True)
class StepsRequest:
    bin: int | None
    pass_at: list[int]
    means: list[str]
    correct: str | None

    @classmethod
    def of(
        cls, bin: int | None, pass_at: int | str | Iterable[int | str], mean: str | Iterable[str], correct: str | None
    ) -> "StepsRequest":
        check_bin(bin)
        tries = [as_integer(k) or 0 for k in comma_separated(pass_at)]
        if any(k < 1 for k in tries):
            raise QueryError("--pass-at takes whole numbers from 1, as in --pass-at 1,8")
        return cls(bin, tries, comma_separated(mean), correct)


class StepFacts(NamedTuple):
    """Of one step, or of several together."""

    health: Health
    lengths: Lengths
    outcomes: Outcomes  # Empty where nothing says what is right
    sums: dict[str, tuple[int, float]]  # For each --mean: how many values, and their total

    @classmethod
    def merged(cls, parts: list["StepFacts"]) -> "StepFacts":
        if len(parts) == 1:
            return parts[0]
        health = Health()
        outcomes: Outcomes = Counter()
        for part in parts:
            health.add(part.health)
            outcomes.update(part.outcomes)
        sums = {
            name: (sum(part.sums[name][0] for part in parts), sum(part.sums[name][1] for part in parts))
            for name in parts[0].sums
        }
        return cls(health, Lengths.merged(part.lengths for part in parts), outcomes, sums)

    def groups_where(self, holds: Callable[[int, int], bool]) -> int | None:
        if not self.outcomes:
            return None
        return sum(count for (tries, right), count in self.outcomes.items() if holds(tries, right))

    def pass_at(self, k: int) -> float | None:
        if not self.outcomes or min(tries for tries, _ in self.outcomes) < k:
            return None
        return sum(count * pass_at(k, *outcome) for outcome, count in self.outcomes.items()) / self.outcomes.total()

    def mean(self, name: str) -> float | None:
        count, total = self.sums[name]
        return total / count if count else None


class _Column(NamedTuple):
    kind: Kind
    value: Callable[[StepFacts], float | None]


_COLUMNS = {
    "rollouts": _Column(Kind.INTEGER, lambda step: step.health.rollouts),
    "unscored": _Column(Kind.INTEGER, lambda step: step.health.rollouts - step.health.scores.n),
    "score_mean": _Column(Kind.NUMBER, lambda step: step.health.scores.mean),
    "score_std": _Column(Kind.NUMBER, lambda step: step.health.scores.std),
    "score_min": _Column(Kind.NUMBER, lambda step: step.health.scores.low),
    "score_max": _Column(Kind.NUMBER, lambda step: step.health.scores.high),
    "groups": _Column(Kind.INTEGER, lambda step: step.health.groups.total()),
    "uniform_groups": _Column(Kind.INTEGER, lambda step: step.health.uniform_groups if step.health.groups else None),
    "all_right": _Column(Kind.INTEGER, lambda step: step.groups_where(lambda tries, right: right == tries)),
    "all_wrong": _Column(Kind.INTEGER, lambda step: step.groups_where(lambda _, right: right == 0)),
    "chars_p50": _Column(Kind.LENGTH, lambda step: step.lengths.median),
    "chars_p95": _Column(Kind.LENGTH, lambda step: step.lengths.p95),
    "empty": _Column(Kind.INTEGER, lambda step: step.lengths.empty),
    "truncated": _Column(Kind.INTEGER, lambda step: step.health.truncated if step.health.with_stop_reason else None),
}


def steps(selection: Selection, request: StepsRequest, order: Order) -> StepReport[StepFacts]:
    correctness = Correctness(selection, request.correct)
    undefined = correctness.undefined_runs
    if request.pass_at and undefined and undefined == {step.run for step in selection.steps}:
        raise correctness.needed_by("--pass-at")
    judged = None if correctness.is_default else _outcomes_by_step(selection, correctness.is_right)
    sums = {name: _sums_by_step(selection, name) for name in request.means}
    parts = []
    for step in selection.occupied_steps:
        health = selection.health(step)
        if judged is not None:
            outcomes = judged[step.ref]
        else:
            outcomes = Counter() if step.run in undefined else _outcomes_by_score(health)
        step_sums = {name: by_step.get(step.ref, (0, 0.0)) for name, by_step in sums.items()}
        parts.append((step, StepFacts(health, selection.lengths(step), outcomes, step_sums)))
    kinds = {name: column.kind for name, column in _columns(request).items()}
    report = StepReport(kinds, parts, partial(_describe, request), request.bin)
    _explain(report, correctness, request)
    return arranged(report, order)


def _columns(request: StepsRequest) -> dict[str, _Column]:
    passes = {f"pass@{k}": _Column(Kind.NUMBER, partial(StepFacts.pass_at, k=k)) for k in request.pass_at}
    means = {f"{name}_mean": _Column(Kind.NUMBER, partial(StepFacts.mean, name=name)) for name in request.means}
    return _COLUMNS | passes | means


def _describe(request: StepsRequest, parts: list[StepFacts]) -> Row:
    facts = StepFacts.merged(parts)
    return {name: column.value(facts) for name, column in _columns(request).items()}


def _outcomes_by_score(health: Health) -> Outcomes:
    outcomes: Outcomes = Counter()
    for (_, scored, solved), count in health.groups.items():
        if scored:
            outcomes[scored, solved] += count
    return outcomes


def _outcomes_by_step(selection: Selection, is_right: str) -> defaultdict[int, Outcomes]:
    """Over whole groups: a filter only chooses which."""
    whole_steps = selection.refiltered(selection.filter.for_whole_steps())
    in_chosen_groups = None if selection.filter.takes_whole_steps else selection.shares_a_group
    outcomes: defaultdict[int, Outcomes] = defaultdict(Counter)
    for step, _, group_id, tries, right in whole_steps.aggregate(
        [STEP, GROUP], [GROUP_ID, count_of(is_right), count_true(is_right)], in_chosen_groups
    ):
        if group_id and tries:
            outcomes[step][tries, right] += 1
    return outcomes


def _sums_by_step(selection: Selection, name: str) -> dict[int, tuple[int, float]]:
    value = selection.fields.field(name).number
    return {
        step: (count, total) for step, count, total in selection.aggregate([STEP], [count_of(value), total_of(value)])
    }


def _explain(report: Report, correctness: Correctness, request: StepsRequest) -> None:
    if correctness.undefined_runs:
        report.note(f"No all_right or all_wrong, since {correctness.why_undefined}.")
    for row in report:
        if not row["groups"]:
            mend = "Ingest with --group-size N or --map task=KEY."
            report.note(f"No groups where a step has no prompts, or too many rollouts share one. {mend}")
        if row["score_mean"] is None:
            report.note("No score statistics where no rollout has a score.")
        if row["truncated"] is None:
            report.note("No truncated count where the dump records no stop reason.")
        for k in request.pass_at:
            if row[f"pass@{k}"] is None and row["all_right"] is not None:
                report.note(f"No pass@{k} where a group has fewer than {k} scored rollouts.")
