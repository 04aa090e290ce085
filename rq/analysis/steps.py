"""A run's health, step by step."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

from rq.analysis.correctness import BY_SCORE, Correctness
from rq.analysis.row_order import in_order
from rq.analysis.step_report import StepReport, as_curves, check_bin, slicing_for
from rq.core.errors import QueryError
from rq.core.report import RUN_AND_SPLIT, Kind, Report, Row
from rq.core.stats import pass_all, pass_at
from rq.core.values import as_integer, comma_separated
from rq.query.ordering import Order
from rq.query.parallel_steps import for_each_step
from rq.query.selection import Selection
from rq.query.slicing import Key
from rq.query.steps import Step
from rq.store.summaries.by_prompt import standard_error
from rq.store.summaries.health import Health
from rq.store.summaries.lengths import Lengths
from rq.store.summaries.slices import Outcomes, SliceRequest, StepSummary, measure_slices
from rq.store.texts import canonical_prompts

Tries = int | str | Iterable[int | str]


@dataclass(frozen=True)
class StepsRequest:
    bin: int | None
    by: str | None
    pass_at: list[int]
    pass_all: list[int]
    means: list[str]
    correct: str | None

    def __post_init__(self) -> None:
        check_bin(self.bin)

    @property
    def passes(self) -> dict[str, tuple[int, Callable[[int, int, int], float]]]:
        """For each pass@K and pass^K column: its K, and the function that gives its chance in one group."""
        return {f"pass@{k}": (k, pass_at) for k in self.pass_at} | {f"pass^{k}": (k, pass_all) for k in self.pass_all}


def parse_tries(given: Tries, flag: str) -> list[int]:
    tries = [as_integer(k) or 0 for k in comma_separated(given)]
    if any(k < 1 for k in tries):
        raise QueryError(f"{flag} takes whole numbers from 1, as in {flag} 1,8")
    return tries


def _merged(parts: list[StepSummary]) -> StepSummary:
    if len(parts) == 1:
        return parts[0]
    health = Health()
    outcomes: Outcomes = Counter()
    for part in parts:
        health.add(part.health)
        outcomes.update(part.outcomes)
    of_each_mean = zip(*(part.sums for part in parts), strict=True)
    sums = [(sum(count for count, _ in pairs), sum(total for _, total in pairs)) for pairs in of_each_mean]
    by_prompt = [list(chain.from_iterable(own)) for own in zip(*(part.by_prompt for part in parts), strict=True)]
    return StepSummary(health, Lengths.merged(part.lengths for part in parts), outcomes, sums, by_prompt)


def _groups_where(holds: Callable[[int, int], bool], step: StepSummary) -> int | None:
    if not step.outcomes:
        return None
    return sum(count for (tries, right), count in step.outcomes.items() if holds(tries, right))


def _chance(k: int, in_a_group: Callable[[int, int, int], float], step: StepSummary) -> float | None:
    if not step.outcomes or min(tries for tries, _ in step.outcomes) < k:
        return None
    return sum(count * in_a_group(k, *outcome) for outcome, count in step.outcomes.items()) / step.outcomes.total()


def _mean(place: int, step: StepSummary) -> float | None:
    count, total = step.sums[place]
    return total / count if count and total is not None else None


def _error(place: int, canonical: dict[int, int], step: StepSummary) -> float | None:
    return standard_error(step.by_prompt[place], canonical)


class _Column(NamedTuple):
    kind: Kind
    value: Callable[[StepSummary], float | None]


_COLUMNS = {
    "rollouts": _Column(Kind.INTEGER, lambda step: step.health.rollouts),
    "unscored": _Column(Kind.INTEGER, lambda step: step.health.rollouts - step.health.scores.n),
    "score_mean": _Column(Kind.NUMBER, lambda step: step.health.scores.mean),
    "score_std": _Column(Kind.NUMBER, lambda step: step.health.scores.std),
    "score_min": _Column(Kind.NUMBER, lambda step: step.health.scores.low),
    "score_max": _Column(Kind.NUMBER, lambda step: step.health.scores.high),
    "groups": _Column(Kind.INTEGER, lambda step: step.health.groups.total()),
    "uniform_groups": _Column(Kind.INTEGER, lambda step: step.health.uniform_groups if step.health.groups else None),
    "all_right": _Column(Kind.INTEGER, partial(_groups_where, lambda tries, right: right == tries)),
    "all_wrong": _Column(Kind.INTEGER, partial(_groups_where, lambda _, right: right == 0)),
    "chars_p50": _Column(Kind.LENGTH, lambda step: step.lengths.median),
    "chars_p95": _Column(Kind.LENGTH, lambda step: step.lengths.p95),
    "empty": _Column(Kind.INTEGER, lambda step: step.lengths.empty),
    "truncated": _Column(Kind.INTEGER, lambda step: step.health.truncated if step.health.with_stop_reason else None),
}


def steps(selection: Selection, request: StepsRequest, order: Order) -> StepReport[StepSummary]:
    correctness = Correctness(selection, request.correct)
    rules = {step.series: correctness.rule_for(step.series) for step in selection.steps}
    if request.passes and rules and not any(rules.values()):
        raise correctness.needed_by("--pass-at" if request.pass_at else "--pass-all")
    columns = _columns(request, dict(canonical_prompts(selection.db)))
    kinds = {name: column.kind for name, column in columns.items()}
    slicing = slicing_for(selection, request.by, kinds)
    is_right = None if set(rules.values()) <= {BY_SCORE, None} else correctness.is_right
    summed = [selection.rows.field(name, "--mean").number for name in request.means]
    counted = selection.includes_in_its_step
    question = SliceRequest(slicing.key if slicing else None, counted, is_right, summed, selection.has_episodes)
    points = (
        (step, key, summary if rules[step.series] else summary._replace(outcomes=Counter()))
        for step, key, summary in _summaries(selection, question)
    )
    report = StepReport(kinds, slicing, as_curves(slicing, points), partial(_describe, columns), request.bin)
    if report:
        _explain(report, correctness, request)
    return in_order(report, order)


def _summaries(selection: Selection, question: SliceRequest) -> Iterator[tuple[Step, Key, StepSummary]]:
    if selection.is_as_stored and not (question.key or question.is_right or question.summed):
        db, stored = selection.db, selection.summaries
        return (
            (step, None, StepSummary.of_whole_step(db, step.ref, stored.health(step.ref), stored.lengths(step.ref)))
            for step in selection.steps
        )
    measured = for_each_step(selection, partial(measure_slices, question))
    return ((step, key, summary) for step, slices in measured for key, summary in slices.items())


def _columns(request: StepsRequest, canonical: dict[int, int]) -> dict[str, _Column]:
    """The standard errors come last, so that the other columns keep their places in CSV."""
    passes = {name: _Column(Kind.NUMBER, partial(_chance, *how)) for name, how in request.passes.items()}
    means = {f"{name}_mean": _Column(Kind.NUMBER, partial(_mean, place)) for place, name in enumerate(request.means)}
    names = enumerate(["score", *request.means])
    errors = {f"{name}_se": _Column(Kind.NUMBER, partial(_error, place, canonical)) for place, name in names}
    return _COLUMNS | passes | means | errors


def _describe(columns: dict[str, _Column], parts: list[StepSummary]) -> Row:
    step = _merged(parts)
    return {name: column.value(step) for name, column in columns.items()}


def _explain(report: Report, correctness: Correctness, request: StepsRequest) -> None:
    if correctness.undefined_runs:
        report.note(f"No all_right or all_wrong, since {correctness.why_undefined}.")
    for note in correctness.notes(is_asked_about=bool(request.passes)):
        report.note(note)
    if not all(row["groups"] for row in report):
        mend = "Ingest with --group-size N or --map task=KEY."
        report.note(f"No groups where a step has no prompts, or too many rollouts share one. {mend}")
    if any(row["score_mean"] is None for row in report):
        report.note("No score statistics where no rollout has a score.")
    if len({row["truncated"] is None for row in report}) > 1:  # Most dumps never do, which needs no saying
        report.note("No truncated count where the dump records no stop reason.")
    for name, (k, _) in request.passes.items():
        if any(row[name] is None and row["all_right"] is not None for row in report):
            report.note(f"No {name} where a group has fewer than {k} scored rollouts.")


def sizes_and_means(selection: Selection, names: Container[tuple[str, str, int | None]], _: Order) -> Report:
    """A short row for each step whose run, split and number are among `names`, for `rq ingest --watch`."""
    report = Report({**RUN_AND_SPLIT, "step": Kind.STEP, "rollouts": Kind.INTEGER, "score_mean": Kind.NUMBER})
    for step in selection.steps:
        if step.name in names:
            health = selection.health(step)
            report.append(report.row(*step.name, health.rollouts, health.scores.mean))
    return report
