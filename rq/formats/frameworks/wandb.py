"""Weights & Biases tables, whichever trainer logged them."""

import os
import re
from collections.abc import Iterator

from rq.core import jsontext
from rq.core.report import Row
from rq.core.values import as_integer, dig
from rq.formats.frameworks import trl
from rq.formats.homemade.key_names import is_clearly_a_rollout
from rq.formats.layout import COMMON_KEYS, Layout, are_lists, table_rows
from rq.formats.records import Record
from rq.formats.source import Source

_FILE = re.compile(r"(.+)_(\d+)_[0-9a-f]+\.table\.json(?:\.gz|\.zst)?")
_WIDE = re.compile(r"(input|output|label|score)_(\d+)")
_OUTPUTS = f"{COMMON_KEYS['output']} text"


def _is_table(table: Row, source: Source) -> bool:
    if not are_lists(table, "columns", "data"):
        return False
    names = set(map(str, table["columns"]))
    outputs = {*_OUTPUTS.split(), "output_1", "messages", *map(source.mapping.get, ("output", "messages"))}
    if names & outputs and (names & outputs != {"text"} or names & {"score", "reward"}):
        return True
    cells = dig(table, "data.0")
    first = dict(zip(map(str, table["columns"]), cells, strict=False)) if isinstance(cells, list) else {}
    return is_clearly_a_rollout(first, list(first), is_expected=source.was_named)


def _rows(table: Row, source: Source) -> Iterator[Row]:
    source.cache["score_column"] = next((key for key in COMMON_KEYS["score"].split() if key in table["columns"]), None)
    for row in table_rows(table):
        samples: dict[str, Row] = {}  # verl and EasyR1 put a whole step in one row: input_1, output_1, input_2...
        for name in list(row) if "output_1" in row else []:
            if wide := _WIDE.fullmatch(name):
                samples.setdefault(wide[2], {})[wide[1]] = row.pop(name)
        yield from (
            [row | sample for sample in samples.values() if sample.get("output") is not None] if samples else [row]
        )


def _file_number(source: Source) -> int | None:
    """Return the number in a table's name, which is W&B's own step, on the x axis of its charts."""
    named = _FILE.fullmatch(os.path.basename(source.path))
    return named and as_integer(named[2])


def _finish(record: Record, source: Source) -> None:
    source.cursor["holds_whole_steps"] = True
    if record.step is not None:  # Some trainers log all earlier rows again with each new one
        record.twin = source.occurrence(jsontext.dumps([record.step, record.input, record.output, record.score]))
        trl.sum_reward_columns(record, source)
        return
    if "step" not in source.cursor:
        source.cursor["step"] = _file_number(source)
    if source.cursor["step"] is not None:
        record.step = source.cursor["step"]
        source.note("these W&B tables record no step: each has the number in its name, as W&B's charts do")


WANDB = Layout(
    "wandb",
    _is_table,
    {"output": _OUTPUTS},
    rows=_rows,
    finish=_finish,
    is_homemade=True,
    guesses=trl.GUESSES,
    twins_cross_steps=True,
    step_in_path=(),
    files_are_numbered=False,
    version_in_folder=r"[:-]v([0-9]+)$",
)
