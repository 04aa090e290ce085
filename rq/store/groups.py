"""Keep the statistics of each group up to date with its rows, and read them."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from rq.core.advantages import are_contradicted, are_standardised
from rq.core.stats import Moments
from rq.store.connection import Connection
from rq.store.episodes import IS_ROLLOUT, OPENING_PROMPT
from rq.store.packed import OWN_ID
from rq.store.sql import IN_LIST, all_of, as_list, in_refs
from rq.store.texts import PROMPT_ID
from rq.store.voiding import review_standing

SOLVED_FROM = 1 - 2**-23  # A score of 1, allowing for float32


class GroupScores(NamedTuple):
    """The columns of `groups` that follow from the scores."""

    scored: int
    solved: int
    uniform: bool
    score_mean: float | None
    score_std: float | None

    @classmethod
    def of(cls, all_scores: Iterable[float | None]) -> "GroupScores":
        scores = [score for score in all_scores if score is not None]
        moments = Moments.of(scores)
        solved = sum([score >= SOLVED_FROM for score in scores])
        return cls(moments.n, solved, moments.n > 1 and moments.low == moments.high, moments.mean, moments.std)


def summarise_groups(db: Connection, groups: set[int], steps: set[int]) -> set[int]:
    """Given what has changed. Returns the steps whose groups have been made void, or have ceased to be."""
    refs = as_list(sorted(groups))
    db.execute(
        f"UPDATE groups SET entries = (SELECT count(*) FROM entries WHERE grp = groups.ref) WHERE ref {IN_LIST}", [refs]
    )
    rejudged = review_standing(db, refs, steps)
    db.execute(f"DELETE FROM groups WHERE ref {IN_LIST} AND entries = 0", [refs])
    _drop_stale_advantages(db, refs)
    rows = db.execute(
        f"SELECT g.ref, e.score, e.output_hash, {OPENING_PROMPT}"
        " FROM groups AS g CROSS JOIN entries AS e ON e.grp = g.ref"
        f" WHERE g.ref {IN_LIST} AND NOT g.void AND {IS_ROLLOUT} ORDER BY g.ref",
        [as_list({*groups, *rejudged})],
    )
    updates = []
    for ref, members in groupby(rows, itemgetter(0)):
        _, all_scores, outputs, prompts = zip(*members, strict=True)
        distinct = len(set(outputs) - {None}) or None
        updates.append((prompts[0], len(outputs), distinct, *GroupScores.of(all_scores), ref))
    db.executemany(
        "UPDATE groups SET prompt = ?, rollouts = ?, distinct_outputs = ?, scored = ?, solved = ?, uniform = ?,"
        " score_mean = ?, score_std = ? WHERE ref = ?",
        updates,
    )
    return set(rejudged.values())


def _drop_stale_advantages(db: Connection, refs: str) -> None:
    """An export has the advantages that rq computed, and they don't hold for the new scores that someone gave it."""
    rows = db.execute(
        "SELECT g.ref, e.score, e.advantage FROM groups AS g CROSS JOIN entries AS e ON e.grp = g.ref"
        f" WHERE g.ref {IN_LIST} AND substr(g.key, 1, 1) = '{OWN_ID}' AND {IS_ROLLOUT} AND e.advantage NOTNULL"
        " ORDER BY g.ref",
        [refs],
    )
    stale = []
    for ref, members in groupby(rows, itemgetter(0)):
        _, scores, advantages = zip(*members, strict=True)
        if are_standardised(advantages) and (None in scores or are_contradicted(scores, advantages)):
            stale.append(ref)
    db.execute(f"UPDATE entries SET advantage = NULL WHERE grp {IN_LIST}", [as_list(stale)])


# Run, split, step, id, prompt id, rollouts, distinct outputs, the scores' mean and std, and whether it is uniform
GroupFacts = tuple[str, str, int | None, str, str | None, int, int | None, float | None, float | None, int]


def groups_of_step(db: Connection, step: int, uniform: bool | None, having: str | None) -> Iterator[GroupFacts]:
    """`uniform` picks uniform or mixed groups, and `having` those with an entry `e` for which it holds."""
    conditions = ["s.ref = ?1", "g.step = ?1", "NOT g.void"]
    if uniform is not None:
        conditions.append("g.uniform" if uniform else "g.scored > 1 AND NOT g.uniform")
    if having:
        conditions.append(f"g.ref IN (SELECT e.grp FROM entries AS e WHERE e.step = ?1 AND {having})")
    prompt_id = f"(SELECT {PROMPT_ID} FROM prompts WHERE ref = g.prompt)"
    sql = (
        f"SELECT s.run, s.split, s.step, g.id, {prompt_id}, g.rollouts, g.distinct_outputs,"
        " g.score_mean, g.score_std, g.uniform FROM steps AS s CROSS JOIN groups AS g"
        f" WHERE {all_of(conditions)} ORDER BY +g.ref"
    )
    return db.execute(sql, [step])


def group_of_other_size(db: Connection, steps: list[int], size: int) -> str:
    return str(db.value(f"SELECT id FROM groups WHERE step {in_refs(steps)} AND NOT void AND rollouts != ?", size))


def void_groups(db: Connection) -> list[int]:
    return db.column("SELECT ref FROM groups WHERE void")


def group_signals(db: Connection, steps: list[int]) -> list[tuple[int, int, int, int, int | None]]:
    """Each group's ref, rollouts, scored rollouts, whether it is uniform, and distinct outputs; by ref."""
    columns = "ref, rollouts, scored, uniform, distinct_outputs"
    return db.execute(f"SELECT {columns} FROM groups WHERE step {in_refs(steps)} AND NOT void ORDER BY +ref").fetchall()


def id_of_group(db: Connection, group: int) -> str:
    return str(db.value("SELECT id FROM groups WHERE ref = ?", group))


class Graded(NamedTuple):
    step: int
    group: int | None
    score: float | None
    advantage: float | None
    extra: str  # JSON, without its bulk


def graded_rows(db: Connection, steps: list[int], most: int) -> list[Graded]:
    """Of whole steps, as their files have them, until there are about so many."""
    rows: list[Graded] = []
    sql = f"SELECT step, grp, score, advantage, extra FROM entries AS e WHERE step = ? AND {IS_ROLLOUT} ORDER BY +ref"
    for step in steps:
        rows += map(Graded._make, db.execute(f"{sql} LIMIT {4 * most}", [step]))
        if len(rows) >= most:
            break
    return rows
