"""Reading plain values the way dumps write them: numbers as text, paths into nested objects, numbered names."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

Texts = Iterator[tuple[int, bytes | None]]  # Each with its ref

MISSING: Any = object()
INT64 = range(-(2**63), 2**63)
NUMERIC_TEXT = "numeric text"  # Trainers write numpy values as "0.5" or "False", and rq writes NaN as "NaN"
HUGE_NUMBER = "huge number"  # Beyond 64 bits, where SQLite would round an integer
NUMERIC_TYPES = frozenset({"number", "boolean", NUMERIC_TEXT, HUGE_NUMBER})
VERIFIER_OUTPUT = "verifier_output"  # The field that has what a verifier printed
LARGEST_NUMBER = 1e50  # Its fourth power, which some statistics need, still fits a float
_BOOLEANS = {"true": 1.0, "false": 0.0}


def as_number(value: object) -> float | None:
    """Read a finite number from a number, a boolean or the text of either. Anything else gives None."""
    if isinstance(value, str):
        if not value.isascii() or "_" in value:  # float() would read 1_2 as 12
            return None
        value = _BOOLEANS.get(value.strip().lower(), value)
    elif not isinstance(value, int | float):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def as_bounded_number(value: object) -> float | None:
    """A number that statistics may use: like `as_number`, but None beyond LARGEST_NUMBER, as for an infinity.

    Scores and the values of fields pass through here, so no sum or square further on has to guard against overflow.
    """
    number = as_number(value)
    return None if number is None or abs(number) > LARGEST_NUMBER else number


def as_integer(value: object) -> int | None:
    """Read a whole number that SQLite can hold, from a number or its text. Anything else gives None."""
    if type(value) is not int:
        number = None if isinstance(value, bool) else as_number(value)
        if number is None or not number.is_integer():
            return None
        value = int(number)
    return value if value in INT64 else None


def dig(value: Any, path: str, default: Any = None) -> Any:
    """Follow a dotted path through objects and lists. A key that itself holds dots wins."""
    if isinstance(value, list):
        head, dot, rest = path.partition(".")
        index = as_integer(head)
        if index is None or not -len(value) <= index < len(value):
            return default
        return dig(value[index], rest, default) if dot else value[index]
    if not isinstance(value, dict):
        return default
    if path in value:
        return value[path]
    cut = len(path)
    while (cut := path.rfind(".", 0, cut)) >= 0:
        if path[:cut] in value and (found := dig(value[path[:cut]], path[cut + 1 :], MISSING)) is not MISSING:
            return found
    return default


def natural_key(name: str) -> str:
    """A sort key that puts 2 before 10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name) + "\0" + name


def one_or_many(given: object) -> list[object]:
    """Turn None, one value or several values into a list."""
    if isinstance(given, Iterable) and not isinstance(given, str | bytes):
        return list(given)
    return [] if given is None else [given]


def comma_separated(given: object) -> list[str]:
    """Split "a,b", or a list of such texts, at the commas that are outside brackets and quotes."""
    parts = (part.strip() for value in one_or_many(given) for part in _split_outside_brackets(str(value)))
    return list(filter(None, parts))


def _split_outside_brackets(text: str) -> Iterator[str]:
    start = depth = 0
    for found in re.finditer(r"""'[^']*'|"[^"]*"|`[^`]*`|[()\[\],]""", text):
        if found[0] in ("(", "["):
            depth += 1
        elif found[0] in (")", "]"):
            depth -= 1
        elif found[0] == "," and depth <= 0:
            yield text[start : found.start()]
            start = found.end()
    yield text[start:]


def id_key(typed: str) -> str:
    """The form in which ids are compared: in lower case, and without hyphens."""
    return typed.strip().replace("-", "").lower()


def own_id(value: object) -> str | None:
    """Return the value if it is spelled like one of rq's own ids, and None otherwise."""
    return value if isinstance(value, str) and re.fullmatch("[0-9a-f]{16}", value) else None


def task_name(extra: dict[str, Any]) -> str | None:
    """The name that a dump has for a rollout's task, if it has one."""
    names = (extra.get(key) for key in ("instance_id", "task_id", "item_id", "task_name"))
    return next((str(name) for name in names if type(name) in (str, int) and name != ""), None)
