"""The mergeable summary of a step's scores, endings and groups."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from rq.core.stats import Moments
from rq.store.connection import Connection
from rq.store.episodes import IS_ALONE, IS_ROLLOUT

_ROWS_AT_ONCE = 20_000


@dataclass(slots=True)
class Health:
    """The counts and scores of one or more steps. An episode of several rows counts as one rollout."""

    rollouts: int = 0
    with_stop_reason: int = 0
    truncated: int = 0
    beyond_zero_and_minus_one: int = 0
    uniform_groups: int = 0
    conflicts: int = 0  # Equal prompts and outputs whose scores differ
    scores: Moments = field(default_factory=Moments)
    groups: Counter[tuple[int, ...]] = field(default_factory=Counter)  # By (rollouts, scored, solved)

    def add(self, other: "Health") -> None:
        for name in _COUNTS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.scores = self.scores.merge(other.scores)
        self.groups.update(other.groups)

    def stored(self) -> dict[str, Any]:
        groups = [[*outcome, count] for outcome, count in sorted(self.groups.items())]
        return {name: getattr(self, name) for name in _COUNTS} | {"scores": list(self.scores), "groups": groups}

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Health":
        groups: Counter[tuple[int, ...]] = Counter(
            {(size, scored, solved): count for size, scored, solved, count in stored.pop("groups")}
        )
        return cls(scores=Moments(*stored.pop("scores")), groups=groups, **stored)


_COUNTS = ("rollouts", "with_stop_reason", "truncated", "beyond_zero_and_minus_one", "uniform_groups", "conflicts")

_CONFLICTS = f"""SELECT min(e.id) FROM entries AS e
    WHERE e.step = ? AND {IS_ALONE} AND e.output_hash IS NOT NULL
    GROUP BY e.prompt, e.output_hash HAVING min(e.score) < max(e.score) AND (
        SELECT has_input FROM prompts WHERE ref = e.prompt
    ) AND NOT coalesce((SELECT void FROM groups WHERE ref = e.grp), 0)"""


def conflict_example(db: Connection, step: int) -> str:
    return str(db.value(_CONFLICTS, step))


def measure_health(db: Connection, step: int, counted: str | None = None) -> Health:
    """Summarise a step, or those of its entries `e` for which the SQL condition `counted` holds."""
    health = Health()
    rows_sql = f"FROM entries AS e WHERE e.step = ? AND {counted or IS_ROLLOUT}"
    cursor = db.execute(f"SELECT e.score, e.truncated {rows_sql}", [step])
    while rows := cursor.fetchmany(_ROWS_AT_ONCE):
        all_scores, truncated = zip(*rows, strict=True)
        scores = [score for score in all_scores if score is not None]
        health.rollouts += len(rows)
        health.scores = health.scores.merge(Moments.of(scores))
        health.beyond_zero_and_minus_one += len(scores) - scores.count(0.0) - scores.count(-1.0)
        health.with_stop_reason += len(rows) - truncated.count(None)
        health.truncated += truncated.count(1)
    chosen = f"ref IN (SELECT e.grp {rows_sql})" if counted else "step = ?"
    groups = f"SELECT uniform, rollouts, scored, solved FROM groups WHERE {chosen} AND NOT void"
    for uniform, *outcome in db.execute(groups, [step]):
        health.groups[tuple(outcome)] += 1
        health.uniform_groups += uniform
    if counted is None:
        health.conflicts = db.value(f"SELECT count(*) FROM ({_CONFLICTS})", step)
    return health
