"""What the writer takes: records already reduced to the values of their columns."""

from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

OWN_ID = "!"  # Starts a group key that is itself a group id, as in rq's own exports
WRITERS_KEY = "#"
SAME_PROMPT = "="

ENTRY_VALUES = (
    "position, score, advantage, request_id, stop_reason, truncated, tokens, chars, repetition, output_hash, turn,"
    " twin_rank, extra"
)


class Place(NamedTuple):
    """Shared by the rows of a group. A run or split of None is the file's."""

    run: str | None
    split: str | None
    step: int | None
    prompt_id: str
    group_key: str | None


class Prompt(NamedTuple):
    input: bytes | None
    ground_truth: str | None


class StoredRow(NamedTuple):
    place: Place
    id: str
    episode: int | None
    twin: int | None
    twin_rank: int
    values: tuple[Any, ...]  # For ENTRY_VALUES
    output: bytes | None  # Stays UTF-8 from the worker to the page
    foreign_spans: str | None
    bulk: bytes | None


def hex_id(*parts: object) -> str:
    return xxh3_64_hexdigest("\0".join(map(str, parts)).encode())


def number_id(data: bytes) -> int:
    """A hash that fits SQLite's signed integers."""
    return xxh3_64_intdigest(data) - 2**63
