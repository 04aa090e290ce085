"""What a step's own rows say for or against the way that rq has read them."""

from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

from rq.core.advantages import are_contradicted
from rq.store.connection import Connection
from rq.store.episodes import IS_ROLLOUT, OPENING_PROMPT

_SHORTEST_TELLING_COPY = 32  # Samples may well agree on a short answer


class DumpEvidence(NamedTuple):
    """What `check` needs to know of one step. Each list holds the refs of groups."""

    judged: int  # Groups with advantages of the dump's own
    contradicted: list[int]
    mixed: list[int]  # With several prompts
    copies: list[int]  # With one output, many times
    files: int
    last_file: int
    last_entry: int
    is_written_twice: bool  # In one file, with other steps in between


def measure_evidence(db: Connection, step: int) -> DumpEvidence:
    verdicts = _advantage_verdicts(db, step)
    contradicted = [group for group, is_contradicted in verdicts.items() if is_contradicted]
    spans = db.execute(
        "SELECT +file, max(ref), count(*), max(position) - min(position) + 1 FROM entries WHERE step = ?"
        " GROUP BY 1 ORDER BY 2",
        [step],
    ).fetchall()
    file, last_entry, rows, span = spans[-1]
    is_twice = len(spans) == 1 and 2 * span >= 3 * rows and _count_stretches(db, step, rows) == 2
    groups = contradicted, _mixed_groups(db, step), _groups_of_copies(db, step)
    return DumpEvidence(len(verdicts), *groups, len(spans), file, last_entry, is_twice)


def _advantage_verdicts(db: Connection, step: int) -> dict[int, bool]:
    rows = db.execute(
        "SELECT +e.grp, e.score, e.advantage FROM entries AS e WHERE e.step = ? AND e.advantage NOTNULL"
        f" AND +e.score NOTNULL AND {IS_ROLLOUT} AND NOT (SELECT void FROM groups WHERE ref = e.grp) ORDER BY 1",
        [step],
    )
    verdicts = {}
    for group, members in groupby(rows, itemgetter(0)):
        _, scores, advantages = zip(*members, strict=True)
        if len(scores) > 1:
            verdicts[group] = are_contradicted(scores, advantages)
    return verdicts


def _mixed_groups(db: Connection, step: int) -> list[int]:
    def prompt_id(ref: str) -> str:
        return f"(SELECT substr(id, 1, 16) FROM prompts WHERE ref = {ref})"

    other = f"{OPENING_PROMPT} != g.prompt AND {prompt_id(OPENING_PROMPT)} != {prompt_id('g.prompt')}"
    return db.column(
        "SELECT ref FROM groups AS g WHERE step = ? AND input_hash IS NULL"
        f" AND EXISTS (SELECT 1 FROM entries AS e WHERE e.grp = g.ref AND {IS_ROLLOUT} AND {other})",
        step,
    )


def _groups_of_copies(db: Connection, step: int) -> list[int]:
    return db.column(
        "SELECT ref FROM groups AS g WHERE step = ? AND NOT void AND rollouts > 1 AND distinct_outputs = 1"
        " AND (uniform OR scored < 2)"
        f" AND (SELECT min(chars) FROM entries WHERE grp = g.ref) >= {_SHORTEST_TELLING_COPY}",
        step,
    )


def _count_stretches(db: Connection, step: int, rows: int) -> int:
    positions = sorted(db.column("SELECT position FROM entries WHERE step = ?", step))
    return 1 + sum(after - before > max(1, rows / 4) for before, after in pairwise(positions))
