"""Connect to a database, refuse one that isn't rq's, and explain SQLite's errors."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rq.core.errors import DatabaseError, QueryError
from rq.core.mask import NO_MASK
from rq.core.observer import SILENT
from rq.core.paths import main_file
from rq.store.sql import temporary_name
from rq.workers import THIS_MACHINE

if TYPE_CHECKING:
    from rq.store.outputs import Outputs

APPLICATION_ID = 0x72712E64  # "rq.d"
FORMAT = 3
LEAST_SQLITE = (3, 30, 0)


def sql_folder(name: str) -> str:
    """A folder of sql/, which is inside the package once installed and beside it in a checkout."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    installed = os.path.join(package, "sql", name)
    return installed if os.path.isdir(installed) else os.path.join(os.path.dirname(package), "sql", name)


class Connection(sqlite3.Connection):
    """A SQLite connection, with what rq's queries need to know about it."""

    path: str  # What was opened, and what a worker opens
    name: str  # As the user named it. It differs from `path` for the temporary copy of a read-only database
    outputs: "Outputs"
    workers = THIS_MACHINE
    observer = SILENT
    mask = NO_MASK  # For the text that is read to be shown. Filters see the true text
    function_error: Exception | None = None  # Raised inside a SQL function or the authoriser, which SQLite would hide
    reward: str | None = None  # The field that --reward has made the score. Stored summaries of scores then do not hold

    @cached_property
    def cleanup(self) -> ExitStack:
        """Whatever is added to this stack is closed with the connection."""
        return ExitStack()

    @cached_property
    def labels_used(self) -> set[str]:
        """The names of the labels that the current question has used, so that its answer can count them."""
        return set()

    @cached_property
    def view_columns(self) -> dict[str, str]:
        """The columns that this connection has added to the views, which a worker's connection lacks."""
        return {}

    @cached_property
    def group_medians(self) -> dict[str, str]:
        """The temporary tables that `group_median()` has filled, by the query for their values."""
        return {}

    def close(self) -> None:
        self.cleanup.close()
        super().close()

    def value(self, sql: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(sql, parameters).fetchone()
        return None if row is None else row[0]

    def column(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self.execute(sql, parameters)]

    def temporary_refs(self, select: str | None = None, parameters: Sequence[object] = ()) -> str:
        """Make a table of refs, with an optional rank, that lives as long as the connection."""
        table = temporary_name()
        self.execute(f"CREATE TEMP TABLE {table} (ref INTEGER PRIMARY KEY, rank REAL)")
        if select:
            self.execute(f"INSERT OR IGNORE INTO {table} (ref) {select}", parameters)
        return table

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


def uri_of(file: str, mode: str) -> str:
    escaped = "".join(f"%{byte:02x}" for byte in os.fsencode(os.path.abspath(file)))
    return f"file:{escaped}?{mode}"


def connect(path: str, mode: str) -> Connection:
    if sqlite3.sqlite_version_info < LEAST_SQLITE:
        least = ".".join(map(str, LEAST_SQLITE))
        raise DatabaseError(f"rq needs SQLite {least} or later, and this Python has {sqlite3.sqlite_version}")
    db = sqlite3.connect(
        uri_of(main_file(path), mode),
        uri=True,
        timeout=60,
        isolation_level=None,
        check_same_thread=False,
        factory=Connection,
    )
    db.path = db.name = path
    db.set_progress_handler(lambda: 0, 100_000)  # Entering Python lets Ctrl-C stop a long statement
    return db


def connect_for_reading(path: str) -> Connection:
    """Open a database read-only, whatever its format, and even if an ingest was killed while writing it."""
    if not os.path.exists(main_file(path)):
        raise DatabaseError(f"no database at {path}. Run 'rq ingest PATH' first, or name one with --db or RQ_DB")
    db = connect(path, "mode=ro")
    try:
        db.value("PRAGMA user_version")
    except sqlite3.OperationalError as error:
        db.close()
        return connect(path, _mode_after(error, path))
    return db


def _mode_after(error: sqlite3.OperationalError, path: str) -> str:
    """Choose how to open a database that an interrupted ingest left behind, after a plain read-only open has failed."""
    if error.sqlite_errorname == "SQLITE_READONLY_ROLLBACK":
        return "mode=rw"
    log = os.path.realpath(main_file(path)) + "-wal"
    wants_log_files = error.sqlite_errorname.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY"))
    if wants_log_files and not (os.path.exists(log) and os.path.getsize(log)):
        return "immutable=1"  # Still in WAL mode, but whole, in a folder where SQLite can't make those files
    raise error


def format_of(db: Connection) -> int:
    """A database's format, or 0 for an empty file. Raises for another program's database, and for a newer rq's."""
    with db.snapshot():
        application, version = db.value("PRAGMA application_id"), int(db.value("PRAGMA user_version"))
        is_empty = not (application or version or db.value("SELECT 1 FROM sqlite_master"))
    if application != APPLICATION_ID and not is_empty:
        raise DatabaseError(f"{db.path} is another program's database, and was left alone. Name another with --db")
    if version > FORMAT:
        raise DatabaseError(f"{db.path} was written by a newer rq (format {version}), and was left alone. Upgrade rq")
    return version


_CAUSES = {
    "NOTADB": "is not a SQLite database, and was left alone. Name another with --db",
    "CORRUPT": "is corrupt ({error}). Ingest the dumps into a new database",
    "FULL": "can't grow: the disk is full. Free some space and run the same command again; nothing is lost",
    "IOERR": "can't be read or written ({error}); is the disk full? Run the same command again once it is mended",
    "READONLY": "can't be written: it or its folder is read-only. Name another with --db",
    "CANTOPEN": "can't be opened. Check that you may use it and its folder",
    "BUSY": "is locked by another program. Close that, and try again",
}


def code_of(error: sqlite3.Error) -> str:
    """The primary code of a SQLite error, such as CORRUPT."""
    return getattr(error, "sqlite_errorname", "SQLITE_").split("_")[1]


@contextmanager
def explained(path: str) -> Iterator[None]:
    """Turn SQLite's errors about the file into rq's."""
    try:
        yield
    except sqlite3.Error as error:
        code = code_of(error)
        if code == "INTERRUPT":
            raise KeyboardInterrupt from None
        cause = _CAUSES.get(code, "gave an error: {error}")
        raise DatabaseError(f"{path} {cause.format(error=error)}") from error


class SortedOnDisk:
    """Sorts rows of plain values in a temporary table, so that they need no memory. It can be read many times."""

    def __init__(self, db: Connection, width: int, rows: Iterable[Sequence[object]]) -> None:
        self._db, self._table = db, temporary_name()
        self._columns = ", ".join(f"c{number}" for number in range(width))
        db.execute(f"CREATE TEMP TABLE {self._table} ({self._columns})")
        db.executemany(f"INSERT INTO {self._table} VALUES ({', '.join('?' * width)})", rows)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self._db.execute(f"SELECT * FROM {self._table} ORDER BY {self._columns}")


@contextmanager
def explaining_sql_errors(db: Connection, what: str) -> Iterator[None]:
    """Blame the user's SQL, not the database, for errors that are about the statement."""
    try:
        yield
    except sqlite3.Error as error:
        cause, db.function_error = db.function_error, None
        if cause:
            raise cause from None
        name, message = getattr(error, "sqlite_errorname", "SQLITE_ERROR"), str(error)
        # rq's functions record their own errors, so this was Ctrl-C as one was entered. SQLite has no code for it
        if message == "user-defined function raised exception":
            raise KeyboardInterrupt from None
        if name in ("SQLITE_ERROR", "SQLITE_MISMATCH", "SQLITE_TOOBIG"):
            raise QueryError(f"{what}: {message}") from None
        raise
