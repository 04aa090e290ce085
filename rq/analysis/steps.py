"""A run's health, step by step."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from rq.analysis import correctness
from rq.analysis.by_step import StepReport
from rq.core.errors import QueryError
from rq.core.report import Row
from rq.core.stats import pass_at
from rq.core.values import as_integer
from rq.query.selection import Selection
from rq.query.steps import Step
from rq.store.record import in_refs
from rq.store.summaries.cache import step_health, step_lengths
from rq.store.summaries.health import Health, measure_health
from rq.store.summaries.lengths import Lengths, measure_lengths

_COLUMNS = (
    "rollouts unscored score_mean score_std score_min score_max groups uniform_groups all_right all_wrong"
    " chars_p50 chars_p95 empty truncated"
).split()
Outcomes = Counter[tuple[int, int]]  # Groups, by (rollouts judged, rollouts right)


class _Part(NamedTuple):
    health: Health
    lengths: Lengths
    outcomes: Outcomes | None  # None where nothing says what is right
    sums: list[tuple[int, float]]  # For each --mean: how many values, and their total


def health_of(selection: Selection, step: Step) -> Health:
    if selection.filter.takes_whole_steps:
        return step_health(selection.db, step.ref)
    return measure_health(selection.db, step.ref, selection.counted)


def _lengths_of(selection: Selection, step: Step) -> Lengths:
    if selection.filter.takes_whole_steps:
        return step_lengths(selection.db, step.ref)
    return measure_lengths(selection.db, step.ref, selection.counted)


def steps(
    selection: Selection, width: int | None, tries: Sequence[str], means: Sequence[str], correct: str | None
) -> StepReport[_Part]:
    ks = [as_integer(k) or 0 for k in tries]
    if any(k < 1 for k in ks):
        raise QueryError("--pass-at takes whole numbers from 1, as in --pass-at 1,8")
    undefined = set() if correct else correctness.runs_without_default(selection)
    if ks and undefined and undefined == {step.run for step in selection.steps}:
        raise correctness.ask_for_correct("--pass-at", undefined)
    judged = _outcomes_by_step(selection, correct) if correct else None
    sums = [_sums_by_step(selection, name) for name in means]
    parts = []
    for step in selection.occupied_steps:
        health = health_of(selection, step)
        outcomes: Outcomes = Counter() if judged is None else judged[step.ref]
        if judged is None:
            for (_, scored, solved), count in health.groups.items():
                outcomes[scored, solved] += count
        totals = [by_step.get(step.ref, (0, 0.0)) for by_step in sums]
        parts.append(
            (step, _Part(health, _lengths_of(selection, step), None if step.run in undefined else outcomes, totals))
        )
    columns = list(dict.fromkeys([*_COLUMNS, *(f"pass@{k}" for k in ks), *(f"{name}_mean" for name in means)]))
    report = StepReport(columns, parts, partial(_describe, ks, means), width)
    _explain(report, undefined, ks)
    return report


def _outcomes_by_step(selection: Selection, correct: str) -> defaultdict[int, Outcomes]:
    """Over whole groups: a filter only chooses which."""
    is_right = selection.names.condition(correct, "--correct")
    chosen = f"SELECT e.grp FROM entries AS e WHERE {selection.counted_anywhere}"
    if selection.filter.takes_whole_steps:
        chosen = f"SELECT ref FROM groups WHERE step {in_refs(step.ref for step in selection.steps)}"
    outcomes: defaultdict[int, Outcomes] = defaultdict(Counter)
    for step, tries, right in selection.db.execute(
        f"SELECT e.step, count({is_right}), sum({is_right} IS TRUE) FROM entries AS e WHERE e.lead IS NULL"
        f" AND e.grp IN (SELECT ref FROM groups WHERE ref IN ({chosen}) AND NOT void) GROUP BY e.grp"
    ):
        outcomes[step][tries, right] += 1
    return outcomes


def _sums_by_step(selection: Selection, name: str) -> dict[int, tuple[int, float]]:
    value = selection.names.number(name)
    rows = f"entries AS e WHERE {selection.counted_anywhere}"
    sql = f"SELECT e.step, count({value}), total({value}) FROM {rows} GROUP BY e.step"
    return {step: (count, total) for step, count, total in selection.db.execute(sql)}


def _describe(ks: Sequence[int], means: Sequence[str], parts: list[_Part]) -> Row:
    health = parts[0].health if len(parts) == 1 else Health()
    outcomes: Outcomes = Counter()
    for part in parts:
        if len(parts) > 1:
            health.add(part.health)
        outcomes.update({outcome: count for outcome, count in (part.outcomes or {}).items() if outcome[0]})
    lengths = parts[0].lengths if len(parts) == 1 else Lengths.merged(part.lengths for part in parts)
    scores, groups = health.scores, health.groups.total()
    row: Row = {
        "rollouts": health.rollouts,
        "unscored": health.rollouts - scores.n,
        "score_mean": scores.mean,
        "score_std": scores.std,
        "score_min": scores.low,
        "score_max": scores.high,
        "groups": groups,
        "uniform_groups": health.uniform_groups if groups else None,
        "all_right": sum(count for (tries, right), count in outcomes.items() if right == tries) if outcomes else None,
        "all_wrong": sum(count for (_, right), count in outcomes.items() if right == 0) if outcomes else None,
        "chars_p50": lengths.median,
        "chars_p95": lengths.p95,
        "empty": lengths.empty,
        "truncated": health.truncated if health.with_stop_reason else None,
    }
    for k in ks:
        is_defined = outcomes and min(tries for tries, _ in outcomes) >= k
        passing = sum(count * pass_at(k, *outcome) for outcome, count in outcomes.items()) if is_defined else None
        row[f"pass@{k}"] = None if passing is None else passing / outcomes.total()
    for index, name in enumerate(means):
        count, total = map(sum, zip(*(part.sums[index] for part in parts), strict=True))
        row[f"{name}_mean"] = total / count if count else None
    return row


def _explain(report: StepReport[_Part], undefined: set[str], ks: Sequence[int]) -> None:
    if undefined:
        report.note(f"No all_right or all_wrong, since {correctness.why_undefined(undefined)}.")
    for row in report:
        if not row["groups"]:
            report.note(
                "No groups where a step has no prompts, or over 256 rollouts share one. Try --map group_id=KEY."
            )
        if row["score_mean"] is None:
            report.note("No score statistics where no rollout has a score.")
        if row["truncated"] is None:
            report.note("No truncated count where the dump records no stop reason.")
        for k in ks:
            if row[f"pass@{k}"] is None and row["all_right"] is not None:
                report.note(f"No pass@{k} where a group has fewer than {k} scored rollouts.")
