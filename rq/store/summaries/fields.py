"""The mergeable summary of a step's `extra` fields: their types, coverage, range and bearing on the score."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson

from rq.core import jsontext
from rq.core.stats import Comoments, Moments
from rq.core.values import as_number
from rq.store.connection import Connection

Path = tuple[str, ...]
NUMERIC_TEXT = "numeric text"  # verl writes numpy values as "0.5" or "False", and rq writes NaN as "NaN"
NUMERIC_KINDS = frozenset({"number", "boolean", NUMERIC_TEXT})
MOST_KEYS = 200  # An object with more is a look-up table, not a set of fields
_KINDS = {bool: "boolean", int: "number", float: "number", str: "text", list: "list", dict: "object"}
_NOT_FINITE = frozenset({"NaN", "Infinity", "-Infinity", "nan", "inf", "-inf"})
_ROWS_AT_ONCE = 5_000


@dataclass(slots=True)
class Field:
    present: int = 0  # Rows where it is not null
    kinds: set[str] = field(default_factory=set)
    values: Moments = field(default_factory=Moments)
    with_score: Comoments = field(default_factory=Comoments)

    @property
    def is_numeric(self) -> bool:
        return bool(self.kinds) and self.kinds <= NUMERIC_KINDS

    def add(self, other: "Field") -> None:
        self.present += other.present
        self.kinds |= other.kinds
        self.values = self.values.merge(other.values)
        self.with_score = self.with_score.merge(other.with_score)


@dataclass(slots=True)
class Fields:
    rows: int = 0
    by_path: defaultdict[Path, Field] = field(default_factory=lambda: defaultdict(Field))

    def add(self, other: "Fields") -> None:
        self.rows += other.rows
        for path, found in other.by_path.items():
            self.by_path[path].add(found)

    def stored(self) -> list[Any]:
        return [self.rows] + [
            [path, f.present, sorted(f.kinds), *map(list, (f.values, *f.with_score[:2])), f.with_score.products]
            for path, f in self.by_path.items()
        ]

    @classmethod
    def load(cls, stored: list[Any]) -> "Fields":
        fields = cls(stored[0])
        for path, present, kinds, values, x, y, products in stored[1:]:
            with_score = Comoments(Moments.load(x), Moments.load(y), products or 0.0)
            fields.by_path[tuple(path)] = Field(present, set(kinds), Moments.load(values), with_score)
        return fields


def measure_fields(db: Connection, step: int, condition: str = "1") -> Fields:
    fields = Fields()
    cursor = db.execute(
        f"SELECT e.extra, CASE WHEN e.lead IS NULL THEN e.score END FROM entries AS e WHERE e.step = ? AND {condition}",
        [step],
    )
    while rows := cursor.fetchmany(_ROWS_AT_ONCE):
        fields.rows += len(rows)
        extras, scores = zip(*rows, strict=True)
        _measure(fields, (), list(zip(map(_loaded, extras), scores, strict=True)))
    return fields


def _measure(fields: Fields, parent: Path, objects: list[tuple[dict[str, Any], float | None]]) -> None:
    columns: defaultdict[str, list[tuple[Any, float | None]]] = defaultdict(list)
    for members, score in objects:
        for key, value in members.items():
            columns[key].append((value, score))
    if parent and len(columns) > MOST_KEYS:
        return
    for key, column in columns.items():
        present = [pair for pair in column if pair[0] is not None]
        found = Field(len(present), {_KINDS[kind] for kind in {type(value) for value, _ in present}})
        if "text" in found.kinds and all(
            value in _NOT_FINITE or as_number(value) is not None for value, _ in present if type(value) is str
        ):
            found.kinds ^= {"text", NUMERIC_TEXT}
        if found.is_numeric:
            numbers = _numbers(present, NUMERIC_TEXT in found.kinds)
            found.values = Moments.of([number for number, _ in numbers])
            scored = [(number, score) for number, score in numbers if score is not None]
            found.with_score = Comoments.of([number for number, _ in scored], [score for _, score in scored])
        fields.by_path[(*parent, key)].add(found)
        if "object" in found.kinds:
            _measure(fields, (*parent, key), [pair for pair in present if type(pair[0]) is dict])


def _loaded(extra: str) -> Any:
    """Rounding a huge integer does no harm to a statistic."""
    try:
        return orjson.loads(extra)
    except orjson.JSONDecodeError:
        return jsontext.loads(extra)


def _numbers(pairs: list[tuple[Any, float | None]], has_text: bool) -> list[tuple[float, float | None]]:
    if not has_text:
        with suppress(OverflowError):
            return [(float(value), score) for value, score in pairs]
    return [(number, score) for value, score in pairs if (number := as_number(value)) is not None]
