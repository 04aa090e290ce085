"""What an output is made of. A part is a range of its UTF-8 bytes, without the tags or the role line around it."""

import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

TURN = 0  # All that the model wrote in one go, tags too. The next three lie within it
TEXT, REASONING, CALL = 1, 2, 3
RESULT, ERROR = 4, 5  # What a tool returned
MESSAGE = 6  # From a user, or anyone else who is neither the model nor its tool
ROLE_LINE, FOREIGN = 7, 8  # Only in what is `Known`. The latter is anything that the model didn't write

NO_CALL = -1
Part = tuple[int, int, int, int]  # Its kind, start and end, and the number of the call that it is or answers

TAGS = {
    REASONING: (b"<think>", b"</think>"),
    CALL: (b"<tool_call>", b"</tool_call>"),
    RESULT: (b"<tool_response>", b"</tool_response>"),
    ERROR: (b"<tool_response>", b"</tool_response>"),
}
_STORED = struct.Struct("<BIIi")


class Known(NamedTuple):
    """What a dump or a template says of a range of the output, tags included. It overrules any tag within that range.

    The kind TURN stands for a template's markup within a turn of the model's.
    """

    kind: int
    start: int
    end: int
    call_id: str | None = None


def packed(parts: Iterable[Part]) -> bytes:
    return b"".join(starmap(_STORED.pack, parts))


unpacked: Callable[[bytes], Iterator[Part]] = _STORED.iter_unpack


def edited(output: str, parts: bytes, edit: Callable[[list[str]], list[str]]) -> tuple[str, bytes]:
    """Edit an output as the pieces between the edges of its parts, and return it with the parts moved to fit."""
    data = output.encode()
    edges = sorted({0, len(data), *(edge for _, start, end, _ in unpacked(parts) for edge in (start, end))})
    pieces = edit([data[start:end].decode() for start, end in pairwise(edges)])
    moved = dict(zip(edges, accumulate((len(piece.encode()) for piece in pieces), initial=0), strict=True))
    return "".join(pieces), packed((kind, moved[start], moved[end], call) for kind, start, end, call in unpacked(parts))
