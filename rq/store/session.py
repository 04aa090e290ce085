"""The life of a connection that writes: one writer at a time, WAL while it works, one plain file afterwards."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from rq.core.errors import DatabaseError
from rq.core.observer import Observer
from rq.core.paths import CATALOGUE, is_folder, main_file, volumes_folder
from rq.store.connection import FORMAT, Connection, connect, explained, format_of
from rq.store.lock import WriterLock
from rq.store.opening import outputs_of
from rq.store.volumes import volume_files
from rq.workers import Workers

_LARGEST_LOG = 1 << 30
_SECONDS_FOR_READERS_TO_LEAVE = 3


class Checkpoints:
    """Copies the write-ahead log into the database in a thread, so that the writer doesn't wait for the disk."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._thread: threading.Thread | None = None
        db.execute("PRAGMA wal_autocheckpoint = 0")
        db.execute(f"PRAGMA journal_size_limit = {_LARGEST_LOG - 1}")

    def after_commit(self) -> None:
        # SQLite starts the log afresh only if all of it was copied before the next transaction began
        if os.path.getsize(os.path.realpath(main_file(self._db.path)) + "-wal") >= _LARGEST_LOG:
            self.catch_up()
        elif not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._copy)
            self._thread.start()

    def catch_up(self) -> None:
        self.wait()
        self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _copy(self) -> None:
        # A failure loses nothing, and comes up again in catch_up
        with suppress(sqlite3.Error), closing(connect(self._db.path, "mode=rw")) as db:
            db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


class WriteSession:
    """The one writer. It changes nothing until `begin`, so an ingest with nothing to do disturbs no reader."""

    def __init__(self, path: str, observer: Observer, workers: Workers, keep_if_empty: bool = True) -> None:
        self.path, self._observer, self._workers = path, observer, workers
        self._lock = WriterLock(path, observer.notify)
        self._keep_if_empty = keep_if_empty
        self._has_written = False

    @contextmanager
    def opened(self) -> Iterator["WriteSession"]:
        with explained(self.path), _leaving_no_empty_folder(self.path), self._lock:
            is_new = not os.path.lexists(main_file(self.path))
            self._open()
            try:
                self._prepare()
                yield self
            except BaseException:
                with suppress(sqlite3.Error):  # The database is intact all the same, and the next ingest tidies up
                    self._close(is_new)
                raise
            self._close(is_new)

    @contextmanager
    def releasing_lock(self) -> Iterator[None]:
        """Let another writer have a turn."""
        self.checkpoints.catch_up()
        self._lock.release()
        yield
        self._lock.acquire()

    def _open(self) -> None:
        """Connect, and make the tables of a new database. Another program's database is refused before any change."""
        _check_for_catalogue(self.path)
        self.db = connect(self.path, "mode=rwc")
        self.db.workers, self.db.observer = self._workers, self._observer
        try:
            self.db.execute("PRAGMA secure_delete = OFF")
            if not format_of(self.db):
                _migrate(self.db)
        except BaseException:
            self.db.close()
            raise
        self.db.execute("PRAGMA cache_size = -131072")  # Kept as a number of pages, so only once their size is set
        self.checkpoints = Checkpoints(self.db)

    def _prepare(self) -> None:
        """Migrate an older database, in WAL mode so that a second rq can see that it has to wait."""
        self.format_found = format_of(self.db)
        if self.format_found < FORMAT:
            self._observer.notify(f"Upgrading {self.path} to format {FORMAT}, which earlier releases of rq don't open.")
            self.begin(durably=True)
            _migrate(self.db)
            self.commit()
        self.db.outputs = outputs_of(self.db)
        if self.db.outputs.volumes_folder:
            os.makedirs(self.db.outputs.volumes_folder, exist_ok=True)

    def begin(self, durably: bool = False) -> None:
        """Start a transaction. Ask for it `durably` if a file will be deleted once it commits.

        Otherwise a power cut may undo the last commits, which only costs the time to read those rows again.
        """
        if self.db.in_transaction:
            return
        if not self._set_journal("wal", 2):
            self._observer.notify(f"Waiting for another program to finish reading {self.path}")
            self._set_journal("wal", float("inf"))
        self._has_written = True
        self.db.execute(f"PRAGMA synchronous = {'FULL' if durably else 'NORMAL'}")  # NORMAL is safe in WAL mode only
        self.db.execute("BEGIN IMMEDIATE")

    def commit(self) -> None:
        if self.db.in_transaction:
            self.db.commit()
            self.checkpoints.after_commit()

    def _set_journal(self, mode: str, patience: float) -> bool:
        """Change the journal mode, and return whether that worked.

        It needs the file to itself, so it keeps trying briefly.
        """
        deadline = time.monotonic() + patience
        self.db.execute("PRAGMA busy_timeout = 50")
        try:
            while time.monotonic() < deadline:
                try:
                    self.db.execute(f"PRAGMA journal_mode = {mode}").fetchall()
                    return True
                except sqlite3.OperationalError as error:
                    if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                        raise
                    time.sleep(0.05)
            return False
        finally:
            self.db.execute("PRAGMA busy_timeout = 60000")

    def _close(self, is_new: bool) -> None:
        self.checkpoints.wait()
        with closing(self.db):
            self.db.rollback()
            if self.db.value("PRAGMA journal_mode") == "wal":
                self.checkpoints.catch_up()
                if not self._set_journal("delete", _SECONDS_FOR_READERS_TO_LEAVE):
                    self._observer.notify(
                        f"{self.path} is open elsewhere, so its -wal file stays. Ingest again before copying it"
                    )
        if is_new and not (self._keep_if_empty or self._has_written):
            with suppress(OSError):
                if is_folder(self.path) and os.path.isdir(volumes_folder(self.path)):
                    os.rmdir(volumes_folder(self.path))
                os.unlink(main_file(self.path))


@contextmanager
def _leaving_no_empty_folder(path: str) -> Iterator[None]:
    is_new = is_folder(path) and not os.path.lexists(path)
    try:
        yield
    finally:
        if is_new:
            with suppress(OSError):
                os.rmdir(path)


def _check_for_catalogue(path: str) -> None:
    """Refuse a folder that has volumes but no catalogue.

    A new catalogue would not list them, so they would be deleted.
    """
    has_catalogue = os.path.exists(main_file(path)) and os.path.getsize(main_file(path))
    if is_folder(path) and not has_catalogue and volume_files(volumes_folder(path)):
        raise DatabaseError(
            f"{path} has volumes, but its {CATALOGUE} is missing or empty. Put that back, or delete"
            f" {volumes_folder(path)} to start again"
        )


@contextmanager
def one_transaction(path: str, notify: Callable[[str], None]) -> Iterator[Connection]:
    """Make a small change to an existing database, taking turns with other writers."""
    with explained(path), WriterLock(path, notify), closing(connect(path, "mode=rw")) as db:
        if format_of(db) < FORMAT:  # Reading it would have upgraded it, if that were possible
            raise DatabaseError(f"{path} can't be written, or upgraded. Copy it to a place where it can")
        db.execute("BEGIN IMMEDIATE")
        yield db
        db.commit()


def _migrate(db: Connection) -> None:
    from rq.store.migration import migrate  # It imports sqlite-utils, which is slow

    migrate(db)
