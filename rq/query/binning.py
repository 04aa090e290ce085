"""Bins of a round width, for a field that has too many numbers to list."""

import math

from rq.core.errors import QueryError
from rq.query import measures
from rq.query.fields.field import Field
from rq.query.selection import Selection

MOST_LISTED_NUMBERS = 24
_NEVER_BINNED = ("step", "ground_truth")


def is_continuous(selection: Selection, field: Field) -> bool:
    has_numbers = "number" in field.types if field.types else field.is_numeric
    if field.name in _NEVER_BINNED or not has_numbers:
        return False
    return selection.count_distinct(field.number, up_to=MOST_LISTED_NUMBERS + 1) > MOST_LISTED_NUMBERS


def bin_width(selection: Selection, field: Field, bins: int, is_asked_for: bool = False) -> float | None:
    """For about so many bins. None if the field holds text too, or its numbers span nothing."""
    figures = [measures.lowest(field.number), measures.highest(field.number), measures.count_true(field.holds_text)]
    [(low, high, texts)] = selection.aggregate([], figures)
    if texts and not (is_asked_for and field.is_numeric):
        if is_asked_for:
            raise QueryError(f"--bins needs numbers, and {field.name} holds text")
        return None
    rough = 0 if low is None else high / bins - low / bins
    if not 1e-300 < rough < 1e300:
        return None
    magnitude = 10 ** math.floor(math.log10(rough))
    return next(float(base * magnitude) for base in (1, 2, 2.5, 5, 10) if base * magnitude >= rough)


def bin_edges(index: object, width: float) -> list[object]:
    if not isinstance(index, int):
        return [None, None]
    return [float(f"{edge * width:.15g}") for edge in (index, index + 1)]
