"""Hold a log's mean reward against that of the dumps, to tell whether it is theirs, and by what offset of steps."""

import math
from collections.abc import Mapping
from enum import IntEnum
from itertools import pairwise
from statistics import StatisticsError, correlation
from typing import NamedTuple

from rq.store.metrics import MetricSeries

_OFFSETS = (0, 1, -1, 2, -2)
_ROUNDED_WITHIN = 0.002  # Older consoles print three decimals
_LEAST_FOR_AN_OFFSET, _LEAST_TO_CORRELATE = 3, 8


class DumpMean(NamedTuple):
    mean: float
    error: float


class Quality(IntEnum):
    MISFIT = 0
    UNKNOWN = 1  # They have no step in common
    CLOSE = 2  # As when the log has weighted rewards, or means over several steps
    EXACT = 3


class Fit(NamedTuple):
    quality: Quality
    offset: int = 0


def fit_of(logged: MetricSeries, dumped: Mapping[int, DumpMean]) -> Fit:
    """After a resume only the earlier part of a log is like the dumps, so it needn't agree at every step."""
    finite = [(step, value) for step, value in logged.items() if math.isfinite(value)]
    pairs = {by: [(value, dumped[step + by]) for step, value in finite if step + by in dumped] for by in _OFFSETS}
    equal = {offset: [_are_equal(value, own.mean) for value, own in pairs[offset]] for offset in _OFFSETS}
    best = max(_OFFSETS, key=lambda offset: sum(equal[offset]) - (offset != 0))
    is_enough = sum(equal[best]) >= (_LEAST_FOR_AN_OFFSET if best else 1)
    begins_alike = all(equal[best][:5]) and len({value for value, _ in pairs[best][:5]}) > 2
    if is_enough and (2 * sum(equal[best]) > len(equal[best]) or begins_alike):
        return Fit(Quality.EXACT, best)
    if not pairs[0]:
        return Fit(Quality.UNKNOWN)
    has_every_step = all(after - before == 1 for before, after in pairwise(logged))
    if has_every_step and len(pairs[0]) >= _LEAST_TO_CORRELATE:  # The same batches have the same ups and downs
        alike = {offset: _correlation(_changes(pairs[offset])) for offset in _OFFSETS}
        best = max(_OFFSETS, key=lambda offset: alike[offset] - 0.2 * (offset != 0))
        is_close = alike[best] >= max(0.5, math.tanh(4 / math.sqrt(len(pairs[best]) + 1)))
        return Fit(Quality.CLOSE, best) if is_close else Fit(Quality.MISFIT)
    near = sum(abs(value - own.mean) <= 2 * own.error for value, own in pairs[0])
    rise_together = len(pairs[0]) >= _LEAST_TO_CORRELATE and _correlation([(a, b.mean) for a, b in pairs[0]]) >= 0.8
    return Fit(Quality.CLOSE if near >= 0.7 * len(pairs[0]) or rise_together else Quality.MISFIT)


def _are_equal(first: float, second: float) -> bool:
    return abs(first - second) <= _ROUNDED_WITHIN * max(0.5, abs(second))


def _changes(pairs: list[tuple[float, DumpMean]]) -> list[tuple[float, float]]:
    return [(after[0] - before[0], after[1].mean - before[1].mean) for before, after in pairwise(pairs)]


def _correlation(pairs: list[tuple[float, float]]) -> float:
    try:
        return correlation([first for first, _ in pairs], [second for _, second in pairs])
    except (StatisticsError, OverflowError):
        return 0.0


def contradict(first: MetricSeries, second: MetricSeries) -> bool:
    """Whether a later log starts the run again with other values, where a resumed one would start further on."""
    common = [step for step in second if step in first and math.isfinite(first[step] + second[step])]
    starts_again = bool(common) and next(iter(second)) <= next(iter(first))
    return starts_again and not all(_are_equal(first[step], second[step]) for step in common)
