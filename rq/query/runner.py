"""The entry to this package. Each question gets its own connection and snapshot."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, NamedTuple

from rq.core.errors import QueryError, refusing_odd_values
from rq.core.mask import NO_MASK, Mask
from rq.core.observer import SILENT, Observer
from rq.query.filtered_rows import FilteredRows
from rq.query.filters.filter import Filter
from rq.query.listing import Listing
from rq.query.ordering import Order
from rq.query.sql_functions import add_functions
from rq.store.connection import Connection, explained, explaining_sql_errors
from rq.store.opening import OlderFormatError, open_reader
from rq.workers import THIS_MACHINE, Workers

if TYPE_CHECKING:
    from rq.query.selection import Selection


class QueryRunner(NamedTuple):
    path: str
    observer: Observer = SILENT
    workers: Workers = THIS_MACHINE
    mask: Mask = NO_MASK

    @contextmanager
    def connected(self) -> Iterator[Connection]:
        with (
            refusing_odd_values(QueryError),
            explained(self.path),
            closing(self._open()) as db,
            explaining_sql_errors(db, "the query failed"),
        ):
            add_functions(db)
            db.name, db.observer, db.workers, db.mask = self.path, self.observer, self.workers, self.mask
            yield db

    @contextmanager
    def filtered(self, chosen: Filter) -> Iterator[FilteredRows]:
        """The rows that pass a filter.

        This holds a snapshot, as `select` does, so never wait for the user inside it.
        """
        with self.connected() as db, db.snapshot():
            yield FilteredRows(db, chosen)

    @contextmanager
    def select(self, chosen: Filter, reward: str | None = None) -> Iterator["Selection"]:
        from rq.query.selection import Selection

        with self.connected() as db, db.snapshot():
            yield Selection(db, chosen, reward)

    @contextmanager
    def listing(
        self, chosen: Filter, order: Order, fields: Sequence[str] | None = None, ranked: bool = False
    ) -> Iterator[Listing]:
        """The rows that pass a filter, in order. No snapshot is held while the caller reads them."""
        with self.connected() as db:
            with db.snapshot():
                listing = Listing(FilteredRows(db, chosen, ranked), order, fields)
            with closing(listing.refs):
                yield listing

    def _open(self) -> Connection:
        try:
            return open_reader(self.path)
        except OlderFormatError:
            from rq.store.upgrading import upgraded

            return open_reader(upgraded(self.path, self.observer, self.workers))
