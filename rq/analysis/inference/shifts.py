"""Turn the shapes that fit a curve into shifts: from this step on, its level went from that to that."""

import math
from typing import NamedTuple

from rq.analysis.inference.changes import Change, StepMeans, find_changes, onset_of

LEAST_GROUPS = 10  # On each side of a change
STEPS_FOR_A_TREND = 8  # With fewer, a steady curve can't be told from a bend
_ENOUGH_GROUPS = 300
_PLAINLY_SEEN = 3.5  # A z


class StepSpan(NamedTuple):
    """A range of a curve's steps, with both ends included."""

    first: int
    last: int


class Shift(NamedTuple):
    """A change of level, with the ranges of steps before and after it that show it."""

    onset: int
    earlier: StepSpan
    later: StepSpan
    size: float  # From the earlier steps to the later
    z: float
    afterwards: StepSpan | None  # If it passes: the steps that follow, in which most of it is gone
    is_sudden: bool
    is_opening: bool  # It is how the run begins, and no departure from anything

    def is_near(self, other: "Shift") -> bool:
        """Whether two shifts are close enough in time to be one event."""
        return self.onset <= other.later.last and other.onset <= self.later.last

    def is_like(self, other: "Shift") -> bool:
        return self.is_near(other) and self.size * other.size > 0


def find_shifts(curve: StepMeans, may_slope: bool) -> list[Shift]:
    """Find a curve's shifts, the largest first. A curve that only flattens has none."""
    length = len(curve.steps)
    changes = find_changes(curve, may_slope and length >= STEPS_FOR_A_TREND, LEAST_GROUPS) if length > 1 else []
    shifts: list[Shift] = []
    for shift in filter(None, (_described(curve, change) for change in changes)):
        if not any(map(shift.is_like, shifts)):
            shifts.append(shift)
    return shifts


def _described(curve: StepMeans, change: Change) -> Shift | None:
    """Turn a change into a shift, or return None unless the steps before and after it plainly differ in its direction.

    A shape can be fitted only to make up for a slope elsewhere.
    """
    shape, length, usual = change.shape, len(curve.steps), float(curve.counts.mean())
    width = max(min(length // 5, round(_ENOUGH_GROUPS / usual)), length // 20, math.ceil(LEAST_GROUPS / usual))
    start = onset_of(curve, shape)
    foot = min(start, shape.start)
    earlier, later = StepSpan(max(0, foot - width), foot - 1), StepSpan(start, shape.end)
    if not shape.passes:  # From the top of the ramp; or its last third, if it climbs to the end
        top = max(start, min(shape.end, length - min(width, (length - start + 2) // 3)))
        later = StepSpan(top, min(top + width, length) - 1)
    before = _mean(curve, earlier)
    size = _mean(curve, later) - before
    if size * change.size <= 0 or not _plainly_differ(curve, earlier, later):
        return None
    afterwards = StepSpan(shape.end + 1, min(shape.end + width, length - 1))
    comes_back = shape.passes and abs(_mean(curve, afterwards) - before) < 0.6 * abs(size)
    passes = comes_back and _plainly_differ(curve, later, afterwards)
    near = max(1, width // 3)
    just_before, just_after = StepSpan(max(0, start - near), start - 1), StepSpan(start, min(start + near, later.last))
    at_once = _mean(curve, just_after) - _mean(curve, just_before)
    is_brief = shape.passes or shape.end - shape.start <= max(1, length // 15)
    is_sudden = length >= STEPS_FOR_A_TREND and is_brief and at_once * size >= 0.5 * size * size
    is_opening = length < STEPS_FOR_A_TREND or start <= length // 10

    def named(span: StepSpan) -> StepSpan:
        return StepSpan(int(curve.steps[span.first]), int(curve.steps[span.last]))

    onset, following = int(curve.steps[start]), named(afterwards) if passes else None
    return Shift(onset, named(earlier), named(later), size, change.z, following, is_sudden, is_opening)


def _plainly_differ(curve: StepMeans, first: StepSpan, second: StepSpan) -> bool:
    variance = 0.0
    for span in (first, second):
        places = slice(span.first, span.last + 1)
        count, total, squares = (column[places].sum() for column in (curve.counts, curve.totals, curve.squares))
        variance += max(squares - total**2 / count, 0) / max(count - 1, 1) / count
    return bool((_mean(curve, second) - _mean(curve, first)) ** 2 >= _PLAINLY_SEEN**2 * variance)


def _mean(curve: StepMeans, span: StepSpan) -> float:
    places = slice(span.first, span.last + 1)
    return float(curve.totals[places].sum() / curve.counts[places].sum())
