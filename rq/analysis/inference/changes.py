"""Find where a curve leaves its course: by a jump, a ramp, or a spell that passes.

An observation is the mean of one group, since the samples of one prompt are not independent.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rq.analysis.inference.arrays import Floats, Integers, Mask

_LENGTHS = np.unique(np.round([*range(1, 13), *1.25 ** np.arange(50)])).astype(np.int64)
_PRICE_OF_A_LENGTH = 4  # In squared z: what a shape must gain over a plain jump, for having one more thing to choose
_WORTH_FITTING = 3.5**2
_STEPS_TO_TELL_WANDERING, _BLOCKS = 8, 12


class Course(NamedTuple):
    """For each step that has observations: its number, and their count, sum and sum of squares."""

    steps: Floats
    counts: Floats
    totals: Floats
    squares: Floats

    @classmethod
    def of(cls, steps: Floats, places: Integers, values: Floats) -> "Course":
        """From each observation's place among the steps, and its value."""
        counts, totals, squares = (
            np.bincount(places, weights, len(steps)).astype(float) for weights in (None, values, values * values)
        )
        return cls(*(column[counts > 0] for column in (steps, counts, totals, squares)))

    @property
    def means(self) -> Floats:
        return self.totals / self.counts


class Shape(NamedTuple):
    """Its ends are places in a course. A ramp climbs from `start` and is at its top from `end`; a jump has both."""

    start: int
    end: int
    passes: bool  # It holds from `start` to `end`, and then is gone

    def values(self, length: int) -> Floats:
        places = np.arange(length)
        if self.passes:
            return ((places >= self.start) & (places <= self.end)).astype(float)
        return np.clip((places - self.start + 1) / (self.end - self.start + 1), 0, 1)


class Change(NamedTuple):
    shape: Shape
    size: float
    z: float


def find_changes(course: Course, may_slope: bool, least_observations: int, most: int = 4) -> list[Change]:
    """Against a straight line, or a level. Each is judged with the others allowed for, and has so many on each side."""
    length = len(course.steps)
    columns = [np.ones(length)]
    if may_slope and length > 2:
        columns.append((course.steps - course.steps[0]) / (course.steps[-1] - course.steps[0]))
    shapes: list[Shape] = []
    while len(shapes) < most and len(columns) < length:
        shape = _best_shape(course, np.column_stack(columns), least_observations)
        if shape is None:
            break
        shapes.append(shape)
        columns.append(shape.values(length))
    return list(_judged(course, np.column_stack(columns), shapes)) if shapes else []


def _best_shape(course: Course, basis: Floats, least_observations: int) -> Shape | None:
    """The one that least squares likes best. Running sums let it try them all at once."""
    counts, length = course.counts, len(course.counts)
    roots = np.sqrt(counts)
    axes = np.linalg.qr(basis * roots[:, None])[0]
    scaled = roots * course.means
    residuals = scaled - axes @ (axes.T @ scaled)
    noise = (_within(course).sum() + residuals @ residuals) / max(counts.sum() - basis.shape[1], 1)
    if not noise > 1e-14 * (course.squares.sum() / counts.sum()):
        return None
    starts, ends, passes = _candidates(length)
    sums = _Sums(starts, ends, passes)
    free = sums.of_squares(counts) - sum(sums.of(roots * axis) ** 2 for axis in axes.T)
    before = np.concatenate([[0], np.cumsum(counts)])
    inside = np.where(passes, before[ends + 1], before[-1]) - before[starts]
    is_possible = (free > 1e-6 * inside) & (np.minimum(before[starts], inside) >= least_observations)
    gains = np.where(is_possible, sums.of(roots * residuals) ** 2 / np.maximum(free, 1e-300) / noise, 0)
    has_a_length = (passes | (ends > starts)).astype(float) - 0.5 * (~passes & (ends == length - 1) & (ends > starts))
    best = int(np.argmax(gains - _PRICE_OF_A_LENGTH * has_a_length)) if len(gains) else None
    if best is None or gains[best] < _WORTH_FITTING:
        return None
    return Shape(int(starts[best]), int(ends[best]), bool(passes[best]))


