"""Find where a curve leaves its course: by a jump, by a ramp, or for a few steps only.

Each of those shapes is fitted at every step by least squares, and the best is added to the model, up to four times. An
observation is the mean of one group, since the samples of one prompt are not independent.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rq.analysis.inference.arrays import Floats, Integers, Mask

_LENGTHS = np.unique(np.round([*range(1, 13), *1.25 ** np.arange(50)])).astype(np.int64)
_PRICE_OF_A_LENGTH = 4  # In squared z: what a shape must gain over a plain jump, for having one more thing to choose
_WORTH_FITTING = 3.5**2
_STEPS_TO_TELL_WANDERING, _BLOCKS = 8, 12


class StepMeans(NamedTuple):
    """A curve. For each step that has observations: its number, and their count, sum and sum of squares."""

    steps: Floats
    counts: Floats
    totals: Floats
    squares: Floats

    @classmethod
    def of(cls, steps: Floats, places: Integers, values: Floats) -> "StepMeans":
        """Build a curve from each observation's place among the steps, and its value."""
        counts, totals, squares = (
            np.bincount(places, weights, len(steps)).astype(float) for weights in (None, values, values * values)
        )
        return cls(*(column[counts > 0] for column in (steps, counts, totals, squares)))

    @property
    def means(self) -> Floats:
        return self.totals / self.counts


class Shape(NamedTuple):
    """A change between two places of a curve.

    A ramp climbs from `start` to its top at `end`; in a jump they are equal.
    """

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


def find_changes(curve: StepMeans, may_slope: bool, least_observations: int, most: int = 4) -> list[Change]:
    """Find changes against a constant level, or if `may_slope` a straight line, and against those found before.

    Each change has at least `least_observations` on either side.
    """
    length = len(curve.steps)
    columns = [np.ones(length)]
    if may_slope and length > 2:
        columns.append((curve.steps - curve.steps[0]) / (curve.steps[-1] - curve.steps[0]))
    shapes: list[Shape] = []
    while len(shapes) < most and len(columns) < length:
        basis = np.column_stack(columns)
        rough = _best_shape(curve, basis, least_observations, _spread_out(length))
        shape = rough and _best_shape(curve, basis, least_observations, _around(rough, length))
        if shape is None:
            break
        shapes.append(shape)
        columns.append(shape.values(length))
    return list(_judged(curve, np.column_stack(columns), shapes)) if shapes else []


def onset_of(curve: StepMeans, shape: Shape) -> int:
    """The place at which a change begins.

    For something that was absent, its first occurrence tells better than the fit.
    """
    first = int(np.argmax(curve.totals != 0))
    if not 0 < first <= shape.end:
        return shape.start
    is_early = curve.totals[first : shape.start] != 0
    as_a_background = (len(is_early) / shape.start) ** int(is_early.sum())  # The chance that one would come so late
    return first if is_early.all() or as_a_background < 0.01 else shape.start


def _best_shape(curve: StepMeans, basis: Floats, least_observations: int, shapes: "_Shapes") -> Shape | None:
    """The shape that most reduces the squared error of the fit, or None if no shape is worth fitting."""
    counts, length = curve.counts, len(curve.counts)
    roots = np.sqrt(counts)
    axes = np.linalg.qr(basis * roots[:, None])[0]
    scaled = roots * curve.means
    residuals = scaled - axes @ (axes.T @ scaled)
    noise = (_within(curve).sum() + residuals @ residuals) / max(counts.sum() - basis.shape[1], 1)
    if not noise > 1e-14 * (curve.squares.sum() / counts.sum()):
        return None
    starts, ends, passes = shapes
    free = shapes.squared_times(counts) - sum(shapes.times(roots * axis) ** 2 for axis in axes.T)
    before = np.concatenate([[0], np.cumsum(counts)])
    inside = np.where(passes, before[ends + 1], before[-1]) - before[starts]
    is_possible = (free > 1e-6 * inside) & (np.minimum(before[starts], inside) >= least_observations)
    gains = shapes.times(roots * residuals) ** 2 / np.where(is_possible, free, np.inf) / noise
    has_a_length = (passes | (ends > starts)).astype(float) - 0.5 * (~passes & (ends == length - 1) & (ends > starts))
    best = int(np.argmax(gains - _PRICE_OF_A_LENGTH * has_a_length)) if len(gains) else None
    if best is None or gains[best] < _WORTH_FITTING:
        return None
    return Shape(int(starts[best]), int(ends[best]), bool(passes[best]))


