"""rLLM: a file per episode, with a trajectory for each agent."""

from collections.abc import Iterator
from typing import Any

from rq.core.report import Row
from rq.formats.layout import Layout, has
from rq.formats.records import Record
from rq.formats.source import Source


def _trajectories(episode: Row, _: Source) -> Iterator[Row]:
    shared = {key: value for key, value in episode.items() if key != "trajectories"}
    for trajectory in episode["trajectories"] or [{}]:  # One that failed has none, and still counts
        own = {f"trajectory_{key}" if key in shared else key: value for key, value in trajectory.items()}
        yield shared | own | {"messages": _conversation(trajectory.get("steps") or [])}


def _conversation(steps: list[Row]) -> list[Any]:
    """Join the steps' messages into one conversation, without those that a step repeats from the one before."""
    messages: list[Any] = []
    before: list[Any] = []
    for step in steps:
        own = step.get("chat_completions") or _exchange(step)
        shared = next((at for at, pair in enumerate(zip(before, own, strict=False)) if pair[0] != pair[1]), len(before))
        repeats_previous = len(own) > len(before) > 0 and shared > 0  # If only with its thinking taken out
        messages += own[len(before) if repeats_previous else shared if shared < len(own) else 0 :]
        before = own
    return messages


def _exchange(step: Row) -> list[Row]:
    said = {"user": step.get("observation"), "assistant": step.get("model_response")}
    return [{"role": role, "content": content} for role, content in said.items() if content]


def _finish(record: Record, _: Source) -> None:
    """Group each agent's trajectories by themselves, as rLLM compares them."""
    task = str(record.extra["episode_id"]).rpartition(":")[0] or record.extra.get("task_hash")
    record.group_id = f"{task}/{record.extra.get('name')}"


RLLM = Layout(
    "rllm",
    has("episode_id", "trajectories", "training_step"),
    {
        "input": "",
        "output": "",
        "score": "reward",
        "request_id": "uid session_id",
        "task": "task_hash",
        "ground_truth": "task.ground_truth task.answer",
    },
    rows=_trajectories,
    finish=_finish,
    needs_output=False,
    is_trainer=True,
    own_folders=r"episodes|(?:train|val)_step_\d+_epoch_\d+",
)
