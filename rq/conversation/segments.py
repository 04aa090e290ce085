"""Cut an output into consecutive texts that leave nothing out, for showing it."""

from collections.abc import Iterable
from os.path import commonprefix
from typing import NamedTuple

from rq.conversation.calls import MALFORMED, parse_call
from rq.conversation.parts import CALL, ERROR, MESSAGE, NO_CALL, RESULT, ROLE_LINE, TURN, Part
from rq.conversation.tool_errors import has_no_status
from rq.core.report import Row

MARKUP = (TURN, ROLE_LINE)  # What lies between the parts: within a turn of the model's, and outside


class Segment(NamedTuple):
    kind: int
    text: str
    turn: int  # From 1. What answers a turn has that turn's number
    call: int = NO_CALL


def segments_of(output: bytes, parts: Iterable[Part]) -> list[Segment]:
    """Cut an output into segments by its parts. `output` may be only the start of the text that has those parts."""
    segments = []
    at = turn = turn_end = 0

    def fill_up_to(end: int) -> None:
        for kind, start, stop in ((TURN, at, min(end, turn_end)), (ROLE_LINE, max(at, turn_end), end)):
            if start < min(stop, len(output)):
                segments.append(Segment(kind, output[start:stop].decode(), turn))

    for kind, start, end, call in parts:
        if start > len(output):
            break
        fill_up_to(start)
        if kind == TURN:
            at, turn, turn_end = start, turn + 1, end
        else:
            segments.append(Segment(kind, output[start:end].decode(), turn, call))
            at = end
    fill_up_to(len(output))
    return segments


def is_an_exchange(segments: list[Segment]) -> bool:
    """Whether an output has tool calls or several turns, and so is more than one plain answer."""
    return any(segment.kind in (CALL, RESULT, ERROR, MESSAGE) or segment.turn > 1 for segment in segments)


def calls_in(segments: list[Segment]) -> list[Row]:
    """A row for each tool call. Its error is None if it has no result, or one that doesn't tell."""
    answers = {own.call: own for own in segments if own.kind in (RESULT, ERROR)}
    rows = []
    for own in (segment for segment in segments if segment.kind == CALL):
        call, answer = parse_call(own.text.encode()), answers.get(own.call)
        result = answer and answer.text.strip("\n")
        rows.append(
            {
                "turn": own.turn,
                "tool": call.name if call else MALFORMED,
                "arguments": call.arguments if call else own.text.strip("\n"),
                "result": result,
                "error": answer and _is_an_error(answer),
            }
        )
    return rows


def _is_an_error(answer: Segment) -> bool | None:
    text = answer.text.encode()
    return None if answer.kind == RESULT and has_no_status(text, 0, len(text)) else answer.kind == ERROR


def shared_start(first: str, second: str) -> str:
    return commonprefix([first, second])  # noqa: RUF071 (these are no paths)


def first_difference_of(first: list[Segment], second: list[Segment]) -> tuple[int, int] | None:
    """Return how many characters two outputs share and the turn in which they part, or None if they are the same."""
    texts = ["".join(segment.text for segment in segments) for segments in (first, second)]
    if texts[0] == texts[1]:
        return None
    shared = left = len(shared_start(*texts))
    for segment in first if len(texts[0]) > shared else second:
        left -= len(segment.text)
        if left < 0:
            return shared, max(1, segment.turn)
    raise AssertionError("the longer one goes on")
