"""Turn the shapes that fit a curve into what a person would say of it: from this step it went from that to that."""

import math
from typing import NamedTuple

from rq.analysis.inference.changes import Change, Course, find_changes, onset_of

LEAST_GROUPS = 10  # On each side of a change
STEPS_FOR_A_COURSE = 8  # With fewer, a steady course can't be told from a bend
_ENOUGH_GROUPS = 300
_PLAINLY_SEEN = 3.5  # A z


class Span(NamedTuple):
    """Of steps, as the course names them, with both ends included."""

    first: int
    last: int


class Move(NamedTuple):
    onset: int
    earlier: Span
    later: Span
    size: float  # From the earlier steps to the later
    z: float
    passes: bool
    is_sudden: bool
    is_opening: bool  # It is how the run begins, and no departure from anything

    def is_near(self, other: "Move") -> bool:
        """Whether they may be one event."""
        return self.onset <= other.later.last and other.onset <= self.later.last

    def is_like(self, other: "Move") -> bool:
        return self.is_near(other) and self.size * other.size > 0


def find_moves(course: Course, may_slope: bool) -> list[Move]:
    """The largest first. A curve that only flattens has none: the steps must move the way that the shape does."""
    length = len(course.steps)
    changes = find_changes(course, may_slope and length >= STEPS_FOR_A_COURSE, LEAST_GROUPS) if length > 1 else []
    moves: list[Move] = []
    for move in filter(None, (_described(course, change) for change in changes)):
        if not any(map(move.is_like, moves)):
            moves.append(move)
    return moves


def _described(course: Course, change: Change) -> Move | None:
    """None unless it shows in the two stretches that it is told by. A shape may only make up for a slope elsewhere."""
    shape, length, usual = change.shape, len(course.steps), float(course.counts.mean())
    width = max(min(length // 5, round(_ENOUGH_GROUPS / usual)), length // 20, math.ceil(LEAST_GROUPS / usual))
    start = onset_of(course, shape)
    foot = min(start, shape.start)
    earlier, later = Span(max(0, foot - width), foot - 1), Span(start, shape.end)
    if not shape.passes:  # From the top of the ramp; or its last third, if it climbs to the end
        top = max(start, min(shape.end, length - min(width, (length - start + 2) // 3)))
        later = Span(top, min(top + width, length) - 1)
    before = _mean(course, earlier)
    size = _mean(course, later) - before
    if size * change.size <= 0 or not _plainly_differ(course, earlier, later):
        return None
    afterwards = Span(shape.end + 1, min(shape.end + width, length - 1))
    comes_back = shape.passes and abs(_mean(course, afterwards) - before) < 0.6 * abs(size)
    passes = comes_back and _plainly_differ(course, later, afterwards)
    near = max(1, width // 3)
    just_before, just_after = Span(max(0, start - near), start - 1), Span(start, min(start + near, later.last))
    at_once = _mean(course, just_after) - _mean(course, just_before)
    is_brief = shape.passes or shape.end - shape.start <= max(1, length // 15)
    is_sudden = length >= STEPS_FOR_A_COURSE and is_brief and at_once * size >= 0.5 * size * size
    is_opening = length < STEPS_FOR_A_COURSE or start <= length // 10
    earlier, later = (Span(int(course.steps[span.first]), int(course.steps[span.last])) for span in (earlier, later))
    return Move(int(course.steps[start]), earlier, later, size, change.z, passes, is_sudden, is_opening)


def _plainly_differ(course: Course, first: Span, second: Span) -> bool:
    variance = 0.0
    for span in (first, second):
        places = slice(span.first, span.last + 1)
        count, total, squares = (column[places].sum() for column in (course.counts, course.totals, course.squares))
        variance += max(squares - total**2 / count, 0) / max(count - 1, 1) / count
    return bool((_mean(course, second) - _mean(course, first)) ** 2 >= _PLAINLY_SEEN**2 * variance)


def _mean(course: Course, span: Span) -> float:
    places = slice(span.first, span.last + 1)
    return float(course.totals[places].sum() / course.counts[places].sum())
