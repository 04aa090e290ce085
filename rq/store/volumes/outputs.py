"""The outputs of a folder database, and their word index, which are spread over its volumes.

Temporary views take the names of the tables that are in volumes, so that no query needs to know of them.
"""

import os
import sqlite3
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, compress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from rq.core import paths
from rq.core.errors import DatabaseError, RemovedMeanwhileError
from rq.store.connection import Connection, connect_for_reading
from rq.store.outputs import Outputs, SelectOutputs, read_output
from rq.store.sql import in_refs, insert_many
from rq.store.views import shadow_views
from rq.store.volumes import Volume, VolumeError, listed_volumes
from rq.store.volumes.reading import VolumeFiles, VolumeRows
from rq.store.word_index import WordIndex
from rq.workers.pool import Pool

if TYPE_CHECKING:
    from rq.store.packed_rows import PackedRows

Result = TypeVar("Result")
# Numbers of volumes to search. One answers in under a millisecond
_WORTH_THREADS, _WORTH_RAY, _VOLUMES_IN_A_TASK = 128, 1024, 32
_CELLS = {
    "rq_output": "SELECT CAST(output AS BLOB) FROM outputs WHERE ref = ?",
    "rq_parts": "SELECT parts FROM outputs WHERE ref = ?",
    "rq_bulk": "SELECT CAST(extra AS BLOB) FROM bulk WHERE ref = ?",
}
_VIEWS = (
    "outputs AS SELECT ref, rq_parts(ref) AS parts, CAST(rq_output(ref) AS TEXT) AS output FROM main.entries",
    "bulk AS SELECT ref, CAST(rq_bulk(ref) AS TEXT) AS extra FROM bulky",
)


class FolderOutputs(Outputs):
    volumes_folder: str

    def __init__(self, db: Connection) -> None:
        self.volumes_folder = os.path.realpath(paths.volumes_folder(db.path))
        self.word_index = _VolumesWordIndex.of_outputs(db)
        self._files = db.cleanup.enter_context(closing(VolumeFiles(self.volumes_folder)))
        self._db = self._catalogue = db  # The second is opened anew once an ingest has replaced a volume
        self._last: Volume | None = None
        for name, select in _CELLS.items():
            db.create_function(name, 1, partial(self._cell, select), deterministic=True)
        for view in _VIEWS:
            db.execute(f"CREATE TEMP VIEW IF NOT EXISTS {view}")
        shadow_views(db)

    def select(self, refs: list[int], columns: str) -> Iterator[tuple[Any, ...]]:
        for rows in self._by_volume(refs):
            ref = 0
            try:
                for row in self._files.outputs(rows, columns):
                    ref = row[0]
                    yield row
            except VolumeError as error:
                self.reload_if_replaced(error)
                yield from self.select(rows.refs[bisect_right(rows.refs, ref) :], columns)

    def read(self, ref: int, most_bytes: int) -> str:
        return self._with_row(ref, partial(read_output, most_bytes))

    def selector_for_worker(self, refs: list[int]) -> SelectOutputs:
        return partial(_select_in_worker, self.volumes_folder, self._by_volume(refs))

    def pool(self) -> Pool:
        return self._db.workers.anywhere([self.volumes_folder])

    def add(self, refs: Sequence[int], rows: "PackedRows") -> None:
        """A worker has written the text to a volume already, so this only notes which rows have bulky values."""
        insert_many(self._db, "bulky", {"ref": list(compress(refs, rows.bulk))})

    def remove(self, table: str) -> None:
        """A volume never changes, so this only marks it to be weighed again, and perhaps rewritten."""
        self._db.execute(f"DELETE FROM bulky WHERE ref IN (SELECT ref FROM {table})")
        self._db.execute(
            f"UPDATE volumes SET live_weight = NULL WHERE last_entry >= (SELECT min(ref) FROM {table})"
            f" AND EXISTS (SELECT 1 FROM {table} WHERE ref BETWEEN first_entry AND last_entry)"
        )

    @property
    def uses_cluster(self) -> bool:
        return bool(self._db.workers.ray)

    def reload_if_replaced(self, error: DatabaseError) -> None:
        if not isinstance(error, VolumeError):
            raise error
        if self._catalogue is self._db:
            self._catalogue = self._db.cleanup.enter_context(closing(connect_for_reading(self._db.path)))
        name = os.path.basename(error.path)
        if self._catalogue.value("SELECT 1 FROM volumes WHERE name = ?", name):
            raise error
        self._last = None
        entries = "SELECT count(*) FROM main.entries WHERE ref BETWEEN ? AND ?"
        for span in self._db.execute("SELECT first_entry, last_entry FROM volumes WHERE name = ?", [name]).fetchall():
            if self._catalogue.value(entries, *span) < self._db.value(entries, *span):
                raise RemovedMeanwhileError

    def search(self, query: str, ranked: bool, table: str, first: int, last: int) -> None:
        """Add the matches of an FTS5 query to a table of refs, from each volume that overlaps this range of refs."""
        ref, rank = ("CAST(key AS INTEGER)", "value") if ranked else ("value", "0")
        insert = f"INSERT OR REPLACE INTO {table} SELECT {ref}, {rank} FROM json_each(?)"
        insert_if_live = f"{insert} WHERE {ref} IN (SELECT ref FROM main.entries)"
        search = _Search(self.volumes_folder, query, ranked)
        while True:
            volumes = listed_volumes(self._catalogue, first, last)
            try:
                for volume, found in zip(volumes, _answers(self._db, search, volumes), strict=True):
                    self._db.execute(insert if volume.live_weight == volume.weight else insert_if_live, [found])
                return
            except VolumeError as error:
                self.reload_if_replaced(error)

    def _by_volume(self, refs: list[int]) -> list[VolumeRows]:
        ordered, start, found = sorted(refs), 0, []
        while start < len(ordered):
            volume = self._holding(ordered[start])
            end = bisect_right(ordered, volume.last_entry, start)
            found.append(VolumeRows(volume, ordered[start:end]))
            start = end
        return found

    def _with_row(self, ref: int, read: Callable[[sqlite3.Connection, int], Result]) -> Result:
        """Call `read` with the entry's volume, and the number of its row there."""
        while True:
            volume = self._holding(ref)
            try:
                return read(self._files.connection(volume), ref - volume.first_entry)
            except sqlite3.Error as error:
                self.reload_if_replaced(self._files.explained(volume, error))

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
            row = self._with_row(ref, lambda volume, number: volume.execute(select, [number]).fetchone())
            if row is None:
                raise RemovedMeanwhileError
        except DatabaseError as error:
            self._db.function_error = error  # SQLite would say only that a function raised
            raise
        return row[0]


