"""Summarise numbers that SQL computes for each entry, such as labels and counts of turns. These are never stored."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rq.core.stats import Comoments, Moments
from rq.store.connection import Connection
from rq.store.episodes import IS_ROLLOUT
from rq.store.summaries.fields import FieldSummary

_VALUES_AT_ONCE = 200_000


def measure_numbers(numbers: Sequence[str], condition: str, db: Connection, step: int) -> list[FieldSummary]:
    """Summarise each number, in one pass over the step's entries `e` for which a condition holds. Both are SQL."""
    summaries = [FieldSummary() for _ in numbers]
    columns = ", ".join([f"CASE WHEN {IS_ROLLOUT} THEN e.score END", *numbers])
    cursor = db.execute(f"SELECT {columns} FROM entries AS e WHERE e.step = ? AND {condition}", [step])
    while rows := cursor.fetchmany(_VALUES_AT_ONCE // len(numbers)):
        scores, *of_each = np.array(rows, float).T  # NULL becomes NaN
        for summary, values in zip(summaries, of_each, strict=True):
            summary.add(_summary_of(values, scores))
    return summaries


def _summary_of(values: NDArray[np.float64], scores: NDArray[np.float64]) -> FieldSummary:
    is_present = ~np.isnan(values)
    is_paired = is_present & ~np.isnan(scores)
    x, y = _moments(values[is_paired]), _moments(scores[is_paired])
    products = float(np.sum((values[is_paired] - x.centre) * (scores[is_paired] - y.centre)))
    return FieldSummary(int(is_present.sum()), set(), _moments(values[is_present]), Comoments(x, y, products))


def _moments(values: NDArray[np.float64]) -> Moments:
    """`Moments.of` for an array."""
    if not len(values):
        return Moments()
    low, high = float(values.min()), float(values.max())
    centre = low if low == high else float(values.mean())
    return Moments(len(values), centre, float(np.sum((values - centre) ** 2)), low, high)
