"""What comes of asking a function or a judge about one rollout, and the threads that ask."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple, Protocol

from rq.core.report import Row
from rq.query.fields.field import Field
from rq.query.listing import load_records
from rq.store.connection import Connection
from rq.store.entries import existing_refs
from rq.store.labels import Label
from rq.store.sql import chunked

GONE = "an ingest removed it or read it again meanwhile"
_SECONDS_BETWEEN_TICKS = 0.1
_ROWS_AT_ONCE = 64


class Outcome(NamedTuple):
    ref: int
    labels: Sequence[Label] = ()
    note: str | None = None
    failure: str | None = None


class Labeller(Protocol):
    producer: str

    def work(self, refs: list[int], done: deque[Outcome]) -> Generator[None, None, None]:
        """Adds an outcome for each ref as soon as it is known, and yields often. Closing it stops the work."""


def records_of(db: Connection, refs: list[int], fields: Sequence[Field]) -> Iterator[tuple[int, Row | None]]:
    """None for one that is gone. The database is not held while the caller works."""
    for some in chunked(refs, _ROWS_AT_ONCE):
        with db.snapshot():
            present = sorted(existing_refs(db, some))
            records = dict(zip(present, load_records(db, present, fields), strict=True))
        yield from ((ref, records.get(ref)) for ref in some)


def ticks_while_running(functions: Sequence[Callable[[], None]]) -> Generator[None, None, None]:
    """Yields until all have returned, and raises what any of them does. Ctrl-C doesn't wait for them."""
    errors: list[Exception] = []

    def run(function: Callable[[], None]) -> None:
        try:
            function()
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=run, args=[function], daemon=True) for function in functions]
    for thread in threads:
        thread.start()
    while not errors and (running := next((thread for thread in threads if thread.is_alive()), None)):
        running.join(_SECONDS_BETWEEN_TICKS)
        yield
    if errors:
        raise errors[0]
