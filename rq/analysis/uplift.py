"""Whether the reward favours a behaviour. `trend` and `why` both go by this rule.

In each group that has scored rollouts with the behaviour and without it, the gap is the mean score of the first less
that of the others. The uplift is the mean of those gaps, so the difficulty of a prompt plays no part in it.
"""

from collections.abc import Callable
from typing import Literal

from rq.core.stats import Moments

Verdict = Literal["favoured", "penalised"] | None
_LEAST_STANDARD_ERRORS, _LEAST_GROUPS = 2, 5


def verdict_on(gaps: Moments) -> Verdict:
    """None unless the uplift is clear: more than two standard errors from 0, in at least five groups."""
    if gaps.n < _LEAST_GROUPS or abs(gaps.centre) <= _LEAST_STANDARD_ERRORS * (gaps.standard_error or 0):
        return None
    return "favoured" if gaps.centre > 0 else "penalised"


def more_or_less(gap: float, spelled: Callable[[float], str], error: float | None = None) -> str:
    """A gap in words, such as "0.3 more" or "0.3 ± 0.1 less"."""
    margin = "" if error is None else f" ± {spelled(error)}"
    return f"{spelled(abs(gap))}{margin} {'less' if gap < 0 else 'more'}"


def difference(minuend: float, subtrahend: float) -> float:
    """Subtract, without the rounding error that would be left where the two are equal."""
    difference = minuend - subtrahend
    return 0.0 if abs(difference) <= 1e-13 * abs(minuend) else difference
