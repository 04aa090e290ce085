"""The FTS5 word indexes, of outputs and of prompts. Each covers every row up to a ref, and catches up after ingest."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Self

from rq.store.connection import Connection
from rq.store.sql import chunked, temporary_name
from rq.store.texts import read_texts

OUTPUT_WORDS = "output_words"
_CHARS_AT_ONCE = 64 << 20  # FTS5 writes a segment per statement, and many small ones cost merges
_CHARS_OF_A_PROMPT = 6000  # A guess, which spares reading them twice


@dataclass
class WordIndex:
    db: Connection
    name: str
    table: str
    column: str
    watermark: str  # The column of `state` that holds the last indexed ref
    sizes: str  # A table with the same refs and a column `chars`, which is quicker to walk than the texts

    @classmethod
    def of_outputs(cls, db: Connection) -> Self:
        return cls(db, OUTPUT_WORDS, "outputs", "output", "indexed_entry", "entries")

    @classmethod
    def of_prompts(cls, db: Connection) -> Self:
        sizes = f"(SELECT ref, {_CHARS_OF_A_PROMPT} AS chars FROM prompts)"
        return cls(db, "input_words", "prompts", "input", "indexed_prompt", sizes)

    def indexed_through(self) -> int:
        return int(self.db.value(f"SELECT {self.watermark} FROM state"))

    def unindexed(self) -> str:
        """A SELECT of the refs that the index has not reached."""
        return f"SELECT ref FROM {self.sizes} WHERE ref > {self.indexed_through()}"

    def search(self, query: str, ranked: bool, table: str, steps: list[int] | None) -> None:
        """Add the matches of an FTS5 query to a table of refs. Those outside `steps` may be left out."""
        search_index(self.db, self.name, query, ranked, table)

    def forget(self, refs_sql: str) -> None:
        """Call this before deleting rows: FTS5 needs their text, and must not hear of rows that it never indexed."""
        self.db.execute(
            f"INSERT INTO {self.name} ({self.name}, rowid, {self.column}) SELECT 'delete', ref, {self.column}"
            f" FROM main.{self.table} WHERE ref IN ({refs_sql}) AND ref <= ? ORDER BY ref",
            [self.indexed_through()],
        )

    def backlog(self) -> list[tuple[int, int]]:
        """What is left to index, in batches. Each is its last ref, for `extend`, and its number of characters."""
        return list(_in_batches(self._unindexed_sizes()))

    def next_full_batch(self) -> int | None:
        """The last ref of the backlog's first batch, if there is enough text to fill one."""
        with closing(self._unindexed_sizes()) as sizes:
            through, chars = next(_in_batches(sizes), (0, 0))
        return through if chars >= _CHARS_AT_ONCE else None

    def _unindexed_sizes(self) -> sqlite3.Cursor:
        return self.db.execute(f"SELECT ref, chars FROM {self.sizes} WHERE ref > ?", [self.indexed_through()])

    def extend(self, through: int) -> None:
        self.db.execute(
            f"INSERT INTO {self.name} (rowid, {self.column})"
            f" SELECT ref, {self.column} FROM {self.table} WHERE ref > ? AND ref <= ?",
            [self.indexed_through(), through],
        )
        self.db.execute(f"UPDATE state SET {self.watermark} = ?", [through])


def _in_batches(sizes: Iterator[tuple[int, int | None]]) -> Iterator[tuple[int, int]]:
    last = total = 0
    for last, chars in sizes:
        total += chars or 0
        if total >= _CHARS_AT_ONCE:
            yield last, total
            last = total = 0
    if last:
        yield last, total


def search_index(db: Connection, index: str, query: str, ranked: bool, table: str) -> None:
    select = f"SELECT rowid, {'rank' if ranked else 0} FROM {index} WHERE {index} MATCH ?"
    db.execute(f"INSERT OR REPLACE INTO {table} {select}", [query])


def tokenizer_clause(db: Connection) -> str:
    """The options that make another FTS5 table split words as the database's own index does."""
    definition: str = db.value("SELECT sql FROM sqlite_master WHERE name = ?", OUTPUT_WORDS)
    return definition.partition("content_rowid = 'ref'")[2].removesuffix(")")


def temporary_index(db: Connection, scope: str, refs: list[int]) -> str:
    """Index these texts for as long as the connection lives, and return the index's name."""
    name = temporary_name()
    db.execute(f"CREATE VIRTUAL TABLE temp.{name} USING fts5 (text, content = ''{tokenizer_clause(db)})")
    for chunk in chunked(sorted(refs)):
        by_ref = groupby(read_texts(db, scope, chunk), itemgetter(0))
        texts = ((ref, b"\n".join(text or b"" for _, text in forms)) for ref, forms in by_ref)
        db.executemany(f"INSERT INTO {name} (rowid, text) VALUES (?, CAST(? AS TEXT))", texts)
    return name
