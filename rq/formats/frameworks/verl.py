"""verl's classic and V1 trainers, and Absolute Zero, which is built on verl."""

import os

from rq.formats.frameworks import verl_uids
from rq.formats.layout import Layout, has
from rq.formats.records import Filler, Record
from rq.formats.source import Change, Source
from rq.formats.unpacking import are_lists, columns

# A reward function's `answer` or `label` may well be the model's, so only these are taken for the truth
_KEYS = {"ground_truth": "gts ground_truth", "request_id": "request_id", "messages": ""}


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
    if verl_uids.is_filler(uid):
        return Filler()
    verl_uids.read_uid(record, uid, source)
    if record.request_id is None and isinstance(uid, str | int) and "request_id" not in source.mapping:
        record.request_id = str(record.extra.pop("uid"))
    return None


def _revisit(source: Source) -> Change:
    has_new_twin = source.cursor.get("has_twin") is False and _has_twin(source)
    return Change.OUTDATED if has_new_twin else verl_uids.revisit(source)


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
