"""Names for numpy's arrays, and statistics that skip missing values."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]  # NaN where there is no value
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


def spread(values: Floats) -> float:
    """The standard deviation of the values that are present, or 0 if there are none."""
    present = values[~np.isnan(values)]
    return float(present.std()) if len(present) else 0.0


def correlation(first: Floats, second: Floats) -> float:
    """Pearson's correlation where both have a value, or 0 if either is constant there."""
    both = ~np.isnan(first) & ~np.isnan(second)
    x, y = first[both], second[both]
    if len(x) < 2 or any(own.std() <= 1e-12 * np.abs(own).max() for own in (x, y)):
        return 0.0
    return float(((x - x.mean()) * (y - y.mean())).mean() / x.std() / y.std())


def mean_of(values: Floats) -> float | None:
    """The mean of the values that are present, or None if there are none."""
    present = values[~np.isnan(values)]
    return float(present.mean()) if len(present) else None
