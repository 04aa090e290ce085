"""verifiers and prime-rl: flat rows, traces, and episodes of traces."""

import glob
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from rq.core.report import Row
from rq.core.values import as_number, dig
from rq.formats.containers.json_stream import json_values
from rq.formats.layout import STEP_FOLDER, Layout, are_lists
from rq.formats.records import Record
from rq.formats.scores import total
from rq.formats.source import FileChange, Source

_STREAM_FOLDERS = "monitors(?=/file/traces/)|(?<=/monitors/)file|(?<=/monitors/file/)traces|(?<=/file/traces/)stream"
_MOST_IN_FLIGHT = 8192  # A trace that so many others have overtaken will be in no batch


def _annotations_index(path: str) -> str:
    return os.path.join(_annotations_folder(path), "orchestrator.index.jsonl")


def _annotated(trace: Row, source: Source) -> Row:
    if os.path.basename(os.path.dirname(source.path)) != "stream":
        return trace
    if "annotations" not in source.cache:
        source.cache["annotations"] = _annotations(source.path)
    info = source.cache["annotations"].get(trace.get("id"), {})
    if "ship" not in info:
        waiting = source.cursor.setdefault("waiting", [])
        waiting.append(trace.get("id"))
        del waiting[:-_MOST_IN_FLIGHT]
    return trace | {"info": _merged(trace.get("info"), info)} if info else trace


def check_change(source: Source) -> FileChange:
    waiting = source.cursor.get("waiting", ())
    annotations = _annotations(source.path) if waiting else {}
    has_shipped = any("ship" in annotations.get(str(trace), ()) for trace in waiting)
    return FileChange.OUTDATED if has_shipped else FileChange.CONTINUED


def _annotations_folder(path: str) -> str:
    return os.path.join(os.path.dirname(os.path.dirname(path)), "annotations")


def _annotations(path: str) -> dict[str, Row]:
    """Load prime-rl's annotations, by trace id. An index file has all that its chunks have but the per-token lists."""
    folder, paths = glob.escape(_annotations_folder(path)), []
    indexes = sorted(glob.glob(f"{folder}/*.index.jsonl"))
    for chunk in sorted(glob.glob(f"{folder}/*/*.jsonl") + glob.glob(f"{folder}/*/*.jsonl.zst")):
        if f"{os.path.dirname(chunk)}.index.jsonl" not in indexes:
            paths.append(chunk)
    infos: dict[str, Row] = {}
    for value in (value for each in (*paths, *indexes) for value in json_values(Source(each))):
        line = value.data
        if isinstance(line, dict) and isinstance(line.get("trace_id"), str) and isinstance(line.get("info"), dict):
            infos[line["trace_id"]] = _merged(infos.get(line["trace_id"]), line["info"])
    return infos


def _merged(earlier: Any, later: Any) -> Any:
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {key: _merged(earlier.get(key), value) for key, value in later.items()}


_LIMITS = ("max_turns", "max_input_tokens", "max_output_tokens", "max_total_tokens", "context_length")


def _is_flat(row: Row, _: Source) -> bool:
    return {"prompt", "completion"} <= row.keys() and ("example_id" in row or {"id", "task", "reward"} <= row.keys())


def _is_trace(row: Row, _: Source) -> bool:
    if row.get("traces") == []:
        return {"ok", "errors"} <= row.keys()
    trace = dig(row, "traces.0", row)
    return isinstance(trace, dict) and ("rewards" in trace or "stop_condition" in trace) and are_lists(trace, "nodes")


def _finish_flat(record: Record, source: Source) -> None:
    if record.step is None and source.name == "results.jsonl":  # As vf-eval names it
        record.split = record.split or "val"
    record.truncated = record.extra.get("is_truncated") is True
    if record.group_id and record.extra.get("group_id") is None:  # Each environment numbers its own examples
        environment = record.extra.get("env_name")
        record.group_id = f"{environment}/{record.group_id}" if environment else record.group_id


