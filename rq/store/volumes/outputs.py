"""A connection's way to its volumes.

Temporary views take the names of the tables that are in volumes, so that no query needs to know of them.
"""

import os
import sqlite3
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from rq.core.errors import DatabaseError, RemovedMeanwhileError
from rq.core.paths import volumes_folder
from rq.store.connection import Connection, open_reader
from rq.store.sql import in_refs
from rq.store.volumes import Volume, VolumeError, listed_volumes
from rq.store.volumes.reading import VolumeFiles, VolumeRows

Result = TypeVar("Result")

_CELLS = {
    "rq_output": "SELECT CAST(output AS BLOB) FROM outputs WHERE ref = ?",
    "rq_parts": "SELECT parts FROM outputs WHERE ref = ?",
    "rq_bulk": "SELECT CAST(extra AS BLOB) FROM bulk WHERE ref = ?",
}
_VIEWS = (
    "outputs AS SELECT ref, rq_parts(ref) AS parts, CAST(rq_output(ref) AS TEXT) AS output FROM main.entries",
    "bulk AS SELECT ref, CAST(rq_bulk(ref) AS TEXT) AS extra FROM bulky",
)


class FolderOutputs:
    def __init__(self, db: Connection) -> None:
        self.folder = volumes_folder(db.path)
        self.files = db.cleanup.enter_context(closing(VolumeFiles(self.folder)))
        self._db = self._catalogue = db
        self._last: Volume | None = None
        for name, select in _CELLS.items():
            db.create_function(name, 1, partial(self._cell, select), deterministic=True)
        # A stored view looks only at stored tables, so those need temporary twins too
        stored = db.column("SELECT sql FROM sqlite_master WHERE name IN ('all_rollouts', 'rollouts')")
        for view in (*_VIEWS, *(sql.removeprefix("CREATE VIEW ") for sql in stored)):
            db.execute(f"CREATE TEMP VIEW {view}")

    def overlapping(self, first: int, last: int) -> list[Volume]:
        return listed_volumes(self._catalogue, first, last)

    def by_volume(self, refs: list[int]) -> list[VolumeRows]:
        """In the order of the refs."""
        ordered, start, found = sorted(refs), 0, []
        while start < len(ordered):
            volume = self._holding(ordered[start])
            end = bisect_right(ordered, volume.last_entry, start)
            found.append(VolumeRows(volume, ordered[start:end]))
            start = end
        return found

    def outputs(self, refs: list[int], columns: str) -> Iterator[tuple[Any, ...]]:
        for volume_rows in self.by_volume(refs):
            ref = 0
            try:
                for row in self.files.outputs(volume_rows, columns):
                    ref = row[0]
                    yield row
            except VolumeError as error:
                self.reload_if_replaced(error)
                yield from self.outputs(volume_rows.refs[bisect_right(volume_rows.refs, ref) :], columns)

    def with_row(self, ref: int, read: Callable[[sqlite3.Connection, int], Result]) -> Result:
        """`read` gets the entry's volume, and the number of its row there."""
        while True:
            volume = self._holding(ref)
            try:
                return read(self.files.connection(volume), ref - volume.first_entry)
            except sqlite3.Error as error:
                self.reload_if_replaced(self.files.explained(volume, error))

    def reload_if_replaced(self, error: DatabaseError) -> None:
        """Raise it, unless an ingest has replaced that volume since this snapshot. Then go by the new list."""
        if not isinstance(error, VolumeError):
            raise error
        if self._catalogue is self._db:
            self._catalogue = self._db.cleanup.enter_context(closing(open_reader(self._db.path)))
        name = os.path.basename(error.path)
        if self._catalogue.value("SELECT 1 FROM volumes WHERE name = ?", name):
            raise error
        self._last = None
        entries = "SELECT count(*) FROM main.entries WHERE ref BETWEEN ? AND ?"
        for span in self._db.execute("SELECT first_entry, last_entry FROM volumes WHERE name = ?", [name]).fetchall():
            if self._catalogue.value(entries, *span) < self._db.value(entries, *span):
                raise RemovedMeanwhileError

    def _holding(self, ref: int) -> Volume:
        volume = self._last
        if not (volume and volume.first_entry <= ref <= volume.last_entry):
            volume = self._last = next(iter(listed_volumes(self._catalogue, ref, most=1)), None)
            if not volume or volume.first_entry > ref:
                raise RemovedMeanwhileError
        return volume

    def _cell(self, select: str, ref: int | None) -> Any:
        if ref is None:
            return None
        try:
            row = self.with_row(ref, lambda volume, number: volume.execute(select, [number]).fetchone())
            if row is None:
                raise RemovedMeanwhileError
        except DatabaseError as error:
            self._db.function_error = error  # SQLite would say only that a function raised
            raise
        return row[0]


# In volumes. One answers in under a millisecond
_WORTH_THREADS = 128
_WORTH_RAY = 1024
_VOLUMES_IN_A_TASK = 32


class _Search(NamedTuple):
    folder: str
    query: str
    ranked: bool

    def in_one(self, volume: Volume) -> str:
        """The entries that match, as JSON: an array of their refs, or an object of their ranks."""
        ref = f"rowid + {volume.first_entry}"
        found = f"json_group_object(CAST({ref} AS TEXT), rank)" if self.ranked else f"json_group_array({ref})"
        with closing(VolumeFiles(self.folder)) as files, files.reading(volume) as db:
            return str(db.execute(f"SELECT {found} FROM output_words(?)", [self.query]).fetchone()[0])

    def in_each(self, volumes: list[Volume]) -> list[list[str]]:
        return [list(map(self.in_one, volumes))]


def collect_from_volumes(
    db: Connection, shelf: FolderOutputs, query: str, ranked: bool, table: str, steps: list[int] | None, through: int
) -> None:
    """Add the entries up to `through` that match, or at least those of them that are in these steps."""
    first, last = 0, through
    if steps is not None:
        first, last = db.execute(f"SELECT min(+ref), max(+ref) FROM entries WHERE step {in_refs(steps)}").fetchone()
    ref, rank = ("CAST(key AS INTEGER)", "value") if ranked else ("value", "0")
    insert = f"INSERT OR REPLACE INTO {table} SELECT {ref}, {rank} FROM json_each(?)"
    search = _Search(shelf.folder, query, ranked)
    while True:
        volumes = shelf.overlapping(first or 0, min(last or 0, through))
        try:
            for volume, found in zip(volumes, _answers(db, search, volumes), strict=True):
                is_whole = volume.live_weight == volume.weight
                db.execute(insert if is_whole else f"{insert} WHERE {ref} IN (SELECT ref FROM main.entries)", [found])
            return
        except VolumeError as error:
            shelf.reload_if_replaced(error)


def _answers(db: Connection, search: _Search, volumes: list[Volume]) -> Iterator[str]:
    if db.workers.ray and len(volumes) >= _WORTH_RAY:
        tasks = (volumes[start : start + _VOLUMES_IN_A_TASK] for start in range(0, len(volumes), _VOLUMES_IN_A_TASK))
        return chain.from_iterable(db.workers.anywhere([search.folder]).run(search.in_each, tasks))
    if len(volumes) >= _WORTH_THREADS:
        return db.workers.in_threads(search.in_one, volumes)
    return map(search.in_one, volumes)
