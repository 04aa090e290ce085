"""Summaries that can't be stored, because they depend on the question: those of slices, and of filtered steps."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from rq.core.stats import Moments
from rq.store.connection import Connection
from rq.store.episodes import IS_ROLLOUT, sliced_rollouts
from rq.store.summaries.by_prompt import GROUPS_PROMPT, PromptTotals, scores_of_groups
from rq.store.summaries.health import Health
from rq.store.summaries.lengths import Lengths

Outcomes = Counter[tuple[int, int]]  # Groups, by (rollouts judged, rollouts right)


class SliceRequest(NamedTuple):
    """What to measure in each step. All but the last field are SQL over an entry `e`."""

    key: str | None  # Of the slice
    counted: str  # Which rollouts. It never holds for an earlier turn of an episode
    is_right: str | None  # None if the groups' own count of solved rollouts will do
    summed: list[str]
    has_episodes: bool


class StepSummary(NamedTuple):
    health: Health
    lengths: Lengths
    outcomes: Outcomes
    sums: list[tuple[int, float]]  # How many values, and their total
    by_prompt: list[list[PromptTotals]]  # For the score and then each summed value: the totals of each step

    @classmethod
    def of_whole_step(cls, db: Connection, step: int, health: Health, lengths: Lengths) -> "StepSummary":
        if health.scores.n == sum(scored * count for (_, scored, _), count in health.groups.items()):
            totals = scores_of_groups(db, step)
        else:
            [totals] = _totals_by_prompt(db, step, SliceRequest(None, IS_ROLLOUT, None, [], False)).popitem()[1]
        return cls(health, lengths, _outcomes_by_score(health), [], [[totals]])


def _outcomes_by_score(health: Health) -> Outcomes:
    outcomes: Outcomes = Counter()
    for (_, scored, solved), count in health.groups.items():
        if scored:
            outcomes[scored, solved] += count
    return outcomes


def measure_slices(request: SliceRequest, db: Connection, step: int) -> dict[Any, StepSummary]:
    """Summarise each slice of a step, by its key. A slice counts the whole of each group that it has a rollout in."""
    groups = _groups_by_outcome(db, step)
    judged = _judged_groups(db, step, request.is_right) if request.is_right else None
    summaries, totals = {}, _totals_by_prompt(db, step, request)
    for key, rollouts, with_stop_reason, truncated, lengths, group_refs, *figures in _figures(db, step, request):
        health, own = Health(rollouts, with_stop_reason, int(truncated)), set(_numbers(group_refs))
        health.scores = _moments(db, step, request, key, *figures[:5])
        counted: list[int] = []
        for (is_uniform, *outcome), refs in groups.items():
            if among := own.intersection(refs):
                health.groups[tuple(outcome)] += len(among)
                health.uniform_groups += is_uniform * len(among)
                counted += among
        outcomes = _outcomes_by_score(health) if judged is None else Counter(judged[r] for r in counted if r in judged)
        sums = list(zip(figures[5::2], figures[6::2], strict=True))
        by_prompt = [[own] for own in totals[key]]
        summaries[key] = StepSummary(health, Lengths.of_all(_numbers(lengths)), outcomes, sums, by_prompt)
    return summaries


def _totals_by_prompt(db: Connection, step: int, request: SliceRequest) -> dict[Any, list[PromptTotals]]:
    """For each slice, the totals of the score and then of each summed value."""
    key, rows = sliced_rollouts(request.key, request.counted, request.has_episodes)
    values = ["e.score", *request.summed]
    figures = ", ".join(f"count({value}), total({value}), total(1.0 * {value} * {value})" for value in values)
    totals: defaultdict[Any, list[PromptTotals]] = defaultdict(lambda: [PromptTotals() for _ in values])
    for own, prompt, *sums in db.execute(
        f"SELECT {key}, {GROUPS_PROMPT}, {figures} FROM {rows} GROUP BY 1, +e.grp", [step]
    ):
        for place, of_value in enumerate(totals[own]):
            of_value.add(prompt, *sums[3 * place : 3 * place + 3])
    return totals


def _groups_by_outcome(db: Connection, step: int) -> dict[tuple[int, ...], list[int]]:
    outcome = "uniform, rollouts, scored, solved"
    sql = f"SELECT {outcome}, group_concat(ref) FROM groups WHERE step = ? AND NOT void GROUP BY {outcome}"
    return {row[:4]: _numbers(row[4]) for row in db.execute(sql, [step])}


def _figures(db: Connection, step: int, request: SliceRequest) -> Iterator[tuple[Any, ...]]:
    key, rows = sliced_rollouts(request.key, request.counted, request.has_episodes)
    counts = "count(*), count(e.truncated), total(e.truncated), group_concat(e.chars), group_concat(e.grp)"
    scores = "count(e.score), avg(e.score), total(e.score * e.score), min(e.score), max(e.score)"
    sums = "".join(f", count({value}), total({value})" for value in request.summed)
    grouping = "GROUP BY 1" if request.key else ""
    return db.execute(f"SELECT {key}, {counts}, {scores}{sums} FROM {rows} {grouping}", [step])


def _moments(db: Connection, step: int, request: SliceRequest, key: object, *figures: Any) -> Moments:
    """The moments of a slice's scores.

    They come from SQL's sums, for speed, unless the scores are so close together that the sums lose their spread.
    Without a key they are worked out as the stored ones are, so that a filter which takes every row changes no digit.
    """
    n, mean, squares, low, high = figures
    if low == high:
        return Moments(n, low or 0.0, 0.0, low, high)
    spread = squares - n * mean * mean
    if request.key and spread > 1e-4 * squares:
        return Moments(n, mean, spread, low, high)
    key_sql, rows = sliced_rollouts(request.key, request.counted, request.has_episodes)
    return Moments.of(db.column(f"SELECT e.score FROM {rows} AND {key_sql} IS ?2 AND +e.score NOTNULL", step, key))


def _judged_groups(db: Connection, step: int, is_right: str) -> dict[int, tuple[int, int]]:
    verdicts = f"SELECT e.grp, {is_right} AS verdict FROM entries AS e WHERE e.step = ? AND {IS_ROLLOUT} LIMIT -1"
    sql = f"SELECT grp, count(verdict), sum(verdict IS TRUE) FROM ({verdicts}) GROUP BY grp"
    return {group: (tries, right) for group, tries, right in db.execute(sql, [step]) if tries}


def _numbers(joined: str | None) -> list[int]:
    numbers: list[int] = orjson.loads(f"[{joined or ''}]")
    return numbers
