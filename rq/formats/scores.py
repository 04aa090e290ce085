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
    """Add up the parts that are present. With none there is no score, rather than 0."""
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
        outdated = note_on_sum(summed)
        summed += new
        source.notes[:] = [note for note in source.notes if note != outdated]
        source.note(note_on_sum(summed))
    return total(list(numbers.values()))


def note_on_sum(names: list[str]) -> str:
    return f"score is the unweighted sum of {', '.join(names)}. To choose or weight them: --map 'score=A+0.5*B'"


@cache
def weighted_terms(formula: str) -> list[tuple[float, str]]:
    """Parse a formula such as `a + 0.5*b - c` into weights and keys. The list is empty if it is no such formula."""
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
    """Compute a --map score formula for a row, or return MISSING if the row has none of its keys."""
    found = [(weight, dig(row, key, MISSING)) for weight, key in weighted_terms(formula)]
    if all(value is MISSING for _, value in found):
        return MISSING
    return total([weight * number for weight, value in found if (number := as_number(value)) is not None])


def first_metric(metrics: Row, source: Source) -> float | None:
    """Take a harness's score from the file's first metric that is a number, and keep to that one."""
    numbers = [name for name, value in metrics.items() if as_number(value) is not None]
    if not numbers:
        return None
    [name] = source.cursor.setdefault("scorer", numbers[:1])
    if len(numbers) > 1:
        source.note(f"the score is the metric {name}. --map score=KEY or --reward KEY chooses another")
    return as_number(metrics.get(name))
