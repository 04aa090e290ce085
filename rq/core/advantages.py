"""Hold a group's advantages against its scores. Estimators differ in baseline and scale, so any rising line will do."""

import math
from collections.abc import Sequence

from rq.core.stats import Comoments, Moments

_LEAST_CORRELATION = 0.9995
_ROUNDING = 1e-4


def are_contradicted(scores: Sequence[float], advantages: Sequence[float]) -> bool:
    both = Comoments.of(scores, advantages)
    if not _varies(both.y):
        return _varies(both.x)
    return (both.correlation or 0) < _LEAST_CORRELATION


def are_standardised(advantages: Sequence[float]) -> bool:
    """As rq's own are, for a whole group."""
    moments = Moments.of(advantages)
    if moments.std is None or abs(moments.centre) > 1e-9:
        return False
    return moments.std == 0 or math.isclose(moments.std, 1, abs_tol=5e-5)


def _varies(values: Moments) -> bool:
    return (values.high or 0) - (values.low or 0) > _ROUNDING * max(1, values.largest)
