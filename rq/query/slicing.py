"""Split a selection into slices, by the values of a field or by bins of them.

A slice is what --where 'FIELD = value' selects. `slices_of_rollouts` has the rule for episodes of several rows.
"""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

from rq.core import jsontext
from rq.core.errors import QueryError
from rq.core.report import Kind, Kinds
from rq.core.values import NUMERIC_TEXT, natural_key
from rq.query import columns
from rq.query.fields.field import Field
from rq.query.fields.sql_tokens import spelled_name
from rq.query.selection import Selection
from rq.store.episodes import IS_ROLLOUT
from rq.store.record import COLUMNS
from rq.store.sql import literal, temporary_name

MOST_LISTED_NUMBERS = 24
_NARROWEST_BIN = 1e-100
_NEVER_BINNED = ("step", "ground_truth")
Key = int | float | str | bytes | None  # Of a slice, as SQL gives it
MOST_SLICES = 10_000
_BINS = 8
_OF_THE_LAST_ROW = (COLUMNS["score"].sql, COLUMNS["advantage"].sql)


def is_continuous(selection: Selection, field: Field) -> bool:
    """Whether a field has too many different numbers to list, so that it is put in bins."""
    has_numbers = "number" in field.types if field.types else field.is_numeric
    if field.name in _NEVER_BINNED or not has_numbers:
        return False
    return selection.count_distinct(field.number, up_to=MOST_LISTED_NUMBERS + 1) > MOST_LISTED_NUMBERS


def bin_width(selection: Selection, field: Field, bins: int, is_asked_for: bool = False) -> float | None:
    """A round width that gives about so many bins. None if the field also holds text, or its numbers are all equal."""
    figures = [f"min({field.number})", f"max({field.number})", f"total({field.holds_text})"]
    [(low, high, texts)] = selection.aggregate([], figures)
    if texts and not (is_asked_for and field.is_numeric):
        if is_asked_for:
            raise QueryError(f"--bins needs numbers, and {field.name} holds text")
        return None
    rough = 0 if low is None else (high - low) / bins
    if rough < _NARROWEST_BIN:
        return None
    magnitude = 10 ** math.floor(math.log10(rough))
    return next(float(base * magnitude) for base in (1, 2, 2.5, 5, 10) if base * magnitude >= rough)


def bin_edges(index: object, width: float) -> list[object]:
    if not isinstance(index, int):
        return [None, None]
    return [float(f"{edge * width:.15g}") for edge in (index, index + 1)]


class Slicing(NamedTuple):
    """A field to slice by. Each slice has a key, which is the field's value or the number of a bin."""

    field: Field
    width: float | None = None  # Of its bins

    @classmethod
    def by(cls, selection: Selection, typed: str, taken: Collection[str] = ()) -> "Slicing":
        """Parse --by. `taken` are the columns that the report has already, whose names the field must not have."""
        field = selection.rows.shown_field(typed, "--by")
        slicing = cls(field, bin_width(selection, field, _BINS) if is_continuous(selection, field) else None)
        if clash := next((name for name in slicing.kinds if name in taken), None):
            raise QueryError(f"these rows have a key named {clash} already. Use --by '({typed})'")
        return slicing

    @property
    def key(self) -> str:
        """SQL for the key of an entry `e`."""
        field = self.field
        if self.width:
            return key_of_rollout(field, columns.bin_index(field.number, self.width))
        has_several_spellings = field.is_numeric and NUMERIC_TEXT in field.types and len(field.types) > 1
        return key_of_rollout(field, f"coalesce({field.number}, {field.sql})" if has_several_spellings else field.sql)

    @property
    def kinds(self) -> Kinds:
        """The columns that a report gains: the field, and for bins their upper edge too."""
        name = self.field.name
        return {name: Kind.NUMBER, f"{name}_below": Kind.NUMBER} if self.width else {name: self.field.kind}

    def values(self, key: Key) -> tuple[object, ...]:
        """The values of those columns for one slice."""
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
        """A condition for --where or --match that holds in this slice and is false outside it, never NULL."""
        is_expression = self.field.kind is Kind.UNKNOWN and not self.field.json
        name = f"({self.field.name})" if is_expression else spelled_name(self.field.name)
        if key is None:
            return f"{name} is null"
        if self.width:
            low, below = bin_edges(key, self.width)
            return f"ifnull({name} >= {low} and {name} < {below}, 0)"
        return f"{name} is {key:.15g}" if isinstance(key, int | float) else f"{name} is {literal(str(key))}"

    def in_order(self, keys: Iterable[Key]) -> list[Key]:
        """Sort keys: numbers first, then text, then the slice that has no value."""
        distinct = set(keys)
        if len(distinct) > MOST_SLICES:
            raise QueryError(f"--by takes at most {MOST_SLICES:,} values, and {self.field.name} has more")
        return sorted(distinct, key=_rank)

    def slices(self, selection: Selection) -> "Slices":
        """Work out the slices of a selection's rollouts once, so that one query can go over all of them."""
        db, table, places = selection.db, selection.slices_table(self.key), temporary_name()
        examples = dict(db.execute(f"SELECT value, min(rowid) FROM {table} GROUP BY value LIMIT {MOST_SLICES + 1}"))
        keys = self.in_order(examples)
        db.execute(f"CREATE TEMP TABLE {places} (value UNIQUE, place INTEGER)")
        db.executemany(
            f"INSERT INTO {places} SELECT value, ? FROM {table} WHERE rowid = ?",
            [(place, examples[key]) for place, key in enumerate(keys)],
        )
        db.execute(f"UPDATE {table} SET value = (SELECT place FROM {places} WHERE value IS {table}.value)")
        db.execute(f"CREATE INDEX {table}_by_ref ON {table} (ref, value)")
        return Slices(table, keys)


class Slices(NamedTuple):
    """A temporary table with the `ref` of each rollout and, as `value`, the place in `keys` of each slice it is in."""

    table: str
    keys: list[Key]

    def includes(self, place: int) -> str:
        """SQL for whether a rollout `e` is in one slice."""
        return f"EXISTS (SELECT 1 FROM {self.table} WHERE ref = e.ref AND value = {place})"


def key_of_rollout(field: Field, key: str) -> str:
    """An episode's score and advantage are those of its last row, so its other rows give no key for these fields."""
    return f"CASE WHEN {IS_ROLLOUT} THEN {key} END" if field.sql in _OF_THE_LAST_ROW else key


def slice_label(name: str, values: Iterable[object]) -> str:
    """Name a slice as FIELD=VALUE, or a bin as FIELD=LOW..BELOW."""
    shown = [f"{value:.15g}" if isinstance(value, float) else jsontext.as_text(value) for value in values]
    return f"{name}={'..'.join(dict.fromkeys(shown))}"


def _rank(key: Key) -> tuple[int, float | str]:
    if isinstance(key, int | float):
        return 0, key
    return (2, "") if key is None else (1, natural_key(str(key)))
