"""What differs between two sets of rollouts: the score, other measures, slices, the mix, phrases and prompts."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from rq.analysis.compare.rows import Attribution, Comparer, ComparisonRow, attribute
from rq.analysis.compare.sentences import about_the_rest, about_the_score
from rq.analysis.compare.sides import CompareRequest, select_side
from rq.analysis.field_survey import FieldSurvey, survey
from rq.analysis.frame_loading import load_frame
from rq.analysis.inference.differences import Difference
from rq.analysis.row_order import in_order
from rq.core.chart import Chart, Line
from rq.core.errors import QueryError
from rq.core.report import Kind, Report, Row
from rq.core.wording import listing, plural
from rq.query.fields.expressions import parse_condition
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.query.slicing import Slicing

__all__ = ["CompareRequest", "Comparison", "SplitComparison", "compare"]

KINDS = {
    "split": Kind.TEXT,
    "kind": Kind.TEXT,
    "subject": Kind.TEXT,
    "slice": Kind.TEXT,
    "a": Kind.NUMBER,
    "b": Kind.NUMBER,
    "difference": Kind.SIGNED,
    "se": Kind.NUMBER,
    "paired": Kind.INTEGER,
    "paired_difference": Kind.SIGNED,
    "paired_se": Kind.NUMBER,
    "example_id": Kind.ID,
}
_PROMPTS_NAMED = 5


class SplitComparison(NamedTuple):
    name: str
    rollouts_a: int
    rollouts_b: int
    score: Difference
    attribution: Attribution | None
    clearest: ComparisonRow | None  # Of the other differences that are beyond chance
    chart: Chart


class Comparison(Report):
    def __init__(self, request: CompareRequest) -> None:
        super().__init__({"run": Kind.TEXT} | KINDS if request.each else KINDS)
        self.names = [side.name for side in request.sides]
        self.lists_prompts = request.prompts
        self.splits: list[SplitComparison] = []

    def sentences(self, split: SplitComparison) -> Iterator[str]:
        """Sum up one split. The first sentence is about the score."""
        a = f"A ({self.names[0]}, {plural(split.rollouts_a, 'rollout')})"
        b = f"B ({self.names[1]}, {plural(split.rollouts_b, 'rollout')})"
        first, *others = about_the_score(split.score, a, b)
        yield f"{split.name}: {first}" if len(self.splits) > 1 else first
        yield from others
        if split.attribution:
            yield split.attribution.in_words
        if not self.lists_prompts:
            yield about_the_rest(split.clearest)


def compare(selection: Selection, request: CompareRequest, order: Order) -> Comparison:
    report = Comparison(request)
    sides = [select_side(selection, side) for side in request.sides]
    if request.each:
        report += _each_run(report, sides[0], sides[1], request)
        return in_order(report, order)
    by = Slicing.by(selection, request.by) if request.by else None
    # That the sides differ in what defines them is no finding
    defining = {
        field.name.lower()
        for side, own in zip(request.sides, sides, strict=True)
        if side.condition
        for field in parse_condition(own.fields, side.condition, side.flag).fields
    }
    for split in _shared_splits(report, sides):
        own = [side.in_split(split) for side in sides]
        fields = FieldSurvey([], [], []) if request.prompts else survey(own).without(defining).with_slicing(by)
        comparer = Comparer(load_frame(own, fields, kept=by), by)
        score, found = comparer.score(), [] if request.prompts else comparer.findings(selection.filter.scope)
        found = [row for row in found if not _follows_from(defining, row, by)]
        rows = comparer.prompts(most=None) if request.prompts else [score, *found, *comparer.prompts(_PROMPTS_NAMED)]
        report.extend(report.row(split, *_cells(row)) for row in rows)
        attribution = _attribution(comparer, score.difference, found) if by or "score" not in defining else None
        report.splits.append(
            SplitComparison(
                split, *comparer.sizes, score.difference, attribution, _clearest(found), _chart(comparer, own)
            )
        )
        if fields.left_out:
            report.note(f"Too many fields to try them all. --by takes one of the rest: {listing(fields.left_out, 5)}.")
        if comparer.overlaps:
            report.note("Some rollouts are on both sides.")
    if not report:
        report.note("No prompt has scores on both sides.")
    return in_order(report, order)


def _each_run(report: Comparison, a: Selection, b: Selection, request: CompareRequest) -> Iterator[Row]:
    """Compare the score of each of B's runs with A's."""
    for series in dict.fromkeys(step.series for step in b.occupied_steps):
        sides = [a.in_split(series.split), b.in_series(series)]
        if not sides[0].occupied_steps:
            report.note(f"'{report.names[0]}' has no {series.split} split, so that is left out.")
        elif sides[0].occupied_steps == sides[1].occupied_steps and request.a == request.b:
            report.note(f"{series.run} is A itself, so it is left out.")
        else:
            comparer = Comparer(load_frame(sides, FieldSurvey([], [], [])), None)
            yield report.row(series.run, series.split, *_cells(comparer.score()))


def _follows_from(defining: set[str], row: ComparisonRow, by: Slicing | None) -> bool:
    """Whether a row only repeats a side's condition on the score or on the output."""
    if row.kind == "slice":
        return "score" in defining and not (row.slices and row.slices.slicing is by)
    return "output" in defining and row.kind == "phrase" and {row.difference.a, row.difference.b} == {0, 1}


