"""The text of an output that each value of --in looks at."""

import re
from collections.abc import Iterable
from functools import lru_cache

from rq.conversation.calls import decoded_call
from rq.conversation.cutting import END_TOKEN
from rq.conversation.parts import CALL, ERROR, REASONING, RESULT, TEXT, TURN, unpacked
from rq.core.values import Texts

KINDS = {"reasoning": (REASONING,), "results": (RESULT, ERROR), "final": (TEXT,), "calls": (CALL,)}
_SHORT_CALL, _BACKSLASH = 256, ord("\\")
_ONE_END_TOKEN = re.compile(END_TOKEN)

Outputs = Iterable[tuple[int, bytes, bytes | None]]  # Each one's ref, packed parts and text


def texts_in(scope: str, outputs: Outputs) -> Texts:
    """Yield each output's text in a scope, or None where it has no such part.

    A newline between parts keeps them from fusing into words that nobody wrote.
    """
    return _texts_of_parts(scope, outputs) if scope in KINDS else _models_texts(outputs, scope == "model")


def _models_texts(outputs: Outputs, decodes_every_call: bool) -> Texts:
    """Yield what the model wrote, and then its calls once more with their escapes decoded."""
    for ref, parts, output in outputs:
        if output is None:
            yield ref, None
            continue
        turns, calls = [], []
        for kind, start, end, _ in unpacked(parts):
            if kind == TURN:
                turns.append(output[start:end])
            elif kind == CALL and (decodes_every_call or _BACKSLASH in output[start:end]):
                calls.append((_decoded_cached if end - start < _SHORT_CALL else _decoded)(output[start:end]))
        yield ref, b"\n".join(turns)
        if calls:
            yield ref, b"\n".join(calls)


def _texts_of_parts(scope: str, outputs: Outputs) -> Texts:
    kinds = KINDS[scope]
    for ref, parts, output in outputs:
        texts = [output[start:end] for kind, start, end, _ in unpacked(parts) if kind in kinds] if output else []
        if not texts:
            yield ref, None
        elif scope == "final":
            yield ref, without_ending(texts[-1].lstrip(b"\n"))
        elif scope == "calls":
            yield ref, b"\n".join([(_decoded_cached if len(text) < _SHORT_CALL else _decoded)(text) for text in texts])
        else:
            yield ref, b"\n".join([text.strip(b"\n") for text in texts])


def without_ending(text: bytes) -> bytes:
    """Strip the space, end-of-turn tokens and padding from the end of a text."""
    end = len(text)
    while end:
        if text[end - 1 : end].isspace():
            end -= 1
        elif text.endswith(b">", 0, end) and (token := _ONE_END_TOKEN.fullmatch(text, text.rfind(b"<", 0, end), end)):
            end = token.start()
        else:
            break
    return text[:end]


def _decoded(call: bytes) -> bytes:
    return decoded_call(call).encode()


_decoded_cached = lru_cache(maxsize=1 << 14)(_decoded)  # Short calls come again and again
