"""What a label may be called, and what it may hold."""

import math
import re
from collections.abc import Iterator
from typing import Any

from rq.core import jsontext
from rq.core.errors import QueryError
from rq.core.values import HUGE_NUMBER, LARGEST_NUMBER
from rq.store.labels import GROUND_TRUTH_LABELS, Label
from rq.store.record import RECORD_KEYS

_NAME = re.compile(r"[^\W\d]\w*(?:\.\w+)*")
_TYPES = {bool: "boolean", int: "number", float: "number", str: "text", list: "list", dict: "object"}
_TRUTHS = {"yes": True, "no": False}
_SQL_WORDS = frozenset(
    "and or not is null in like glob regexp match between case when then else end true false".split()
)


def checked_name(typed: str) -> str:
    name = typed.removeprefix("labels.")
    if not _NAME.fullmatch(name) or name.startswith(("extra.", "labels.")) or name.lower() in _SQL_WORDS:
        raise QueryError(f"a label can't be named '{typed}'. Use letters, digits and _, and no word of SQL's")
    if name.lower() in RECORD_KEYS and typed == name:
        raise QueryError(
            f"{name} is a key of every rollout, and would hide the label. Choose another, such as {name}_v2"
        )
    return name


def labels_of(name: str, value: Any) -> Iterator[Label]:
    """Turn a value into labels. A dict gives NAME.KEY for each key, None or NaN gives none, and yes or no a truth.

    A ground truth stays exactly as it is. Raises TypeError for anything that is not plain data.
    """
    if hasattr(value, "tolist"):  # From numpy or torch
        value = value.tolist()
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return
    if name in GROUND_TRUTH_LABELS:
        yield as_label(name, value)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from labels_of(f"{name}.{jsontext.valid_text(str(key))}", item)
    else:
        yield as_label(name, _TRUTHS.get(value.lower(), value) if isinstance(value, str) else value)


def as_label(name: str, value: Any) -> Label:
    value = list(value) if isinstance(value, tuple) else value
    kind = next((spelled for own, spelled in _TYPES.items() if isinstance(value, own)), None)
    if kind is None:
        raise TypeError(f"a label holds a number, a text, a truth, a list or a dict, and no {type(value).__name__}")
    is_huge = kind == "number" and abs(value) > LARGEST_NUMBER
    return Label(name, jsontext.dumps(value), HUGE_NUMBER if is_huge else kind)
