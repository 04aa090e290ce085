"""What a step's own rows say for or against the way that rq has read them."""

from itertools import groupby, pairwise
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple
from zlib import crc32

from rq.core.advantages import are_contradicted
from rq.store.connection import Connection
from rq.store.episodes import IS_ROLLOUT, OPENING_PROMPT

_SHORTEST_TELLING_COPY = 32  # Samples may well agree on a short answer
_LEAST_OFFSET = 0.02  # Of a mean advantage from 0, as a share of the largest advantage
_NONFINITE = "FROM entries WHERE step = ? AND has_nonfinite_advantage"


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
    nonfinite: int  # Rollouts whose advantage in the dump is NaN or infinite
    zeroed: list[int]  # With scores that differ, in a step whose advantages are all 0
    ungrouped: list[int]  # In a step whose advantages were normalised over all of it
    prompts: list[int]  # In a validation step, the number of prompts and a checksum of their ids


class GradedGroup(NamedTuple):
    """A group with advantages of the dump's own."""

    ref: int
    scores: tuple[float, ...]
    advantages: tuple[float, ...]

    @property
    def is_contradicted(self) -> bool:
        return are_contradicted(self.scores, self.advantages)


def measure_evidence(db: Connection, step: int) -> DumpEvidence:
    graded = graded_groups(db, step)
    contradicted = [group.ref for group in graded if group.is_contradicted]
    zeroed: list[int] = []
    if not any(any(group.advantages) for group in graded):
        zeroed, contradicted = contradicted, []
    spans = db.execute(
        "SELECT +file, max(ref), count(*), max(position) - min(position) + 1 FROM entries WHERE step = ?"
        " GROUP BY 1 ORDER BY 2",
        [step],
    ).fetchall()
    file, last_entry, rows, span = spans[-1]
    is_twice = len(spans) == 1 and 2 * span >= 3 * rows and _count_stretches(db, step, rows) == 2
    return DumpEvidence(
        judged=len(graded),
        contradicted=contradicted,
        mixed=_mixed_groups(db, step),
        copies=_groups_of_copies(db, step),
        files=len(spans),
        last_file=file,
        last_entry=last_entry,
        is_written_twice=is_twice,
        nonfinite=db.value(f"SELECT count(*) {_NONFINITE}", step),
        zeroed=zeroed,
        ungrouped=_ungrouped(graded),
        prompts=_validation_prompts(db, step),
    )


def nonfinite_example(db: Connection, step: int) -> str:
    return str(db.value(f"SELECT id {_NONFINITE}", step))


def graded_groups(db: Connection, step: int) -> list[GradedGroup]:
    rows = db.execute(
        "SELECT +e.grp, e.score, e.advantage FROM entries AS e WHERE e.step = ? AND e.advantage NOTNULL"
        f" AND +e.score NOTNULL AND {IS_ROLLOUT} AND NOT (SELECT void FROM groups WHERE ref = e.grp) ORDER BY 1",
        [step],
    )
    groups = []
    for group, members in groupby(rows, itemgetter(0)):
        _, scores, advantages = zip(*members, strict=True)
        if len(scores) > 1:
            groups.append(GradedGroup(group, scores, advantages))
    return groups


def _ungrouped(groups: list[GradedGroup]) -> list[int]:
    """Return the groups of a step if one baseline and one scale served them all, though their mean scores differ."""
    scores = [score for group in groups for score in group.scores]
    advantages = [advantage for group in groups for advantage in group.advantages]
    largest = max(map(abs, advantages), default=0)
    is_off_centre = any(abs(fmean(group.advantages)) > _LEAST_OFFSET * largest for group in groups)
    if len(groups) < 2 or not (is_off_centre and min(advantages) < 0 < max(advantages)):
        return []
    is_normalised = abs(fmean(advantages)) <= _LEAST_OFFSET * largest and not are_contradicted(scores, advantages)
    return [group.ref for group in groups] if is_normalised else []


def _validation_prompts(db: Connection, step: int) -> list[int]:
    if db.value("SELECT split FROM steps WHERE ref = ?", step) != "val":
        return []
    prompts = f"SELECT {OPENING_PROMPT} FROM entries AS e WHERE step = ? AND {IS_ROLLOUT}"
    ids = db.column(f"SELECT DISTINCT substr(id, 1, 16) FROM prompts WHERE has_input AND ref IN ({prompts})", step)
    return [len(ids), sum(crc32(prompt_id.encode()) for prompt_id in ids)] if ids else []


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
