"""A field is anything that a rollout has a value for. This defines the type, and the fields of the record itself."""

from typing import NamedTuple

from rq.core.report import Kind
from rq.core.values import HUGE_NUMBER, NUMERIC_TEXT, NUMERIC_TYPES
from rq.store.record import COLUMNS

_NUMERIC_KINDS = (Kind.STEP, Kind.INTEGER, Kind.NUMBER, Kind.SIGNED)


class Field(NamedTuple):
    """A name, and the SQL for its value over an entry `e`."""

    name: str
    kind: Kind
    sql: str  # The value as the dump wrote it. A list or an object is JSON, and so is an integer beyond 64 bits
    json: str | None = None  # Where the value is kept as JSON: an array that has it first, exactly
    types: frozenset[str] = frozenset()  # What that JSON, or an expression, may hold

    @property
    def is_numeric(self) -> bool:
        return self.types <= NUMERIC_TYPES if self.json else self.kind in _NUMERIC_KINDS

    @property
    def has_text(self) -> bool:
        return bool(self.types & {"text", NUMERIC_TEXT})

    @property
    def number(self) -> str:
        """SQL for the value as statistics take it: NULL where it is no number, or is beyond LARGEST_NUMBER."""
        is_plain = self.is_numeric and not self.types & {NUMERIC_TEXT, HUGE_NUMBER}
        return self.sql if is_plain else f"rq_bounded_number({self.sql})"

    @property
    def holds_text(self) -> str:
        """SQL for whether the value is text, other than rq's own spelling of NaN and the infinities."""
        return f"(typeof({self.sql}) = 'text' AND {self.sql} NOT IN ('NaN', 'Infinity', '-Infinity'))"

    @property
    def exact_key(self) -> str:
        """SQL for a key that only equal values share: true is not 1, though 1.0 is.

        A key that is text is the field's `json`.
        """
        if not self.json:
            return self.sql
        is_number = f"typeof({self.sql}) IN ('integer', 'real') AND substr({self.json}, 2, 1) NOT IN ('t', 'f')"
        if self.types == {"number"}:
            return self.sql
        as_json = f"nullif({self.json}, '[null,null]')"
        return f"CASE WHEN {is_number} THEN {self.sql} ELSE {as_json} END" if "number" in self.types else as_json

    @property
    def sort_key(self) -> str:
        """SQL to sort by. Numbers that are written as text are converted, since SQLite ranks text above any number."""
        return f"number({self.sql})" if self.is_numeric and self.has_text else self.sql


def _column(name: str) -> Field:
    kind, sql = COLUMNS[name]
    if name == "ground_truth":
        return Field(name, kind, keeping_digits(sql, "'$'"), f"'[' || {sql} || ']'", frozenset({"text", "number"}))
    if kind is Kind.JSON:
        return Field(name, kind, sql, f"'[' || {sql} || ']'", frozenset({"object"}))
    return Field(name, kind, sql)


def in_an_array(document: str, path: str) -> str:
    """SQL for a value's exact JSON, as the first item of an array.

    Given two paths, SQLite leaves their JSON untouched.
    """
    return f"json_extract({document}, {path}, '$[999999999]')"


def keeping_digits(document: str, path: str) -> str:
    """SQL to extract a value from JSON. An integer beyond 64 bits, which SQLite would round, comes as text."""
    is_huge = f"json_type(j, {path}) = 'integer' AND typeof(json_extract(j, {path})) = 'real'"
    digits = f"trim({in_an_array('j', path)}, '[,nul]')"
    return f"(SELECT CASE WHEN {is_huge} THEN {digits} ELSE json_extract(j, {path}) END FROM (SELECT {document} AS j))"


RECORD_FIELDS = {name: _column(name) for name in COLUMNS}
