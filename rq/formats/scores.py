"""Scores that have to be added up from reward components."""

import math
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from rq.core.report import Row
from rq.core.values import MISSING, as_number, dig
from rq.formats.source import Source

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_KEY = r"""(?:"[^"]+"|[^\s*+"-]+)"""
_TERM = re.compile(rf"\s*([-+]?)\s*(?:([-+]?{_NUMBER})\s*\*\s*)?({_KEY})(?:\s*\*\s*([-+]?{_NUMBER}))?\s*(?=[-+]|\Z)")


def total(parts: list[float | None]) -> float | None:
    """Missing parts are skipped. With none present there is no score, rather than 0."""
    present = [part for part in parts if part is not None]
    try:
        return as_number(math.fsum(present)) if present else None
    except (OverflowError, ValueError):
        return None


def sum_components(components: Mapping[str, Any], source: Source) -> float | None:
    """Add up the numbers among the values, and note which they were."""
    numbers = {name: as_number(value) for name, value in components.items() if type(value) in (int, float)}
    summed = source.cursor.setdefault("summed", [])
    if new := [name for name in numbers if name not in summed]:
        summed += new
        prefix = "score is the unweighted sum of "
        source.notes[:] = [note for note in source.notes if not note.startswith(prefix)]
        source.note(f"{prefix}{', '.join(summed)}. To choose or weight them: --map 'score=A+0.5*B'")
    return total(list(numbers.values()))


@cache
def weighted_terms(formula: str) -> list[tuple[float, str]]:
    """`a + 0.5*b - c` as weights and keys. Empty if it is no such formula."""
    terms, at = [], 0
    while at < len(formula):
        term = _TERM.match(formula, at)
        if term is None:
            return []
        sign, before, key, after = term.groups()
        terms.append((float(f"{sign}1") * float(before or 1) * float(after or 1), key.strip('"')))
        at = term.end()
    return terms


def formula_score(formula: str, row: Row) -> Any:
    """MISSING if the row has none of the formula's keys."""
    found = [(weight, dig(row, key, MISSING)) for weight, key in weighted_terms(formula)]
    if all(value is MISSING for _, value in found):
        return MISSING
    return total([weight * number for weight, value in found if (number := as_number(value)) is not None])
