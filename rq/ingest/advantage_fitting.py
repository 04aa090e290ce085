"""Work back from the dump's own advantages to the groups, or to the weights of the rewards, that gave them."""

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from rq.core.advantages import are_contradicted
from rq.core.jsontext import loads
from rq.core.stats import Moments
from rq.core.values import as_bounded_number
from rq.store.groups import Graded

_LARGEST_GROUP, _MOST_COLUMNS = 256, 24
_RIDGE, _TINY = 1e-9, 1e-300  # So that columns which repeat, or hardly vary, still have a solution

_Vector = list[float]


class _Group(NamedTuple):
    advantages: _Vector
    columns: dict[str, _Vector]


def fitting_group_size(rows: list[Graded]) -> int | None:
    """Find a size N such that each N rows in a row have advantages that add up to 0 and rise with the scores."""
    steps = _split(rows, (row.step for row in rows))
    fitting = None
    for size in range(2, _LARGEST_GROUP + 1) if any(row.advantage for row in rows) else ():
        blocks = [step[start : start + size] for step in steps for start in range(0, len(step), size)]
        if all(len(step) % size == 0 for step in steps) and all(map(_is_a_group, blocks)):
            fitting = size  # Halves of groups can fit by chance, and two whole groups hardly
            if all(map(_is_standardised, blocks)):
                break
    return fitting


def fitting_score(rows: list[Graded]) -> str | None:
    """Find a weighted sum of the numeric fields that no group's advantages contradict, spelled as --map takes it."""
    rows = [row for row in rows if row.advantage is not None and row.group is not None]
    groups = [_numbers_of(members) for members in _split(rows, (row.group for row in rows)) if len(members) > 1]
    names = list(dict.fromkeys(name for group in groups for name in group.columns if '"' not in name))
    varying = [name for name in names if any(len(set(group.columns.get(name, ()))) > 1 for group in groups)]
    if not 0 < len(varying) <= _MOST_COLUMNS or not any(any(group.advantages) for group in groups):
        return None
    exact = _least_squares(groups, varying)
    largest = max(map(abs, exact))
    for digits in (2, 3, 5) if 0 < largest < math.inf else ():
        weights = {name: round(weight / largest, digits) for name, weight in zip(varying, exact, strict=True)}
        if not any(are_contradicted(_scores(group, weights), group.advantages) for group in groups):
            # Advantages say nothing of a reward that is the same throughout each group
            unseen = {name: 1.0 for name in names if name not in varying and "reward" in name.lower()}
            return _formula(weights | unseen)
    return None


def _split(rows: list[Graded], keys: Iterable[Hashable]) -> list[list[Graded]]:
    parts: dict[Hashable, list[Graded]] = {}
    for key, row in zip(keys, rows, strict=True):
        parts.setdefault(key, []).append(row)
    return list(parts.values())


def _is_a_group(rows: list[Graded]) -> bool:
    scores, advantages = [row.score or 0 for row in rows], [row.advantage or 0 for row in rows]
    return abs(sum(advantages)) <= 1e-3 * sum(map(abs, advantages)) + 1e-6 and not are_contradicted(scores, advantages)


def _is_standardised(rows: list[Graded]) -> bool:
    spread = Moments.of([row.advantage or 0 for row in rows]).std or 0
    return spread == 0 or math.isclose(spread, 1, abs_tol=0.005)


def _numbers_of(rows: list[Graded]) -> _Group:
    """A group's advantages and numeric fields. A missing reward counts as 0, as it does for the trainer."""
    extras = [{name: as_bounded_number(value) for name, value in loads(row.extra).items()} for row in rows]
    names = dict.fromkeys(name for extra in extras for name, number in extra.items() if number is not None)
    columns = {name: [extra.get(name) or 0 for extra in extras] for name in names}
    return _Group([row.advantage or 0 for row in rows], columns)


def _scores(group: _Group, weights: dict[str, float]) -> _Vector:
    present = [(weight, group.columns[name]) for name, weight in weights.items() if name in group.columns]
    return [sum(weight * column[at] for weight, column in present) for at in range(len(group.advantages))]


def _least_squares(groups: list[_Group], names: list[str]) -> _Vector:
    """Fit the weights.

    Each group has its own scale, so the error is the part of its scores that its advantages don't explain.
    """
    import numpy as np  # Slow to load, and every ingest runs the checks

    across, along, sizes = np.zeros((len(names), len(names))), np.zeros(len(names)), np.zeros(len(names))
    for group in groups:
        direction = np.array(group.advantages) - np.mean(group.advantages)
        columns = np.array([group.columns.get(name, [0.0] * len(direction)) for name in names], float)
        columns -= columns.mean(axis=1, keepdims=True)
        length = np.linalg.norm(direction)
        shadows = columns @ direction / length if length > 1e-6 else np.zeros(len(names))
        across += columns @ columns.T - np.outer(shadows, shadows)
        along += shadows
        sizes += (columns**2).sum(axis=1)
    weights = np.linalg.solve(across + np.diag(_RIDGE * sizes + _TINY), along)
    return [float(weight) for weight in weights]


def _formula(weights: dict[str, float]) -> str:
    terms = []
    for name, weight in weights.items():
        key = name if name.replace("/", "_").isidentifier() else f'"{name}"'
        if weight:
            terms.append(("-" if weight < 0 else "+") + (key if abs(weight) == 1 else f"{abs(weight):g}*{key}"))
    return "".join(terms).removeprefix("+")
