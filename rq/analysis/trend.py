"""How often a behaviour occurs per step, and whether the reward favours it within groups."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from rq.analysis.arranging import arranged
from rq.analysis.by_step import StepReport, check_bin
from rq.analysis.matches import MatchFacts, Scores, facts_by_step
from rq.core.errors import QueryError
from rq.core.report import RUN_AND_SPLIT, Kind, Report, Row
from rq.core.stats import Moments
from rq.query import measures
from rq.query.filters.conditions import Where
from rq.query.hints import why_empty
from rq.query.measures import CHARS, ID, SCORE
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.query.steps import Series, Step, by_series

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
_SUMMARY = {**RUN_AND_SPLIT, "first_match_step": Kind.STEP, **_STATISTICS}
_CLEAR_FROM_ERRORS, _CLEAR_FROM_GROUPS = 2, 5


@dataclass(frozen=True)
class TrendRequest:
    match: str | None
    bin: int | None
    summary: bool

    def __post_init__(self) -> None:
        check_bin(self.bin)


class Contrast(NamedTuple):
    """A match and a non-match from one group, for a person to compare."""

    match_id: str
    match_score: float
    other_id: str
    other_score: float
    step: int | None


class Stretch(NamedTuple):
    first_step: int
    last_step: int
    rate: float


class Conclusion(NamedTuple):
    """For one run and split."""

    summary: Row
    verdict: Literal["favoured", "penalised"] | None
    course: tuple[Stretch, Stretch] | None  # The first and the last fifth of the steps
    contrast: Contrast | None


class TrendReport(Report):
    """Its rows are by step, or the summaries."""

    by_step: StepReport[MatchFacts]
    conclusions: list[Conclusion]

    @property
    def has_match(self) -> bool:
        return any(conclusion.summary["matches"] for conclusion in self.conclusions)


def trend(selection: Selection, request: TrendRequest, order: Order) -> TrendReport:
    population, matching = _population_and_matches(selection, request.match)
    facts = facts_by_step(population, matching)
    parts = [(step, facts[step.ref]) for step in population.occupied_steps]
    by_step = StepReport(_STATISTICS, parts, _describe, request.bin)
    conclusions = []
    for series, steps in by_series(population.occupied_steps):
        own = {step: facts[step.ref] for step in steps}
        summary = _summary(series, own)
        course = _course([row for row in by_step if Series(row["run"], row["split"]) == series])
        contrast = _clearest_pair(population, matching, own, summary["uplift"])
        conclusions.append(Conclusion(summary, _verdict(summary), course, contrast))
    report = TrendReport(_SUMMARY if request.summary else by_step.kinds)
    report.extend([conclusion.summary for conclusion in conclusions] if request.summary else by_step)
    report.by_step, report.conclusions = by_step, conclusions
    if not report.has_match:
        report.note(why_empty(selection.rows))
    elif any(row["uplift"] is None for row in report):
        report.note("No uplift where no group has both a scored match and a scored non-match.")
    if any(row["mixed_groups"] == 1 for row in report):
        report.note("No uplift_se where there is only one such group.")
    return arranged(report, order)


def _population_and_matches(selection: Selection, match: str | None) -> tuple[Selection, Selection]:
    chosen = selection.filter
    if not (chosen.texts or chosen.searches or match):
        raise QueryError("trend needs something to look for: TEXT, --regex, --search or --match EXPR")
    population = selection.refiltered(chosen._replace(texts=(), searches=()))
    matches = population.every_row.filter._replace(texts=chosen.texts, searches=chosen.searches)
    return population, selection.refiltered(matches.with_condition(Where(match, "--match")) if match else matches)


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


def _summary(series: Series, facts: dict[Step, MatchFacts]) -> Row:
    first = next((step.number for step, found in facts.items() if found.matches), None)
    return series._asdict() | {"first_match_step": first} | _describe(list(facts.values()))


def _verdict(summary: Row) -> Literal["favoured", "penalised"] | None:
    uplift, error = summary["uplift"], summary["uplift_se"]
    if error is None or summary["mixed_groups"] < _CLEAR_FROM_GROUPS or abs(uplift) <= _CLEAR_FROM_ERRORS * error:
        return None
    return "favoured" if uplift > 0 else "penalised"


def _course(rows: list[Row]) -> tuple[Stretch, Stretch] | None:
    numbered = [row for row in rows if row["step"] is not None]
    fifth = max(1, len(numbered) // 5)
    return (_stretch(numbered[:fifth]), _stretch(numbered[-fifth:])) if len(numbered) > 1 else None


def _stretch(rows: list[Row]) -> Stretch:
    rate = sum(row["matches"] for row in rows) / sum(row["rollouts"] for row in rows)
    return Stretch(rows[0]["step"], rows[-1]["last_step" if "last_step" in rows[-1] else "step"], rate)


def _clearest_pair(
    population: Selection, matching: Selection, facts: dict[Step, MatchFacts], uplift: float | None
) -> Contrast | None:
    """From the group where the gap is widest in the direction of the uplift."""
    if uplift is None:
        return None
    sign = -1 if uplift < 0 else 1
    gaps = [(sign * gap, group, step) for step, found in facts.items() for gap, group in found.gaps]
    _, group, step = max(gaps, key=lambda gap: gap[0])
    scored = f"{measures.in_group(group)} AND +{SCORE} IS NOT NULL"
    match = population.first([ID, SCORE], f"{scored} AND {matching.includes}", [f"{sign} * {SCORE} DESC", CHARS])
    other = population.first([ID, SCORE], f"{scored} AND NOT {matching.includes}", [f"{sign} * {SCORE}", CHARS])
    return Contrast._make([*match, *other, step.number])
