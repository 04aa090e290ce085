"""How often a behaviour occurs per step, and whether the reward favours it within groups."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from rq.analysis.match_counts import MatchFacts, ScoreTotal, facts_by_slice, facts_by_step
from rq.analysis.row_order import in_order
from rq.analysis.step_report import Curve, StepReport, as_curves, check_bin, curve_kinds, slicing_for
from rq.analysis.uplift import more_or_less, verdict_on
from rq.core.errors import QueryError
from rq.core.report import Kind, Kinds, Report, Row
from rq.core.stats import Moments
from rq.core.wording import number, plural, steps_in_words
from rq.query.columns import CHARS, ID, SCORE
from rq.query.filters.conditions import Where
from rq.query.filters.filter import Filter
from rq.query.hints import why_empty
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.query.slicing import Key, Slices
from rq.query.steps import Step
from rq.store.summaries.by_prompt import standard_error
from rq.store.texts import canonical_prompts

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
_ERROR = {"rate_se": Kind.SHARE}  # It comes last, so that the other columns keep their places in CSV
_SUMMARY = {
    "first_match_step": Kind.STEP,
    **_STATISTICS,
    "onset_step": Kind.STEP,
    "peak_step": Kind.STEP,
    "peak_rate": Kind.SHARE,
    "verdict": Kind.TEXT,
    "match_id": Kind.ID,
    "other_id": Kind.ID,
    **_ERROR,
}
_VERDICTS = {
    "favoured": "The reward favours it",
    "penalised": "The reward is against it",
    None: "No clear link to the reward",
}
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

    def __str__(self) -> str:
        return f"{self.rate:.1%} ({steps_in_words(self.first_step, self.last_step)})"


class History(NamedTuple):
    """The rate in a few ranges of steps, which sum up its curve."""

    early: RateInSteps  # Before the onset, or without one in the first fifth of the steps
    changed: RateInSteps | None  # From the onset, for as long as that change lasts
    late: RateInSteps  # In the last fifth


class Conclusion(NamedTuple):
    """What `trend` makes of one curve."""

    curve: Curve
    summary: Row
    history: History | None  # None without two numbered steps
    contrast: ExamplePair | None

    @property
    def in_words(self) -> str:
        summary = self.summary
        if not summary["matches"]:
            return "No rollout matches."
        if summary["uplift"] is None:
            reward = "Whether the reward favours it can't be told: no group has rollouts with and without it."
        else:
            gap, groups = more_or_less(summary["uplift"], number, summary["uplift_se"]), summary["mixed_groups"]
            reward = f"{_VERDICTS[summary['verdict']]}: matches score {gap} than the rest of their group"
            reward += f" ({plural(groups, 'group')})."
        return f"{self._rate_in_words()} {reward}"

    def _rate_in_words(self) -> str:
        summary = self.summary
        if not self.history:
            return f"{summary['rate']:.1%} of rollouts match."
        early, changed, late = self.history
        if changed is None:
            return f"It goes from {early} to {late}, with no clear onset."
        background, onset, rises = f"{early.rate:.1%} of rollouts", summary["onset_step"], changed.rate > early.rate
        if rises and summary["peak_step"] >= onset:
            start = f"leaves its background of {background}" if early.rate else "begins"
            peak = f"peaks at {summary['peak_rate']:.1%} at step {summary['peak_step']}"
            return f"It {start} at step {onset}, {peak}, and ends at {late}."
        ending = "" if changed.last_step == late.last_step else f" It ends at {late}."
        return f"It is in {background}, and {'rises' if rises else 'falls'} from step {onset}, to {changed}.{ending}"


class TrendReport(Report):
    """A row for each step, or with --summary for each curve."""

    def __init__(
        self, kinds: Kinds, by_step: StepReport[MatchFacts], contrasts: dict[Curve, ExamplePair | None], chosen: Filter
    ) -> None:
        super().__init__(kinds)
        self.by_step, self._contrasts, self.filter = by_step, contrasts, chosen

    @cached_property
    def conclusions(self) -> list[Conclusion]:
        """A conclusion for each curve. It is made only when asked for, since an onset takes as long as a quick scan."""
        return [_conclusion(self.by_step, curve, contrast) for curve, contrast in self._contrasts.items()]

    @property
    def has_match(self) -> bool:
        return any(facts.matches for parts in self.by_step.curves.values() for _, facts in parts)


class _Sides(NamedTuple):
    """The rollouts to look at, and those of them that match."""

    population: Selection
    matching: Selection


def trend(selection: Selection, request: TrendRequest, order: Order) -> TrendReport:
    sides = _sides(selection, request)
    slicing = slicing_for(sides.population, request.by, _SUMMARY)
    slices = slicing and slicing.slices(sides.population)
    curves = as_curves(slicing, _points(sides, slices))
    describe = partial(_describe, dict(canonical_prompts(selection.db)))
    by_step = StepReport(_STATISTICS | _ERROR, slicing, curves, describe, request.bin)
    in_slice = {key: slices.includes(place) for place, key in enumerate(slices.keys)} if slices else {}
    contrasts = {
        curve: _clearest_pair(*sides, in_slice.get(curve.key, "1"), dict(parts)) for curve, parts in curves.items()
    }
    kinds = {**curve_kinds(slicing), **_SUMMARY} if request.summary else by_step.kinds
    report = TrendReport(kinds, by_step, contrasts, selection.filter)
    report.extend([conclusion.summary for conclusion in report.conclusions] if request.summary else by_step)
    if request.match and selection.occupied_steps and not curves:
        report.note(f"'{request.match}' is null for every rollout here, so there is nothing to count.")
    elif not report.has_match:
        report.note(why_empty(selection.rows))
    elif any(row["uplift"] is None for row in report):
        report.note("No uplift where no group has both a scored match and a scored non-match.")
    if any(row["mixed_groups"] == 1 for row in report):
        report.note("No uplift_se where there is only one such group.")
    return in_order(report, order)


def _sides(selection: Selection, request: TrendRequest) -> _Sides:
    chosen = selection.filter
    if not (chosen.texts or chosen.searches or request.match):
        raise QueryError("trend needs something to look for: TEXT, --regex, --search or --match EXPR")
    population = selection.refiltered(chosen._replace(texts=(), searches=()))
    if request.match:
        population = population.where_known(request.match, "--match")
    matches = population.every_row.filter._replace(texts=chosen.texts, searches=chosen.searches)
    matches = matches.with_condition(Where(request.match, "--match")) if request.match else matches
    return _Sides(population, selection.refiltered(matches))


def _points(sides: _Sides, slices: Slices | None) -> Iterator[tuple[Step, Key, MatchFacts]]:
    if slices is None:
        facts = facts_by_step(*sides)
        return ((step, None, facts[step.ref]) for step in sides.population.occupied_steps)
    steps = {step.ref: step for step in sides.population.steps}
    return ((steps[step], slices.keys[place], own) for (place, step), own in facts_by_slice(*sides, slices).items())


def _mean(parts: list[ScoreTotal]) -> float | None:
    count = sum(part.count for part in parts)
    return sum(part.total for part in parts) / count if count else None


def _gaps(parts: Iterable[MatchFacts]) -> Moments:
    return Moments.of([gap for part in parts for gap, _ in part.gaps])


def _describe(canonical: dict[int, int], parts: list[MatchFacts]) -> Row:
    rollouts, matches = sum(part.rollouts for part in parts), sum(part.matches for part in parts)
    uplift = _gaps(parts)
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
        "rate_se": standard_error((part.by_prompt for part in parts), canonical),
    }


def _conclusion(by_step: StepReport[MatchFacts], curve: Curve, contrast: ExamplePair | None) -> Conclusion:
    facts = dict(by_step.curves[curve])
    totals = by_step.describe(list(facts.values()))
    numbered = [row for row in by_step.rows_of(curve) if row["step"] is not None]
    peak = max(numbered, key=lambda row: row["rate"]) if any(row["matches"] for row in numbered) else {}
    by_number = [(step.number, found) for step, found in facts.items() if step.number is not None]
    change = _first_change(by_number)
    summary = {
        **curve.cells,
        "first_match_step": next((step.number for step, found in facts.items() if found.matches), None),
        **totals,
        "onset_step": by_number[change.start][0] if change else None,
        "peak_step": peak.get("step"),
        "peak_rate": peak.get("rate"),
        "verdict": verdict_on(_gaps(facts.values())),
        "match_id": contrast.match_id if contrast else None,
        "other_id": contrast.other_id if contrast else None,
    }
    summary["rate_se"] = summary.pop("rate_se")
    return Conclusion(curve, summary, _history(by_number, change, numbered), contrast)


def _first_change(steps: list[tuple[int, MatchFacts]]) -> slice | None:
    """The places of the steps from where the rate first clearly leaves its level, until it changes again."""
    if len(steps) < 2 or not any(found.matches for _, found in steps):
        return None
    import numpy as np  # Slow to load

    from rq.analysis.inference.changes import StepMeans, find_changes, onset_of

    numbers, rollouts, groups, matches, squares = np.array(
        [(number, f.rollouts, f.groups or f.rollouts, f.matches, f.squares) for number, f in steps], dtype=float
    ).T
    size = rollouts / groups
    curve = StepMeans(numbers, groups, matches / size, squares / size**2)
    changes = find_changes(curve, False, least_observations=1)
    shapes = [change.shape for change in changes if abs(change.z) >= _ONSET_FROM_Z]
    if not shapes:
        return None
    onsets = [onset_of(curve, shape) for shape in shapes]
    edges = [*onsets, *(shape.end + 1 for shape in shapes if shape.passes), len(steps)]
    return slice(min(onsets), min(edge for edge in edges if edge > min(onsets)))


def _history(steps: list[tuple[int, MatchFacts]], change: slice | None, rows: list[Row]) -> History | None:
    """The fifths are of the report's rows, which may be bins, so that the last fifth can't exceed the peak row."""
    if len(rows) < 2:
        return None
    fifth = max(1, len(rows) // 5)
    early = steps[: change.start] if change else [step for step in steps if step[0] <= rows[fifth - 1]["last_step"]]
    late = [step for step in steps if step[0] >= rows[-fifth]["step"]]
    return History(_rate_in(early), _rate_in(steps[change]) if change else None, _rate_in(late))


def _rate_in(steps: list[tuple[int, MatchFacts]]) -> RateInSteps:
    rate = sum(found.matches for _, found in steps) / sum(found.rollouts for _, found in steps)
    return RateInSteps(steps[0][0], steps[-1][0], rate)


def _clearest_pair(
    population: Selection, matching: Selection, in_slice: str, facts: dict[Step, MatchFacts]
) -> ExamplePair | None:
    """A match and a non-match from the group where the gap is widest, in the direction of the uplift."""
    uplift = _gaps(facts.values()).mean
    if uplift is None:
        return None
    sign = -1 if uplift < 0 else 1
    gaps = [(sign * gap, group, step) for step, found in facts.items() for gap, group in found.gaps]
    _, group, step = max(gaps, key=lambda gap: gap[0])
    scored = f"e.grp = {group} AND +{SCORE} IS NOT NULL AND {in_slice}"
    match = population.first([ID, SCORE], f"{scored} AND {matching.includes}", [f"{sign} * {SCORE} DESC", CHARS])
    other = population.first([ID, SCORE], f"{scored} AND NOT {matching.includes}", [f"{sign} * {SCORE}", CHARS])
    return ExamplePair._make([*match, *other, step.number])
