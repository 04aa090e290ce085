"""Episodes that are written as several rows. The last row stands for the episode, with the prompt of the first."""

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple

from rq.store.connection import Connection
from rq.store.sql import IN_LIST, as_list

# SQL over an entry `e`
IS_ROLLOUT = "e.lead IS NULL"  # It is alone, or the last row of its episode
IS_ALONE = "e.lead IS NULL AND e.opening_prompt IS NULL"
ROLLOUT = "coalesce(e.lead, e.ref)"
OPENING_PROMPT = "coalesce(e.opening_prompt, e.prompt)"


def has_episodes(db: Connection) -> bool:
    return bool(db.value("SELECT 1 FROM entries WHERE lead IS NOT NULL"))


def earlier_turns(db: Connection) -> list[tuple[int, int]]:
    """The ref of each row that is not the last of its episode, with the ref of that last row."""
    return db.execute("SELECT ref, lead FROM entries WHERE lead IS NOT NULL").fetchall()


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
    for _, same_key in groupby(map(_Turn._make, rows), attrgetter("episode")):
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


def unlink_episode(db: Connection, step: int, episode: int) -> None:
    db.execute("UPDATE entries SET lead = NULL, opening_prompt = NULL WHERE step = ? AND episode = ?", [step, episode])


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


def is_row_of(rollouts: str) -> str:
    """SQL for whether an entry `e` belongs to one of the rollouts that a SELECT gives, as any of its rows."""
    return f"e.ref IN ({rollouts} UNION ALL SELECT ref FROM entries WHERE lead IN ({rollouts}))"


def slices_of_rollouts(key: str, among: str) -> str:
    """A SELECT of `ref` and `value`: the slices that each rollout is in. `key` and `among` are SQL over an entry `e`.

    An episode is in the slice of every value that one of its rows has. It is in the slice of NULL only if no row has
    a value, so a field that only its last row carries puts it in just one slice.
    """
    values = f"SELECT DISTINCT {ROLLOUT} AS ref, {key} AS value FROM entries AS e WHERE {among}"
    counted = f"SELECT ref, value, count(value) OVER (PARTITION BY ref) AS known FROM ({values})"
    return f"SELECT ref, value FROM ({counted}) WHERE value NOTNULL OR NOT known"


def rollouts_of(db: Connection, refs: list[int]) -> list[int]:
    """For each of these rows, the ref of the row that stands for its rollout."""
    if not has_episodes(db):
        return refs
    leads = dict(db.execute(f"SELECT ref, lead FROM entries WHERE +lead NOTNULL AND ref {IN_LIST}", [as_list(refs)]))
    return [leads.get(ref, ref) for ref in refs]


def earlier_rows(db: Connection, rollouts: list[int]) -> dict[int, list[int]]:
    """For each of these rollouts that has several rows, the refs of all but the last, in order."""
    sql = f"SELECT lead, ref FROM entries WHERE lead {IN_LIST} ORDER BY lead, ifnull(turn, 0), ref"
    rows = db.execute(sql, [as_list(rollouts)])
    return {lead: [ref for _, ref in own] for lead, own in groupby(rows, itemgetter(0))}


def sliced_rollouts(key: str | None, counted: str, with_episodes: bool) -> tuple[str, str]:
    """Two pieces of SQL: the key of a slice, and what follows FROM for the rollouts `e` of step ?1 in each slice."""
    if not (key and with_episodes):
        return key or "NULL", f"entries AS e WHERE e.step = ?1 AND {counted}"
    slices = slices_of_rollouts(key, "e.step = ?1")
    return "sliced.value", f"({slices}) AS sliced CROSS JOIN entries AS e ON e.ref = sliced.ref WHERE {counted}"
