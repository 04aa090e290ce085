"""Find the messages that a dump had for an input or an output, and give them in OpenAI's form."""

from itertools import accumulate
from typing import Any

from rq.conversation.calls import parse_call
from rq.conversation.messages import (
    ChatTurn,
    Piece,
    conversations_in,
    decoded,
    messages_in,
    pieces_of,
    render_input,
    start_of_output,
)
from rq.conversation.parts import CALL, ERROR, RESULT, TAGS
from rq.conversation.templates import has_template_tokens
from rq.conversation.unflattening import tool_call
from rq.core.report import Row

_OPENAI_ROLES = ("system", "developer", "user", "assistant", "tool")
_MEDIA = ("image", "image_url", "input_audio", "audio", "video", "file")


def own_prompt(extra: Row, text: str) -> list[Row] | None:
    """Return the messages in `extra` that this input was rendered from, or None if the dump had only text."""
    for value, turns in conversations_in(extra):
        lengths = list(accumulate(len(turn.role) + len(turn.text) + 2 for turn in turns))
        count = lengths.index(len(text) + 1) + 1 if len(text) + 1 in lengths else 0
        if count and render_input(turns[:count]) == text:
            return _in_openai_form(messages_in(value)[:count], turns[:count])
    return None


def own_completion(extra: Row, text: str) -> list[Row] | None:
    """Return the messages in `extra` that this output was rendered from, or None if the dump had only text."""
    for value, turns in conversations_in(extra):
        if (start := start_of_output(turns, text)) is not None:
            return _in_openai_form(messages_in(value)[start:], turns[start:])
    return None


def _in_openai_form(messages: list[Row], turns: list[ChatTurn]) -> list[Row] | None:
    """Convert messages, or return None if they hold templated text and so are not what the template was given."""
    converted: list[Row] = []
    for message, turn in zip(messages, turns, strict=True):
        if _is_openai(message):
            converted.append(_as_it_is(message, turn))
            continue
        for place, piece in enumerate(pieces_of(turn)):
            _add_piece(converted, turn.role, piece, goes_on=place > 0 or turn.role == "assistant")
    return None if has_template_tokens(converted) else converted


def _is_openai(message: Row) -> bool:
    if message.get("role") not in _OPENAI_ROLES or message.get("type") or message.get("function_call"):
        return False
    content = message.get("content")
    blocks = content if isinstance(content, list) else [] if isinstance(content, str | None) else [None]
    has_plain_blocks = all(isinstance(own, dict) and own.get("type") in ("text", *_MEDIA) for own in blocks)
    return has_plain_blocks and all(_arguments(call) is not None for call in _calls(message))


def _calls(message: Row) -> list[Any]:
    calls = decoded(message.get("tool_calls")) or []
    return list(map(decoded, calls)) if isinstance(calls, list) else [None]


def _arguments(call: Any) -> Row | None:
    """Return the arguments of a call in OpenAI's form as an object, or None if it has another form or is malformed."""
    function = call.get("function") if isinstance(call, dict) else None
    arguments = decoded(function.get("arguments") or {}) if isinstance(function, dict) else None
    return arguments if isinstance(arguments, dict) else None


def _as_it_is(message: Row, turn: ChatTurn) -> Row:
    """Change only what chat templates fail on: null values, an empty list of calls, and arguments as JSON text."""
    kept = {key: value for key, value in message.items() if value is not None and key != "tool_calls"}
    content = kept.get("content") or (turn.text if turn.role == "tool" else "")
    if isinstance(content, list) and all(block["type"] == "text" for block in content):
        content = "\n".join(str(block.get("text", "")) for block in content)
    calls = [call | {"function": call["function"] | {"arguments": _arguments(call)}} for call in _calls(message)]
    return kept | {"content": content} | ({"tool_calls": calls} if calls else {})


def _add_piece(messages: list[Row], role: str, piece: Piece, goes_on: bool) -> None:
    """Add a piece of another API's message, to the last message if it `goes_on` from that."""
    if piece.kind in (RESULT, ERROR):
        answers = {"tool_call_id": piece.call_id} if piece.call_id else {}
        messages.append({"role": "tool", "content": _without_tags(piece)} | answers)
        return
    if not (goes_on and messages and messages[-1]["role"] == role and isinstance(messages[-1]["content"], str)):
        messages.append({"role": role, "content": ""})
    message = messages[-1]
    if piece.kind == CALL and (call := parse_call(_without_tags(piece).encode())):
        calls = message.setdefault("tool_calls", [])
        calls.append(tool_call(call, piece.call_id or f"call_{len(messages)}_{len(calls)}"))
    else:
        message["content"] = "\n".join(filter(None, [message["content"], piece.text]))


def _without_tags(piece: Piece) -> str:
    opening, closing = (tag.decode() for tag in TAGS[piece.kind])
    has_tags = piece.text.startswith(f"{opening}\n") and piece.text.endswith(f"\n{closing}")
    return piece.text[len(opening) + 1 : -len(closing) - 1] if has_tags else piece.text
