"""What the writer takes: records already reduced to the values of their columns."""

from itertools import compress
from math import nan
from types import NoneType
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

OWN_ID = "!"  # Starts a group key that is itself a group id, as in rq's own exports
WRITERS_KEY = "#"
SAME_PROMPT = "="

ColumnValues = dict[str, list[Any]]
StepName = tuple[str, str, int | None]  # Run, split, number


class Membership(NamedTuple):
    """What the rows of one group share. A run or split of None stands for that of the file."""

    run: str | None
    split: str | None
    step: int | None
    group_key: str | None
    prompt_id: str
    wording: str  # The prompt id, unless something else than input and ground truth identifies the prompt
    input: bytes | None
    ground_truth: str | None

    @property
    def prompt_key(self) -> str:
        """The key in `prompts`. A task has a row there for each of its wordings, and their keys start with its id."""
        return self.wording if self.prompt_id == self.wording else f"{self.prompt_id}/{self.wording}"


class PackedRows(NamedTuple):
    """A batch of rows by column, which is quicker to build, send and bind."""

    memberships: list[Membership]
    member_of: list[int]  # For each row, an index into `memberships`
    entries: ColumnValues  # As `bindable` makes them. Read one with `column`
    texts: ColumnValues  # Outputs stay UTF-8 from the worker to the page
    bulk: list[bytes | None]
    source_ids: list[str | None] | None = None  # The ids that rq gave these rollouts, if the file came from its output
    twins_cross_steps: bool = False
    numbers: list[int] | None = None  # In the volume that has taken the texts and the bulk

    def column(self, name: str) -> list[Any]:
        if name not in self.entries:
            return [None] * len(self.member_of)
        return [value if value == value else None for value in self.entries[name]]  # Only NaN differs from itself

    def only(self, is_kept: list[bool]) -> "PackedRows":
        def kept(columns: ColumnValues) -> ColumnValues:
            return {name: list(compress(values, is_kept)) for name, values in columns.items()}

        member_of, bulk = list(compress(self.member_of, is_kept)), list(compress(self.bulk, is_kept))
        source_ids = self.source_ids and list(compress(self.source_ids, is_kept))
        entries, texts = kept(self.entries), kept(self.texts)
        numbers = self.numbers and list(compress(self.numbers, is_kept))
        return PackedRows(
            self.memberships, member_of, entries, texts, bulk, source_ids, self.twins_cross_steps, numbers
        )


NO_ROWS = PackedRows([], [], {}, {}, [])


def bindable(columns: ColumnValues) -> ColumnValues:
    """Leave out the columns that are all None. In the others, replace None with NaN and booleans with numbers.

    SQLite stores NaN as NULL. Python looks for an adapter for each None and boolean, which takes ten times as long.
    """
    kept = {}
    for name, values in columns.items():
        types = set(map(type, values))
        if types <= {NoneType}:
            continue
        if types & {NoneType, bool}:
            values = [nan if value is None else int(value) if type(value) is bool else value for value in values]
        kept[name] = values
    return kept


def hex_id(*parts: object) -> str:
    return xxh3_64_hexdigest("\0".join(map(str, parts)).encode())


def wording_id(text: bytes | None, truth_as_json: bytes) -> str:
    return xxh3_64_hexdigest(truth_as_json if text is None else b"%b\0%b" % (truth_as_json, text))


def number_id(data: bytes) -> int:
    """A hash that fits SQLite's signed integers."""
    return xxh3_64_intdigest(data) - 2**63
