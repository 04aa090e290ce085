"""What a function or a judge makes of one rollout, and the interface that both have."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple, Protocol

from rq.core.report import Row
from rq.query.fields.field import Field
from rq.query.whole_rollouts import load_rollouts
from rq.store.connection import Connection
from rq.store.entries import existing_refs
from rq.store.labels import Label
from rq.store.sql import chunked

GONE = "an ingest removed it or read it again meanwhile"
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
    """Yield each ref with its whole rollout, or with None if it is gone. No snapshot is held between them."""
    for some in chunked(refs, _ROWS_AT_ONCE):
        with db.snapshot():
            present = sorted(existing_refs(db, some))
            records = dict(zip(present, load_rollouts(db, present, fields), strict=True))
        yield from ((ref, records.get(ref)) for ref in some)
