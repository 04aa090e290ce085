"""Keep the FTS5 word index: it covers every row up to a watermark, and catches up after the rows are in."""

from collections.abc import Iterator
from typing import NamedTuple

from rq.store.connection import Connection


class WordIndex(NamedTuple):
    name: str
    table: str
    column: str
    watermark: str

    def indexed_through(self, db: Connection) -> int:
        return int(db.value(f"SELECT {self.watermark} FROM state"))

    def forget(self, db: Connection, refs_sql: str) -> None:
        """Call before deleting the rows: FTS5 needs their text, and must not hear of rows it never indexed."""
        db.execute(
            f"INSERT INTO {self.name} ({self.name}, rowid, {self.column}) SELECT 'delete', ref, {self.column}"
            f" FROM {self.table} WHERE ref IN ({refs_sql}) AND ref <= ? ORDER BY ref",
            [self.indexed_through(db)],
        )


OUTPUT_WORDS = WordIndex("output_words", "outputs", "output", "indexed_entry")
INPUT_WORDS = WordIndex("input_words", "prompts", "input", "indexed_prompt")
_CHARS_AT_ONCE = 128 << 20  # FTS5 writes a segment per statement, and many small ones cost merges
_PROMPTS_AT_ONCE = 20_000


def unindexed_chars(db: Connection) -> int:
    return int(db.value("SELECT total(chars) FROM entries WHERE ref > (SELECT indexed_entry FROM state)"))


def next_slices(db: Connection) -> Iterator[tuple[WordIndex, int, int]]:
    """The index to extend, the ref to extend it to, and the characters of output on the way."""
    prompts = "SELECT max(ref) FROM (SELECT ref FROM prompts WHERE ref > ? ORDER BY ref LIMIT ?)"
    while through := db.value(prompts, INPUT_WORDS.indexed_through(db), _PROMPTS_AT_ONCE):
        yield INPUT_WORDS, through, 0
    while True:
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
