"""Totals of a value by prompt, for a standard error that counts prompts: samples of one are not independent."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from rq.store.connection import Connection
from rq.store.record import of_group
from rq.store.sql import in_refs

# SQL over an entry `e`: its group's prompt, or 0 for a group that has none. NULL outside any group
GROUPS_PROMPT = of_group("ifnull(prompt, 0)")


@dataclass(slots=True)
class PromptTotals:
    """The values of one step."""

    groups: list[tuple[int, int, float]] = field(default_factory=list)  # Each one's prompt, its values, their total
    alone: tuple[int, float, float] = (0, 0.0, 0.0)  # Outside any group: how many, their total and that of the squares

    def add(self, prompt: int | None, count: int, total: float, squares: float) -> None:
        if prompt is None:
            self.alone = self.alone[0] + count, self.alone[1] + total, self.alone[2] + squares
        elif count:
            self.groups.append((prompt, count, total))


def scores_of_groups(db: Connection, step: int) -> PromptTotals:
    """The totals of a step whose rollouts are all in groups, without reading the rollouts."""
    columns = "ifnull(prompt, 0), scored, scored * score_mean"
    return PromptTotals(
        db.execute(f"SELECT {columns} FROM groups WHERE step = ? AND scored AND NOT void", [step]).fetchall()
    )


def sizes_of_groups(db: Connection, steps: list[int]) -> Iterator[tuple[int, int, int, int]]:
    columns = "step, ref, ifnull(prompt, 0), rollouts"
    return db.execute(f"SELECT {columns} FROM groups WHERE step {in_refs(steps)} AND rollouts AND NOT void")


def standard_error(parts: Iterable[PromptTotals], canonical: Mapping[int, int]) -> float | None:
    """The cluster-robust standard error of the mean of one or more steps. `canonical` is from `canonical_prompts`."""
    clusters: dict[int, tuple[int, float]] = {}
    singles = PromptTotals()
    for part in parts:
        singles.add(None, *part.alone)
        for prompt, count, total in part.groups:
            key = canonical.get(prompt, prompt) or -len(clusters) - 1  # A group without a prompt is its own cluster
            before = clusters.get(key, (0, 0.0))
            clusters[key] = before[0] + count, before[1] + total
    alone, total_alone, squares_alone = singles.alone
    if (units := len(clusters) + alone) < 2:
        return None
    values = alone + sum(count for count, _ in clusters.values())
    mean = (total_alone + math.fsum(total for _, total in clusters.values())) / values
    squares = math.fsum((total - count * mean) ** 2 for count, total in clusters.values())
    squares += max(0.0, squares_alone - 2 * mean * total_alone + alone * mean * mean)
    error = math.sqrt(squares * units / (units - 1)) / values
    return float(f"{error:.9g}") if error > 1e-9 * abs(mean) else 0.0  # Beyond that it is only rounding
