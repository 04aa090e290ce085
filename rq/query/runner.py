"""The entry to `query`: a database's path, from which each question gets its own connection and snapshot."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

from rq.query.fields.sql_text import users_sql
from rq.query.filters.filter import Filter
from rq.query.listing import Listing
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.store.connection import Connection, explained, open_reader


class Reader:
    def __init__(self, path: str, notify: Callable[[str], None] = lambda _: None) -> None:
        self.path, self.notify = path, notify

    @contextmanager
    def connected(self) -> Iterator[Connection]:
        with explained(self.path), closing(open_reader(self.path)) as db, users_sql(db, "the query failed"):
            yield db

    @contextmanager
    def select(self, chosen: Filter) -> Iterator[Selection]:
        """Holds a snapshot throughout, so finish with it before waiting for anyone."""
        with self.connected() as db, db.snapshot():
            yield Selection(db, chosen, self.notify)

    @contextmanager
    def listing(
        self, chosen: Filter, order: Order, fields: Sequence[str] | None = None, ranked: bool = False
    ) -> Iterator[Listing]:
        """Holds no snapshot while the caller reads."""
        with self.connected() as db:
            with db.snapshot():
                listing = Listing(Selection(db, chosen, self.notify, ranked), order, fields)
            with closing(listing.refs):
                yield listing
