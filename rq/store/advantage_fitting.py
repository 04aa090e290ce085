"""Work back from the dump's own advantages to the groups, or to the weights of the rewards, that gave them."""

import math
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from rq.core.advantages import are_contradicted
from rq.core.jsontext import loads
from rq.core.stats import Moments
from rq.core.values import as_bounded_number
from rq.store.groups import Graded

_LARGEST_GROUP, _MOST_COLUMNS = 256, 24
_RIDGE, _TINY = 1e-9, 1e-300  # So that columns which repeat, or hardly vary, still have a solution
_LEAST_ERROR_OF_OTHERS = 1e-3  # As a share of the variance. Below it, other weights fit as well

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
    groups = _groups_of(rows)
    names = list(dict.fromkeys(name for group in groups for name in group.columns if '"' not in name))
    weights = _fitting_weights(groups, _varying(groups, names))
    if weights is None:
        return None
    # Advantages say nothing of a reward that is the same throughout each group
    return as_formula(weights | {name: 1.0 for name in names if name not in weights and "reward" in name.lower()})


def singled_out_weights(rows: list[Graded], names: list[str]) -> dict[str, float] | None:
    """Return the weights of these columns if only one set fits the advantages. A column that they don't show gets 1."""
    import numpy as np

    groups = _groups_of(rows)
    varying = _varying(groups, names)
    if not (weights := _fitting_weights(groups, varying)):
        return None
    errors, _, sizes = _normal_equations(groups, varying)
    _best, *others = np.linalg.eigvalsh(errors / np.sqrt(np.outer(sizes, sizes) + _TINY))
    return dict.fromkeys(names, 1.0) | weights if min(others, default=1) > _LEAST_ERROR_OF_OTHERS else None


def _groups_of(rows: list[Graded]) -> list[_Group]:
    rows = [row for row in rows if row.advantage is not None and row.group is not None]
    return [_numbers_of(members) for members in _split(rows, (row.group for row in rows)) if len(members) > 1]


def _varying(groups: list[_Group], names: list[str]) -> list[str]:
    return [name for name in names if any(len(set(group.columns.get(name, ()))) > 1 for group in groups)]


def _fitting_weights(groups: list[_Group], names: list[str]) -> dict[str, float] | None:
    """Find weights that no group's advantages contradict. The largest is 1, and they have few digits."""
    if not 0 < len(names) <= _MOST_COLUMNS or not any(any(group.advantages) for group in groups):
        return None
    import numpy as np  # Slow to load, and every ingest runs the checks

    errors, along, sizes = _normal_equations(groups, names)
    exact = np.linalg.solve(errors + np.diag(_RIDGE * sizes + _TINY), along).tolist()
    largest = max(map(abs, exact))
    for digits in (2, 3, 5) if 0 < largest < math.inf else ():
        weights = {name: round(weight / largest, digits) + 0.0 for name, weight in zip(names, exact, strict=True)}
        if not any(are_contradicted(_scores(group, weights), group.advantages) for group in groups):
            return weights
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


def _normal_equations(groups: list[_Group], names: list[str]) -> tuple[Any, Any, Any]:
    """Return the matrix of squared errors, how far each column goes with the advantages, and each column's size.

    Each group has its own scale, so the error is the part of its scores that its advantages don't explain.
    """
    import numpy as np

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
    return across, along, sizes


def as_formula(weights: dict[str, float]) -> str:
    terms = []
    for name, weight in weights.items():
        key = name if name.replace("/", "_").isidentifier() else f'"{name}"'
        if weight:
            terms.append(("-" if weight < 0 else "+") + (key if abs(weight) == 1 else f"{abs(weight):g}*{key}"))
    return "".join(terms).removeprefix("+")
