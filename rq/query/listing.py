"""The rollouts that pass a filter, in order and with the wanted fields, loaded as they are asked for."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from rq.core.report import RECORD_KEYS, Row
from rq.query.ordering import Order, ordered_refs
from rq.query.records import load_records
from rq.query.selection import Selection

if TYPE_CHECKING:
    from rq.query.text.highlight import Highlighter


class Listing:
    """Build it inside a snapshot. `fields` are record keys, `extra` fields, or `snippet`."""

    def __init__(self, selection: Selection, order: Order, fields: Sequence[str] | None = None) -> None:
        self.selection = selection
        self.columns = list(fields or (*RECORD_KEYS, *["snippet"] * selection.is_ranked))
        computed = {*RECORD_KEYS, *["snippet"] * selection.is_ranked}
        self._paths = {name: selection.names.path(name) for name in self.columns if name not in computed}
        self.refs = ordered_refs(selection, order.checked())

    def rows(self, most: int | None = None, preview: bool = False) -> Iterator[Row]:
        needed = {name.lower() if self._paths.get(name, ()) is None else name for name in self.columns}
        needed |= {"extra"} if any(self._paths.values()) else set()
        highlighter = self.highlighter() if "snippet" in self.columns and self.selection.is_ranked else None
        needed |= {"input", "output"} if highlighter else set()
        keys = [key for key in RECORD_KEYS if key in needed]
        for record in load_records(self.selection.db, islice(self.refs, most), keys, preview):
            if highlighter:
                record["snippet"] = highlighter.snippet(record)
            if keys == self.columns:
                yield record
            else:
                yield {name: self._field(record, name) for name in self.columns}

    def highlighter(self) -> "Highlighter":
        from rq.query.text.highlight import Highlighter

        return Highlighter(self.selection.filter)

    def _field(self, record: Row, name: str) -> Any:
        if name not in self._paths:
            return record[name]
        path = self._paths[name]
        if path is None:
            return record[name.lower()]
        value = record["extra"]
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value
