"""Keep the statistics of each group up to date with its rows, and read them."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from rq.core.stats import Moments
from rq.store.connection import Connection
from rq.store.episodes import IS_ROLLOUT, OPENING_PROMPT
from rq.store.sql import IN_LIST, all_of, as_list, in_refs

MOST_ROWS_SHARING_AN_INPUT = 256
SOLVED_FROM = 1 - 2**-23  # A score of 1, allowing for float32


def summarise_groups(db: Connection, groups: set[int]) -> None:
    refs = as_list(sorted(groups))
    db.execute(
        f"UPDATE groups SET entries = (SELECT count(*) FROM entries WHERE grp = groups.ref) WHERE ref {IN_LIST}", [refs]
    )
    revived = _void_crowded_inputs(db, refs)
    db.execute(f"DELETE FROM groups WHERE ref {IN_LIST} AND entries = 0", [refs])
    rows = db.execute(
        f"SELECT g.ref, e.score, e.output_hash, {OPENING_PROMPT}"
        " FROM groups AS g CROSS JOIN entries AS e ON e.grp = g.ref"
        f" WHERE g.ref {IN_LIST} AND NOT g.void AND {IS_ROLLOUT} ORDER BY g.ref",
        [as_list({*groups, *revived})],
    )
    updates = []
    for ref, members in groupby(rows, itemgetter(0)):
        _, all_scores, outputs, prompts = zip(*members, strict=True)
        scores = [score for score in all_scores if score is not None]
        moments = Moments.of(scores)
        solved = sum([score >= SOLVED_FROM for score in scores])
        distinct = len(set(outputs) - {None}) or None
        uniform = moments.n > 1 and moments.low == moments.high
        updates.append((prompts[0], len(outputs), moments.n, solved, distinct, uniform, moments.mean, moments.std, ref))
    db.executemany(
        "UPDATE groups SET prompt = ?, rollouts = ?, scored = ?, solved = ?, distinct_outputs = ?, uniform = ?,"
        " score_mean = ?, score_std = ? WHERE ref = ?",
        updates,
    )


def _void_crowded_inputs(db: Connection, refs: str) -> list[int]:
    """In a vision run a whole step shares one input text. Returns the groups whose standing changed."""
    changed = db.execute(
        f"""WITH inputs AS (
                SELECT step, input_hash, (
                    SELECT sum(entries) FROM groups AS same
                    WHERE same.step = touched.step AND same.input_hash = touched.input_hash
                ) > {MOST_ROWS_SHARING_AN_INPUT} AS crowded
                FROM (SELECT DISTINCT step, input_hash FROM groups WHERE ref {IN_LIST}) AS touched
                WHERE input_hash IS NOT NULL
            )
            SELECT crowded, ref FROM inputs CROSS JOIN groups USING (step, input_hash) WHERE void != crowded""",
        [refs],
    ).fetchall()
    db.executemany("UPDATE groups SET void = ? WHERE ref = ?", changed)
    return [ref for _, ref in changed]


# Run, split, step, id, prompt id, rollouts, distinct outputs, the scores' mean and std, and whether it is uniform
GroupFacts = tuple[str, str, int | None, str, str | None, int, int | None, float | None, float | None, int]


def groups_of_step(db: Connection, step: int, uniform: bool | None, having: str | None) -> Iterator[GroupFacts]:
    """`uniform` picks uniform or mixed groups, and `having` those with an entry `e` for which it holds."""
    conditions = ["s.ref = ?1", "g.step = ?1", "NOT g.void"]
    if uniform is not None:
        conditions.append("g.uniform" if uniform else "g.scored > 1 AND NOT g.uniform")
    if having:
        conditions.append(f"g.ref IN (SELECT e.grp FROM entries AS e WHERE e.step = ?1 AND {having})")
    sql = (
        "SELECT s.run, s.split, s.step, g.id, CASE WHEN p.has_input THEN p.id END, g.rollouts, g.distinct_outputs,"
        " g.score_mean, g.score_std, g.uniform FROM steps AS s CROSS JOIN groups AS g"
        f" LEFT JOIN prompts AS p ON p.ref = g.prompt WHERE {all_of(conditions)} ORDER BY +g.ref"
    )
    return db.execute(sql, [step])


def group_of_other_size(db: Connection, steps: list[int], size: int) -> str:
    return str(db.value(f"SELECT id FROM groups WHERE step {in_refs(steps)} AND NOT void AND rollouts != ?", size))
