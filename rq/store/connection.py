"""Open a database for reading, refuse one that isn't ours, and explain SQLite's errors."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import orjson

from rq.core.errors import DatabaseError

APPLICATION_ID = 0x72712E64  # "rq.d"
SCHEMA_VERSION = 1
IN_LIST = "IN (SELECT value FROM json_each(?))"


def as_list(values: Iterable[int | str]) -> str:
    """The parameter for IN_LIST."""
    return orjson.dumps(list(values)).decode()


def sql_folder(name: str) -> str:
    """A folder of sql/, which is inside the package once installed and beside it in a checkout."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    installed = os.path.join(package, "sql", name)
    return installed if os.path.isdir(installed) else os.path.join(os.path.dirname(package), "sql", name)


class Connection(sqlite3.Connection):
    path: str
    function_error: Exception | None = None  # Raised inside a SQL function

    def value(self, sql: str, *parameters: Any) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(sql, parameters).fetchone()
        return None if row is None else row[0]

    def column(self, sql: str, *parameters: Any) -> list[Any]:
        return [row[0] for row in self.execute(sql, parameters)]

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Read one state of the database. Never yield to a caller inside: a held snapshot blocks ingest."""
        if self.in_transaction:
            yield
            return
        self.execute("BEGIN")
        try:
            yield
        finally:
            self.commit()  # Keeps temporary tables; nothing else can have been written


def connect(path: str, mode: str) -> Connection:
    escaped = "".join(f"%{byte:02x}" for byte in os.fsencode(os.path.abspath(path)))
    db = sqlite3.connect(
        f"file:{escaped}?{mode}",
        uri=True,
        timeout=60,
        isolation_level=None,
        check_same_thread=False,
        factory=Connection,
    )
    db.path = path
    db.set_progress_handler(lambda: 0, 100_000)  # Entering Python lets Ctrl-C stop a long statement
    return db


def open_reader(path: str) -> Connection:
    if not os.path.exists(path):
        raise DatabaseError(f"no database at {path}. Run 'rq ingest PATH' first, or name one with --db or RQ_DB")
    with explained(path):
        db = connect(path, "mode=ro")
        try:
            version = schema_version(db)
        except sqlite3.OperationalError as error:
            db.close()
            db = connect(path, _mode_after(error, path))
            version = schema_version(db)
    if version != SCHEMA_VERSION:
        db.close()
        state = "is from an older rq" if version else "is empty"
        raise DatabaseError(f"{path} {state}. Run 'rq ingest PATH' first")
    return db


def _mode_after(error: sqlite3.OperationalError, path: str) -> str:
    """How else to open a database that an interrupted ingest left behind."""
    if error.sqlite_errorname == "SQLITE_READONLY_ROLLBACK":
        return "mode=rw"
    log = os.path.realpath(path) + "-wal"
    wants_log_files = error.sqlite_errorname.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY"))
    if wants_log_files and not (os.path.exists(log) and os.path.getsize(log)):
        return "immutable=1"  # Still in WAL mode, but whole, in a folder where SQLite can't make those files
    raise error


def schema_version(db: Connection) -> int:
    """0 for an empty file. Raises for another program's database, or a newer rq's."""
    with db.snapshot():
        application, version = db.value("PRAGMA application_id"), int(db.value("PRAGMA user_version"))
        is_empty = not (application or version or db.value("SELECT 1 FROM sqlite_master"))
    if application != APPLICATION_ID and not is_empty:
        raise DatabaseError(f"{db.path} is another program's database, and was left alone. Name another with --db")
    if version > SCHEMA_VERSION:
        raise DatabaseError(f"{db.path} was written by a newer rq (format {version}), and was left alone. Upgrade rq")
    return version


_CAUSES = {
    "NOTADB": "is not a SQLite database, and was left alone. Name another with --db",
    "CORRUPT": "is corrupt ({error}). Ingest the dumps into a new database",
    "FULL": "can't grow: the disk is full. Free some space and run the same command again; nothing is lost",
    "IOERR": "can't be read or written ({error}); is the disk full? Run the same command again once it is mended",
    "READONLY": "can't be written: it or its folder is read-only. Name another with --db",
    "CANTOPEN": "can't be opened. Check that it is a file, and that you may use it and its folder",
    "BUSY": "is locked by another program. Close that, and try again",
}


@contextmanager
def explained(path: str) -> Iterator[None]:
    """Turn SQLite's errors about the file into rq's."""
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorname", "SQLITE_").split("_")[1]
        if code == "INTERRUPT":
            raise KeyboardInterrupt from None
        cause = _CAUSES.get(code, "gave an error: {error}")
        raise DatabaseError(f"{path} {cause.format(error=error)}") from error