def _candidates(length: int) -> tuple[Integers, Integers, Mask]:
    """Each one's start and end, and whether it passes."""
    starts, lengths = (grid.ravel() for grid in np.meshgrid(np.arange(1, length), _LENGTHS[length > _LENGTHS]))
    ends = starts + lengths - 1
    starts, ends = starts[ends < length - 1], ends[ends < length - 1]
    to_the_last = np.arange(1, length)
    return (
        np.concatenate([starts, to_the_last, starts]),
        np.concatenate([ends, np.full(length - 1, length - 1), ends]),
        np.arange(2 * len(starts) + length - 1) >= len(starts) + length - 1,
    )


class _Sums(NamedTuple):
    """Products of a vector with every candidate shape."""

    starts: Integers
    ends: Integers
    passes: Mask

    def of(self, vector: Floats) -> Floats:
        flat, linear = self._between(vector, 0), self._between(vector, 1)
        climbing = (linear - (self.starts - 1) * flat) / (self.ends - self.starts + 1)
        return np.where(self.passes, flat, climbing + self._after(vector))

    def of_squares(self, vector: Floats) -> Floats:
        flat, linear, square = (self._between(vector, power) for power in range(3))
        foot = self.starts - 1
        climbing = (square - 2 * foot * linear + foot * foot * flat) / (self.ends - foot) ** 2
        return np.where(self.passes, flat, climbing + self._after(vector))

    def _between(self, vector: Floats, power: int) -> Floats:
        running = np.concatenate([[0.0], np.cumsum(vector * np.arange(len(vector), dtype=float) ** power)])
        between: Floats = running[self.ends + 1] - running[self.starts]
        return between

    def _after(self, vector: Floats) -> Floats:
        running = np.cumsum(vector)
        after: Floats = running[-1] - running[self.ends]
        return after


def _within(course: Course) -> Floats:
    """Each step's summed squared distances from its own mean."""
    return np.maximum(course.squares - course.totals * course.means, 0)


def _judged(course: Course, basis: Floats, shapes: list[Shape]) -> Iterator[Change]:
    """By the largest of three errors: the plain one, the sandwich, and one that allows for the curve's wandering."""
    counts, length = course.counts, len(course.counts)
    pull = np.linalg.pinv(basis * np.sqrt(counts)[:, None]) / np.sqrt(counts)  # Of one observation, on each size
    sizes = pull @ course.totals
    residuals = course.means - basis @ sizes
    squares = _within(course) + counts * residuals**2
    noise = squares.sum() / max(counts.sum() - basis.shape[1], 1)
    for column, shape in enumerate(shapes, basis.shape[1] - len(shapes)):
        span = shape.end - shape.start + 1 if shape.passes else min(shape.start, length - shape.start)
        wandering = _wandering(counts, residuals, span, basis.shape[1])
        variance = max(pull[column] ** 2 @ counts * max(noise, wandering), pull[column] ** 2 @ squares)
        size = float(sizes[column])
        yield Change(shape, size, size / math.sqrt(max(variance, (size / 1000) ** 2, 1e-300)))


def _wandering(counts: Floats, residuals: Floats, span: int, fitted: int) -> float:
    """The variance of one observation that would explain how far stretches of steps stray from the fit."""
    if len(counts) < _STEPS_TO_TELL_WANDERING + fitted - 3:
        return 0.0
    variances = []
    for width in {1, max(1, min(span, len(counts) // _BLOCKS))}:
        edges = np.arange(0, len(counts), width)
        weights, totals = np.add.reduceat(counts, edges), np.add.reduceat(counts * residuals, edges)
        variances.append(float((totals**2 / weights).sum()) / max(len(edges) - fitted, 1))
    return max(variances)
