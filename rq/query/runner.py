"""The entry to `query`: a database's path, from which each question gets its own connection and snapshot."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from rq.core.errors import QueryError, refusing_odd_values
from rq.query.fields.functions import add_functions, explaining_sql_errors
from rq.query.filtered_rows import FilteredRows, Notify
from rq.query.filters.filter import Filter
from rq.query.listing import Listing
from rq.query.ordering import Order
from rq.store.connection import Connection, explained, open_reader
from rq.workers import THIS_MACHINE, Workers

if TYPE_CHECKING:
    from rq.query.selection import Selection


def keep_quiet(*_: object) -> None:
    pass


class QueryRunner:
    def __init__(self, path: str, notify: Notify = keep_quiet, workers: Workers = THIS_MACHINE) -> None:
        self.path, self.notify, self.workers = path, notify, workers

    @contextmanager
    def connected(self) -> Iterator[Connection]:
        with (
            refusing_odd_values(QueryError),
            explained(self.path),
            closing(open_reader(self.path)) as db,
            explaining_sql_errors(db, "the query failed"),
        ):
            add_functions(db)
            db.workers = self.workers
            yield db

    @contextmanager
    def passing(self, chosen: Filter) -> Iterator[FilteredRows]:
        """Holds a snapshot throughout, as `select` does, so finish with it before waiting for anyone."""
        with self.connected() as db, db.snapshot():
            yield FilteredRows(db, chosen, self.notify)

    @contextmanager
    def select(self, chosen: Filter) -> Iterator["Selection"]:
        from rq.query.selection import Selection

        with self.connected() as db, db.snapshot():
            yield Selection(db, chosen, self.notify)

    @contextmanager
    def listing(
        self, chosen: Filter, order: Order, fields: Sequence[str] | None = None, ranked: bool = False
    ) -> Iterator[Listing]:
        """Holds no snapshot while the caller reads."""
        with self.connected() as db:
            with db.snapshot():
                listing = Listing(FilteredRows(db, chosen, self.notify, ranked), order, fields)
            with closing(listing.refs):
                yield listing
