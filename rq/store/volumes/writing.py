"""Write a volume. Until a commit lists it nobody reads it, so it needs no journal."""

import os
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from rq.store.connection import connect, explained, uri_of
from rq.store.outputs import insert_outputs
from rq.store.packed_rows import PackedRows
from rq.store.sql import IN_LIST, as_list
from rq.store.volumes import WEIGHT_OF_A_ROW, Volume, VolumeError, new_name
from rq.store.volumes.reading import VolumeRows, checksum_of

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA secure_delete = OFF;
BEGIN;
CREATE TABLE outputs (ref INTEGER PRIMARY KEY, parts BLOB, output TEXT);
CREATE TABLE bulk (ref INTEGER PRIMARY KEY, extra TEXT NOT NULL);
"""
_WEIGHT_OF_A_LONG_ROW = 12_000


class VolumeSettings(NamedTuple):
    folder: str
    tokenizer: str | None  # Of the word index, if there is to be one


class NewVolume:
    """A volume that is being written. Its rows are numbered from 0 until the catalogue gives it a range of refs."""

    def __init__(self, settings: VolumeSettings, usual_weight: float) -> None:
        self._settings, self._name = settings, new_name()
        self._path = os.path.join(settings.folder, self._name)
        self._rows = self._weight = 0
        with explained(self._path):
            self._db = connect(self._path, "mode=rwc&nolock=1")
            # Large pages are quicker to scan, but one that holds only a row or two stays half empty
            page_size = 8192 if usual_weight >= _WEIGHT_OF_A_LONG_ROW else 65536
            self._db.executescript(f"PRAGMA page_size = {page_size}; {_SCHEMA}")

    @property
    def size(self) -> int:
        return int(self._db.value("PRAGMA page_count") * self._db.value("PRAGMA page_size"))

    def take_text(self, rows: PackedRows) -> PackedRows:
        """Store the text of these rows. Returns the rows without it, and with their numbers in this volume."""
        numbers = range(self._rows, self._rows + len(rows.member_of))
        with explained(self._path):
            insert_outputs(self._db, numbers, rows)
        self._rows += len(numbers)
        self._weight += weight_of(rows)
        return rows._replace(texts={}, bulk=[extra and b"elsewhere" for extra in rows.bulk], numbers=list(numbers))

    def copy(self, volume_rows: VolumeRows, first_entry: int) -> None:
        """Copy rows from another volume. Each keeps its ref, provided that this volume will start at `first_entry`."""
        volume, db = volume_rows.volume, self._db
        source = os.path.join(self._settings.folder, volume.name)
        if checksum_of(source) != volume.checksum:  # The copy's checksum would hide it
            raise VolumeError(source, "damaged (its checksum differs)")
        shift, numbers = volume.first_entry - first_entry, as_list(ref - volume.first_entry for ref in volume_rows.refs)
        with explained(self._path):
            db.commit()
            db.execute("ATTACH ? AS source", [uri_of(source, "mode=ro&immutable=1")])
            for table, columns in (("outputs", "parts, output"), ("bulk", "extra")):
                rows = f"SELECT ref + ?, {columns} FROM source.{table} WHERE ref {IN_LIST}"
                db.execute(f"INSERT INTO {table} {rows}", [shift, numbers])
            db.execute("DETACH source")
            db.execute("BEGIN")
        self._rows = volume.last_entry - first_entry + 1
        self._weight += volume.live_weight or 0

    def finish(self) -> Volume:
        tokenizer = self._settings.tokenizer
        with explained(self._path), closing(self._db) as db:
            if tokenizer is not None:
                source = "content = 'outputs', content_rowid = 'ref'"
                db.execute(f"CREATE VIRTUAL TABLE output_words USING fts5 (output, {source}{tokenizer})")
                db.execute("INSERT INTO output_words (output_words, rank) VALUES ('hashsize', 67108864)")
                db.execute("INSERT INTO output_words (rowid, output) SELECT ref, output FROM outputs")
            db.commit()
        checksum = checksum_of(self._path)
        for path in (self._path, self._settings.folder):
            _sync(path)
        size = os.path.getsize(self._path)
        return Volume(self._name, 0, self._rows - 1, tokenizer is not None, size, checksum, 0, self._weight, None)


def rewritten(task: tuple[VolumeSettings, list[VolumeRows]]) -> Iterator[Volume]:
    """Write one volume to replace these neighbours, with only the entries that are still needed."""
    settings, by_volume = task
    weight = sum(volume_rows.volume.live_weight or 0 for volume_rows in by_volume)
    rows = sum(len(volume_rows.refs) for volume_rows in by_volume)
    new, first_entry = NewVolume(settings, weight / max(rows, 1)), by_volume[0].volume.first_entry
    for volume_rows in by_volume:
        new.copy(volume_rows, first_entry)
    yield new.finish().starting_at(first_entry)


def weight_of(rows: PackedRows) -> int:
    return WEIGHT_OF_A_ROW * len(rows.member_of) + sum(filter(None, rows.column("chars")))


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
