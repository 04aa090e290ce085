"""Keep the FTS5 word index: it covers every row up to a watermark, and catches up after the rows are in."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from rq.store.connection import Connection
from rq.store.sql import chunked, temporary_name
from rq.store.texts import read_texts


class WordIndex(NamedTuple):
    name: str
    table: str
    narrow_table: str  # With the same refs, and quicker to walk
    column: str
    watermark: str

    def is_in_volumes(self, db: Connection) -> bool:
        return db.shelf is not None and self is OUTPUT_WORDS

    def indexed_through(self, db: Connection) -> int:
        if self.is_in_volumes(db):
            unindexed = "SELECT min(first_entry) - 1 FROM volumes WHERE NOT is_indexed"
            return int(db.value(f"SELECT coalesce(({unindexed}), last_entry) FROM state"))
        return int(db.value(f"SELECT {self.watermark} FROM state"))

    def is_behind(self, db: Connection) -> bool:
        return bool(db.value(self.unreached(db)))

    def unreached(self, db: Connection) -> str:
        """A SELECT of their refs."""
        return f"SELECT ref FROM {self.narrow_table} WHERE ref > {self.indexed_through(db)}"

    def collect(self, db: Connection, query: str, ranked: bool, table: str, steps: list[int] | None) -> None:
        """Add what matches an FTS5 query to a table of refs. What is outside `steps` may be left out."""
        if db.shelf and self.is_in_volumes(db):
            from rq.store.volumes.outputs import collect_from_volumes

            collect_from_volumes(db, db.shelf, query, ranked, table, steps, self.indexed_through(db))
        else:
            collect_from(db, self.name, query, ranked, table)

    def forget(self, db: Connection, refs_sql: str) -> None:
        """Call before deleting the rows: FTS5 needs their text, and must not hear of rows it never indexed."""
        db.execute(
            f"INSERT INTO {self.name} ({self.name}, rowid, {self.column}) SELECT 'delete', ref, {self.column}"
            f" FROM main.{self.table} WHERE ref IN ({refs_sql}) AND ref <= ? ORDER BY ref",
            [self.indexed_through(db)],
        )


OUTPUT_WORDS = WordIndex("output_words", "outputs", "entries", "output", "indexed_entry")
INPUT_WORDS = WordIndex("input_words", "prompts", "prompts", "input", "indexed_prompt")
_CHARS_AT_ONCE = 128 << 20  # FTS5 writes a segment per statement, and many small ones cost merges
_PROMPTS_AT_ONCE = 20_000


def collect_from(db: Connection, index: str, query: str, ranked: bool, table: str) -> None:
    select = f"SELECT rowid, {'rank' if ranked else 0} FROM {index} WHERE {index} MATCH ?"
    db.execute(f"INSERT OR REPLACE INTO {table} {select}", [query])


def tokenizer_clause(db: Connection) -> str:
    """What follows the content in the definition of the database's own index."""
    definition: str = db.value("SELECT sql FROM sqlite_master WHERE name = ?", OUTPUT_WORDS.name)
    return definition.partition("content_rowid = 'ref'")[2].removesuffix(")")


def temporary_index(db: Connection, scope: str, refs: list[int]) -> str:
    """Index these texts for as long as the connection lives."""
    spare = temporary_name()
    db.execute(f"CREATE VIRTUAL TABLE temp.{spare} USING fts5 (text, content = ''{tokenizer_clause(db)})")
    for chunk in chunked(sorted(refs)):
        by_ref = groupby(read_texts(db, scope, chunk), itemgetter(0))
        texts = ((ref, b"\n".join(text or b"" for _, text in forms)) for ref, forms in by_ref)
        db.executemany(f"INSERT INTO {spare} (rowid, text) VALUES (?, CAST(? AS TEXT))", texts)
    return spare


def unindexed_chars(db: Connection) -> int:
    if OUTPUT_WORDS.is_in_volumes(db):
        return 0
    return int(db.value("SELECT total(chars) FROM entries WHERE ref > (SELECT indexed_entry FROM state)"))


def next_slices(db: Connection) -> Iterator[tuple[WordIndex, int, int]]:
    """The index to extend, the ref to extend it to, and the characters of output on the way."""
    prompts = "SELECT max(ref) FROM (SELECT ref FROM prompts WHERE ref > ? ORDER BY ref LIMIT ?)"
    while through := db.value(prompts, INPUT_WORDS.indexed_through(db), _PROMPTS_AT_ONCE):
        yield INPUT_WORDS, through, 0
    while not OUTPUT_WORDS.is_in_volumes(db):
        through, total = 0, 0
        rows = db.execute("SELECT ref, chars FROM entries WHERE ref > ?", [OUTPUT_WORDS.indexed_through(db)])
        for ref, chars in rows:
            through, total = ref, total + (chars or 0)
            if total >= _CHARS_AT_ONCE:
                break
        rows.close()
        if not through:
            return
        yield OUTPUT_WORDS, through, total


def extend(db: Connection, index: WordIndex, through: int) -> None:
    db.execute(
        f"INSERT INTO {index.name} (rowid, {index.column})"
        f" SELECT ref, {index.column} FROM {index.table} WHERE ref > ? AND ref <= ?",
        [index.indexed_through(db), through],
    )
    db.execute(f"UPDATE state SET {index.watermark} = ?", [through])
