"""The data sets that runs were trained on, and which of their rows each rollout was drawn from."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import orjson

from rq.store.connection import Connection
from rq.store.episodes import IS_ROLLOUT
from rq.store.record import DUMPS_TRUTH, of_training_row
from rq.store.sql import IN_LIST, as_list, in_refs
from rq.store.summaries.fields import KeyPath

NARROW_ROW, WHOLE_ROW = of_training_row("narrow"), of_training_row("whole")  # SQL over an entry `e`

_OF_THE_RUN = "step IN (SELECT ref FROM steps WHERE run = ?)"


class TrainingSet(NamedTuple):
    ref: int
    path: str
    checksum: str


class RowField(NamedTuple):
    types: frozenset[str]
    is_long: bool  # In some row, so it has to be read from WHOLE_ROW


class StoredRow(NamedTuple):
    position: int
    content: int | None
    ground_truth: str | None
    narrow: str
    messages: str
    whole: str


def all_training_sets(db: Connection) -> list[TrainingSet]:
    return list(map(TrainingSet._make, db.execute("SELECT ref, path, checksum FROM training_sets ORDER BY ref")))


def uses(db: Connection) -> dict[str, list[int]]:
    """The data sets of each run that has any, in the order in which they were given."""
    by_run: dict[str, list[int]] = {}
    for run, training_set in db.execute("SELECT run, training_set FROM training_set_uses ORDER BY rowid"):
        by_run.setdefault(run, []).append(training_set)
    return by_run


def fields_of(db: Connection, training_sets: Iterable[int]) -> dict[KeyPath, RowField]:
    fields: dict[KeyPath, RowField] = {}
    for stored in db.column(f"SELECT fields FROM training_sets WHERE ref {in_refs(training_sets)}"):
        for keys, types, is_long in orjson.loads(stored):
            before = fields.get(tuple(keys), RowField(frozenset(), False))
            fields[tuple(keys)] = RowField(before.types.union(types), before.is_long or is_long)
    return fields


def fields_of_steps(db: Connection, steps: list[int]) -> dict[KeyPath, RowField]:
    """The fields of the data sets that these steps' runs have. An earlier attempt has those of its run."""
    by_run = uses(db)
    runs = db.column(f"SELECT DISTINCT run FROM steps WHERE ref {in_refs(steps)}") if by_run else []
    return fields_of(db, {ref for run in runs for ref in by_run.get(run.partition("~")[0], ())})


def add_training_set(db: Connection, path: str, checksum: str) -> int:
    return int(db.value("INSERT INTO training_sets VALUES (NULL, ?, ?, '[]') RETURNING ref", path, checksum))


def add_rows(db: Connection, training_set: int, rows: Iterable[StoredRow]) -> None:
    columns = ", ".join(StoredRow._fields)
    db.executemany(
        f"INSERT INTO training_rows (training_set, {columns}) VALUES ({training_set}, ?, ?, ?, ?, ?, ?)", rows
    )


def save_fields(db: Connection, training_set: int, fields: dict[KeyPath, RowField]) -> None:
    stored = orjson.dumps([[path, sorted(field.types), field.is_long] for path, field in fields.items()]).decode()
    db.execute("UPDATE training_sets SET fields = ? WHERE ref = ?", [stored, training_set])


def use_for(db: Connection, run: str, training_sets: list[int]) -> None:
    """Give a run these data sets in place of its others. Its rollouts lose their rows, and what those had told."""
    db.execute("DELETE FROM training_set_uses WHERE run = ?", [run])
    db.executemany("INSERT INTO training_set_uses VALUES (?, ?)", [(run, ref) for ref in training_sets])
    matches = f"CASE WHEN {DUMPS_TRUTH} NOTNULL THEN answer_matches END"
    changes = f"training_row = NULL, answer_matches = {matches}"
    db.execute(f"UPDATE entries AS e SET {changes} WHERE {_OF_THE_RUN} AND training_row NOTNULL", [run])


def remove_unused(db: Connection, kept: Iterable[int] = ()) -> None:
    """Remove the data sets that no run and no rollout needs any more."""
    in_use = {*kept, *(ref for refs in uses(db).values() for ref in refs)}
    for ref in {own.ref for own in all_training_sets(db)} - in_use:
        if not db.value(f"SELECT 1 FROM entries AS e WHERE {of_training_row('training_set')} = ?", ref):
            db.execute("DELETE FROM training_rows WHERE training_set = ?", [ref])
            db.execute("DELETE FROM training_sets WHERE ref = ?", [ref])