def _shared_splits(report: Comparison, sides: list[Selection]) -> list[str]:
    of_a, of_b = ({step.split for step in side.occupied_steps} for side in sides)
    name_a, name_b = report.names
    if not of_a & of_b:
        have = f"'{name_a}' has only {min(of_a)} while '{name_b}' has only {min(of_b)}"
        raise QueryError(f"each split is compared by itself, and {have}")
    for split in of_a ^ of_b:
        report.note(f"Only '{name_a if split in of_a else name_b}' has a {split} split, so that is left out.")
    return sorted(of_a & of_b)


def _cells(row: ComparisonRow) -> list[object]:
    found = row.difference
    figures = [found.a, found.b, found.size, found.se, found.paired, found.paired_difference, found.paired_se]
    return [row.kind, row.subject, row.slice, *figures, row.example_id]


def _attribution(comparer: Comparer, score: Difference, found: list[ComparisonRow]) -> Attribution | None:
    """Split the difference in score by the slices of --by, or else of the trait whose mix or score moved most."""
    if score.size is None:
        return None
    moved = [row.slices for kind in ("mix", "slice") for row in found if row.kind == kind and row.slices]
    asked_for = [slices for slices in comparer.slices if slices.slicing is comparer.by]
    others = [slices for slices in comparer.slices if score.is_clear and slices.name != "ground_truth"]
    traits = filter(comparer.frame.is_trait, [*moved, *others] if score.size else [])
    chosen = next(chain(asked_for, traits), None)
    return attribute(comparer.frame.scores, comparer.is_b, chosen) if chosen and not chosen.further else None


def _clearest(found: list[ComparisonRow]) -> ComparisonRow | None:
    """The difference to name in the summary.

    One that is gone on the same prompts comes last. Then comes a measure, which mostly follows from another kind of
    row.
    """

    def precedence(row: ComparisonRow) -> tuple[bool, bool, float]:
        holds_up = row.kind == "mix" or not row.difference.is_paired or row.difference.is_clear_when_paired
        return holds_up, row.kind != "measure", abs(row.difference.z)

    return max((row for row in found if row.is_beyond_chance), key=precedence, default=None)


def _chart(comparer: Comparer, sides: list[Selection]) -> Chart:
    numbers = {step.ref: step.number for side in sides for step in side.steps}
    return Chart("mean score", [Line.through(name, comparer.scores_by_step(name == "B", numbers)) for name in "AB"])
