"""SWE-agent: a file per episode, named after its task."""

from collections.abc import Iterator

from rq.core.report import Row
from rq.formats.layout import Layout, are_lists
from rq.formats.records import Record, cut_after
from rq.formats.source import Source


def _with_calls(history: list[Row]) -> Iterator[Row]:
    """Turn actions into tool calls.

    Without function calling, an action is in the text and its output is a user's message.
    """
    has_acted = False
    for message in history:
        if has_acted and message["role"] == "user":
            message = message | {"role": "tool"}
        command = (message.get("action") or "").strip()
        has_acted = bool(command) and message["role"] == "assistant" and not message.get("is_demo")
        if has_acted and not message.get("tool_calls"):
            call = {"name": command.split()[0], "arguments": {"command": command}}
            message = {"role": "assistant", "content": (message.get("thought") or "").strip(), "tool_calls": [call]}
        yield message


def _finish(record: Record, source: Source) -> None:
    history = record.extra["history"]
    cut_after(record, max((at + 1 for at, message in enumerate(history) if message.get("is_demo")), default=0))
    record.task = record.extra.setdefault("instance_id", source.stem)


SWE_AGENT = Layout(
    "swe-agent",
    lambda row, _: are_lists(row, "trajectory", "history") and "info" in row,
    {"stop_reason": "info.exit_status"},
    rows=lambda episode, _: [episode | {"messages": list(_with_calls(episode["history"]))}],
    finish=_finish,
    needs_output=False,
    files_are_numbered=False,
    is_rollout_folder=lambda folder, stem: folder == stem,
    split="val",
)
