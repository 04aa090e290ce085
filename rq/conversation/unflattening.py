"""Turn a flattened output back into chat messages, in OpenAI's form."""

import re
from collections.abc import Iterable
from itertools import groupby

from rq.conversation.calls import Call, parse_call
from rq.conversation.cutting import END_TOKEN
from rq.conversation.parts import CALL, ERROR, MESSAGE, RESULT, ROLE_LINE, TURN, Part
from rq.conversation.segments import Segment, segments_of
from rq.conversation.templates import UnclearMessagesError, checked, trimmed
from rq.conversation.turns import ROLES
from rq.core.report import Row

_PLAIN_MARKUP = re.compile(rb"(?:\s|</?think>|</?tool_call>|%b)*+" % END_TOKEN)
_TAKEN_OUT = "\ud800"  # Marks a call's place. No text from a dump holds a lone surrogate


def output_messages(output: bytes, parts: Iterable[Part], begun: str = "") -> list[Row]:
    """Return an output's messages, in which thinking and malformed calls stay as they were written.

    `begun` is what the prompt had already written of the reply. Raises UnclearMessagesError.
    """
    messages: list[Row] = []
    role = "user"
    for is_foreign, run in groupby(
        segments_of(output, parts), lambda own: own.kind in (RESULT, ERROR, MESSAGE, ROLE_LINE)
    ):
        if not is_foreign:
            messages.append(_models_message(list(run), "" if messages else begun))
            continue
        for kind, text, _, call in run:
            if kind == ROLE_LINE:
                role = [role, *re.findall(rf"\b({ROLES})\n", text)][-1]
            elif kind == MESSAGE:
                messages.append({"role": role, "content": trimmed(text)})
            else:
                answers = {"tool_call_id": f"call_{call}"} if call >= 0 else {}
                messages.append({"role": "tool", "content": text.strip("\n")} | answers)
    return checked(messages)


def _models_message(stretches: list[Segment], begun: str) -> Row:
    texts, calls = [begun], []
    for kind, text, _, number in stretches:
        if kind == TURN and not _PLAIN_MARKUP.fullmatch(text.encode()):
            raise UnclearMessagesError("its output has the markup of a chat template that rq can't turn into messages")
        call = parse_call(text.encode()) if kind == CALL else None
        if call:
            calls.append(tool_call(call, f"call_{number}"))
        texts.append(_TAKEN_OUT if call else text)
    content = re.sub(rf"\n?(?:<tool_call>)?{_TAKEN_OUT}(?:</tool_call>)?", "", "".join(texts))
    return {"role": "assistant", "content": trimmed(content)} | ({"tool_calls": calls} if calls else {})


def tool_call(call: Call, call_id: str) -> Row:
    """Spell a call for a chat template, which takes the arguments as an object and would quote a text again."""
    return {"id": call_id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
