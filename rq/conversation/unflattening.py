"""Turn a rollout's texts back into chat messages, in OpenAI's form."""

import re
from collections.abc import Iterable
from itertools import groupby

from rq.conversation.calls import parse_call
from rq.conversation.parts import CALL, ERROR, MESSAGE, RESULT, ROLE_LINE, Part
from rq.conversation.scopes import without_ending
from rq.conversation.segments import Segment, segments_of
from rq.conversation.turns import ROLES
from rq.core import jsontext
from rq.core.report import Row

_START_TOKEN = r"(?:<s>|<bos>|<\|begin_of_text\|>|<｜begin▁of▁sentence｜>)*"
_TEMPLATES = [
    re.compile(pattern)
    for pattern in (
        rf"<\|im_start\|>({ROLES})\n?",
        r"<\|start_header_id\|>(\w+)<\|end_header_id\|>\n*",
        r"<start_of_turn>(user|model)\n?",
        r"<｜(User|Assistant)｜>",
    )
]
_ROLE_LINE = re.compile(rf"^({ROLES})(?:\n|\Z)", re.MULTILINE)
_TAKEN_OUT = "\ud800"  # Marks a call's place. No text from a dump holds a lone surrogate


def prompt_messages(text: str) -> tuple[list[Row], str]:
    """With what the template had already written of the reply. A text without roles is the user's."""
    text = re.sub(rf"\A{_START_TOKEN}", "", text)
    marks = _ROLE_LINE if _ROLE_LINE.match(text) else next((own for own in _TEMPLATES if own.search(text)), None)
    if marks is None:
        return [{"role": "user", "content": text}], ""
    opening, *rest = marks.split(text)
    messages = [{"role": "system", "content": opening}] if opening.strip() else []
    for role, content in zip(rest[::2], rest[1::2], strict=True):
        messages.append({"role": "assistant" if role == "model" else role.lower(), "content": content})
    begun = messages.pop()["content"] if messages[-1]["role"] == "assistant" else ""
    return [message | {"content": _trimmed(message["content"])} for message in messages], begun


def output_messages(output: bytes, parts: Iterable[Part], begun: str = "") -> list[Row]:
    """Thinking and malformed calls stay in the content, as they were written."""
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
                messages.append({"role": role, "content": _trimmed(text)})
            else:
                answers = {"tool_call_id": f"call_{call}"} if call >= 0 else {}
                messages.append({"role": "tool", "content": text.strip("\n")} | answers)
    return messages


def _models_message(stretches: list[Segment], begun: str) -> Row:
    texts, calls = [begun], []
    for kind, text, _, number in stretches:
        call = parse_call(text.encode()) if kind == CALL else None
        if call:
            function = {"name": call.name, "arguments": jsontext.dumps(call.arguments)}
            calls.append({"id": f"call_{number}", "type": "function", "function": function})
        texts.append(_TAKEN_OUT if call else text)
    content = re.sub(rf"\n?(?:<tool_call>)?{_TAKEN_OUT}(?:</tool_call>)?", "", "".join(texts))
    return {"role": "assistant", "content": _trimmed(content)} | ({"tool_calls": calls} if calls else {})


def _trimmed(text: str) -> str:
    return without_ending(text.encode()).decode()
