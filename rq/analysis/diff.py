"""The phrases that rose or fell most between two ranges of steps."""

from typing import NamedTuple

from rq.analysis.field_survey import FieldSurvey
from rq.analysis.frame_loading import load_frame
from rq.analysis.phrases.contrast import contrast_phrases
from rq.analysis.row_order import in_order
from rq.core.errors import QueryError
from rq.core.report import Kind, Report
from rq.core.wording import listing
from rq.query.filters.ranges import parse_steps
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.query.steps import Series

_KINDS = {"phrase": Kind.TEXT, "rate_a": Kind.SHARE, "rate_b": Kind.SHARE, "z": Kind.SIGNED, "example_id": Kind.ID}


class DiffRequest(NamedTuple):
    steps_a: str
    steps_b: str


def diff(selection: Selection, request: DiffRequest, order: Order) -> Report:
    sides = [_side(selection, steps) for steps in request]
    compared = _comparable_series(sides)
    frame = load_frame([_within(side, compared) for side in sides], FieldSurvey([], [], []))
    phrases, threshold = contrast_phrases(frame, frame.parts == 1, selection.filter.scope, only_likely=False)
    report = Report(_KINDS)
    report.extend(report.row(text, found.a, found.b, found.z, example) for text, found, example in phrases)
    beyond_chance = sum(abs(row["z"]) >= threshold for row in report)
    if not report:
        report.note("No phrase is more common on one side than on the other.")
    elif not beyond_chance:
        report.note(f"All of these may be chance: among so many phrases, that gives a z of up to {threshold:.1f}.")
    elif beyond_chance < (min(order.limit or len(report), len(report))):
        report.note(f"Among so many phrases, a z below {threshold:.1f} may be chance.")
    if len({step.series for side in sides for step in side.occupied_steps}) > 1:
        names = listing([f"{run} ({split})" for run, split in sorted(compared)], 5)
        report.note(f"This compares the rollouts of {names}; --run and --split choose others.")
    return in_order(report, order)


def _side(selection: Selection, steps: str) -> Selection:
    chosen = selection.filter
    side = selection.refiltered(chosen._replace(steps=(*chosen.steps, parse_steps(steps))))
    if not side.occupied_steps:
        raise QueryError(f"there are no rollouts in steps {steps}. 'rq steps' lists the steps")
    return side


def _comparable_series(sides: list[Selection]) -> set[Series]:
    """Choose the runs that both sides have, and their training split if they have one.

    Otherwise a validation step, or a run that only one side reaches, would pass for a change in the model.
    """
    first, second = ({step.series for step in side.occupied_steps} for side in sides)
    shared = first & second or first | second
    training = {series for series in shared if series.split == "train"}
    return training if training & first and training & second else shared


def _within(side: Selection, series: set[Series]) -> Selection:
    steps = tuple(step.ref for step in side.steps if step.series in series)
    return side if len(steps) == len(side.steps) else side.refiltered(side.filter._replace(only_steps=steps))
