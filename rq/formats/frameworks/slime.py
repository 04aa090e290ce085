"""slime and miles, and the sidecar in which miles keeps its conversations."""

import os
from typing import Any

from rq.core import jsontext
from rq.core.report import Row
from rq.formats.containers.json_stream import json_values
from rq.formats.containers.torch_file import TORCH_FILE
from rq.formats.layout import Layout, has
from rq.formats.records import Record
from rq.formats.source import Change, Source

_KEYS = {"score": "reward", "ground_truth": "label", "stop_reason": "status", "tokens": "response_length"}
_STEP = (r"(\d+)\.(?:pt|pkl|jsonl)[^/]*$",)
_FOLDERS = "rollout_data|trajectory"


def _sidecar(path: str) -> str:
    stem = os.path.splitext(os.path.basename(path))[0]
    return os.path.join(os.path.dirname(os.path.dirname(path)), "trajectory", f"{stem}.jsonl")


def _sidecar_size(source: Source) -> int:
    return os.path.getsize(path) if os.path.isfile(path := _sidecar(source.path)) else 0


def _with_messages(sample: Row, source: Source) -> list[Row]:
    if "conversations" not in source.memo:
        source.cursor["sidecar_size"] = _sidecar_size(source)
        values = json_values(Source(_sidecar(source.path))) if source.cursor["sidecar_size"] else iter(())
        lines = [value.data for value in values if isinstance(value.data, dict)]
        source.memo["conversations"] = {_key(line.get("sample_index"), line): line.get("messages") for line in lines}
    messages = source.memo["conversations"].get(_key(sample.get("index"), sample))
    return [sample | {"messages": messages} if messages else sample]


def _key(index: Any, sample: Row) -> str:
    """In evaluation the index restarts with each dataset."""
    return jsontext.dumps([index, sample.get("prompt") if sample.get("group_index") is None else None])


def _mark_twin(record: Record, index: Any, rank: int) -> None:
    record.request_id = record.request_id or (None if index is None else str(index))
    record.twin, record.twin_rank = f"{index}/{record.input if record.group_id is None else ''}", rank


SLIME = Layout(
    "slime",
    lambda row, source: source.container is TORCH_FILE and "response" in row,
    _KEYS | {"request_id": "session_id trace.trace_id"},
    rows=_with_messages,
    finish=lambda record, _: _mark_twin(record, record.extra.get("index"), 1),
    step_in_path=_STEP,
    own_folders=_FOLDERS,
    companion=_sidecar,
    revisit=lambda source: (
        Change.CONTINUED if source.cursor.get("sidecar_size") == _sidecar_size(source) else Change.OUTDATED
    ),
)

MILES_SIDECAR = Layout(
    "miles-trajectory",
    has("sample_index", "group_index", "status", "messages"),
    _KEYS,
    finish=lambda record, _: _mark_twin(record, record.extra["sample_index"], 0),
    step_in_path=_STEP,
    own_folders=_FOLDERS,
)
