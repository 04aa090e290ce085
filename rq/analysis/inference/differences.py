"""The one test of a difference: between two sides' means, with the prompt as the unit of evidence."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from rq.analysis.inference.arrays import Floats, Integers, Mask

FALSE_ALARMS = 0.01  # For each kind of finding, however many of that kind are tried
LEAST_PAIRS = 5  # Fewer prompts say too little about a difference to lead with it
_ROUNDING = 1e-12


def threshold(tries: int) -> float:
    """The size of z that is beyond chance, by Bonferroni's bound."""
    return -NormalDist().inv_cdf(FALSE_ALARMS / 2 / max(tries, 1))


class Difference(NamedTuple):
    """The means of sides A and B, with the error and z of their difference, and that difference on the same prompts."""

    a: float | None = None
    b: float | None = None
    se: float | None = None
    z: float = 0.0
    paired: int = 0
    paired_difference: float | None = None
    paired_se: float | None = None

    @property
    def size(self) -> float | None:
        return None if self.a is None or self.b is None else self.b - self.a

    @property
    def is_clear(self) -> bool:
        return abs(self.z) >= threshold(1)

    @property
    def is_paired(self) -> bool:
        return self.paired >= LEAST_PAIRS

    @property
    def is_clear_when_paired(self) -> bool:
        """Whether the difference on the same prompts is beyond chance, by a close approximation to Student's t."""
        z = threshold(1)
        t = z + (z**3 + z) / (4 * max(self.paired - 2, 1))
        least = max(t * (self.paired_se or 0), _ROUNDING * abs(self.a or 0))
        return self.is_paired and abs(self.paired_difference or 0) > least


class Sides:
    """Each rollout's side and cluster. The clusters numbered below `prompts` are prompts, and can be paired."""

    def __init__(self, is_b: Mask, clusters: Integers, prompts: int) -> None:
        self.is_b, self.clusters, self.prompts = is_b, clusters, prompts
        self._cells, self._length = 2 * clusters + is_b, 2 * (int(clusters.max(initial=0)) + 1)
        self.counts = self._table(self._cells, None)

    def where(self, chosen: Mask) -> "Sides":
        return Sides(self.is_b[chosen], self.clusters[chosen], self.prompts)

    def totals(self, values: Floats) -> Floats:
        """Sum values in a table like `counts`, with a row for each cluster and a column for each side."""
        return self._table(self._cells, values)

    def difference(self, values: Floats) -> Difference:
        """The difference between the sides' means. Rollouts without a value are left out."""
        has_value = ~np.isnan(values)
        if not has_value.all():
            return self.where(has_value).difference(values[has_value])
        return self._difference(self.totals(values), float(values.var()) if len(values) else 0.0)

    def difference_in_share(self, holds: Mask) -> Difference:
        share = np.count_nonzero(holds) / len(holds)
        return self._difference(self._table(self._cells[holds], None), share * (1 - share))

    def _table(self, cells: Integers, values: Floats | None) -> Floats:
        return np.bincount(cells, values, self._length).astype(float).reshape(-1, 2)

    def _difference(self, totals: Floats, spread: float) -> Difference:
        counts = self.counts
        sizes = counts.sum(axis=0)
        a, b = (float(total / size) if size else None for total, size in zip(totals.sum(axis=0), sizes, strict=True))
        if a is None or b is None:
            return Difference(a, b)
        sandwich = _sandwich(counts, totals, a, b)
        rounding = (_ROUNDING * max(abs(a), abs(b))) ** 2
        variance = max(sandwich or 0.0, _if_nothing_differed(spread, counts, totals), rounding)
        pairs = (counts > 0).all(axis=1) & (np.arange(len(counts)) < self.prompts)
        gaps = np.diff(totals[pairs] / counts[pairs], axis=1).ravel()
        return Difference(
            a,
            b,
            None if sandwich is None else math.sqrt(sandwich),
            (b - a) / math.sqrt(variance) if variance else 0.0,
            len(gaps),
            float(gaps.mean()) if len(gaps) else None,
            float(gaps.std(ddof=1)) / math.sqrt(len(gaps)) if len(gaps) > 1 else None,
        )


def _sandwich(counts: Floats, totals: Floats, a: float, b: float) -> float | None:
    """The cluster-robust variance of b - a. A side of one cluster shows nothing of how clusters vary."""
    if (counts > 0).sum(axis=0).min() < 2:
        return None
    influences = np.diff((totals - counts * [a, b]) / counts.sum(axis=0), axis=1).ravel()
    clusters = int(counts.any(axis=1).sum())
    return float(influences @ influences) * clusters / (clusters - 1)


def _if_nothing_differed(spread: float, counts: Floats, totals: Floats) -> float:
    """The variance of b - a if each value were its prompt's level plus noise, both estimated from the two sides as one.

    The sandwich alone is too sure of a side in which something rare happens not to occur. `spread` is the variance
    of all the values.
    """
    is_used = counts.any(axis=1)
    counts, sizes, rollouts = counts[is_used], counts[is_used].sum(axis=1), float(counts.sum())
    distances = totals[is_used].sum(axis=1) / sizes - totals.sum() / rollouts
    between, whole = float(sizes @ distances**2), spread * rollouts
    repeats = rollouts - len(sizes)
    noise = max(whole - between, 0.0) / repeats if repeats else 0.0
    degrees = rollouts - float(sizes @ sizes) / rollouts
    levels = max(between - (len(sizes) - 1) * noise, 0.0) / degrees if degrees > 0 else 0.0
    shares = counts / counts.sum(axis=0)
    imbalance = shares[:, 1] - shares[:, 0]
    return levels * float(imbalance @ imbalance) + noise * float((1 / counts.sum(axis=0)).sum())
