"""Upgrade an older database when a query opens it: in place, or else in a temporary copy."""

import atexit
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing

from rq.core.errors import DatabaseError
from rq.core.observer import Observer
from rq.core.paths import CATALOGUE, main_file, volumes_folder
from rq.store.catch_up import summarise_and_index
from rq.store.connection import connect_for_reading, explained
from rq.store.session import WriteSession
from rq.workers import Workers

# The copy of each database that this process couldn't write, by that database's file and time
_copies: dict[tuple[str, int], str] = {}


def upgraded(path: str, observer: Observer, workers: Workers) -> str:
    """Return the path of this database in the current format: its own, or that of a copy."""
    file = os.path.realpath(main_file(path))
    version = file, os.stat(file).st_mtime_ns
    if version in _copies:
        return _copies[version]
    try:
        if not (os.access(file, os.W_OK) and os.access(os.path.dirname(file), os.W_OK)):
            raise DatabaseError(f"{path} is read-only")
        _upgrade(path, observer, workers)
        return path
    except DatabaseError as error:
        observer.notify(f"{error}. It is from an older rq, so this reads a temporary copy, upgraded each time.")
    copy = _temporary_copy(path)
    _upgrade(copy, observer, workers)
    _copies[file, os.stat(file).st_mtime_ns] = copy
    return copy


def _upgrade(path: str, observer: Observer, workers: Workers) -> None:
    try:
        with WriteSession(path, observer, workers).opened() as session:
            # The migration from format 1 empties the word index. Later ones leave it as far as ingest built it
            summarise_and_index(session, index=session.format_found == 1)
    finally:
        observer.finish()


def _temporary_copy(path: str) -> str:
    """It lasts as long as this process. Volumes need no upgrade, so the copy of a folder links to them."""
    folder = tempfile.mkdtemp(prefix="rq-upgraded-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.symlink(volumes_folder(path), os.path.join(folder, "volumes"))
    copy = os.path.join(folder, CATALOGUE)
    with explained(copy), closing(connect_for_reading(path)) as original, closing(sqlite3.connect(copy)) as target:
        original.backup(target)
    return copy
