"""The rows that pass a filter, in order and with the wanted fields, loaded as they are asked for."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from rq.conversation.parts import edited
from rq.core import jsontext
from rq.core.errors import RemovedMeanwhileError
from rq.core.mask import Mask
from rq.core.report import Kind, Row
from rq.query.fields.field import RECORD_FIELDS, Field
from rq.query.filtered_rows import FilteredRows
from rq.query.hints import hint_about
from rq.query.ordering import Order, ordered_refs
from rq.store.connection import Connection
from rq.store.conversations import PARTS
from rq.store.labels import LABELS, all_labels_sql
from rq.store.sql import IN_LIST, as_list, chunked
from rq.store.texts import LONG_OUTPUT, OUTPUT, PARTS_SQL, SHORT_OUTPUT

if TYPE_CHECKING:
    from rq.query.text.highlight import Highlighter

_ROWS_AT_ONCE = 128
_SNIPPET = "snippet"


PARTS_FIELD = Field(PARTS, Kind.UNKNOWN, PARTS_SQL)

MATCH_KINDS = {"id": Kind.ID, "turn": Kind.INTEGER, "part": Kind.TEXT, "tool": Kind.TEXT, "snippet": Kind.TEXT}


def labels_field(db: Connection) -> Field:
    """A field with a list of a rollout's labels, each as its name, value, note and producer."""
    sql = all_labels_sql(db)
    return Field(LABELS, Kind.JSON, sql, f"'[' || {sql} || ']'")


def fields_to_draw(db: Connection) -> list[Field]:
    """What a screen needs of a rollout, beside the record's keys."""
    return [PARTS_FIELD, labels_field(db)]


def load_records(db: Connection, refs: Iterable[int], fields: Sequence[Field], most: int = -1) -> Iterator[Row]:
    """Yield these fields of each entry, masked. A very long output is cut after `most` bytes, unless that is -1."""
    names = [field.name for field in fields]
    json_names = [field.name for field in fields if field.json]
    output_names = [field.name for field in fields if field.sql == OUTPUT]
    columns = [SHORT_OUTPUT if field.sql == OUTPUT else field.json or field.sql for field in fields]
    sql = f"SELECT e.ref, e.chars, {', '.join(columns)} FROM entries AS e WHERE e.ref {IN_LIST}"
    for chunk in chunked(refs, _ROWS_AT_ONCE):
        found = {row[0]: row for row in db.execute(sql, [as_list(chunk)])}
        if len(found) < len(chunk):
            raise RemovedMeanwhileError
        for ref, chars, *values in map(found.__getitem__, chunk):
            record = dict(zip(names, values, strict=True))
            for name in json_names:
                record[name] = record[name] and jsontext.loads(record[name], depth=0)[0]
            if (chars or 0) > LONG_OUTPUT:
                record |= {name: db.outputs.read(ref, -1 if db.mask else most) for name in output_names}
            yield _masked(db.mask, record, fields) if db.mask else record


def _masked(mask: Mask, record: Row, fields: Sequence[Field]) -> Row:
    """Mask all of a record but rq's own ids. The parts of the output move with its text."""
    masked = dict(record)
    for field in fields:
        value = record[field.name]
        if field.name == "output" and value and PARTS in record:
            masked["output"], masked[PARTS] = edited(value, record[PARTS], mask.pieces)
        elif field.kind is not Kind.ID and field.name != PARTS:
            [masked[field.name]] = mask.value({field.name: value}).values()
    return masked


class Listing:
    """The rows of `find` or `search`. Build it inside a snapshot. `names` are of fields, or `snippet` in a search."""

    def __init__(self, filtered: FilteredRows, order: Order, names: Sequence[str] | None = None) -> None:
        self.filtered = filtered
        self._sorted_by = [name for name, _ in order.sort_keys()]
        names = names or ([*RECORD_FIELDS, _SNIPPET] if filtered.is_ranked else [*RECORD_FIELDS])
        self._has_snippet = filtered.is_ranked and _SNIPPET in names
        self._fields = {name: self._field(name) for name in names if not (self._has_snippet and name == _SNIPPET)}
        self.kinds = {name: self._fields[name].kind if name in self._fields else Kind.TEXT for name in names}
        self.refs = ordered_refs(filtered, order.checked())

    def rows(self) -> Iterator[Row]:
        if not self._has_snippet:
            yield from load_records(self.filtered.db, self.refs, list(self._fields.values()))
            return
        for record in self.rows_to_draw():
            yield {name: record[name] for name in self.kinds}

    def rows_with_parts(self) -> Iterator[Row]:
        return load_records(self.filtered.db, self.refs, [*self._fields.values(), PARTS_FIELD])

    def rows_to_draw(self, preview: bool = False) -> Iterator[Row]:
        """Yield the rows with their texts, parts and labels too. With `preview`, a very long output is cut short."""
        db = self.filtered.db
        fields = self._fields | {side: RECORD_FIELDS[side] for side in ("input", "output")}
        highlighter = self.highlighter() if self._has_snippet else None
        for record in load_records(
            db, self.refs, [*fields.values(), *fields_to_draw(db)], LONG_OUTPUT if preview else -1
        ):
            yield record | {_SNIPPET: highlighter.snippet(record)} if highlighter else record

    def hint(self, found_any: bool) -> str | None:
        return hint_about(self.filtered, found_any)

    def highlighter(self) -> "Highlighter":
        from rq.query.text.highlight import Highlighter

        return Highlighter(self.filtered.filter)

    def _field(self, name: str) -> Field:
        if name in self._sorted_by:  # It may be an expression
            return self.filtered.shown_field(name, "--sort")
        return RECORD_FIELDS.get(name) or self.filtered.fields.field(name)
