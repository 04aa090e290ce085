"""Read volumes without the catalogue, as a worker on any machine can."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

from rq.core.errors import DatabaseError
from rq.store.connection import code_of, uri_of
from rq.store.sql import for_refs
from rq.store.volumes import Volume, VolumeError

_MOST_OPEN = 64


class VolumeRows(NamedTuple):
    """Some entries whose text is in one volume."""

    volume: Volume
    refs: list[int]


class VolumeFiles:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._open: dict[str, sqlite3.Connection] = {}

    def path_of(self, volume: Volume) -> str:
        return os.path.join(self.folder, volume.name)

    def outputs(self, volume_rows: VolumeRows, columns: str) -> Iterator[tuple[Any, ...]]:
        """Yield the ref and these columns of `outputs` for each of the entries, by ref."""
        first = volume_rows.volume.first_entry
        select = f"SELECT ref + {first}, {columns} FROM outputs"
        with self.reading(volume_rows.volume) as db:
            yield from db.execute(*for_refs(select, volume_rows.refs, first))

    @contextmanager
    def reading(self, volume: Volume) -> Iterator[sqlite3.Connection]:
        try:
            yield self.connection(volume)
        except sqlite3.Error as error:
            raise self.explained(volume, error) from error

    def connection(self, volume: Volume) -> sqlite3.Connection:
        db = self._open.pop(volume.name, None) or self._connect(volume)
        self._open[volume.name] = db
        if len(self._open) > _MOST_OPEN:
            self._open.pop(next(iter(self._open))).close()
        return db

    def explained(self, volume: Volume, error: sqlite3.Error) -> DatabaseError:
        path = self.path_of(volume)
        if not os.path.exists(path):
            return VolumeError(path, "missing")
        if code_of(error) == "CANTOPEN":
            return DatabaseError(f"the volume {path} can't be opened. Check that you may read it")
        return VolumeError(path, f"damaged ({error})")

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def _connect(self, volume: Volume) -> sqlite3.Connection:
        path = self.path_of(volume)
        with suppress(OSError):  # Opening it will say why
            check_volume(path, volume)
        db = sqlite3.connect(uri_of(path, "mode=ro&immutable=1"), uri=True, check_same_thread=False)  # Takes no lock
        db.execute("PRAGMA cache_size = 8")  # The same few buffers stay in the processor's cache
        return db


def check_volume(path: str, volume: Volume) -> bool:
    """Raise VolumeError if a volume has changed. Returns whether its time has, which makes this read all of it."""
    status = os.stat(path)
    if status.st_size != volume.size:
        raise VolumeError(path, f"damaged ({status.st_size:,} bytes instead of {volume.size:,})")
    was_touched = status.st_mtime_ns != volume.modified
    if was_touched and _checksum_as_of(path, status.st_ctime_ns) != volume.checksum:
        raise VolumeError(path, "damaged (its checksum differs)")
    return was_touched


@cache
def _checksum_as_of(path: str, changed_at: int) -> str:
    return checksum_of(path)


def checksum_of(path: str) -> str:
    import hashlib

    from xxhash import xxh3_64

    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxh3_64).hexdigest()
