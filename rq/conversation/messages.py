"""Read chat messages of any API: OpenAI's chat and Responses, Anthropic's, Inspect's, and flat calls."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from rq.conversation.parts import CALL, ERROR, FOREIGN, MESSAGE, REASONING, RESULT, ROLE_LINE, TEXT, Known
from rq.core import jsontext
from rq.core.report import Row
from rq.core.values import dig

_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "function": "tool", "ipython": "tool"}
_ITEM_ROLES = {"reasoning": "assistant", "function_call": "assistant", "function_call_output": "tool"}
_ANSWERING_ROLES = ("tool", "environment", "observation")
_IDS = ("tool_call_id", "tool_use_id", "call_id", "source_call_id", "id")

_IMAGE_PLACES = ("source.path", "source.url", "image_url.url", "image_url", "image", "path", "url")


class Piece(NamedTuple):
    kind: int
    text: str  # With its tags
    call_id: str | None = None


class ChatTurn(NamedTuple):
    role: str
    text: str
    sampled: bool = False  # The dump says that the model in training wrote it
    pieces: tuple[Piece, ...] = ()  # The text, a newline between each two, unless it is just what the role says


def as_turns(value: Any) -> list[ChatTurn] | None:
    """Read a message or a list of messages, or return None if the value is anything else."""
    if not isinstance(value, list | dict):
        return None
    turns = []
    for message in _flattened(value):
        if (turn := _turn(message)) is None:
            return None
        turns.append(turn)
    return turns


def messages_in(value: Any) -> list[Row]:
    """List the messages of a value that `as_turns` reads, one for each turn."""
    return [own["message"] if isinstance(own.get("message"), dict) else own for own in _flattened(value)]


def pieces_of(turn: ChatTurn) -> tuple[Piece, ...]:
    return turn.pieces or (Piece(RESULT if turn.role in _ANSWERING_ROLES else TEXT, turn.text),)


def decoded(value: Any) -> Any:
    """Decode a JSON object or list that was saved inside a string, and return any other value as it is."""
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


def _turn(message: Any) -> ChatTurn | None:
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
        piece = Piece(RESULT if role.endswith("_output") else CALL, jsontext.dumps(message), _id(message))
        return ChatTurn("assistant" if piece.kind == CALL else "tool", piece.text, pieces=(piece,))
    role, pieces = _ROLES.get(role, role), tuple(_pieces(message))
    text = _text(pieces)
    if role in _ANSWERING_ROLES and not any(piece.kind in (RESULT, ERROR) for piece in pieces):
        text = text or _error_message(message)
        is_for_the_model = message.get("requestor", "assistant") == "assistant"  # tau2's users have tools too
        pieces = (Piece(_outcome(message) if is_for_the_model else MESSAGE, text, _id(message)),)
    return ChatTurn(role, text, bool(message.get("trainable")), pieces)


def _pieces(message: Row) -> Iterator[Piece]:
    kind = message.get("type")
    thought = message.get("reasoning_content") or message.get("reasoning")
    if kind == "reasoning":
        thought = message.get("summary") or message.get("content")
    if thought:
        yield _thinking(thought)
    content = next((message[key] for key in ("content", "value", "output") if message.get(key) is not None), "")
    if kind != "reasoning" and _text(blocks := tuple(_blocks(content))):
        yield from blocks
    calls = [message] if kind == "function_call" else decoded(message.get("tool_calls") or message.get("function_call"))
    for call in calls if isinstance(calls, list) else filter(None, [calls]):
        yield _call(decoded(call))


def _blocks(content: Any) -> Iterator[Piece]:
    if isinstance(content, list):
        for block in content or [""]:
            yield from _blocks(block)
    elif isinstance(content, dict):
        yield from _block(content, str(content.get("type") or ""))
    else:
        yield Piece(TEXT, jsontext.as_text(content))


def _block(block: Row, kind: str) -> Iterator[Piece]:
    if kind in ("thinking", "reasoning", "redacted_thinking"):
        thought = block.get("summary") if block.get("redacted") else block.get(kind) or block.get("text")
        yield _thinking(thought or block.get("summary") or "")
    elif isinstance(block.get("text"), str):
        yield Piece(TEXT, block["text"])
    elif kind.endswith("tool_use"):
        yield _call(block | {"arguments": block.get("input", block.get("arguments"))})
        if "result" in block:  # Inspect keeps a server's tool and its answer in one block
            yield _result(block, block["result"] or _error_message(block))
    elif kind.endswith("tool_result"):
        yield _result(block, block.get("content", ""))
    else:
        medium = re.search("image|audio|video|file", kind or str(list(block)))
        yield Piece(TEXT, f"<{medium[0]}>" if medium else jsontext.dumps(block))


def _thinking(thought: Any) -> Piece:
    return Piece(REASONING, f"<think>\n{_text(tuple(_blocks(thought)))}\n</think>")


def _result(block: Row, content: Any) -> Piece:
    return Piece(_outcome(block), f"<tool_response>\n{_text(tuple(_blocks(content)))}\n</tool_response>", _id(block))


def _call(call: Any) -> Piece:
    """Spell a call as Qwen's template does, so that one pattern finds tool calls in every format."""
    if not isinstance(call, dict):
        return Piece(CALL, f"<tool_call>\n{jsontext.as_text(call)}\n</tool_call>")
    function = next((call[key] for key in ("function", "custom") if isinstance(call.get(key), dict)), call)
    name = function.get("name") or function.get("function_name") or function.get("function")
    arguments = {"input": function.get("input")} if "custom" in call else function.get("arguments")
    arguments = call.get("parse_error") or decoded(function.get("args") if arguments is None else arguments)
    written = f'{{"name": {jsontext.dumps(name)}, "arguments": {jsontext.dumps(arguments)}}}'
    return Piece(CALL, f"<tool_call>\n{written}\n</tool_call>", _id(call))


