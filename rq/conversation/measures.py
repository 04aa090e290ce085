"""Count a conversation's turns, tool calls and tool errors."""

from typing import Any, NamedTuple

import orjson
from xxhash import xxh3_64_hexdigest

from rq.conversation.calls import MALFORMED, Call
from rq.conversation.cutting import Conversation
from rq.conversation.parts import CALL, ERROR, NO_CALL, RESULT, TURN
from rq.conversation.tool_errors import has_no_status
from rq.core import jsontext


class Measures(NamedTuple):
    turns: int | None = None
    tool_calls: int | None = None
    tool_errors: int | None = None
    repeated_calls: int | None = None
    tools: str | None = None  # JSON: for each name, its calls and their errors, or null if rq can't tell
    has_escapes: bool | None = None  # So a call reads otherwise once it is decoded
    call_keys: str | None = None  # JSON, by which to find repeats across the rows of an episode


def measure(conversation: Conversation, with_keys: bool = False) -> Measures:
    output, parts, calls = conversation.output, conversation.parts, conversation.calls
    kinds = [part[0] for part in parts]
    unclear = [call for kind, start, end, call in parts if kind == RESULT and has_no_status(output, start, end)]
    errors = None if unclear else kinds.count(ERROR)
    if not calls:
        return Measures(kinds.count(TURN), 0, errors, 0)
    names = [call.name if call else MALFORMED for call in calls]
    tools: dict[str, list[Any]] = {name: [0, 0] for name in names}
    has_escapes = False
    for kind, start, end, call in parts:
        if kind == CALL:
            tools[names[call]][0] += 1
            has_escapes = has_escapes or output.find(b"\\", start, end) >= 0
        elif kind == ERROR and call != NO_CALL:
            tools[names[call]][1] += 1
    for call in set(unclear) - {NO_CALL}:
        tools[names[call]][1] = None
    keys = [_key(call) for call in calls if call] if with_keys or len(calls) > 1 else []
    return Measures(
        kinds.count(TURN),
        len(calls),
        errors,
        len(keys) - len(set(keys)),
        jsontext.dumps(tools),
        has_escapes or None,
        jsontext.dumps(keys) if with_keys else None,
    )


def _key(call: Call) -> str:
    try:
        return xxh3_64_hexdigest(orjson.dumps([call.name, call.arguments], option=orjson.OPT_SORT_KEYS))
    except TypeError:  # An integer beyond 64 bits
        return xxh3_64_hexdigest(jsontext.dump_bytes(list(call)))
