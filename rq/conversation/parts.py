"""What an output is made of. A part is a range of its UTF-8 bytes, without the tags or the role line around it."""

import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import starmap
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
    """What a dump itself says of a range of the output, tags included. It overrules any tag within that range."""

    kind: int
    start: int
    end: int
    call_id: str | None = None


def packed(parts: Iterable[Part]) -> bytes:
    return b"".join(starmap(_STORED.pack, parts))


unpacked: Callable[[bytes], Iterator[Part]] = _STORED.iter_unpack
