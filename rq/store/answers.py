"""The fields `final_answer` and `answer_matches`: their SQL, and filling them in for rows that are stored already."""

from collections.abc import Iterable

from rq.store.connection import Connection
from rq.store.entries import has_entry
from rq.store.labels import GROUND_TRUTH_LABELS, is_in_use, json_sql
from rq.store.record import COLUMNS
from rq.store.sql import IN_LIST, as_list

ANSWER_FIELDS = ("final_answer", "answer_matches")
FINAL_ANSWER = "e.final_answer"
_TRUTH = COLUMNS["ground_truth"].sql
_IS_UNDECIDED = "e.answer_matches < 0"  # As the index has it


def truth_sql(db: Connection) -> str:
    """SQL for the ground truth of an entry `e`, as JSON. One that was attached as a label comes before the dump's."""
    attached = [json_sql(db, name) for name in GROUND_TRUTH_LABELS if is_in_use(db, name)]
    return f"coalesce({', '.join(attached)}, {_TRUTH})" if attached else _TRUTH


def answer_matches_sql(db: Connection) -> str:
    truth, matches = truth_sql(db), "e.answer_matches"
    if truth != _TRUTH:
        matches = f"CASE WHEN {truth} IS {_TRUTH} THEN {matches} ELSE rq_answer_matches({FINAL_ANSWER}, {truth}) END"
    return f"nullif({matches}, -1)"


def has_answers(db: Connection, steps: list[int]) -> bool:
    return has_entry(db, steps, f"{FINAL_ANSWER} NOTNULL")


def final_answers(db: Connection, refs: list[int]) -> list[str | None]:
    return db.column(f"SELECT {FINAL_ANSWER} FROM entries AS e WHERE e.ref {IN_LIST}", as_list(refs))


def undecided_answers(db: Connection, most: int) -> list[tuple[str, str, str]]:
    """The commonest answers that wait for Math-Verify, each with its ground truth and a JSON array of its entries."""
    rows = f"{FINAL_ANSWER}, {_TRUTH}, json_group_array(e.ref) FROM entries AS e WHERE {_IS_UNDECIDED}"
    return db.execute(f"SELECT {rows} GROUP BY 1, 2 ORDER BY count(*) DESC LIMIT {most}").fetchall()


def decide_answers(db: Connection, verdicts: Iterable[tuple[int | None, str]]) -> None:
    """Store verdicts, each for a JSON array of entries."""
    db.executemany(f"UPDATE entries SET answer_matches = ? WHERE ref {IN_LIST}", verdicts)
