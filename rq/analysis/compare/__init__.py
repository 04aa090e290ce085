"""What differs between two sets of rollouts: the score, other measures, slices, the mix, phrases and prompts."""

from itertools import chain
from typing import NamedTuple

from rq.analysis.compare.rows import Attribution, Comparer, ComparisonRow, attribute
from rq.analysis.compare.sides import CompareRequest, select_side
from rq.analysis.field_survey import FieldSurvey, survey
from rq.analysis.frame_loading import load_frame
from rq.analysis.inference.differences import Difference, is_clear
from rq.analysis.row_order import in_order
from rq.core.chart import Chart, Line
from rq.core.errors import QueryError
from rq.core.report import Kind, Report
from rq.core.wording import listing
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
    """For one split."""

    split: str
    rollouts_a: int
    rollouts_b: int
    score: Difference
    attribution: Attribution | None
    clearest: ComparisonRow | None  # Of the other differences that are beyond chance
    chart: Chart

    @property
    def is_beyond_chance(self) -> bool:
        return is_clear(self.score)


class Comparison(Report):
    def __init__(self, request: CompareRequest) -> None:
        super().__init__(KINDS)
        self.names = [side.name for side in request.sides]
        self.lists_prompts = request.prompts
        self.outcomes: list[SplitComparison] = []


def compare(selection: Selection, request: CompareRequest, order: Order) -> Comparison:
    report = Comparison(request)
    sides = [select_side(selection, side) for side in request.sides]
    by = Slicing.by(selection, request.by) if request.by else None
    for split in _shared_splits(report, sides):
        own = [side.in_split(split) for side in sides]
        fields = FieldSurvey([], [], []) if request.prompts else survey(own).with_slicing(by)
        pair = Comparer(load_frame(own, fields, kept=by), by)
        score, found = pair.score(), [] if request.prompts else pair.findings(selection.filter.scope)
        items = pair.prompts(most=None) if request.prompts else [score, *found, *pair.prompts(_PROMPTS_NAMED)]
        report.extend(report.row(split, *_cells(item)) for item in items)
        attribution = _attribution(pair, score.difference, found)
        report.outcomes.append(
            SplitComparison(split, *pair.sizes, score.difference, attribution, _clearest(found), _chart(pair, own))
        )
        if fields.left_out:
            report.note(f"Too many fields to try them all. --by takes one of the rest: {listing(fields.left_out, 5)}.")
        if pair.overlaps:
            report.note("Some rollouts are on both sides.")
    if not report:
        report.note("No prompt has scores on both sides.")
    return in_order(report, order)


def _shared_splits(report: Comparison, sides: list[Selection]) -> list[str]:
    of_a, of_b = ({step.split for step in side.occupied_steps} for side in sides)
    name_a, name_b = report.names
    if not of_a & of_b:
        have = f"'{name_a}' has only {min(of_a)} while '{name_b}' has only {min(of_b)}"
        raise QueryError(f"each split is compared by itself, and {have}")
    for split in of_a ^ of_b:
        report.note(f"Only '{name_a if split in of_a else name_b}' has a {split} split, so that is left out.")
    return sorted(of_a & of_b)


def _cells(item: ComparisonRow) -> list[object]:
    found = item.difference
    figures = [found.a, found.b, found.size, found.se, found.paired, found.paired_difference, found.paired_se]
    return [item.kind, item.subject, item.slice, *figures, item.example_id]


def _attribution(pair: Comparer, score: Difference, found: list[ComparisonRow]) -> Attribution | None:
    """Over --by; else over the trait of prompts whose mix, or failing that whose score, moved most."""
    if score.size is None:
        return None
    moved = [item.slices for kind in ("mix", "slice") for item in found if item.kind == kind and item.slices]
    asked_for = [slices for slices in pair.frame.slices if slices.slicing is pair.by]
    others = [slices for slices in pair.frame.slices if is_clear(score) and slices.name != "ground_truth"]
    traits = filter(pair.frame.is_trait, [*moved, *others] if score.size else [])
    chosen = next(chain(asked_for, traits), None)
    return attribute(pair.frame.scores, pair.is_b, chosen) if chosen else None


def _clearest(found: list[ComparisonRow]) -> ComparisonRow | None:
    """A measure mostly follows from one of the other kinds, so it is named only for want of those."""
    clear = [item for item in found if item.is_beyond_chance]
    return max(clear, key=lambda item: (item.kind != "measure", abs(item.difference.z)), default=None)


def _chart(pair: Comparer, sides: list[Selection]) -> Chart:
    numbers = {step.ref: step.number for side in sides for step in side.steps}
    return Chart("mean score", [Line.through(name, pair.scores_by_step(name == "B", numbers)) for name in "AB"])
