"""OpenPipe ART: Parquet with a rollout per row, or older JSON Lines with a group per line."""

from typing import Any

from rq.conversation.messages import decoded
from rq.core.report import Row
from rq.core.values import dig
from rq.formats.containers.parquet import PARQUET
from rq.formats.layout import Layout, are_lists, line_key, with_json_decoded
from rq.formats.records import Record
from rq.formats.source import Source


def _is_art(row: Row, source: Source) -> bool:
    if are_lists(row, "trajectories"):
        return dig(row, "trajectories.0.messages_and_choices") is not None
    return source.container is PARQUET and {"group_index", "reward", "messages"} <= row.keys()


def _rows(row: Row, source: Source) -> list[Row]:
    if "trajectories" in row:
        shared = {f"group_{key}": value for key, value in row.items() if key != "trajectories"}
        shared["group_index"] = line_key(source)
        return [shared | trajectory for trajectory in row["trajectories"]]
    if row.get("trajectory_index", 0) is None:  # It stands for a group without trajectories
        return []
    row = with_json_decoded(row, "metrics", "metadata", "tools", "group_metrics", "group_metadata")
    return [row if row.get("messages") else row | {"messages": _conversation(row)}]


def _conversation(row: Row) -> list[Any]:
    """Rebuild the messages from the whole trajectory.

    The column `messages` is null for images and captured exchanges.
    """
    trajectory = decoded(row.get("trajectory_json") or {})
    if trajectory.get("messages_and_choices"):
        return list(trajectory["messages_and_choices"])
    exchanges = [exchange for of_api in (trajectory.get("exchanges") or {}).values() for exchange in of_api or ()]
    if not exchanges:
        return []
    request, response = exchanges[-1]["request"], exchanges[-1]["response"]  # The last request has the earlier turns
    asked = request.get("messages") or request.get("input") or request.get("prompt") or []
    system = request.get("system") or request.get("instructions")
    return [
        *([{"role": "system", "content": system}] if system else []),
        *([{"role": "user", "content": asked}] if isinstance(asked, str) else asked),
        *_answer(response),
    ]


def _answer(response: Row) -> list[Any]:
    """Return the messages in a reply of the chat, completions, Responses or Anthropic API."""
    if "output" in response:
        return list(response["output"])
    choice = dig(response, "choices.0", response)
    message = choice.get("message") or {"role": "assistant", "content": choice.get("text", choice.get("content"))}
    return [message | {"finish_reason": choice.get("finish_reason") or choice.get("stop_reason")}]


def _finish(record: Record, _: Source) -> None:
    if record.stop_reason is None and record.extra.get("trajectory_json"):
        reasons = [dig(message, "finish_reason") for message in _conversation(record.extra)]
        record.stop_reason = next(filter(None, reversed(reasons)), None)


ART = Layout(
    "art",
    _is_art,
    {"messages": "messages messages_and_choices", "stop_reason": "messages_and_choices.-1.finish_reason"},
    rows=_rows,
    finish=_finish,
)