def _branches(line: Row, source: Source) -> Iterator[Row]:
    """Yield a row for each path through a trace's tree of messages. The rows of one trace are one episode."""
    episode, traces = _parts_of_episode(line) if "traces" in line else ({}, [line])
    for trace in traces:
        trace = _annotated(trace, source)
        nodes = trace.get("nodes") or []
        leaves = sorted(set(range(len(nodes))) - {node.get("parent") for node in nodes})
        for leaf in leaves or [None]:  # type: ignore[list-item]
            yield episode | trace | {"nodes": _path(nodes, leaf)} | ({"leaf": leaf} if len(leaves) > 1 else {})


def _parts_of_episode(line: Row) -> tuple[Row, list[Row]]:
    """Return what an episode's rows share, and the policy's traces.

    The traces of a judge or a simulated user are shared.
    """
    episode = {key: value for key, value in line.items() if key != "traces"}
    policy_traces = [trace for trace in line["traces"] if dig(trace, "agent.trainable") is not False] or line["traces"]
    if len(policy_traces) < len(line["traces"]):
        episode["other_traces"] = [trace for trace in line["traces"] if dig(trace, "agent.trainable") is False]
    # An episode that failed before it began still counts
    if not policy_traces and (line.get("errors") or line.get("ok") is False):
        policy_traces = [{"id": line.get("id"), "task": line.get("task"), "stop_condition": "error"}]
    return {"episode": episode}, policy_traces


def _path(nodes: list[Row], index: int | None) -> list[Row]:
    path: list[Row] = []
    while index is not None:
        if len(path) == len(nodes):
            raise ValueError("its nodes form a cycle")
        path.append(nodes[index])
        index = nodes[index].get("parent")
    return path[::-1]


def _weighted(reward: Any) -> float | None:
    if not isinstance(reward, dict):
        return as_number(reward)
    score, weight = as_number(reward.get("score")), as_number(reward.get("weight", 1))
    return None if score is None or weight is None else score * weight


def _finish_trace(record: Record, source: Source) -> None:
    trace = record.extra
    if rewards := trace.get("rewards"):
        record.score = total([_weighted(reward) for reward in rewards.values()])
        if "score" not in source.mapping:
            source.note(f"score is the weighted sum of rewards: {', '.join(rewards)}")
    calls = trace.get("calls") or trace["nodes"]
    last_reason = next((call["finish_reason"] for call in calls[::-1] if call.get("finish_reason")), None)
    record.truncated = last_reason == "length" or record.stop_reason in _LIMITS
    record.stop_reason = record.stop_reason or last_reason
    if record.split is None and dig(trace, "episode.run.type") == "eval":  # "train" may hold evaluations too
        record.split = "val"
    if record.tokens is None and (used := total([as_number(dig(call, "usage.completion_tokens")) for call in calls])):
        record.tokens = int(used)
    if record.request_id:
        record.episode, record.turn = (record.request_id, trace["leaf"]) if "leaf" in trace else (None, None)
        # prime-rl copies the traces that it trains on to effective/, where they gain their advantage
        record.twin, record.twin_rank = f"{record.request_id}/{trace.get('leaf')}", "/effective/" in source.path


VERIFIERS = Layout(
    "verifiers",
    _is_flat,
    {
        "score": "reward",
        "step": "eval_step step",
        "group_id": "group_id example_id id",
        "ground_truth": "answer",
        "tokens": "token_usage.output_tokens",
    },
    finish=_finish_flat,
    step_in_path=(rf"/{STEP_FOLDER}/",),
    files_are_numbered=False,
    prefers_step_in_path=True,
    own_folders=f"{STEP_FOLDER}|all|effective",
)

TRACES = replace(
    VERIFIERS,
    name="verifiers-traces",
    recognise=_is_trace,
    keys={
        "messages": "nodes",
        "score": "",
        "step": "info.ship.step info.arrival.step eval_step run.step episode.run.work.step episode.run.step",
        "split": "info.kind kind episode.run.work.type",
        "request_id": "id",
        "group_id": "group_id info.group_id episode.group.id task.data.idx",
        "ground_truth": "task.data.answer task.data.ground_truth task.data.expected_answer task.data.solution",
        "advantage": "advantage info.advantage",
    },
    rows=_branches,
    finish=_finish_trace,
    needs_output=False,
    twins_cross_steps=True,
    own_folders=f"{VERIFIERS.own_folders}|{_STREAM_FOLDERS}",
    companion=_annotations_index,
    check_change=check_change,
)
