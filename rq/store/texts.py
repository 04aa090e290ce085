"""Read the text of outputs and prompts by scope, and look prompts up."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from rq.core import jsontext
from rq.core.errors import RemovedMeanwhileError
from rq.core.values import Texts, task_name
from rq.store.connection import Connection
from rq.store.sql import IN_LIST, as_list, for_refs, starts_with

# Each prompt's ref, and that of the first wording of its task
FIRST_WORDINGS = "SELECT ref, min(ref) OVER (PARTITION BY substr(id, 1, 16)) FROM prompts"

# SQL over an entry `e`
OUTPUT = "(SELECT output FROM outputs WHERE ref = e.ref)"
PARTS_SQL = "ifnull((SELECT parts FROM outputs WHERE ref = e.ref), x'')"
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


def needs_prompts(scope: str) -> bool:
    return scope in _FROM_PROMPTS


def read_texts(db: Connection, scope: str, refs: list[int]) -> Texts:
    """Yield each ref with its text as UTF-8, by ref.

    In the scope `model` a ref may come again, with its calls decoded.
    """
    if needs_prompts(scope):
        return _every_one(db.execute(*for_refs(_FROM_PROMPTS[scope], refs)), refs)
    return texts_of_outputs(scope, refs, partial(db.outputs.select, refs))


def read_masked_texts(db: Connection, scope: str, refs: list[int]) -> Texts:
    """Like `read_texts`, for text of which some may be quoted.

    A match may begin outside the scope, so the whole output is masked before the scope is cut out of it.
    """
    if not db.mask:
        return read_texts(db, scope, refs)
    if needs_prompts(scope) or scope == "output":
        return ((ref, text and db.mask.text(text.decode()).encode()) for ref, text in read_texts(db, scope, refs))
    from rq.conversation.parts import edited

    def masked_outputs(columns: str) -> Iterator[tuple[int, bytes, bytes | None]]:
        for ref, parts, output in db.outputs.select(refs, columns):
            text, parts = edited((output or b"").decode(), parts, db.mask.pieces)
            yield ref, parts, output and text.encode()

    return texts_of_outputs(scope, refs, masked_outputs)


def texts_of_outputs(scope: str, refs: list[int], select: Callable[[str], Iterator[Any]]) -> Texts:
    """Like `read_texts`, for a scope within the output. `select` reads these entries' columns of `outputs`."""
    if scope == "output":
        return _every_one(select("CAST(output AS BLOB)"), refs)
    from rq.conversation import scopes

    return scopes.texts_in(scope, _every_one(select("ifnull(parts, x''), CAST(output AS BLOB)"), refs))


def masked_opening(db: Connection, ref: int, most_bytes: int) -> str:
    """The start of an output. With a mask all of it has to be read, since a match may end anywhere."""
    return db.mask.text(db.outputs.read(ref, -1 if db.mask else most_bytes))[:most_bytes]


def _every_one(rows: Iterator[Any], refs: list[int]) -> Iterator[Any]:
    """Pass rows on, and raise at the end unless there was one for each ref."""
    lacking = len(set(refs))
    for row in rows:
        lacking -= 1
        yield row
    if lacking:
        raise RemovedMeanwhileError


def total_chars(db: Connection, refs: list[int], most_each: int) -> int:
    """Add up the characters of these entries' inputs and outputs, counting at most `most_each` for an entry."""
    each = f"min(ifnull(length({INPUT}), 0) + ifnull(chars, 0), {most_each})"
    return int(db.value(f"SELECT total({each}) FROM entries AS e WHERE ref {IN_LIST}", as_list(refs)))


def prompt_id_of(db: Connection, prompt: int) -> str | None:
    """A prompt's id, or None where the dump has neither an input nor a task."""
    prompt_id: str | None = db.value(f"SELECT {PROMPT_ID} FROM prompts WHERE ref = ?", prompt)
    return prompt_id


def has_wordings(db: Connection) -> bool:
    """Whether any prompt is known by its task, and so may have several texts."""
    return bool(db.value("SELECT 1 FROM prompts WHERE length(id) > 16"))


def canonical_prompts(db: Connection) -> list[tuple[int, int]]:
    """Pair each wording of a task with the ref of its first wording, and the placeholder for no prompt with 0."""
    wordings = db.execute(f"{FIRST_WORDINGS} WHERE has_input").fetchall() if has_wordings(db) else []
    return wordings + db.execute("SELECT ref, 0 FROM prompts WHERE NOT has_input").fetchall()


def prompt_text(db: Connection, prompt_id: str | None) -> str | None:
    """The masked text of a prompt. For a task with several wordings, it is one of them."""
    text: str | None = db.value(f"SELECT input FROM prompts WHERE {starts_with('id', '?1')}", prompt_id)
    return text and db.mask.text(text)


def task_name_of(db: Connection, prompt_id: str | None) -> str | None:
    """The masked name that the dump has for a prompt's task."""
    wordings = f"SELECT ref FROM prompts WHERE {starts_with('id', '?1')}"
    extra = db.value(f"SELECT extra FROM entries WHERE prompt IN ({wordings})", prompt_id)
    return extra and task_name(db.mask.value(jsontext.loads(extra)))
