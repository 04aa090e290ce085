"""A file while it is read, and the container that turns its bytes into values."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import IO, Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from rq.formats import compression
from rq.formats.cursor import Counter, Cursor
from rq.formats.records import Filler, Record, Rejected

MAX_RECORD_SIZE = 256 << 20


class Value(NamedTuple):
    """One thing read from a container: plain JSON data, or Rejected."""

    line: int
    data: Any
    replaced: bool = False


class ConvertedValue(NamedTuple):
    """The records that a layout made of one value."""

    line: int
    contents: list[Record | Rejected | Filler]
    replaced: bool


class NotRolloutsError(Exception):
    """The file holds no rollouts. `reason` is shared by files of a kind; `detail` is this file's own."""

    def __init__(self, reason: str, detail: str = "", options: Sequence[str] = ()) -> None:
        super().__init__(reason, detail, options)
        self.reason, self.detail = reason, detail
        self.options = options  # With which it could be read all the same


class OnlyBadRecordsError(Exception):
    """A JSON Lines file that, so far, holds nothing by which to tell its format."""

    def __init__(self, values: list[Value]) -> None:
        super().__init__()
        self.values = values


class FileChange(Enum):
    CONTINUED = "what was read still stands"
    OUTDATED = "the same rollouts, but more is known of them now"
    REWRITTEN = "other rollouts"


@dataclass(frozen=True)
class Container:
    name: str  # As messages spell it
    starts: Callable[[bytes], bool]  # Whether a file that begins so is one
    values: Callable[["Source", bytes], Iterator[Value]]  # Given the file's first bytes too
    changes_in_place: bool = False  # So its bytes don't say whether it has merely grown
    check_change: Callable[["Source"], FileChange] | None = None  # Asked when the file has changed
    reader: str | None = None  # The layout, where it can hold only one
    has_types: bool = True  # Otherwise every value is text, or None


@dataclass(slots=True)
class Source:
    """One file while it is read. Whenever a value has been yielded, `cursor` says where to go on after it."""

    path: str
    cursor: Cursor = field(default_factory=Cursor)
    mapping: Mapping[str, str] = field(default_factory=dict)
    max_record_size: int = MAX_RECORD_SIZE
    tokenizer: str | None = None  # Chosen by the user, or once found on this disk
    tokenizer_hint: str | None = None  # Named by a configuration
    was_named: bool = False
    notes: list[str] = field(default_factory=list)
    records: str | None = None  # These four are the options of the same names
    group_size: int | None = None
    step: int | None = None
    split: str | None = None
    warnings: list[tuple[str, str]] = field(default_factory=list)  # For `check`: a kind and a detail
    unfinished: bool = False
    is_data_set: bool = False  # One that rq exported, as its container has seen
    skips_bytes: bool = False  # Binary values, such as images, are not even loaded
    has_skipped_bytes: bool = False
    container: Container | None = None  # Once its first bytes have been seen
    cache: dict[str, Any] = field(default_factory=dict)  # For a layout, until this reading ends
    _raw: IO[bytes] | None = None

    @property
    def name(self) -> str:
        return plain_name(self.path)

    @property
    def stem(self) -> str:
        return os.path.splitext(self.name)[0]

    def beside(self, name: str) -> str:
        return os.path.normpath(os.path.join(os.path.dirname(self.path), name))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def warn(self, kind: str, text: str) -> None:
        """Add a note that `check` repeats as a finding."""
        self.note(text)
        self.warnings.append((kind, text))

    @property
    def has_types(self) -> bool:
        return self.container is None or self.container.has_types

    def count(self, counter: Counter) -> int:
        """Add one to a running count in the cursor, and return it."""
        self.cursor[counter] = self.cursor.get(counter, 0) + 1
        return self.cursor[counter]

    def count_occurrence(self, key: str) -> int:
        """Return how often this file has had the key, this time included."""
        seen, digest = self.cursor.setdefault("occurrences", {}), xxh3_64_hexdigest(key.encode())
        seen[digest] = seen.get(digest, 0) + 1
        return seen[digest]

    def too_large(self) -> Rejected:
        limit = self.max_record_size
        size = f"{limit / 2**20:g} MiB" if limit >= 2**20 else f"{limit:,} bytes"
        return Rejected(
            f"larger than the limit of {size} for a record; --max-record-size raises it", is_over_limit=True
        )

    def occurrence(self, key: str) -> str:
        """Number the key by how often this file has had it, so that equal rollouts of two files pair up one for one."""
        return f"{xxh3_64_hexdigest(key.encode())}/{self.count_occurrence(key)}"

    def afresh(self, path: str | None = None) -> "Source":
        """Return a source for reading this file from its start, or another like it, by the same keys and options."""
        cursor = Cursor(keys=self.cursor.get("keys", {}))
        if "records" in self.cursor:
            cursor["records"] = self.cursor["records"]
        return replace(self, path=path or self.path, cursor=cursor, notes=[], warnings=[], cache={}, _raw=None)

    def values_from_start(self) -> Iterator[Value]:
        """Read the file again from its start, for a layout that must see all of it first.

        The cursor stays where it is.
        """
        assert self.container
        again = Source(self.path, max_record_size=self.max_record_size, container=self.container)
        return self.container.values(again, next(again.chunks(), b""))

    def is_compressed(self) -> bool:
        with open(self.path, "rb") as raw:
            return compression.is_compressed(raw)

    def bytes_read(self) -> int:
        return 0 if self._raw is None or self._raw.closed else self._raw.tell()

    def chunks(self, offset: int = 0, size: int = 1 << 20) -> Iterator[bytes]:
        """Yield the file's decompressed content from an offset. Damaged compression raises ValueError."""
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
    """Return a file's name without the suffix that compressing it adds."""
    return os.path.basename(path).removesuffix(".gz").removesuffix(".zst")
