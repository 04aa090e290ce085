"""Check a group's advantages against its scores.

Estimators differ in their baseline and scale, so the advantages only have to lie on some rising line.
"""

import math
from collections.abc import Sequence

from rq.core.stats import Comoments, Moments

_LEAST_CORRELATION = 0.9995
_ROUNDING = 1e-4


def are_contradicted(scores: Sequence[float], advantages: Sequence[float]) -> bool:
    """Whether the advantages can't have been computed from these scores."""
    both = Comoments.of(scores, advantages)
    if not _varies(both.y):
        return _varies(both.x)
    return (both.correlation or 0) < _LEAST_CORRELATION


def are_standardised(advantages: Sequence[float]) -> bool:
    """Whether a group's advantages have mean 0 and standard deviation 1, as those that rq computes do."""
    moments = Moments.of(advantages)
    if moments.std is None or abs(moments.centre) > 1e-9:
        return False
    return moments.std == 0 or math.isclose(moments.std, 1, abs_tol=5e-5)


def _varies(values: Moments) -> bool:
    return (values.high or 0) - (values.low or 0) > _ROUNDING * max(1, values.largest)
