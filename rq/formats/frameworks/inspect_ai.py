"""Inspect AI's logs. Each epoch of a sample is a rollout."""

import re
from collections.abc import Iterator
from typing import Any

from rq.core.jsontext import member
from rq.core.report import Row
from rq.core.values import as_number, dig
from rq.formats.layout import Layout
from rq.formats.location import give_own_run
from rq.formats.records import Record, cut_after
from rq.formats.source import Source

_OF_THE_LOG = ("task", "task_args", "model", "eval_id", "created")
_IN_SHARDS = re.compile(r"\.shards/[^/]+/[^/]+$")
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "no": 0.0}


def _merged_log(path: str) -> str:
    """Return the log that a shard is merged into, or else the same path."""
    return _IN_SHARDS.sub(".eval", path)


def _samples(log: Row, source: Source) -> Iterator[Row]:
    spec = {key: log["eval"][key] for key in _OF_THE_LOG if key in log["eval"]}
    names = [str(spec.get(key, "")).rpartition("/")[2] for key in ("task", "model")]
    give_own_run(source, *names, path=_merged_log(source.path))
    source.cache["headline"] = [dig(log, f"eval.headline_metric.{key}") for key in ("scorer", "score")]
    for sample in log["samples"]:
        scorers = {name: _as_numbers(score["value"]) for name, score in (sample.get("scores") or {}).items()}
        yield sample | {"eval": spec, "scorers": scorers}


def _as_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_numbers(item) for key, item in value.items()}
    return _GRADES.get(value, _WORDS.get(value.lower(), as_number(value))) if type(value) is str else as_number(value)


def _finish(record: Record, source: Source) -> None:
    sample = record.extra
    record.task, record.twin = f"{sample['eval'].get('task')}/{sample['id']}", record.request_id
    messages = sample.get("messages") or []
    cut_after(record, max((at + 1 for at, said in enumerate(messages) if said.get("source") == "input"), default=0))
    if not messages and isinstance(sample.get("input"), str):  # It failed before it began
        record.input = f"user\n{sample['input']}"
    if sum(message.get("source") == "generate" for message in messages) == 1:  # `output` is of the last call alone
        record.tokens = dig(sample, "output.usage.output_tokens")
    if record.ground_truth == "":
        record.ground_truth, sample["target"] = None, ""
    if sample.get("error") or sample.get("limit"):
        record.stop_reason = "error" if sample.get("error") else f"{dig(sample, 'limit.type')}_limit"
    if "score" not in source.mapping:
        _take_score(record, source)


def _take_score(record: Record, source: Source) -> None:
    """Take the score from the log's headline metric or else its first scorer, even where a sample lacks that one."""
    keys = []
    for name, value in record.extra["scorers"].items():
        keys += [[name, part] for part in value] if isinstance(value, dict) else [[name]]
    if keys:
        scorer, part = source.cache["headline"]
        declared = (key for key in keys if scorer in (None, key[0]) and part in (None, key[-1]))
        key = source.cursor.setdefault("scorer", next(declared, keys[0]))
        record.score = as_number(member(record.extra["scorers"], key))
        if len(keys) > 1:
            source.note(f"the score is scorers.{'.'.join(key)}. --map score=KEY or --reward KEY chooses another")


INSPECT = Layout(
    "inspect",
    lambda row, _: isinstance(row.get("eval"), dict) and dig(row, "samples.0.epoch") is not None,
    {
        "input": "",
        "output": "",
        "score": "",
        "request_id": "uuid",
        "ground_truth": "target",
        "stop_reason": "output.choices.0.stop_reason",
    },
    rows=_samples,
    finish=_finish,
    needs_output=False,
    files_are_numbered=False,
    counts_as=_merged_log,
    split="val",
)
