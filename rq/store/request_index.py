"""The index of request ids, which a large ingest drops and builds again at its end.

Its keys are random, so sorting them once is far quicker than inserting each in its place. No write needs it, and
without it a look-up is slower but still right. If an ingest is killed, the next one builds it.
"""

from rq.store.connection import Connection
from rq.store.sql import temporary_name

_NAME = "entries_by_request"
_FEWEST_ROWS = 20_000


def exists(db: Connection) -> bool:
    return bool(db.value("SELECT 1 FROM main.sqlite_master WHERE name = ?", _NAME))


def drop_if_outgrown(db: Connection, entries_before: int, entries_now: int) -> None:
    """Drop the index once an ingest has doubled the rows, so that building it again stays in proportion to the job."""
    if entries_now >= max(2 * entries_before, _FEWEST_ROWS):
        db.execute(f"DROP INDEX IF EXISTS {_NAME}")


def build(db: Connection) -> None:
    db.execute(f"CREATE INDEX {_NAME} ON entries (request_key) WHERE request_key IS NOT NULL")


def table_to_look_in(db: Connection, ids: int) -> str:
    """A table with each entry's `ref`, `step` and `request_key`, in which to look up this many ids.

    While the index is missing each look-up would read all entries, so several ids get an indexed copy.
    """
    if ids == 1 or exists(db):
        return "entries"
    copy = temporary_name()
    db.execute(f"CREATE TEMP TABLE {copy} AS SELECT ref, step, request_key FROM entries WHERE request_key NOTNULL")
    db.execute(f"CREATE INDEX {copy}_by_key ON {copy} (request_key)")
    return copy
