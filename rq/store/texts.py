"""The one way to the text of outputs and prompts, so that nothing else depends on where it is kept."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from rq.conversation.parts import packed
from rq.core.errors import RemovedMeanwhileError
from rq.core.values import Texts
from rq.store.connection import Connection
from rq.store.conversations import parts_column, parts_of
from rq.store.sql import IN_LIST, as_list, for_refs, insert_many, starts_with

if TYPE_CHECKING:
    from rq.store.packed_rows import PackedRows

# Each prompt's ref, and that of the first wording of its task
FIRST_WORDINGS = "SELECT ref, min(ref) OVER (PARTITION BY substr(id, 1, 16)) FROM prompts"

# SQL over an entry `e`
OUTPUT = "(SELECT output FROM outputs WHERE ref = e.ref)"
INPUT = "(SELECT input FROM prompts WHERE ref = e.prompt)"

# SQL over `prompts`. What follows the id in a key tells one wording of a task from another
PROMPT_ID = "CASE WHEN has_input THEN substr(id, 1, 16) END"

LONG_OUTPUT = 1 << 18  # Loaded alone, or only its start
SHORT_OUTPUT = f"CASE WHEN e.chars <= {LONG_OUTPUT} THEN {OUTPUT} END"

PROMPTS = "prompts"  # Like the scope `input`, but by the prompts' own refs, so that each is read once
MODEL_WITHIN_LINES = "model, less the decoded calls that have no escapes"  # Enough for a pattern within a line
_BOTH_SIDES = f"coalesce({INPUT}, '') || char(10) || coalesce({OUTPUT}, '')"
_FROM_PROMPTS = {
    "input": f"SELECT ref, CAST({INPUT} AS BLOB) FROM entries AS e",
    "any": f"SELECT ref, CAST({_BOTH_SIDES} AS BLOB) FROM entries AS e",
    PROMPTS: "SELECT ref, CAST(input AS BLOB) FROM prompts",
}


def insert_texts(db: Connection, refs: Sequence[int], rows: "PackedRows") -> None:
    insert_many(db, "outputs", {"ref": refs, **rows.texts})
    if any(rows.bulk):
        bulky = [(ref, extra) for ref, extra in zip(refs, rows.bulk, strict=True) if extra]
        db.executemany("INSERT INTO bulk VALUES (?, CAST(? AS TEXT))", bulky)


def needs_prompts(scope: str) -> bool:
    return scope in _FROM_PROMPTS


def read_texts(db: Connection, scope: str, refs: list[int]) -> Texts:
    """As UTF-8, in the order of their refs. In the scope `model` a ref comes again, with its calls decoded."""
    if needs_prompts(scope):
        return _every_one(db.execute(*for_refs(_FROM_PROMPTS[scope], refs)), refs)
    return texts_of_outputs(scope, refs, partial(select_outputs, db, refs), parts_column(db))


def select_outputs(db: Connection, refs: list[int], columns: str) -> Iterator[Any]:
    """Each one's ref and these columns of `outputs`, in the order of the refs. An aggregate may come in pieces."""
    if db.shelf:
        return db.shelf.outputs(refs, columns)
    return db.execute(*for_refs(f"SELECT ref, {columns} FROM outputs", refs))


def texts_of_outputs(
    scope: str, refs: list[int], select: Callable[[str], Iterator[Any]], parts: str = "parts"
) -> Texts:
    """`select` gives each row's ref, and the columns of `outputs` that it is asked for."""
    if scope == "output":
        return _every_one(select("CAST(output AS BLOB)"), refs)
    from rq.conversation import scopes

    rows = _every_one(select(f"{parts}, CAST(output AS BLOB)"), refs)
    return scopes.texts_in(scope, (row if type(row[1]) is bytes else _with_parts(*row) for row in rows))


def _with_parts(ref: int, spans: str | None, output: bytes | None) -> tuple[int, bytes, bytes | None]:
    return ref, packed(parts_of(output or b"", spans)), output


def _every_one(rows: Iterator[Any], refs: list[int]) -> Iterator[Any]:
    """Fails at the end if there was not a row for each ref."""
    lacking = len(set(refs))
    for row in rows:
        lacking -= 1
        yield row
    if lacking:
        raise RemovedMeanwhileError


def output_of(db: Connection, ref: int, most_bytes: int) -> str:
    """Reads no more of it than that, or all for -1."""

    def read(holder: sqlite3.Connection, row: int) -> str:
        with holder.blobopen("outputs", "output", row, readonly=True) as blob:
            return blob.read(most_bytes).decode(errors="ignore")

    return db.shelf.with_row(ref, read) if db.shelf else read(db, ref)


def total_chars(db: Connection, refs: list[int], most_each: int) -> int:
    """Of their inputs and outputs."""
    each = f"min(ifnull(length({INPUT}), 0) + ifnull(chars, 0), {most_each})"
    return int(db.value(f"SELECT total({each}) FROM entries AS e WHERE ref {IN_LIST}", as_list(refs)))


def prompt_id_of(db: Connection, prompt: int) -> str | None:
    """None where the dump has neither input nor task."""
    prompt_id: str | None = db.value(f"SELECT {PROMPT_ID} FROM prompts WHERE ref = ?", prompt)
    return prompt_id


def has_wordings(db: Connection) -> bool:
    """Whether any prompt is known by its task, and so may have several texts."""
    return bool(db.value("SELECT 1 FROM prompts WHERE length(id) > 16"))


def canonical_prompts(db: Connection) -> list[tuple[int, int]]:
    """For each wording of a task, the first one. For what stands where a dump has no prompt, 0."""
    wordings = db.execute(f"{FIRST_WORDINGS} WHERE has_input").fetchall() if has_wordings(db) else []
    return wordings + db.execute("SELECT ref, 0 FROM prompts WHERE NOT has_input").fetchall()


def prompt_text(db: Connection, prompt_id: str | None) -> str | None:
    """Of a task with several wordings, one of them."""
    text: str | None = db.value(f"SELECT input FROM prompts WHERE {starts_with('id', '?1')}", prompt_id)
    return text
