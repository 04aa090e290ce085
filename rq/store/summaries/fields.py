"""The mergeable summary of a step's `extra` fields: their types, coverage, range and bearing on the score."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import orjson

from rq.core import jsontext
from rq.core.stats import Comoments, Moments
from rq.core.values import HUGE_NUMBER, NUMERIC_TEXT, NUMERIC_TYPES, as_bounded_number, as_number
from rq.store.connection import Connection
from rq.store.episodes import IS_ROLLOUT
from rq.store.record import WHOLE_EXTRA

KeyPath = tuple[str, ...]
LARGE_OBJECT = "large object"
MOST_KEYS = 200  # An object with more is a look-up table, not a set of fields
MOST_FIELDS = 1000
_TYPES = {bool: "boolean", int: "number", float: "number", str: "text", list: "list", dict: "object"}
_NOT_FINITE = frozenset({"NaN", "Infinity", "-Infinity", "nan", "inf", "-inf"})
_ROWS_AT_ONCE = 5_000

_Cell = tuple[Any, float | None, int]  # A value, with the score and the ref of its row


@dataclass(slots=True)
class FieldSummary:
    present: int = 0  # Rows where it is neither null nor NaN
    types: set[str] = field(default_factory=set)
    values: Moments = field(default_factory=Moments)
    with_score: Comoments = field(default_factory=Comoments)

    @property
    def is_numeric(self) -> bool:
        return bool(self.types) and self.types <= NUMERIC_TYPES

    def add(self, other: "FieldSummary") -> None:
        self.present += other.present
        self.types |= other.types
        self.values = self.values.merge(other.values)
        self.with_score = self.with_score.merge(other.with_score)


@dataclass(slots=True)
class FieldSummaries:
    """The summaries of the first MOST_FIELDS fields that were met. Later fields are ignored, so these stay exact."""

    rows: int = 0
    by_path: dict[KeyPath, FieldSummary] = field(default_factory=dict)

    @property
    def is_full(self) -> bool:
        return len(self.by_path) >= MOST_FIELDS

    def has_room_for(self, path: KeyPath) -> bool:
        return path in self.by_path or not self.is_full

    def add(self, other: "FieldSummaries") -> None:
        self.rows += other.rows
        for path, summary in other.by_path.items():
            self.add_field(path, summary)

    def add_field(self, path: KeyPath, summary: FieldSummary) -> None:
        if self.has_room_for(path):
            self.by_path.setdefault(path, FieldSummary()).add(summary)

    def large_objects(self) -> set[KeyPath]:
        """The objects that have too many keys, in some rows, for their members to be summarised."""
        return {path for path, summary in self.by_path.items() if LARGE_OBJECT in summary.types}

    def stored(self) -> list[object]:
        stored: list[object] = [self.rows]
        for path, summary in self.by_path.items():
            x, y, products = summary.with_score
            stored.append([path, summary.present, sorted(summary.types), [*summary.values], [*x], [*y], products])
        return stored

    @classmethod
    def load(cls, stored: list[Any]) -> "FieldSummaries":
        summaries = cls(stored[0])
        for path, present, types, values, x, y, products in stored[1:]:
            with_score = Comoments(Moments(*x), Moments(*y), products)
            summaries.by_path[tuple(path)] = FieldSummary(present, set(types), Moments(*values), with_score)
        return summaries

    @staticmethod
    def load_types(stored: list[Any]) -> dict[KeyPath, list[str]]:
        """Only each field's types, which is much quicker than loading it all."""
        return {tuple(path): types for path, _, types, *_ in stored[1:]}


def lies_within(path: KeyPath, parents: set[KeyPath]) -> bool:
    return any(path[:length] in parents for length in range(1, len(path)))


def measure_fields(
    db: Connection, step: int, condition: str = "1", summaries: FieldSummaries | None = None
) -> FieldSummaries:
    """Summarise the fields of a step's entries `e` for which a condition holds, and add them to any `summaries`."""
    summaries = summaries or FieldSummaries()
    score = f"CASE WHEN {IS_ROLLOUT} THEN e.score END"
    cursor = db.execute(f"SELECT e.extra, {score}, e.ref FROM entries AS e WHERE e.step = ? AND {condition}", [step])
    while rows := cursor.fetchmany(_ROWS_AT_ONCE):
        summaries.rows += len(rows)
        _measure_members(db, summaries, (), [(_loaded(extra), score, ref) for extra, score, ref in rows])
    return summaries


def _measure_members(db: Connection, summaries: FieldSummaries, parent: KeyPath, objects: list[_Cell]) -> None:
    columns: defaultdict[str, list[_Cell]] = defaultdict(list)
    for members, score, ref in objects:
        for key, value in members.items():
            columns[key].append((value, score, ref))
    if parent and (len(columns) > MOST_KEYS or _was_emptied(db, parent, objects)):
        summaries.by_path[parent].types.add(LARGE_OBJECT)
        return
    keys = list(columns)
    if len(summaries.by_path) + len(keys) > MOST_FIELDS:
        keys.sort(key=lambda key: -len(columns[key]))
    for key in keys:
        path = (*parent, key)
        if summaries.has_room_for(path):
            present = [cell for cell in columns[key] if cell[0] is not None]
            summary = _summary_of(present)
            if NUMERIC_TEXT in summary.types:  # NaN is how a reward function abstains
                summary.present -= sum(value in ("NaN", "nan") for value, _, _ in present)
            summaries.add_field(path, summary)
            if "object" in summary.types:
                _measure_members(db, summaries, path, [cell for cell in present if type(cell[0]) is dict])


def _was_emptied(db: Connection, path: KeyPath, objects: list[_Cell]) -> bool:
    """Whether the first object that looks empty has its members in `bulk`."""
    ref = next((ref for members, _, ref in objects if not members), None)
    whole = None if ref is None else db.value(f"SELECT {WHOLE_EXTRA} FROM entries AS e WHERE ref = ?", ref)
    return whole is not None and bool(jsontext.member(_loaded(whole), path))


def _summary_of(cells: list[_Cell]) -> FieldSummary:
    summary = FieldSummary(len(cells), {_TYPES[kind] for kind in {type(value) for value, _, _ in cells}})
    texts = (value for value, _, _ in cells if type(value) is str)
    if "text" in summary.types and all(text in _NOT_FINITE or as_number(text) is not None for text in texts):
        summary.types = summary.types - {"text"} | {NUMERIC_TEXT}
    if summary.is_numeric:
        if any(type(value) is not str and abs(value) >= jsontext.ROUNDED_FROM for value, _, _ in cells):
            summary.types.add(HUGE_NUMBER)
        numbers = _numbers(cells, are_plain=not summary.types & {NUMERIC_TEXT, HUGE_NUMBER})
        summary.values = Moments.of([number for number, _ in numbers])
        scored = [(number, score) for number, score in numbers if score is not None]
        summary.with_score = Comoments.of([number for number, _ in scored], [score for _, score in scored])
    return summary


def types_of(values: list[Any]) -> set[str]:
    return _summary_of([(value, None, 0) for value in values]).types


def _loaded(extra: str) -> Any:
    """Parse `extra` quickly. That may round a huge integer, which does no harm to a statistic."""
    try:
        return orjson.loads(extra)
    except orjson.JSONDecodeError:
        return jsontext.loads(extra)


def _numbers(cells: list[_Cell], are_plain: bool) -> list[tuple[float, float | None]]:
    """Each value as a number, with its row's score."""
    if are_plain:
        return [(float(value), score) for value, score, _ in cells]
    return [(number, score) for value, score, _ in cells if (number := as_bounded_number(value)) is not None]
