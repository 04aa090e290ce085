"""Who wrote what in a conversation that has been flattened to text."""

import re
from collections.abc import Iterator

ROLES = "system|developer|user|assistant|tool|environment"

_RESPONSE, _RESPONSE_END, _MODELS_TURN = b"<tool_response>", b"</tool_response>", b"\nassistant\n"
_OPENING = rb"<\|im_start\|>(?:user|tool|system)\n|\n(?:user|tool)\n(?:<tool_response>)?|<tool_response>"


def model_spans(output: bytes, foreign: list[list[int]] | None) -> list[tuple[int, int]]:
    """The byte ranges of an output that the model wrote. `foreign` lists other roles' messages, where known."""
    edges = [0, *(edge for span in foreign or () for edge in span), len(output)]
    turns = list(zip(edges[::2], edges[1::2], strict=True))
    if not any(mark in output for mark in (_RESPONSE, b"assistant\n", b"<|im_start|>")):
        return turns
    spans = []
    for start, end in turns:
        for block_start, block_end in _environments_blocks(output, start, end, has_roles=foreign is not None):
            spans.append((start, block_start))
            start = block_end
        spans.append((start, end))
    return spans


def _environments_blocks(output: bytes, at: int, end: int, has_roles: bool) -> Iterator[tuple[int, int]]:
    """A bare role line counts only when the model's next turn follows or a tool response opens, because a model may
    well write the word "user" on a line of its own."""
    openings = re.compile(_RESPONSE if has_roles else _OPENING)
    absent: set[bytes] = set()  # Never looked for again, or an output that loops an opening would take quadratic time
    while opening := openings.search(output, at, end):
        text = opening[0]
        closing = _RESPONSE_END if text.endswith(_RESPONSE) else _MODELS_TURN
        closing = b"<|im_start|>assistant\n" if text.startswith(b"<|") else closing
        found = -1 if closing in absent else output.find(closing, opening.end(), end)
        if found >= 0:
            at = found + len(closing)
            if closing is _RESPONSE_END and not has_roles and output.startswith(_MODELS_TURN, at, end):
                at += len(_MODELS_TURN)
        elif text != _RESPONSE and closing is not _MODELS_TURN:
            at = end  # The environment's turn was cut off
        else:
            absent.add(closing)
            at = opening.start() + 1
            continue
        yield opening.start(), at


def model_text(output: bytes, foreign: list[list[int]] | None) -> bytes:
    """The model's parts, with a newline between them so that they don't fuse into words it never wrote."""
    return b"\n".join([output[start:end] for start, end in model_spans(output, foreign) if start < end])


def last_user_turn(prompt: str) -> str:
    """The question in a prompt, without the system message that every prompt shares."""
    openings = r"(?:\A|\n|<\|im_start\|>)user\n|<｜User｜>|<\|start_header_id\|>user<\|end_header_id\|>"
    turn = re.split(openings, prompt)[-1]
    return re.split(r"\nassistant\n|<\|im_end\|>|<｜Assistant｜>|<\|eot_id\|>", turn)[0].strip() or prompt
