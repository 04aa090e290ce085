"""Harbor's jobs, with a folder for each trial, and trajectories in its format, ATIF."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from rq.core.report import Row
from rq.core.values import VERIFIER_OUTPUT, dig
from rq.formats.containers.json_stream import json_values
from rq.formats.frameworks.mini_swe_agent import with_calls
from rq.formats.layout import Layout, are_lists
from rq.formats.records import Record
from rq.formats.source import FileChange, Source, Value

_TRAJECTORY, _MINI_SWE_AGENTS = "agent/trajectory.json", "agent/mini-swe-agent.trajectory.json"
_WITHIN_A_TRIAL = re.compile(r"(?=/(?:agent|user-agent|verifier|artifacts|steps)/)")
_CONTINUATION = re.compile(r"\.cont-\d+(?=\.json$)")
_FAILURE_KEYS = ("is_error", "tool_result_is_error", "returncode", "return_code", "exit_code")
_VERIFIERS_OUTPUT = "verifier/test-stdout.txt"
_OPENING, _MOST_PRINTED = 1 << 14, 1 << 20


def _messages(steps: list[Row]) -> Iterator[Row]:
    for step in steps:
        said = {key: step[key] for key in ("reasoning_content", "tool_calls") if step.get(key)}
        role = "assistant" if step["source"] == "agent" else step["source"]
        yield {"role": role, "content": step.get("message")} | said
        for result in dig(step, "observation.results") or []:
            if role == "assistant" or result.get("content"):
                answer = {"role": "tool" if role == "assistant" else role, "content": result.get("content")}
                is_error = next(filter(None, (dig(result, f"extra.{key}") for key in _FAILURE_KEYS)), None)
                yield answer | {"tool_call_id": result.get("source_call_id"), "is_error": is_error}


def _episode(trajectory: Row, path: str, source: Source) -> tuple[list[Row], list[Row]]:
    """Return a trajectory's messages and the files in which it goes on, without the context that those repeat."""
    messages = list(_messages(trajectory["steps"]))
    later: dict[str, Row] = {}
    while name := os.path.basename(trajectory.get("continued_trajectory_ref") or ""):
        following = None if name in later else _load(os.path.join(os.path.dirname(path), name), source)
        if following is None:
            source.note(f"a trajectory goes on in {name}, which is missing, so its end is not read")
            break
        trajectory = later[name] = following
        messages += _messages([step for step in trajectory["steps"] if not step.get("is_copied_context")])
    return messages, list(later.values())


def _load(path: str, source: Source) -> Row | None:
    """Load a JSON file beside the dump."""
    if _noted_size(path, source) is None:
        return None
    value = next(json_values(Source(path, max_record_size=source.max_record_size)), None)
    if value is None or not isinstance(value.data, dict):
        source.note(f"a {os.path.basename(path)} is damaged or unfinished, so its text is missing")
        return None
    return value.data


def _noted_size(path: str, source: Source) -> int | None:
    """Keep a file's size in the cursor, so that a change to it is noticed."""
    size = source.cursor.setdefault("sizes", {})[os.path.relpath(path, source.beside("."))] = _size(path)
    return size


def _size(path: str) -> int | None:
    return os.path.getsize(path) if os.path.isfile(path) else None


def _check_change(source: Source) -> FileChange:
    are_the_same = all(_size(source.beside(name)) == size for name, size in source.cursor.get("sizes", {}).items())
    return FileChange.CONTINUED if are_the_same else FileChange.OUTDATED


def _standalone_trajectory(trajectory: Row, source: Source) -> list[Row]:
    messages, later = _episode(trajectory, source.path, source)
    return [trajectory | {"messages": messages} | ({"continuations": later} if later else {})]


def _trial(result: Row, source: Source) -> list[Row]:
    """Give a trial's result its messages. A trial without a trajectory still counts, or the mean would be wrong."""
    stages = [f"steps/{os.path.basename(stage['step_name'])}/" for stage in result.get("step_results") or []]
    messages: list[Row] = []
    trajectories: list[Row] = []
    for stage in stages or [""]:
        if trajectory := _load(path := source.beside(stage + _TRAJECTORY), source):
            own, later = _episode(trajectory, path, source)
            messages, trajectories = messages + own, [*trajectories, trajectory, *later]
        elif trajectory := _load(source.beside(stage + _MINI_SWE_AGENTS), source):
            messages = [*messages, *with_calls(trajectory["messages"])]
    printed = "".join(_printed(source.beside(stage + _VERIFIERS_OUTPUT), source) for stage in stages or [""])
    row = result | {"messages": messages, "trajectories": trajectories}
    return [row | {VERIFIER_OUTPUT: printed} if printed else row]


def _printed(path: str, source: Source) -> str:
    """Read what a verifier printed. Of a huge output it takes the end, where the results are."""
    if not (size := _noted_size(path, source)):
        return ""
    with open(path, "rb") as file:
        file.seek(max(0, size - _MOST_PRINTED))
        return file.read(_MOST_PRINTED).decode(errors="replace")


def _finish_trial(record: Record, source: Source) -> None:
    if record.extra.get("reward_valid") is False and record.score is not None:
        record.score = None
        source.note("some trials ended in an error after which Harbor doesn't count their reward, so they are unscored")
    elif record.score is None:
        source.note("some trials have no reward. They are unscored here, where Harbor's own mean takes them for 0")


def _trials_file(path: str) -> str | None:
    """Return the result of the trial that a file belongs to, or its configuration while it has no result."""
    for folder in (path[: found.start()] for found in _WITHIN_A_TRIAL.finditer(path)):
        for own in (os.path.join(folder, "result.json"), os.path.join(folder, "config.json")):
            with suppress(OSError, ValueError):
                if os.path.isfile(own) and b'"trial_name"' in next(Source(own).chunks(size=_OPENING), b""):
                    return own
    return None


def _first_file(path: str) -> str | None:
    first = _CONTINUATION.sub("", path)
    return first if first != path and os.path.isfile(first) else None


def _explain_refusal(source: Source, seen: list[Value]) -> str | None:
    is_trial = source.name == "config.json" and dig(seen[0].data, "trial_name")
    return "a Harbor trial that has no result yet" if is_trial and not _size(source.beside("result.json")) else None


HARBOR = Layout(
    "harbor",
    lambda row, source: {"task_name", "trial_name"} <= row.keys() and source.name == "result.json",
    {
        "score": "verifier_result.rewards",
        "request_id": "trial_name",
        "task": "task_name",
        "stop_reason": "exception_info.exception_type",
        "tokens": "agent_result.n_output_tokens",
    },
    rows=_trial,
    finish=_finish_trial,
    needs_output=False,
    step_in_path=(),
    files_are_numbered=False,
    run_keys="agent_info.name agent_info.model_info.name",
    is_rollout_folder=lambda folder, stem: True,
    folder_is_run=True,
    split="val",
    companion=lambda path: os.path.join(os.path.dirname(path), _TRAJECTORY),
    absorbs_companion=True,
    check_change=_check_change,
    preferred_file=_trials_file,
    explain_refusal=_explain_refusal,
)

ATIF = Layout(
    "atif",
    lambda row, _: str(row.get("schema_version")).startswith("ATIF") and are_lists(row, "steps"),
    {"request_id": "trajectory_id session_id", "tokens": "final_metrics.total_completion_tokens"},
    rows=_standalone_trajectory,
    needs_output=False,
    files_are_numbered=False,
    check_change=_check_change,
    preferred_file=_first_file,
)
