"""The evaluations of OpenHands: a line for each episode, with its history as a list of events."""

from collections.abc import Iterator

from rq.core.report import Row
from rq.core.values import dig
from rq.formats.layout import Layout, are_lists, has
from rq.formats.source import Source

_NOT_SAID = ("null", "recall", "agent_state_changed", "change_agent_state", "condensation")
_ROLES = {"user": "user", "agent": "assistant"}


def _episode(row: Row, _: Source) -> list[Row]:
    history = row["history"] if are_lists(row, "history") else []
    events = [event for item in history for event in (item if isinstance(item, list) else [item])]  # Once in pairs
    messages = [said for event in events for said in (_of_sdk_event if "kind" in event else _of_event)(event)]
    if not messages and row.get("instruction"):  # It failed before it began
        messages = [{"role": "user", "content": row["instruction"]}]
    return [row | {"messages": messages, "stop_reason": "error" if row.get("error") else None}]


def _of_event(event: Row) -> Iterator[Row]:
    """Yield the message, if any, that an event of a version before 1.0 stands for."""
    action, arguments = event.get("action"), dict(event.get("args") or {})
    if (action or event.get("observation")) in _NOT_SAID:
        return
    if action is None:
        has_failed = event["observation"] == "error" or event.get("success") is False
        result = {"content": event.get("content"), "tool_call_id": event.get("cause"), "is_error": has_failed}
        yield {"role": "tool", **result}
    elif action in ("system", "message", "finish"):
        role = "system" if action == "system" else _ROLES.get(event.get("source", "user"), "user")
        yield {"role": role, "content": arguments.get("content") or arguments.get("final_thought") or event["message"]}
    else:
        thought = arguments.pop("thought", "")
        call = {"id": event.get("id"), "name": dig(event, "tool_call_metadata.function_name") or action}
        yield {"role": "assistant", "content": thought, "tool_calls": [call | {"arguments": arguments}]}


def _of_sdk_event(event: Row) -> Iterator[Row]:
    """Yield the message, if any, that an event of the agent SDK stands for."""
    kind, result = event["kind"], {"role": "tool", "tool_call_id": event.get("tool_call_id")}
    if kind == "SystemPromptEvent":
        yield {"role": "system", "content": event["system_prompt"]}
    elif kind == "MessageEvent":
        yield event["llm_message"]
    elif kind == "ActionEvent":
        said = {"content": event.get("thought"), "reasoning_content": event.get("reasoning_content")}
        yield {"role": "assistant", **said, "tool_calls": [event["tool_call"]]}
    elif kind == "ObservationEvent":
        seen = event["observation"]
        yield result | {"content": seen.get("content"), "is_error": bool(seen.get("is_error") or seen.get("exit_code"))}
    elif kind == "AgentErrorEvent":
        yield result | {"content": event["error"], "is_error": True}


OPENHANDS = Layout(
    "openhands",
    has("instance_id", "test_result", "history"),
    {
        "input": "",
        "output": "",
        "score": "report.resolved test_result.report.resolved test_result.resolved test_result.score",
        "task": "instance_id",
        "step": "",
    },
    rows=_episode,
    needs_output=False,
    files_are_numbered=False,
    split="val",
)