@lru_cache(maxsize=8)
def _spread_out(length: int) -> "_Shapes":
    """The shapes for a first, rough search: every start, with a few lengths."""
    starts = np.arange(1, length)
    ends = np.column_stack([starts[:, None] + _LENGTHS[length > _LENGTHS] - 1, np.full(length - 1, length - 1)])
    return _of_both_kinds(np.repeat(starts, ends.shape[1]), ends.ravel(), length)


def _around(shape: Shape, length: int) -> "_Shapes":
    """The shapes for a fine search: every start and end near those of a rough fit."""
    reach = min(2 + (shape.end - shape.start) // 6, 40)
    near = np.arange(-reach, reach + 1)
    starts, ends = np.meshgrid(shape.start + near, shape.end + near)
    return _of_both_kinds(starts.ravel(), ends.ravel(), length)


def _of_both_kinds(starts: Integers, ends: Integers, length: int) -> "_Shapes":
    stays = (starts > 0) & (starts <= ends) & (ends < length)
    passes = stays & (ends < length - 1)
    kinds = np.repeat([False, True], [stays.sum(), passes.sum()])
    return _Shapes(np.concatenate([starts[stays], starts[passes]]), np.concatenate([ends[stays], ends[passes]]), kinds)


class _Shapes(NamedTuple):
    """Many candidate shapes. Running sums give the products of a vector with all of them at once."""

    starts: Integers
    ends: Integers
    passes: Mask

    def times(self, vector: Floats) -> Floats:
        flat, linear = self._between(vector, 0), self._between(vector, 1)
        climbing = (linear - (self.starts - 1) * flat) / (self.ends - self.starts + 1)
        return np.where(self.passes, flat, climbing + self._after(vector))

    def squared_times(self, vector: Floats) -> Floats:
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


def _within(curve: StepMeans) -> Floats:
    """Each step's summed squared distances from its own mean."""
    return np.maximum(curve.squares - curve.totals * curve.means, 0)


def _judged(curve: StepMeans, basis: Floats, shapes: list[Shape]) -> Iterator[Change]:
    """Give each shape its size and z.

    The z takes the largest of three errors: the plain one, the sandwich, and one that allows for the curve's wandering.
    """
    counts, length = curve.counts, len(curve.counts)
    residuals = curve.means - basis @ (_pull(counts, basis) @ curve.totals)
    squares = _within(curve) + counts * residuals**2
    noise = squares.sum() / max(counts.sum() - basis.shape[1], 1)
    for column, shape in enumerate(shapes, basis.shape[1] - len(shapes)):
        pull = _pull(counts, basis[:, : column + 1])[column]
        span = shape.end - shape.start + 1 if shape.passes else min(shape.start, length - shape.start)
        wandering = _wandering(counts, residuals, span, basis.shape[1])
        variance = max(pull**2 @ counts * max(noise, wandering), pull**2 @ squares)
        size = float(pull @ curve.totals)
        yield Change(shape, size, size / math.sqrt(max(variance, (size / 1000) ** 2, 1e-300)))


def _pull(counts: Floats, basis: Floats) -> Floats:
    """How far one observation at each step moves the fitted size of each column of the basis."""
    pull: Floats = np.linalg.pinv(basis * np.sqrt(counts)[:, None]) / np.sqrt(counts)
    return pull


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