def rows_to_match(db: Connection, training_sets: list[int]) -> Iterator[tuple[int, int | None, str | None, str, str]]:
    columns = "ref, content, ground_truth, narrow, messages"
    return db.execute(f"SELECT {columns} FROM training_rows WHERE training_set {in_refs(training_sets)} ORDER BY ref")


def steps_by_split(db: Connection, run: str) -> dict[str, list[int]]:
    by_split = db.execute("SELECT split, json_group_array(ref) FROM steps WHERE run = ? GROUP BY split", [run])
    return {split: orjson.loads(steps) for split, steps in by_split}


def sample_of_prompts(db: Connection, steps: list[int], size: int) -> list[str]:
    prompts = f"SELECT coalesce(opening_prompt, prompt) FROM entries AS e WHERE step {in_refs(steps)} AND {IS_ROLLOUT}"
    chosen = (
        f"SELECT ref FROM prompts WHERE ref IN ({prompts}) AND has_input ORDER BY id LIMIT {size}"  # Ids are hashes
    )
    return db.column(f"SELECT input FROM prompts WHERE ref IN ({chosen}) AND input NOTNULL")


def first_rollouts(db: Connection, steps: list[int], most: int) -> list[tuple[int, str | None, str]]:
    """The prompt's ref, its text and the narrow `extra` of the first rollouts of a split's first step."""
    rows = "entries AS e JOIN prompts AS p ON p.ref = coalesce(e.opening_prompt, e.prompt)"
    where = f"e.step = (SELECT step FROM entries WHERE step {in_refs(steps)}) AND {IS_ROLLOUT}"
    return db.execute(f"SELECT p.ref, p.input, e.extra FROM {rows} WHERE {where} LIMIT {most}").fetchall()


def unmatched_prompts(
    db: Connection, steps: list[int], id_sql: str
) -> Iterator[tuple[str | None, str | None, object, str]]:
    """For each prompt and id that has no row: its text, its ground truth, the id, and a JSON array of rollouts."""
    rollouts = (
        f"SELECT coalesce(opening_prompt, prompt) AS own, {id_sql} AS shared, json_group_array(ref) AS refs"
        f" FROM entries AS e WHERE step {in_refs(steps)} AND {IS_ROLLOUT} AND training_row ISNULL GROUP BY 1, 2"
    )
    return db.execute(f"SELECT input, ground_truth, shared, refs FROM ({rollouts}) CROSS JOIN prompts ON ref = own")


def link(db: Connection, matches: list[tuple[int, str]]) -> None:
    """Point rollouts at rows, each given as a row and a JSON array of refs, and compare their answers anew."""
    from rq.conversation.answer_matching import answer_matches

    db.create_function("rq_answer_matches", 2, answer_matches, deterministic=True)
    matches_now = "rq_answer_matches(final_answer, (SELECT ground_truth FROM training_rows WHERE ref = ?1))"
    verdict = f"CASE WHEN {DUMPS_TRUTH} ISNULL AND final_answer NOTNULL THEN {matches_now} ELSE answer_matches END"
    every_row = "SELECT value FROM json_each(?2) UNION ALL SELECT ref FROM json_each(?2) JOIN entries ON lead = value"
    changes = f"training_row = ?1, answer_matches = {verdict}"
    db.executemany(f"UPDATE entries AS e SET {changes} WHERE ref IN ({every_row})", matches)


def mark_as_maybe_drawn(db: Connection, rows: Iterable[int]) -> None:
    db.execute(
        f"UPDATE training_rows SET may_be_drawn = 1 WHERE ref {IN_LIST} AND may_be_drawn ISNULL", [as_list(rows)]
    )


class RowPlace(NamedTuple):
    training_set: int
    position: int
    first_copy: int  # The ref of the first row that is identical, at which rollouts point
    may_be_drawn: bool


def places_of_rows(db: Connection, training_sets: list[int]) -> list[RowPlace]:
    """Every row of these data sets, in their order."""
    first = "CASE WHEN content ISNULL THEN ref ELSE min(ref) OVER (PARTITION BY content) END"
    columns = f"training_set, position, {first}, max(may_be_drawn) OVER (PARTITION BY ifnull(content, ref)) NOTNULL"
    rows = db.execute(f"SELECT {columns} FROM training_rows WHERE training_set {in_refs(training_sets)}")
    return sorted(map(RowPlace._make, rows), key=lambda row: (training_sets.index(row.training_set), row.position))


def drawn_rows(db: Connection, steps: list[int]) -> dict[int, int]:
    """The rows that any rollout of these steps was drawn from, each with its data set."""
    drawn = f"SELECT training_row FROM entries WHERE step {in_refs(steps)}"
    return dict(db.execute(f"SELECT ref, training_set FROM training_rows WHERE ref IN ({drawn})"))
