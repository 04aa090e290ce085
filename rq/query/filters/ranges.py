"""The values of --step, --score, --turn and --solve-rate."""

import math
import re
from typing import NamedTuple

from rq.core.errors import QueryError

_FLOAT32_ERROR = 2**-23
_STEP = r"-?[0-9]{1,30}"
_SCORE = r"[-+]?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:e[-+]?[0-9]+)?"


class Choice(NamedTuple):
    """A set of values: some closed intervals, and perhaps the words `none` and `last`."""

    intervals: tuple[tuple[float, float], ...]
    words: frozenset[str]

    def holds(self, value: float | None, last: float | None = None) -> bool:
        if value is None:
            return "none" in self.words
        return ("last" in self.words and value == last) or any(low <= value <= high for low, high in self.intervals)


def parse_steps(text: str) -> Choice:
    usage = "10, 10..20, 10.., ..20, 1,5,9, '>10', last or none"
    return _parse(text, _STEP, ("none", "last"), 0, f"--step takes {usage}")


def parse_turns(text: str) -> Choice:
    return _parse(text, _STEP, ("last",), 0, "--turn takes 3, 3..5, 10.., 1,5,9 or last")


def parse_rates(text: str) -> Choice:
    return _parse(text, _SCORE, ("none",), _FLOAT32_ERROR, "--solve-rate takes 0, 0.1..0.6, '<1' or none")


def parse_scores(text: str) -> Choice:
    """Parse --score with a tolerance. Trainers compute in float32, so 0.1 has to find 0.10000000149011612."""
    usage = "1, 0..0.5, -1..0, '>0.5', '<=0' or none"
    return _parse(text, _SCORE, ("none",), _FLOAT32_ERROR, f"--score takes {usage}")


def _parse(text: str, number: str, words: tuple[str, ...], tolerance: float, usage: str) -> Choice:
    """Parse a list of values and ranges. Without a tolerance the numbers are integers, and stay exact."""

    def below(value: str) -> float:
        return min(float(value) * (1 - tolerance), float(value) * (1 + tolerance)) if tolerance else int(value)

    def above(value: str) -> float:
        return max(float(value) * (1 - tolerance), float(value) * (1 + tolerance)) if tolerance else int(value)

    intervals: list[tuple[float, float]] = []
    chosen = set()
    for part in (part.strip().lower() for part in text.split(",")):
        if (word := "none" if part == "null" else part) in words:
            chosen.add(word)
        elif found := re.fullmatch(rf"(<=?|>=?|!=|={{0,2}}) *({number})", part):
            operator, value = found.groups()
            under, over = below(value) - 1, above(value) + 1
            if tolerance:
                under, over = math.nextafter(below(value), -math.inf), math.nextafter(above(value), math.inf)
            intervals += {
                "<": [(-math.inf, under)],
                "<=": [(-math.inf, above(value))],
                ">": [(over, math.inf)],
                ">=": [(below(value), math.inf)],
                "!=": [(-math.inf, under), (over, math.inf)],
            }.get(operator, [(below(value), above(value))])
        elif found := re.fullmatch(rf"({number})? *(?:\.\.|(?<=[0-9])-(?=[0-9])) *({number})?", part):
            low, high = below(found[1]) if found[1] else -math.inf, above(found[2]) if found[2] else math.inf
            if low > high:
                raise QueryError(f"the range {part} runs backwards. Did you mean {found[2]}..{found[1]}?")
            intervals.append((low, high))
        else:
            raise QueryError(f"{usage}, not '{text}'")
    return Choice(tuple(intervals), frozenset(chosen))
