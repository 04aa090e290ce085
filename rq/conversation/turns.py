"""Who wrote what in a conversation that has been flattened to text."""

import re
from functools import cache

ROLES = "system|developer|user|assistant|tool|environment"

# What an environment writes into an output. A bare role line counts only when the model's next turn follows or a
# tool response opens, because a model may well write the word "user" on a line of its own.
_ENVIRONMENT = rb"""
    <\|im_start\|>(?:user|tool|system)\n.*?(?:<\|im_start\|>assistant\n|\Z)
  | \n(?:user|tool)\n<tool_response>(?:.*?</tool_response>(?:\nassistant\n)?|.*)
  | \n(?:user|tool)\n.*?\nassistant\n
  | <tool_response>.*?</tool_response>(?:\nassistant\n)?
"""


@cache
def _environment() -> re.Pattern[bytes]:
    return re.compile(_ENVIRONMENT, re.VERBOSE | re.DOTALL)


def model_spans(output: bytes, foreign: list[list[int]] | None) -> list[tuple[int, int]]:
    """The byte ranges of an output that the model wrote. `foreign` lists other roles' messages, where known."""
    if foreign is not None:
        edges = [0, *(edge for span in foreign for edge in span), len(output)]
        turns = list(zip(edges[::2], edges[1::2], strict=True))
        pattern = re.compile(rb"<tool_response>.*?</tool_response>", re.DOTALL)
    else:
        turns, pattern = [(0, len(output))], _environment()
    if not any(mark in output for mark in (b"<tool_response>", b"assistant\n", b"<|im_start|>")):
        return turns
    spans = []
    for start, end in turns:
        for block in pattern.finditer(output, start, end):
            spans.append((start, block.start()))
            start = block.end()
        spans.append((start, end))
    return spans


def model_text(output: bytes, foreign: list[list[int]] | None) -> bytes:
    """The model's parts, with a newline between them so that they don't fuse into words it never wrote."""
    return b"\n".join([output[start:end] for start, end in model_spans(output, foreign) if start < end])


def last_user_turn(prompt: str) -> str:
    """The question in a prompt, without the system message that every prompt shares."""
    openings = r"(?:\A|\n|<\|im_start\|>)user\n|<｜User｜>|<\|start_header_id\|>user<\|end_header_id\|>"
    turn = re.split(openings, prompt)[-1]
    return re.split(r"\nassistant\n|<\|im_end\|>|<｜Assistant｜>|<\|eot_id\|>", turn)[0].strip() or prompt
