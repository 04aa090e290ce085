"""verl's classic and V1 trainers, and Absolute Zero, which is built on verl."""

import os
import re

from rq.formats.layout import Layout, has
from rq.formats.records import Filler, Record
from rq.formats.source import Change, Source
from rq.formats.unpacking import are_lists, columns

_UID = re.compile(r"(.+)_([0-9]{1,9})_([0-9]{1,9})")  # Prompt, sample, output
_FILLER = re.compile(r"pad[0-9a-f]{32}_[0-9]+_0")
# A reward function's `answer` or `label` may well be the model's, so only these are taken for the truth
_KEYS = {"ground_truth": "gts ground_truth", "request_id": "request_id", "messages": ""}


def read_uid(record: Record, uid: object) -> None:
    if isinstance(uid, str) and (parts := _UID.fullmatch(uid)):
        record.group_id, record.episode, record.turn = parts[1], f"{parts[1]}_{parts[2]}", int(parts[3])


def _unscored_twin(path: str) -> str:
    """Absolute Zero saves a step's rollouts once before they are scored, beside verl's own dump."""
    return os.path.join(os.path.dirname(path), os.path.basename(path).replace(".jsonl", "_rollout.jsonl"))


def _has_twin(source: Source) -> bool:
    return ".jsonl" in source.name and os.path.exists(_unscored_twin(source.path))


def _finish(record: Record, source: Source) -> Filler | None:
    if "has_twin" not in source.cursor:
        source.cursor["has_twin"] = _has_twin(source)
    if source.cursor["has_twin"]:
        record.twin, record.twin_rank = source.occurrence(f"{record.input}\0{record.output}"), 1
    uid = record.extra.get("uid")
    if isinstance(uid, str) and _FILLER.fullmatch(uid):
        return Filler()
    read_uid(record, uid)
    if record.request_id is None and isinstance(uid, str | int) and "request_id" not in source.mapping:
        record.request_id = str(record.extra.pop("uid"))
    return None


def _revisit(source: Source) -> Change:
    return Change.OUTDATED if source.cursor.get("has_twin") is False and _has_twin(source) else Change.CONTINUED


def _finish_unscored(record: Record, source: Source) -> None:
    record.twin = source.occurrence(f"{record.input}\0{record.output}")
    if record.extra.get("saved_at") == "after_rollout" and record.score == 0:
        record.score, record.extra["score"] = None, 0.0
        source.note("Absolute Zero saves rollouts before it scores them, so their 0.0 is read as no score")


VERL = Layout(
    "verl",
    lambda row, _: "input" in row and "score" in row and isinstance(row.get("output", 0), str | None),
    _KEYS,
    finish=_finish,
    companion=_unscored_twin,
    revisit=_revisit,
)

ABSOLUTE_ZERO = Layout("absolute-zero", has("saved_at", "input", "output"), _KEYS, finish=_finish_unscored)

ABSOLUTE_ZERO_EVAL = Layout(
    "absolute-zero-eval",
    lambda row, _: are_lists(row, "inputs", "outputs", "scores"),
    {"input": "inputs", "output": "outputs", "score": "scores"},
    rows=lambda batch, _: columns(batch, "outputs"),
    step_in_path=(r"_generations_(\d+)\.json[^/]*$",),
    run_in_name=r"(.+)_generations_\d+\.json",
    split="val",
)
