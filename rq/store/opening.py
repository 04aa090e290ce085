"""Open a database of the current format for queries."""

from contextlib import ExitStack

from rq.core.errors import DatabaseError
from rq.store.connection import FORMAT, Connection, connect_for_reading, explained, format_of
from rq.store.outputs import FileOutputs, Outputs


class OlderFormatError(DatabaseError):
    """The database has to be upgraded before it can be read."""


def open_reader(path: str) -> Connection:
    with explained(path), ExitStack() as on_failure:
        db = connect_for_reading(path)
        on_failure.callback(db.close)
        found = format_of(db)
        if not found:
            raise DatabaseError(f"{path} is empty. Run 'rq ingest PATH' first")
        if found < FORMAT:
            raise OlderFormatError(f"{path} was written by an older rq (format {found})")
        db.outputs = outputs_of(db)
        on_failure.pop_all()
    return db


def outputs_of(db: Connection) -> Outputs:
    """The one place that asks whether a database is a single file or a folder."""
    if not db.value("SELECT is_catalogue FROM state"):
        return FileOutputs(db)
    from rq.store.volumes.outputs import FolderOutputs

    return FolderOutputs(db)
