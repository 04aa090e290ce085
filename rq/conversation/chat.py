"""Render chat messages as text: a line with the role, then the content, as in verl's own dumps."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from rq.core import jsontext
from rq.core.report import Row

_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "function": "tool", "ipython": "tool"}
_ITEM_ROLES = {"reasoning": "assistant", "function_call": "assistant", "function_call_output": "tool"}
_MODELS_TURN = re.compile(
    r"<\|im_start\|>assistant\n|<\|start_header_id\|>assistant<\|end_header_id\|>\s*|<｜Assistant｜>|\[/INST\]"
    r"|<start_of_turn>model\n"
)


class Turn(NamedTuple):
    role: str
    text: str
    sampled: bool = False  # The dump says that the model in training wrote it


def as_turns(value: Any) -> list[Turn] | None:
    """None unless the value is a message or a list of messages."""
    if not isinstance(value, list | dict):
        return None
    turns = [_turn(message) for message in _flattened(value)]
    return None if None in turns else [turn for turn in turns if turn]


def render_input(turns: list[Turn]) -> str:
    return "\n".join(f"{turn.role}\n{turn.text}" for turn in turns)


def render_output(turns: list[Turn]) -> tuple[str, list[list[int]]]:
    """The text, and the byte ranges in it that the model didn't write. Its first turn needs no role line."""
    text = bytearray()
    foreign = []
    role = "assistant"
    for turn in turns:
        start = len(text)
        if turn.role != role or role != "assistant":
            text += (b"\n" if text else b"") + turn.role.encode() + b"\n"
        elif text:
            text += b"\n"
        role, body = turn.role, turn.text.encode()
        if (end := len(text) + (0 if role == "assistant" else len(body))) > start:
            foreign.append([start, end])
        text += body
    return text.decode(), foreign


def first_model_turn(turns: list[Turn]) -> int:
    """Assistant turns before the first sampled one are examples in the prompt."""
    by_model = [index for index, turn in enumerate(turns) if turn.role == "assistant"]
    return next((index for index in by_model if turns[index].sampled), by_model[0] if by_model else len(turns))


def split_templated(text: str) -> tuple[str | None, str]:
    """Prompt and response that were saved as one text, where the chat template shows the join."""
    opening = _MODELS_TURN.search(text)
    return (text[: opening.end()], text[opening.end() :]) if opening else (None, text)


def decoded(value: Any) -> Any:
    """A JSON object or list that was saved inside a string."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError):
            return jsontext.loads(value)
    return value


def _flattened(value: Any) -> Iterator[Any]:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, list):
            yield from _flattened(item)
        else:
            yield decoded(item)


def _turn(message: Any) -> Turn | None:
    if not isinstance(message, dict):
        return None
    if isinstance(message.get("message"), dict):  # An API choice, or a node of a trace
        inner = _turn(message["message"])
        return inner and inner._replace(sampled=bool(message.get("sampled", "finish_reason" in message)))
    kind = message.get("type")
    role = message.get("role") or message.get("from") or (isinstance(kind, str) and _ITEM_ROLES.get(kind, kind))
    if not isinstance(role, str) or (role == kind and not role.endswith(("_call", "_output"))):
        return None
    if role == kind:  # Other tools of the Responses API
        return Turn("tool" if role.endswith("_output") else "assistant", jsontext.dumps(message))
    return Turn(_ROLES.get(role, role), "\n".join(filter(None, _parts(message))), bool(message.get("trainable")))


def _parts(message: Row) -> Iterator[str]:
    kind = message.get("type")
    thought = message.get("reasoning_content") or message.get("reasoning")
    if kind == "reasoning":
        thought = message.get("summary") or message.get("content")
    if thought:
        yield f"<think>\n{_content(thought)}\n</think>"
    if kind != "reasoning":
        yield _content(
            next((message[key] for key in ("content", "value", "output") if message.get(key) is not None), "")
        )
    calls = [message] if kind == "function_call" else decoded(message.get("tool_calls")) or []
    for call in calls if isinstance(calls, list) else [calls]:
        yield _tool_call(decoded(call))


def _content(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(map(_content, content))
    if not isinstance(content, dict):
        return jsontext.as_text(content)
    if isinstance(content.get("text"), str):
        return str(content["text"])
    if content.get("type") == "tool_use":
        return _tool_call({"name": content.get("name"), "arguments": content.get("input")})
    if content.get("type") == "tool_result":
        return f"<tool_response>\n{_content(content.get('content', ''))}\n</tool_response>"
    medium = re.search("image|audio|video|file", str(content.get("type") or list(content)))
    return f"<{medium[0]}>" if medium else jsontext.dumps(content)


def _tool_call(call: Any) -> str:
    """Spelled as Qwen's template does, so that one pattern finds tool calls in every format."""
    if isinstance(call, dict):
        function = call["function"] if isinstance(call.get("function"), dict) else call
        name, arguments = function.get("name"), decoded(function.get("arguments"))
        call = f'{{"name": {jsontext.dumps(name)}, "arguments": {jsontext.dumps(arguments)}}}'
    return f"<tool_call>\n{jsontext.as_text(call)}\n</tool_call>"
