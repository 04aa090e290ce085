"""The interface to the text of outputs, and its implementation for a database that is a single file.

A folder database keeps that text in volumes, and implements the same interface in `volumes/outputs.py`.
"""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from rq.core.errors import DatabaseError
from rq.store.connection import Connection, connect_for_reading, explained
from rq.store.sql import for_refs, insert_many
from rq.store.word_index import WordIndex
from rq.workers.pool import Pool

if TYPE_CHECKING:
    from rq.store.packed_rows import PackedRows

# Given columns of the table `outputs`, this yields the ref and those columns of some rows, in the order of their refs
SelectOutputs = Callable[[str], Iterator[Any]]


class Outputs(ABC):
    word_index: WordIndex
    volumes_folder: str | None = None  # None in a single file

    @abstractmethod
    def select(self, refs: list[int], columns: str) -> Iterator[Any]:
        """Yield the ref and these columns of `outputs` for each entry, by ref. An aggregate may come in pieces."""

    @abstractmethod
    def read(self, ref: int, most_bytes: int) -> str:
        """The start of one output, without reading the rest. With `most_bytes` of -1, all of it."""

    @abstractmethod
    def selector_for_worker(self, refs: list[int]) -> SelectOutputs:
        """`select` for these entries, in a form that can be sent to a worker of `pool`."""

    @abstractmethod
    def pool(self) -> Pool:
        """The workers that can reach the outputs."""

    @abstractmethod
    def add(self, refs: Sequence[int], rows: "PackedRows") -> None:
        """Store the outputs and bulky values of new entries."""

    @abstractmethod
    def remove(self, table: str) -> None:
        """Remove the outputs and bulky values of the entries whose refs are in this table."""

    @property
    def uses_cluster(self) -> bool:
        """Whether `pool` is a Ray cluster."""
        return False

    def reload_if_replaced(self, error: DatabaseError) -> None:
        """Raise an error from reading, unless an ingest has only moved the text. Then the read can be tried again."""
        raise error


class FileOutputs(Outputs):
    def __init__(self, db: Connection) -> None:
        self._db = db
        self.word_index = WordIndex.of_outputs(db)

    def select(self, refs: list[int], columns: str) -> Iterator[Any]:
        return self._db.execute(*for_refs(f"SELECT ref, {columns} FROM outputs", refs))

    def read(self, ref: int, most_bytes: int) -> str:
        return read_output(most_bytes, self._db, ref)

    def selector_for_worker(self, refs: list[int]) -> SelectOutputs:
        return partial(_select_in_worker, self._db.path, refs)

    def pool(self) -> Pool:
        return self._db.workers.here()

    def add(self, refs: Sequence[int], rows: "PackedRows") -> None:
        insert_outputs(self._db, refs, rows)

    def remove(self, table: str) -> None:
        self.word_index.forget(f"SELECT ref FROM {table}")
        for name in ("outputs", "bulk"):
            self._db.execute(f"DELETE FROM {name} WHERE ref IN (SELECT ref FROM {table})")


_connection_in_worker = cache(connect_for_reading)


def _select_in_worker(path: str, refs: list[int], columns: str) -> Iterator[Any]:
    with explained(path):
        yield from FileOutputs(_connection_in_worker(path)).select(refs, columns)


def read_output(most_bytes: int, db: sqlite3.Connection, row: int) -> str:
    """Read the start of one row's output from a single file or from a volume."""
    with db.blobopen("outputs", "output", row, readonly=True) as blob:
        return blob.read(most_bytes).decode(errors="ignore")


def insert_outputs(db: Connection, refs: Sequence[int], rows: "PackedRows") -> None:
    """Fill the tables `outputs` and `bulk` of a single file or of a volume."""
    insert_many(db, "outputs", {"ref": refs, **rows.texts})
    if any(rows.bulk):
        bulky = [(ref, extra) for ref, extra in zip(refs, rows.bulk, strict=True) if extra]
        db.executemany("INSERT INTO bulk VALUES (?, CAST(? AS TEXT))", bulky)
