"""Work out episodes and group statistics for rows that have just changed."""

from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from rq.core.stats import Moments
from rq.store.connection import IN_LIST, Connection, as_list

MOST_ROWS_SHARING_AN_INPUT = 256
SOLVED_FROM = 1 - 2**-23  # A score of 1, allowing for float32


class _Turn(NamedTuple):
    episode: int
    ref: int
    turn: int | None
    group: int | None
    prompt: int


def link_episodes(db: Connection, step: int, episodes: Iterable[int]) -> set[int]:
    """Point each row of an episode at its last. Returns the groups that this affects."""
    rows = db.execute(
        "SELECT episode, ref, turn, grp, prompt FROM entries INDEXED BY entries_by_episode"
        f" WHERE step = ? AND episode IS NOT NULL AND episode {IN_LIST} ORDER BY episode, ref",
        [step, as_list(episodes)],
    )
    links: list[tuple[int | None, ...]] = []
    groups = set()
    for _, same_key in groupby(map(_Turn._make, rows), itemgetter(0)):
        for turns in _separate_repeats(same_key):
            if len(turns) == 1:
                continue
            turns.sort(key=lambda row: row.turn or 0)
            first, last = turns[0], turns[-1]
            groups |= {row.group for row in turns if row.group is not None}
            links += [(last.ref, None, first.group, row.ref) for row in turns[:-1]]
            links.append((None, first.prompt, first.group, last.ref))
    db.executemany("UPDATE entries SET lead = ?, opening_prompt = ?, grp = ? WHERE ref = ?", links)
    return groups


def _separate_repeats(rows: Iterable[_Turn]) -> list[list[_Turn]]:
    """A turn number that comes again starts another episode: a resumed run reuses its keys."""
    episodes: list[list[_Turn]] = [[]]
    seen: set[int | None] = set()
    for row in rows:
        if row.turn is not None and row.turn in seen:
            episodes.append([])
            seen.clear()
        episodes[-1].append(row)
        seen.add(row.turn)
    return episodes


def summarise_groups(db: Connection, groups: set[int]) -> None:
    refs = as_list(sorted(groups))
    db.execute(
        f"UPDATE groups SET entries = (SELECT count(*) FROM entries WHERE grp = groups.ref) WHERE ref {IN_LIST}", [refs]
    )
    revived = _void_crowded_inputs(db, refs)
    db.execute(f"DELETE FROM groups WHERE ref {IN_LIST} AND entries = 0", [refs])
    rows = db.execute(
        "SELECT g.ref, e.score, e.output_hash, coalesce(e.opening_prompt, e.prompt)"
        " FROM groups AS g CROSS JOIN entries AS e ON e.grp = g.ref"
        f" WHERE g.ref {IN_LIST} AND NOT g.void AND e.lead IS NULL ORDER BY g.ref",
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