def _outcome(result: Row) -> int:
    is_marked = result.get("is_error") or result.get("error") or result.get("status") in ("error", "failed")
    return ERROR if is_marked or dig(result, "extra.returncode") else RESULT


def _error_message(result: Row) -> str:
    """Return the message of a failed call's error, since Inspect leaves its content empty."""
    error = result.get("error")
    message = error.get("message") if isinstance(error, dict) else error
    return message if isinstance(message, str) else ""


def _id(owner: Row) -> str | None:
    return next((str(owner[key]) for key in _IDS if owner.get(key) not in (None, "")), None)


def _text(pieces: tuple[Piece, ...]) -> str:
    return "\n".join([piece.text for piece in pieces])


_MODELS_TURN = re.compile(
    r"<\|im_start\|>assistant\n|<\|start_header_id\|>assistant<\|end_header_id\|>\s*|<｜Assistant｜>|\[/INST\]"
    r"|<start_of_turn>model\n"
)


def render_input(turns: list[ChatTurn]) -> str:
    return "\n".join(f"{turn.role}\n{turn.text}" for turn in turns)


def render_output(turns: list[ChatTurn]) -> tuple[str, list[Known]]:
    """Flatten turns into an output, and return it with the ranges that are not the model's plain text.

    The model's first turn gets no role line.
    """
    text = bytearray()
    known = []
    role = "assistant"
    for turn in turns:
        start = len(text)
        text += b"\n" if text else b""
        if turn.role != role or role != "assistant":
            role = turn.role
            text += role.encode() + b"\n"
            known.append(Known(ROLE_LINE, start, len(text)))
        for place, piece in enumerate(pieces_of(turn)):
            text += b"\n" if place else b""
            start = len(text)
            text += piece.text.encode()
            if (kind := _kind(piece, role)) != TEXT:
                known.append(Known(kind, start, len(text), piece.call_id))
    return text.decode(), known


def _kind(piece: Piece, role: str) -> int:
    if role == "assistant" or piece.kind not in (TEXT, REASONING, CALL):
        return piece.kind
    return FOREIGN if piece.text.startswith("<tool_response>") else MESSAGE  # Qwen's results come as the user's


def start_of_output(turns: list[ChatTurn], output: str) -> int | None:
    """Return the index of the turn from which these turns render as this output, if there is one."""
    starts = (at for at, turn in enumerate(turns) if turn.role == "assistant" and output.startswith(turn.text))
    return next((start for start in starts if render_output(turns[start:])[0] == output), None)


def conversations_in(extra: Row) -> Iterator[tuple[Any, list[ChatTurn]]]:
    """Yield each value in a record's `extra`, or one level down, that is a list of messages, with its turns."""
    nested = [item for value in extra.values() if isinstance(value, dict) for item in value.values()]
    for value in map(decoded, (*extra.values(), *nested)):
        if turns := as_turns(value):
            yield value, turns


def first_model_turn(turns: list[ChatTurn]) -> int:
    """Return the index of the model's first turn.

    Assistant turns before the first sampled one are examples in the prompt.
    """
    by_model = [index for index, turn in enumerate(turns) if turn.role == "assistant"]
    return next((index for index in by_model if turns[index].sampled), by_model[0] if by_model else len(turns))


def split_templated(text: str) -> tuple[str | None, str]:
    """Split a prompt and a response that were saved as one text, where the chat template shows the join."""
    opening = _MODELS_TURN.search(text)
    return (text[: opening.end()], text[opening.end() :]) if opening else (None, text)


def image_paths(extra: Row) -> Iterator[str | None]:
    """Yield the path or address of each image in a record's messages, or None for one that is there as data."""
    for value, _ in islice(conversations_in(extra), 1):
        yield from _image_paths_in(value)


def _image_paths_in(value: Any) -> Iterator[str | None]:
    if isinstance(value, dict) and "image" in str(value.get("type")):
        places = (jsontext.member(value, key.split(".")) for key in _IMAGE_PLACES)
        yield next((own for own in places if isinstance(own, str) and len(own) < 1000 and own[:5] != "data:"), None)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _image_paths_in(item)
