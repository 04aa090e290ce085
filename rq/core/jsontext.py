"""JSON in and out, exactly: orjson where it is right, the standard library where it would round or refuse."""

import math
import re
from collections.abc import Iterable
from typing import Any

import orjson

MAX_DEPTH = 200
MAX_DIGITS = 100_000  # Converting digits takes quadratic time
ROUNDED_FROM = 2.0**63  # orjson silently reads integers beyond 64 bits as floats
_PLAINLY_EXACT = frozenset({str, int, bool, type(None)})
_PLAIN_NUMBER = r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?"
_SURROGATE = "[\ud800-\udfff]"


class LimitError(ValueError):
    """A value is past one of rq's stated limits, and may well be valid."""


def too_deep() -> LimitError:
    return LimitError(f"nested deeper than the limit of {MAX_DEPTH}")


def parse(data: bytes | bytearray | str, depth: int = 1) -> tuple[Any, bool]:
    """Return the value, and whether any character had to be replaced. Raises ValueError.

    NaN and the infinities come back as text, so that the value can be written as strict JSON. `depth` is the
    value's own level of nesting, which counts towards the limit.
    """
    try:
        value = orjson.loads(data)
        if not _may_be_rounded(value, depth):
            return value, False
    except orjson.JSONDecodeError:
        pass
    return _parse_leniently(data, depth)


def loads(data: bytes | str, depth: int = 1) -> Any:
    return parse(data, depth)[0]


def loads_strictly(data: bytes | str) -> Any:
    """Parse plain JSON exactly, and raise ValueError for anything else, such as NaN."""
    value = orjson.loads(data)
    return loads(data) if _may_be_rounded(value, 1) else value


def dump_bytes(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:
        return orjson.dumps(_spell_out(value))


def dumps(value: Any) -> str:
    return dump_bytes(value).decode()


def as_text(value: Any) -> str:
    """Return text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else dumps(value)


def member(value: Any, keys: Iterable[str]) -> Any:
    """Follow these keys through nested objects, and return the value there or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def strict_float(number: float) -> float | str:
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def valid_text(text: str) -> str:
    """Replace each lone surrogate, which UTF-8 can't hold, with U+FFFD."""
    return text if text.isascii() else re.sub(_SURROGATE, "\ufffd", text)


def _may_be_rounded(value: Any, depth: int) -> bool:
    if type(value) is dict:
        value = value.values()
    elif type(value) is not list:
        return type(value) is float and abs(value) >= ROUNDED_FROM
    if depth > MAX_DEPTH:
        raise too_deep()
    if len(value) > 32:
        try:  # Token arrays are most of some dumps
            return bool(max(value) >= ROUNDED_FROM or min(value) <= -ROUNDED_FROM)
        except TypeError:
            pass
    for item in value:  # noqa: SIM110 (a generator would double the cost of this hot loop)
        if type(item) not in _PLAINLY_EXACT and _may_be_rounded(item, depth + 1):
            return True
    return False


def _parse_leniently(data: bytes | bytearray | str, outer_depth: int) -> tuple[Any, bool]:
    import json

    text = data if isinstance(data, str) else data.decode(errors="replace")
    replaced = not isinstance(data, str) and text.count("\ufffd") > data.count("\ufffd".encode())

    def mend(value: Any, depth: int) -> Any:
        nonlocal replaced
        if isinstance(value, str):
            mended = valid_text(value)
            replaced |= mended != value
            return mended
        if not isinstance(value, dict | list):
            return strict_float(value) if isinstance(value, float) else value
        if depth > MAX_DEPTH:
            raise too_deep()
        if isinstance(value, list):
            return [mend(item, depth + 1) for item in value]
        return {mend(key, depth): mend(item, depth + 1) for key, item in value.items()}

    try:
        value = mend(json.loads(text, strict=False, parse_int=_parse_integer), outer_depth)
    except RecursionError:
        raise too_deep() from None
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON ({error.msg.removesuffix(' at')} at character {error.pos + 1})") from None
    return value, replaced


def _parse_integer(digits: str) -> int:
    if len(digits) < 640:  # The lowest limit that Python can be given for int() and str()
        return int(digits)
    if len(digits) > MAX_DIGITS:
        raise LimitError(f"an integer longer than the limit of {MAX_DIGITS:,} digits")
    from decimal import Decimal

    return int(Decimal(digits))


def _spell_out(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _spell_out(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spell_out(item) for item in value]
    if isinstance(value, int) and value.bit_length() > 63:
        from decimal import Decimal

        return orjson.Fragment(str(Decimal(value)))
    return valid_text(value) if isinstance(value, str) else value


def typed_value(text: str) -> Any:
    """Read typed text as a number or a boolean if it is spelled as one. So 1 is a number, and 007 stays text."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    return loads(text) if re.fullmatch(_PLAIN_NUMBER, text) else text
