"""What all formats of metric logs share."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from rq.core.values import as_integer
from rq.formats.source import Source

Scalars = tuple[int, dict[str, float]]  # A step, and values by their names

# The best first. W&B's own `_step` only counts the calls of some trainers
_STEP_KEYS = (
    "train/global_step global_step global_step/max_steps step Step rollout/step train/step eval/step"
    " trainer/global_step training/global_step iteration _step"
).split()
_SECONDS_TO_FINISH_A_LINE = 60


class LogFormat(NamedTuple):
    name: str
    recognise: Callable[[Source, bytes], bool]  # Given the file's first bytes too
    read: Callable[[Source], Iterator[Scalars]]  # After each, the source's cursor is a place to resume from
    is_cumulative: bool = False  # Each new file repeats all that the last one had


def step_in(record: Mapping[str, object]) -> int | None:
    """A record's step. ms-swift writes it as "10/200"."""
    value = next((record[key] for key in _STEP_KEYS if record.get(key) not in (None, "")), None)
    step = as_integer(value.partition("/")[0] if isinstance(value, str) else value)
    return step if step is not None and abs(step) < 2**62 else None


def is_a_metric(name: str) -> bool:
    return name not in _STEP_KEYS and not name.startswith("_")


def may_be_written_on(path: str) -> bool:
    """Whether a last line without its end may be torn. In a file that has long been still, it is whole."""
    return time.time() - os.path.getmtime(path) < _SECONDS_TO_FINISH_A_LINE
