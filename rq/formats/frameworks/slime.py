"""slime and miles, and the sidecar in which miles keeps its conversations."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from rq.core import jsontext
from rq.core.report import Row
from rq.core.values import as_integer
from rq.formats.containers.json_stream import json_values
from rq.formats.containers.torch_file import TORCH_FILE
from rq.formats.layout import FirstRecords, Guess, Layout, has
from rq.formats.records import Record
from rq.formats.source import FileChange, Source

_KEYS = {"score": "reward", "ground_truth": "label", "stop_reason": "status", "tokens": "response_length"}
_STEP = (r"(\d+)\.(?:pt|pkl|jsonl)[^/]*$",)
_FOLDERS = "rollout_data|trajectory"


def _sidecar(path: str) -> str:
    stem = os.path.splitext(os.path.basename(path))[0]
    return os.path.join(os.path.dirname(os.path.dirname(path)), "trajectory", f"{stem}.jsonl")


def _sidecar_size(source: Source) -> int:
    return os.path.getsize(path) if os.path.isfile(path := _sidecar(source.path)) else 0


def _with_messages(sample: Row, source: Source) -> list[Row]:
    if "conversations" not in source.cache:
        source.cursor["sidecar_size"] = _sidecar_size(source)
        values = json_values(Source(_sidecar(source.path))) if source.cursor["sidecar_size"] else iter(())
        source.cache["conversations"] = _by_sample(value.data for value in values if isinstance(value.data, dict))
    messages = None
    if conversations := source.cache["conversations"]:
        key = _key(sample.get("index"), sample)
        messages = conversations.get((key, source.count_occurrence(key) - 1))
    return [sample | {"messages": messages} if messages else sample]


def _by_sample(lines: Iterable[Row]) -> dict[tuple[str, int], Any]:
    """Index the sidecar's conversations by sample. Samples that share an index are told apart by their order."""
    conversations = {}
    seen: Counter[str] = Counter()
    for line in lines:
        key, occurrence = _key(line.get("sample_index"), line), as_integer(line.get("sample_occurrence"))
        conversations[key, seen[key] if occurrence is None else occurrence] = line.get("messages")
        seen[key] += 1
    return conversations


def _key(index: Any, sample: Row) -> str:
    """Identify a sample by its index, and in evaluation, where each data set restarts that, by its prompt too."""
    return jsontext.dumps([index, sample.get("prompt") if sample.get("group_index") is None else None])


def _mark_twin(record: Record, index: Any, rank: int) -> None:
    record.request_id = record.request_id or (None if index is None else str(index))
    record.twin, record.twin_rank = f"{index}/{record.input if record.group_id is None else ''}", rank


def _are_siblings(sample: FirstRecords) -> bool:
    """Whether samples with one rollout_id are one episode: they then share a group, and an index or a reward."""
    executions: defaultdict[str, list[Record]] = defaultdict(list)
    for record in sample.records:
        if record.extra.get("rollout_id") is not None:
            executions[jsontext.dumps(record.extra["rollout_id"])].append(record)
    several = [records for records in executions.values() if len(records) > 1]
    return bool(several) and all(_is_one_execution(records, is_alone=len(executions) == 1) for records in several)


def _is_one_execution(records: list[Record], is_alone: bool) -> bool:
    in_one_group = len({record.group_id or record.input for record in records}) == 1
    shares_index = len({str(record.extra.get("index")) for record in records}) == 1
    return in_one_group and (shares_index or (not is_alone and len({record.score for record in records}) == 1))


def _link_siblings(record: Record, _: bool, source: Source) -> None:
    if record.extra.get("rollout_id") is not None:
        record.episode = f"{record.group_id or record.input}/{record.extra['rollout_id']}"


def _finish_sidecar(record: Record, _: Source) -> None:
    _mark_twin(record, record.extra["sample_index"], 0)
    if (occurrence := as_integer(record.extra.get("sample_occurrence"))) is not None:
        record.episode, record.turn = record.episode or record.twin, occurrence


_SIBLINGS = Guess("siblings", lambda sample: "episode" not in sample.source.mapping, _are_siblings, _link_siblings)

SLIME = Layout(
    "slime",
    lambda row, source: source.container is TORCH_FILE and "response" in row,
    _KEYS | {"request_id": "session_id trace.trace_id"},
    rows=_with_messages,
    finish=lambda record, _: _mark_twin(record, record.extra.get("index"), 1),
    step_in_path=_STEP,
    files_are_numbered=False,
    own_folders=_FOLDERS,
    guesses=(_SIBLINGS,),
    is_trainer=True,
    companion=_sidecar,
    check_change=lambda source: (
        FileChange.CONTINUED if source.cursor.get("sidecar_size") == _sidecar_size(source) else FileChange.OUTDATED
    ),
)

MILES_SIDECAR = Layout(
    "miles-trajectory",
    has("sample_index", "group_index", "status", "messages"),
    _KEYS,
    finish=_finish_sidecar,
    is_trainer=True,
    step_in_path=_STEP,
    files_are_numbered=False,
    own_folders=_FOLDERS,
)
