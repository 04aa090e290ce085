"""What containers and layouts hand each other. A container turns bytes into values; a layout, values into records."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import IO, Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from rq.core.report import Row
from rq.formats import compression

MAX_RECORD_SIZE = 256 << 20
_LENGTH_LIMITS = frozenset(
    "length truncated max_length max_tokens max_new_tokens max_output_tokens max_completion_tokens context_length"
    " response_truncated prompt_truncated prompt_too_long max_total_tokens max_response_length_exceeded".split()
)


@dataclass(slots=True)
class Record:
    input: str | None = None
    output: str | None = None
    score: float | None = None
    step: int | None = None
    split: str | None = None
    request_id: str | None = None
    group_id: str | None = None  # The writer's own key, unique within a step
    episode: str | None = None  # Shared by the rows of one rollout, which `turn` orders
    turn: int | None = None
    advantage: float | None = None
    ground_truth: Any = None
    stop_reason: str | None = None
    truncated: bool = False  # Cut by a length limit, whatever the stop reason says
    tokens: int | None = None
    extra: Row = field(default_factory=dict)
    foreign_spans: list[list[int]] | None = None  # Byte ranges of the output that the model didn't write
    twin: str | None = None  # Shared by a writer's copies of one rollout; the highest rank is kept
    twin_rank: int = 0
    exported: "Exported | None" = None

    def hit_length_limit(self) -> bool | None:
        if self.truncated or self.stop_reason is None:
            return self.truncated or None
        return self.stop_reason.lower() in _LENGTH_LIMITS


class Exported(NamedTuple):
    """What rq had worked out for a record, before it wrote the file that is now being read."""

    id: str | None
    run: str
    group_id: str | None


class Rejected(NamedTuple):
    reason: str


class Filler:
    """A row that a trainer added only to round its batch up."""


class Value(NamedTuple):
    """One thing read from a container: plain JSON data, or Rejected."""

    line: int
    data: Any
    replaced: bool = False


# A line, what it held, and whether a character in it was replaced
Reading = tuple[int, list[Record | Rejected | Filler], bool]


class NotRolloutsError(Exception):
    """The file holds no rollouts. `reason` is shared by files of a kind; `detail` is this file's own."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


class OnlyBadRecordsError(Exception):
    """A JSON Lines file that, so far, holds nothing by which to tell its format."""

    def __init__(self, values: list[Value]) -> None:
        super().__init__()
        self.values = values


class Change(Enum):
    CONTINUED = "what was read still stands"
    OUTDATED = "the same rollouts, but more is known of them now"
    REWRITTEN = "other rollouts"


@dataclass(slots=True)
class Source:
    """One file while it is read. Whenever a value has been yielded, `cursor` says where to go on after it."""

    path: str
    cursor: dict[str, Any] = field(default_factory=dict)
    mapping: Mapping[str, str] = field(default_factory=dict)
    max_record_size: int = MAX_RECORD_SIZE
    tokenizer: str | None = None  # Chosen by the user, or once found on this disk
    tokenizer_hint: str | None = None  # Named by a configuration
    was_named: bool = False
    notes: list[str] = field(default_factory=list)
    unfinished: bool = False
    memo: dict[str, Any] = field(default_factory=dict)  # For a layout, until this reading ends
    _raw: IO[bytes] | None = None

    @property
    def name(self) -> str:
        return plain_name(self.path)

    def beside(self, name: str) -> str:
        return os.path.normpath(os.path.join(os.path.dirname(self.path), name))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def too_large(self) -> Rejected:
        limit = self.max_record_size
        size = f"{limit / 2**20:g} MiB" if limit >= 2**20 else f"{limit:,} bytes"
        return Rejected(f"larger than the limit of {size} for a record; --max-record-size raises it")

    def occurrence(self, key: str) -> str:
        """The key, numbered by how often this file has had it: equal rollouts are twins only one for one."""
        seen, digest = self.cursor.setdefault("occurrences", {}), xxh3_64_hexdigest(key.encode())
        seen[digest] = seen.get(digest, 0) + 1
        return f"{digest}/{seen[digest]}"

    def is_compressed(self) -> bool:
        with open(self.path, "rb") as raw:
            return compression.is_compressed(raw)

    def bytes_read(self) -> int:
        return 0 if self._raw is None or self._raw.closed else self._raw.tell()

    def chunks(self, offset: int = 0, size: int = 1 << 20) -> Iterator[bytes]:
        """The file's content from an offset, decompressed. Damaged compression raises ValueError."""
        with open(self.path, "rb") as raw:
            self._raw = raw
            if compression.is_compressed(raw):
                try:
                    yield from compression.decompressed(raw, offset, size)
                except EOFError:
                    self.unfinished = True
                return
            raw.seek(offset)
            while chunk := raw.read(size):
                yield chunk


def plain_name(path: str) -> str:
    """A file's name, the same whether or not it has been compressed."""
    return os.path.basename(path).removesuffix(".gz").removesuffix(".zst")