def _select_in_worker(folder: str, by_volume: list[VolumeRows], columns: str) -> Iterator[Any]:
    with closing(VolumeFiles(folder)) as files:
        for rows in by_volume:
            yield from files.outputs(rows, columns)


class _VolumesWordIndex(WordIndex):
    """Each volume has an index of its own, which is built when the volume is written."""

    def indexed_through(self) -> int:
        unindexed = "SELECT min(first_entry) - 1 FROM volumes WHERE NOT is_indexed"
        return int(self.db.value(f"SELECT coalesce(({unindexed}), last_entry) FROM state"))

    def search(self, query: str, ranked: bool, table: str, steps: list[int] | None) -> None:
        first, last = 0, self.indexed_through()
        if steps is not None:
            sql = f"SELECT ifnull(min(+ref), 0), min(ifnull(max(+ref), 0), ?) FROM entries WHERE step {in_refs(steps)}"
            first, last = self.db.execute(sql, [last]).fetchone()
        assert isinstance(self.db.outputs, FolderOutputs)
        self.db.outputs.search(query, ranked, table, first, last)

    def backlog(self) -> list[tuple[int, int]]:
        return []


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


def _answers(db: Connection, search: _Search, volumes: list[Volume]) -> Iterator[str]:
    if db.workers.ray and len(volumes) >= _WORTH_RAY:
        tasks = (volumes[start : start + _VOLUMES_IN_A_TASK] for start in range(0, len(volumes), _VOLUMES_IN_A_TASK))
        return chain.from_iterable(db.workers.anywhere([search.folder]).run(search.in_each, tasks))
    if len(volumes) >= _WORTH_THREADS:
        return db.workers.in_threads(search.in_one, volumes)
    return map(search.in_one, volumes)
