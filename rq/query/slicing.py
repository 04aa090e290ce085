"""Split a selection by the values of a field. A slice is what --where 'FIELD = value' selects."""

import math
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from rq.core import jsontext
from rq.core.errors import QueryError
from rq.core.report import Kind, Kinds
from rq.core.values import NUMERIC_TEXT, natural_key
from rq.query import columns
from rq.query.fields.field import Field
from rq.query.fields.sql_tokens import spelled_name
from rq.query.filters.conditions import Condition, Lookup
from rq.query.selection import Selection
from rq.store.sql import in_table, literal, temporary_name

MOST_LISTED_NUMBERS = 24
_NEVER_BINNED = ("step", "ground_truth")


def is_continuous(selection: Selection, field: Field) -> bool:
    has_numbers = "number" in field.types if field.types else field.is_numeric
    if field.name in _NEVER_BINNED or not has_numbers:
        return False
    return selection.count_distinct(field.number, up_to=MOST_LISTED_NUMBERS + 1) > MOST_LISTED_NUMBERS


def bin_width(selection: Selection, field: Field, bins: int, is_asked_for: bool = False) -> float | None:
    """For about so many bins. None if the field holds text too, or its numbers span nothing."""
    figures = [columns.lowest(field.number), columns.highest(field.number), columns.count_true(field.holds_text)]
    [(low, high, texts)] = selection.aggregate([], figures)
    if texts and not (is_asked_for and field.is_numeric):
        if is_asked_for:
            raise QueryError(f"--bins needs numbers, and {field.name} holds text")
        return None
    rough = 0 if low is None else high / bins - low / bins
    if not 1e-300 < rough < 1e300:
        return None
    magnitude = 10 ** math.floor(math.log10(rough))
    return next(float(base * magnitude) for base in (1, 2, 2.5, 5, 10) if base * magnitude >= rough)


def bin_edges(index: object, width: float) -> list[object]:
    if not isinstance(index, int):
        return [None, None]
    return [float(f"{edge * width:.15g}") for edge in (index, index + 1)]


Key = int | float | str | bytes | None  # Of a slice, as SQL gives it
MOST_SLICES = 10_000
_BINS = 8


class Slicing(NamedTuple):
    field: Field
    width: float | None = None  # Of its bins

    @classmethod
    def by(cls, selection: Selection, typed: str, taken: Collection[str] = ()) -> "Slicing":
        """`taken` are the keys that the rows have already."""
        field = selection.rows.field(typed, "--by")
        slicing = cls(field, bin_width(selection, field, _BINS) if is_continuous(selection, field) else None)
        if clash := next((name for name in slicing.kinds if name in taken), None):
            raise QueryError(f"these rows have a key named {clash} already. Use --by '({typed})'")
        return slicing

    @property
    def key(self) -> str:
        """SQL over an entry `e`."""
        field = self.field
        if self.width:
            return columns.bin_index(field.number, self.width)
        has_several_spellings = field.is_numeric and NUMERIC_TEXT in field.types and len(field.types) > 1
        return f"coalesce({field.number}, {field.sql})" if has_several_spellings else field.sql

    @property
    def kinds(self) -> Kinds:
        """Of the keys that a row gains."""
        name = self.field.name
        return {name: Kind.NUMBER, f"{name}_below": Kind.NUMBER} if self.width else {name: self.field.kind}

    def values(self, key: Key) -> tuple[object, ...]:
        """For those keys."""
        if self.width:
            return tuple(bin_edges(key, self.width))
        if key is not None and self.field.types == {"boolean"}:
            return (bool(key),)
        if isinstance(key, float) and math.isinf(key):
            return ("Infinity" if key > 0 else "-Infinity",)
        return (key.decode(errors="replace") if isinstance(key, bytes) else key,)

    def label(self, key: Key) -> str:
        return slice_label(self.field.name, self.values(key))

    def condition(self, key: Key) -> str:
        """For --where. Not for bins."""
        name = spelled_name(self.field.name)
        if key is None:
            return f"{name} is null"
        return f"{name} = {key:.15g}" if isinstance(key, int | float) else f"{name} = {literal(str(key))}"

    def in_order(self, keys: Iterable[Key]) -> list[Key]:
        """Numbers, then text, then the slice that has no value."""
        distinct = set(keys)
        if len(distinct) > MOST_SLICES:
            raise QueryError(f"--by takes at most {MOST_SLICES:,} values, and {self.field.name} has more")
        return sorted(distinct, key=_rank)

    def slices(self, selection: Selection) -> Iterator[tuple[Key, Condition]]:
        """Each key, with a condition for its rows that spares working the key out again."""
        db, table = selection.db, temporary_name()
        rows = f"entries AS e WHERE e.ref {in_table(selection.every_row.table)}"
        db.execute(f"CREATE TEMP TABLE {table} (slice, ref INTEGER)")
        db.execute(f"INSERT INTO {table} SELECT {self.key}, e.ref FROM {rows}")
        db.execute(f"CREATE INDEX {table}_by_slice ON {table} (slice, ref)")
        places = dict(db.execute(f"SELECT slice, min(rowid) FROM {table} GROUP BY slice LIMIT {MOST_SLICES + 1}"))
        for key in self.in_order(places):
            same = f"slice IS (SELECT slice FROM {table} WHERE rowid = {places[key]})"
            yield key, Lookup(f"e.ref IN (SELECT ref FROM {table} WHERE {same})")


def slice_label(name: str, values: Iterable[object]) -> str:
    """As FIELD=VALUE, or FIELD=LOW..BELOW for a bin."""
    shown = [f"{value:.15g}" if isinstance(value, float) else jsontext.as_text(value) for value in values]
    return f"{name}={'..'.join(dict.fromkeys(shown))}"


def _rank(key: Key) -> tuple[int, float | str]:
    if isinstance(key, int | float):
        return 0, key
    return (2, "") if key is None else (1, natural_key(str(key)))
