"""Join the rows of an episode that was dumped turn by turn into one output.

What the environment answered to a row is not in any output. It is what the next row's input has gained.
"""

from itertools import pairwise
from typing import NamedTuple

from rq.conversation.cutting import Conversation
from rq.conversation.parts import FOREIGN, TURN, Known, packed, unpacked
from rq.conversation.segments import shared_start
from rq.conversation.turns import foreign_blocks, last_user_turn


class EpisodeRow(NamedTuple):
    input: str
    output: str
    parts: bytes


def joined(rows: list[EpisodeRow]) -> tuple[str, bytes]:
    """Return all that followed an episode's first input, with its parts."""
    text = bytearray()
    known: list[Known] = []

    def add(piece: bytes, is_foreign: bool) -> None:
        if is_foreign and piece:
            known.append(Known(FOREIGN, len(text), len(text) + len(piece)))
        text.extend(piece)

    path = [row for row, following in pairwise(rows) if not _is_another_branch(row, following)] + rows[-1:]
    for row, following in zip(path, [*path[1:], None], strict=True):
        output, at = row.output.encode(), 0
        for start, end in _turns(row):
            add(output[at:start], is_foreign=True)
            add(output[start:end], is_foreign=False)
            at = end
        reply = b"" if following is None or output[at:].strip() else _reply(row, following)
        add(output[at:] + reply, is_foreign=True)
    return text.decode(), packed(Conversation(bytes(text), known).parts)


def _turns(row: EpisodeRow) -> list[tuple[int, int]]:
    return [(start, end) for kind, start, end, _ in unpacked(row.parts) if kind == TURN]


def _is_another_branch(row: EpisodeRow, following: EpisodeRow) -> bool:
    """Whether two rows are paths through one tree of messages, which each start again from the same first turn."""
    first_turn = row.output.encode()[: _turns(row)[0][1]] if _turns(row) else b""
    return row.input == following.input and following.output.encode().startswith(first_turn)


def _reply(row: EpisodeRow, following: EpisodeRow) -> bytes:
    """Return what the environment said between two rows, with the role lines around it."""
    if not following.input.startswith(row.input):  # Each turn has a prompt of its own
        return _as_the_users(last_user_turn(following.input))
    gained = following.input.removeprefix(row.input)
    data = gained.removeprefix(row.output).encode()  # It may also repeat the output without its thinking
    if blocks := foreign_blocks(data):
        return data[blocks[-1][0] : blocks[-1][1]]
    gained = gained.lstrip()
    repeated = shared_start(gained, row.output)
    is_repeated = repeated == row.output or gained[len(repeated) :].startswith("\n")  # Or it only begins alike
    return _as_the_users(gained.removeprefix(repeated if is_repeated else "").strip())


def _as_the_users(text: str) -> bytes:
    return f"\nuser\n{text}\nassistant\n".encode() if text else b"\n"
