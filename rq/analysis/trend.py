"""How often a behaviour occurs per step, and whether the reward favours it within groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from rq.analysis.match_counts import MatchFacts, Scores, facts_by_step
from rq.analysis.row_order import in_order
from rq.analysis.step_report import Curve, StepReport, as_curves, check_bin, curve_kinds, slicing_for
from rq.core.errors import QueryError
from rq.core.report import Kind, Kinds, Report, Row
from rq.core.stats import Moments
from rq.query import columns
from rq.query.columns import CHARS, ID, SCORE
from rq.query.filters.conditions import Where
from rq.query.hints import why_empty
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.query.slicing import Key, Slicing
from rq.query.steps import Step

Verdict = Literal["favoured", "penalised"] | None
_STATISTICS = {
    "rollouts": Kind.INTEGER,
    "matches": Kind.INTEGER,
    "rate": Kind.SHARE,
    "score_match": Kind.NUMBER,
    "score_other": Kind.NUMBER,
    "uplift": Kind.SIGNED,
    "uplift_se": Kind.NUMBER,
    "mixed_groups": Kind.INTEGER,
    "first_id": Kind.ID,
}
_SUMMARY = {
    "first_match_step": Kind.STEP,
    **_STATISTICS,
    "onset_step": Kind.STEP,
    "peak_step": Kind.STEP,
    "peak_rate": Kind.SHARE,
    "verdict": Kind.TEXT,
    "match_id": Kind.ID,
    "other_id": Kind.ID,
}
_CLEAR_FROM_ERRORS, _CLEAR_FROM_GROUPS = 2, 5
_ONSET_FROM_Z = 3.5


@dataclass(frozen=True)
class TrendRequest:
    match: str | None
    bin: int | None
    by: str | None
    summary: bool

    def __post_init__(self) -> None:
        check_bin(self.bin)


class ExamplePair(NamedTuple):
    """A match and a non-match from one group, for a person to compare."""

    match_id: str
    match_score: float
    other_id: str
    other_score: float
    step: int | None


class RateInSteps(NamedTuple):
    first_step: int
    last_step: int
    rate: float


class Conclusion(NamedTuple):
    curve: Curve
    summary: Row
    course: (
        tuple[RateInSteps, RateInSteps] | None
    )  # Before the onset, or else the first fifth of the steps; and the last fifth
    contrast: ExamplePair | None


class TrendReport(Report):
    """Its rows are by step, or the summaries."""

    def __init__(
        self, kinds: Kinds, by_step: StepReport[MatchFacts], contrasts: dict[Curve, ExamplePair | None]
    ) -> None:
        super().__init__(kinds)
        self.by_step, self._contrasts = by_step, contrasts

    @cached_property
    def conclusions(self) -> list[Conclusion]:
        """Only when asked for, since finding an onset takes as long as a quick scan."""
        return [_conclusion(self.by_step, curve, contrast) for curve, contrast in self._contrasts.items()]

    @property
    def has_match(self) -> bool:
        return any(facts.matches for parts in self.by_step.curves.values() for _, facts in parts)


class _Sides(NamedTuple):
    """Whom to look at, and which of them match."""

    population: Selection
    matching: Selection


def trend(selection: Selection, request: TrendRequest, order: Order) -> TrendReport:
    slicing, slices = _slices(selection, request)
    curves = as_curves(slicing, _points(slices))
    by_step = StepReport(_STATISTICS, slicing, curves, _describe, request.bin)
    contrasts = {curve: _clearest_pair(*slices[curve.key], dict(parts)) for curve, parts in curves.items()}
    report = TrendReport({**curve_kinds(slicing), **_SUMMARY} if request.summary else by_step.kinds, by_step, contrasts)
    report.extend([conclusion.summary for conclusion in report.conclusions] if request.summary else by_step)
    if not report.has_match:
        report.note(why_empty(selection.rows))
    elif any(row["uplift"] is None for row in report):
        report.note("No uplift where no group has both a scored match and a scored non-match.")
    if any(row["mixed_groups"] == 1 for row in report):
        report.note("No uplift_se where there is only one such group.")
    return in_order(report, order)


def _population_and_matches(selection: Selection, match: str | None) -> _Sides:
    chosen = selection.filter
    if not (chosen.texts or chosen.searches or match):
        raise QueryError("trend needs something to look for: TEXT, --regex, --search or --match EXPR")
    population = selection.refiltered(chosen._replace(texts=(), searches=()))
    matches = population.every_row.filter._replace(texts=chosen.texts, searches=chosen.searches)
    matching = selection.refiltered(matches.with_condition(Where(match, "--match")) if match else matches)
    return _Sides(population, matching)


def _slices(selection: Selection, request: TrendRequest) -> tuple[Slicing | None, dict[Key, _Sides]]:
    whole = _population_and_matches(selection, request.match)
    slicing = slicing_for(whole.population, request.by, _SUMMARY)
    if slicing is None:
        return None, {None: whole}
    return slicing, {
        key: _population_and_matches(selection.narrowed(in_slice), request.match)
        for key, in_slice in slicing.slices(whole.population)
    }


def _points(slices: dict[Key, _Sides]) -> Iterator[tuple[Step, Key, MatchFacts]]:
    for key, sides in slices.items():
        facts = facts_by_step(*sides)
        yield from ((step, key, facts[step.ref]) for step in sides.population.occupied_steps)


def _mean(parts: list[Scores]) -> float | None:
    count = sum(part.count for part in parts)
    return sum(part.total for part in parts) / count if count else None


def _describe(parts: list[MatchFacts]) -> Row:
    rollouts, matches = sum(part.rollouts for part in parts), sum(part.matches for part in parts)
    uplift = Moments.of([gap for part in parts for gap, _ in part.gaps])
    return {
        "rollouts": rollouts,
        "matches": matches,
        "rate": matches / rollouts,
        "score_match": _mean([part.matching for part in parts]),
        "score_other": _mean([part.others for part in parts]),
        "uplift": uplift.mean,
        "uplift_se": uplift.standard_error,
        "mixed_groups": uplift.n,
        "first_id": next((part.first_id for part in parts if part.first_id), None),
    }


def _conclusion(by_step: StepReport[MatchFacts], curve: Curve, contrast: ExamplePair | None) -> Conclusion:
    facts = dict(by_step.curves[curve])
    totals = _describe(list(facts.values()))
    numbered = [row for row in by_step.rows_of(curve) if row["step"] is not None]
    peak = max(numbered, key=lambda row: row["rate"]) if any(row["matches"] for row in numbered) else {}
    onset = _onset(facts)
    summary = {
        **curve.cells,
        "first_match_step": next((step.number for step, found in facts.items() if found.matches), None),
        **totals,
        "onset_step": onset,
        "peak_step": peak.get("step"),
        "peak_rate": peak.get("rate"),
        "verdict": _verdict(totals["uplift"], totals["uplift_se"], totals["mixed_groups"]),
        "match_id": contrast.match_id if contrast else None,
        "other_id": contrast.other_id if contrast else None,
    }
    return Conclusion(curve, summary, _course(numbered, onset), contrast)


def _verdict(uplift: float | None, error: float | None, groups: int) -> Verdict:
    if uplift is None or error is None or groups < _CLEAR_FROM_GROUPS or abs(uplift) <= _CLEAR_FROM_ERRORS * error:
        return None
    return "favoured" if uplift > 0 else "penalised"


def _onset(facts: dict[Step, MatchFacts]) -> int | None:
    """The first step at which the rate is clearly off the level that it had."""
    numbered = [(step.number, found) for step, found in facts.items() if step.number is not None]
    if len(numbered) < 2 or not any(found.matches for _, found in numbered):
        return None
    import numpy as np  # Slow to load

    from rq.analysis.inference.changes import StepMeans, find_changes, onset_of

    numbers, rollouts, groups, matches, squares = np.array(
        [(number, f.rollouts, f.groups or f.rollouts, f.matches, f.squares) for number, f in numbered], dtype=float
    ).T
    size = rollouts / groups
    course = StepMeans(numbers, groups, matches / size, squares / size**2)
    clear = [change for change in find_changes(course, False, least_observations=1) if abs(change.z) >= _ONSET_FROM_Z]
    return numbered[min(onset_of(course, change.shape) for change in clear)][0] if clear else None


def _course(rows: list[Row], onset: int | None) -> tuple[RateInSteps, RateInSteps] | None:
    fifth = max(1, len(rows) // 5)
    early = [row for row in rows if onset is not None and row["last_step"] < onset] or rows[:fifth]
    return (_rate_in(early), _rate_in(rows[-fifth:])) if len(rows) > 1 else None


def _rate_in(rows: list[Row]) -> RateInSteps:
    rate = sum(row["matches"] for row in rows) / sum(row["rollouts"] for row in rows)
    return RateInSteps(rows[0]["step"], rows[-1]["last_step"], rate)


def _clearest_pair(population: Selection, matching: Selection, facts: dict[Step, MatchFacts]) -> ExamplePair | None:
    """From the group where the gap is widest in the direction of the uplift."""
    uplift = _describe(list(facts.values()))["uplift"]
    if uplift is None:
        return None
    sign = -1 if uplift < 0 else 1
    gaps = [(sign * gap, group, step) for step, found in facts.items() for gap, group in found.gaps]
    _, group, step = max(gaps, key=lambda gap: gap[0])
    scored = f"{columns.in_group(group)} AND +{SCORE} IS NOT NULL"
    match = population.first([ID, SCORE], f"{scored} AND {matching.includes}", [f"{sign} * {SCORE} DESC", CHARS])
    other = population.first([ID, SCORE], f"{scored} AND NOT {matching.includes}", [f"{sign} * {SCORE}", CHARS])
    return ExamplePair._make([*match, *other, step.number])
