"""Names for numpy's arrays, and statistics that bear missing and huge values."""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]  # NaN where there is no value
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


def unit_of(values: Floats) -> float:
    """A power of two near the largest value. Dividing by it is exact, and keeps squares from overflowing."""
    largest = float(np.fmax.reduce(np.abs(values), initial=0.0))
    return math.ldexp(1.0, math.frexp(largest)[1] - 1) if largest else 1.0


def spread(values: Floats) -> float:
    """The standard deviation."""
    present, unit = values[~np.isnan(values)], unit_of(values)
    return float((present / unit).std()) * unit if len(present) else 0.0


def correlation(first: Floats, second: Floats) -> float:
    """0 where there is none."""
    both = ~np.isnan(first) & ~np.isnan(second)
    x, y = first[both] / unit_of(first), second[both] / unit_of(second)
    if len(x) < 2 or min(x.std(), y.std()) < 1e-12:
        return 0.0
    return float(((x - x.mean()) * (y - y.mean())).mean() / x.std() / y.std())
