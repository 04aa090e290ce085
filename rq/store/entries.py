"""Small queries about entries, mostly by their refs."""

import math
from collections.abc import Iterator
from itertools import pairwise

import orjson

from rq.core.errors import RemovedMeanwhileError
from rq.core.values import natural_key
from rq.store.connection import Connection
from rq.store.episodes import IS_ROLLOUT
from rq.store.sql import IN_LIST, as_list, for_refs, in_refs


def id_of(db: Connection, ref: int) -> str:
    return str(db.value("SELECT id FROM entries WHERE ref = ?", ref))


def example_id(db: Connection, step: int, unscored: bool = False) -> str:
    condition = f"e.score IS NULL AND {IS_ROLLOUT}" if unscored else "1"
    return str(db.value(f"SELECT id FROM entries AS e WHERE step = ? AND {condition}", step))


def existing_refs(db: Connection, refs: list[int]) -> set[int]:
    return set(db.column(f"SELECT ref FROM entries WHERE ref {IN_LIST}", as_list(refs)))


def steps_of(db: Connection, refs: list[int]) -> dict[int, int]:
    return dict(db.execute(f"SELECT ref, step FROM entries WHERE ref {IN_LIST}", [as_list(refs)]))


def prompts_of(db: Connection, refs: list[int]) -> dict[int, int]:
    return dict(db.execute(f"SELECT ref, prompt FROM entries WHERE ref {IN_LIST}", [as_list(refs)]))


def has_more_than(db: Connection, steps: list[int], rows: int) -> bool:
    return bool(db.value(f"SELECT 1 FROM entries WHERE step {IN_LIST} LIMIT 1 OFFSET {rows}", as_list(steps)))


def has_score_beyond(db: Connection, steps: list[int], usual: tuple[int, ...]) -> bool:
    """Whether these steps have a score other than the usual ones.

    The index answers each range between those at once.
    """
    sql = f"SELECT 1 FROM entries AS e WHERE step {in_refs(steps)} AND score > ? AND score < ? AND {IS_ROLLOUT}"
    return any(db.value(sql, low, high) for low, high in pairwise([-math.inf, *usual, math.inf]))


def has_entry(db: Connection, steps: list[int], condition: str) -> bool:
    """Whether a condition holds for any entry `e` of these steps."""
    return bool(db.value(f"SELECT 1 FROM entries AS e WHERE e.step {in_refs(steps)} AND {condition}"))


def in_file_order(db: Connection, refs: str) -> list[int]:
    """Sort a JSON array of one step's refs by file and position. Within a file, refs rise with the position."""
    files = db.execute(
        f"SELECT (SELECT path FROM files WHERE ref = file), file, group_concat(ref) FROM entries WHERE ref {IN_LIST}"
        " GROUP BY +file",
        [refs],
    ).fetchall()
    files.sort(key=lambda row: (natural_key(row[0]), row[1]))
    ordered = [ref for _, _, of_file in files for ref in sorted(orjson.loads(f"[{of_file}]"))]
    if len(ordered) <= refs.count(","):
        raise RemovedMeanwhileError
    return ordered


def last_ref(db: Connection) -> int:
    """The last ref that any entry has had, or 0 in a new database."""
    return int(db.value("SELECT last_entry FROM state"))


def every_ref(db: Connection) -> range | None:
    """The range of all refs, or None if removed entries have left gaps in it."""
    parts = ", ".join(f"(SELECT {part} FROM entries)" for part in ("min(ref)", "max(ref)", "count(*)"))
    first, last, count = db.execute(f"SELECT {parts}").fetchone()
    return range(first, last + 1) if count and count == last + 1 - first else None


def refs_in(db: Connection, table: str) -> Iterator[int]:
    """Yield the refs of a temporary table in order, fetching many at a time."""
    sql, last = f"SELECT json_group_array(ref) FROM (SELECT ref FROM {table} WHERE ref > ? LIMIT 16384)", 0
    while refs := orjson.loads(db.value(sql, last)):
        yield from refs
        last = refs[-1]


def check_refs_exist(db: Connection, refs: list[int]) -> None:
    if db.execute(*for_refs("SELECT count(*) FROM entries", refs)).fetchone()[0] < len(refs):
        raise RemovedMeanwhileError


def short_id_length(db: Connection) -> int:
    """How many characters of an id to print, so that it is ambiguous about once in a million times."""
    return min(16, max(8, (last_ref(db).bit_length() + 23) // 4))


def revision(db: Connection) -> tuple[int, ...]:
    """A value that changes whenever rollouts are added, moved or removed."""
    sql = "SELECT last_entry, (SELECT count(*) FROM steps), (SELECT count(*) FROM files WHERE attempt) FROM state"
    return tuple(db.execute(sql).fetchone())


def tokenizer_of(db: Connection, rollout_id: str) -> str | None:
    """The tokenizer that a rollout's file was read with."""
    name: str | None = db.value("SELECT tokenizer FROM files JOIN entries ON file = files.ref WHERE id = ?", rollout_id)
    return name
