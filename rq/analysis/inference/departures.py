"""Find where one series of numbers departs from its own past. Each function gives a place in the series, or None.

A metric has one value for each step and no error bar, and gradient norms are heavy-tailed. So these go by medians and
ratios, and never look ahead: a run that is watched gets the same answer as a finished one.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rq.analysis.inference.arrays import Floats, Mask

LEAST_PAST, _PAST, RECENT = 8, 30, 5  # Numbers of values
_SPIKE_DEVIATIONS, _BEYOND_THE_RECORD, _FALL_ERRORS = 6, 1.7, 7


class Departure(NamedTuple):
    place: int  # Where it begins
    before: float
    after: float


def _past(values: Floats) -> Floats:
    """For each place, a row of the values before it. Near the start, the first few stand in for those that lack."""
    return sliding_window_view(np.concatenate([np.resize(values[:LEAST_PAST], _PAST), values[:-1]]), _PAST)


def _levels(values: Floats) -> Floats:
    """For each place, the median of the few values from there on. It is shorter than the series."""
    levels: Floats = np.median(sliding_window_view(values, RECENT), axis=1)
    return levels


def smoothed(values: Floats) -> Floats:
    """The median of the few values around each, so that a lone outlier doesn't count."""
    return _levels(np.pad(values, RECENT // 2, mode="edge"))


def _start_of_run(holds: Mask, at: int) -> int:
    """The first place of the unbroken stretch that holds at, or soon after, this place."""
    at += int(np.argmax(holds[at:]))
    breaks = np.flatnonzero(~holds[:at])
    return int(breaks[-1]) + 1 if len(breaks) else 0


def spikes(values: Floats, least_ratio: float, least_value: float) -> list[Departure]:
    """Single values far above the median of their past, and far beyond what its tail makes likely. All are positive."""
    if len(values) <= LEAST_PAST:
        return []
    logs = np.log(values)
    past = _past(logs)
    usual = np.median(past, axis=1)
    excess = np.where(np.arange(len(logs)) < LEAST_PAST, 0, logs - usual)
    by_spread = (np.quantile(past, 0.84, axis=1) - usual) * _SPIKE_DEVIATIONS
    record = np.maximum.accumulate(np.where(excess < np.log(least_ratio), excess, 0))  # Of those that were no spikes
    least = np.maximum(np.log(least_ratio), np.maximum(by_spread, _BEYOND_THE_RECORD * record))
    places = np.flatnonzero((excess >= least) & (values >= least_value))
    return [Departure(int(at), float(np.exp(usual[at])), float(values[at])) for at in places]


def climb(values: Floats, least_ratio: float, least_rise: float, may_drift: bool) -> Departure | None:
    """A lasting rise above the calmest stretch so far, or if the series `may_drift`, above the stretch just before."""
    if len(values) < LEAST_PAST + RECENT:
        return None
    levels = _levels(values)
    past = _past(values)[: len(levels)]
    usual = np.quantile(past, 0.75, axis=1)
    usual = usual if may_drift else np.minimum.accumulate(usual)
    is_high = (levels >= least_ratio * usual) & (levels - usual > least_rise)
    is_high[:LEAST_PAST] = False
    if not is_high.any():
        return None
    at = int(np.argmax(is_high))
    start = max(1, _start_of_run(values > 1.1 * usual[at], at))
    return Departure(start, float(np.median(past[min(start, at)])), float(levels[at:].max()))


def collapse(values: Floats, least_ratio: float) -> Departure | None:
    """A lasting fall to a fraction of the stretch just before. Many series fall that fast as a run begins."""
    if len(values) < 2 * LEAST_PAST + RECENT:
        return None
    levels = _levels(values)
    usual = np.quantile(_past(values)[: len(levels)], 0.3, axis=1)
    is_low = (levels * least_ratio <= usual) & (usual > 0)
    is_low[: 2 * LEAST_PAST] = False
    if not is_low.any():
        return None
    at = int(np.argmax(is_low))
    return Departure(max(1, _start_of_run(values < 0.9 * usual[at], at)), float(usual[at]), float(levels[at:].min()))


def fall(values: Floats, least_share: float) -> Departure | None:
    """A fall of the mean below its best so far, beyond the noise from step to step and by this share of its size."""
    noise = float(np.abs(np.diff(values)).mean()) * 0.886 if len(values) > LEAST_PAST else 0  # As a standard deviation
    for width in (3, 10, 30):
        if len(values) < max(LEAST_PAST, width) + width:
            break
        means = sliding_window_view(values, width).mean(axis=1)
        best, now = np.maximum.accumulate(means)[:-width], means[width:]
        least = np.maximum(_FALL_ERRORS * noise / width**0.5, least_share * np.minimum(np.abs(best), 4 * np.ptp(means)))
        if (is_low := best - now > least).any():
            at = int(np.argmax(is_low))
            lowest = float(now[at:].min())
            start = _start_of_run(values < best[at] - (best[at] - now[at]) / 2, at + width + width // 2)
            return Departure(start, float(values[max(0, start - 10) : max(start, 1)].mean()), lowest)
    return None


def last_stretch(holds: Mask, least: int) -> int | None:
    """Where the stretch begins that lasts to the end, and in which nearly all hold. It has at least so many places."""
    misses = np.cumsum(~holds[::-1])[::-1]
    lengths = np.arange(len(holds), 0, -1)
    starts = np.flatnonzero(holds & (misses <= 0.1 * lengths) & (lengths >= least))
    return int(starts[0]) if len(starts) and holds[-RECENT:].mean() > 0.5 else None
