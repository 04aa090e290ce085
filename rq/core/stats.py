"""Statistics that can be merged, so that steps add up to bins and runs without going back to the rows."""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from operator import mul
from typing import NamedTuple


class Moments(NamedTuple):
    """The count, mean, spread and range of some numbers."""

    n: int = 0
    centre: float = 0.0
    squares: float = 0.0  # Summed squared distances from the centre
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, values: Sequence[float]) -> "Moments":
        if not values:
            return cls()
        n, low, high = len(values), min(values), max(values)
        if low == high:
            return cls(n, low, 0.0, low, high)
        centre = math.fsum(values) / n
        distances = [value - centre for value in values]
        return cls(n, centre, sum(map(mul, distances, distances)), low, high)

    def merge(self, other: "Moments") -> "Moments":
        """Combine two sets of numbers, by Chan, Golub and LeVeque's update."""
        if self.low is None or self.high is None:
            return other
        if other.low is None or other.high is None:
            return self
        n, gap = self.n + other.n, other.centre - self.centre
        squares = self.squares + other.squares + gap * gap * self.n * other.n / n
        centre = self.centre + gap * (other.n / n)
        return Moments(n, centre, squares, min(self.low, other.low), max(self.high, other.high))

    @property
    def mean(self) -> float | None:
        return self.centre if self.n else None

    @property
    def largest(self) -> float:
        """The largest absolute value."""
        return max(abs(self.low or 0.0), abs(self.high or 0.0))

    @property
    def std(self) -> float | None:
        return math.sqrt(self.squares / (self.n - 1)) if self.n > 1 else None

    @property
    def standard_error(self) -> float | None:
        return None if self.std is None else self.std / math.sqrt(self.n)


class Comoments(NamedTuple):
    """The moments of pairs of numbers, from which their correlation follows."""

    x: Moments = Moments()
    y: Moments = Moments()
    products: float = 0.0

    @classmethod
    def of(cls, xs: Sequence[float], ys: Sequence[float]) -> "Comoments":
        x, y = Moments.of(xs), Moments.of(ys)
        x_centre, y_centre = x.centre, y.centre
        return cls(x, y, sum([(a - x_centre) * (b - y_centre) for a, b in zip(xs, ys, strict=True)]))

    def merge(self, other: "Comoments") -> "Comoments":
        if not (self.x.n and other.x.n):
            return self if self.x.n else other
        weight = self.x.n * other.x.n / (self.x.n + other.x.n)
        shift = (other.x.centre - self.x.centre) * (other.y.centre - self.y.centre) * weight
        return Comoments(self.x.merge(other.x), self.y.merge(other.y), self.products + other.products + shift)

    @property
    def correlation(self) -> float | None:
        spread = math.sqrt(self.x.squares) * math.sqrt(self.y.squares)
        return max(-1.0, min(1.0, self.products / spread)) if spread else None


def quantiles(counts: Mapping[int, int], *shares: float) -> list[float | None]:
    """The quantiles of a histogram, which maps each value to how often it occurs."""
    values = sorted(counts)
    ends = list(accumulate(map(counts.__getitem__, values)))
    return quantiles_of_sorted(ends[-1] if ends else 0, lambda place: values[bisect_right(ends, place)], *shares)


def quantiles_of_sorted(count: int, value_at: Callable[[int], int], *shares: float) -> list[float | None]:
    """The quantiles of sorted values, interpolated between neighbours as numpy does."""
    if not count:
        return [None] * len(shares)
    found: list[float | None] = []
    for share in shares:
        rank = share * (count - 1)
        below, above = value_at(math.floor(rank)), value_at(math.ceil(rank))
        found.append(round(below + (above - below) * (rank % 1), 6))
    return found


def pass_at(k: int, tries: int, right: int) -> float:
    """The chance that k of the tries, drawn without replacement, hold a right one."""
    return 1 - math.comb(tries - right, k) / math.comb(tries, k)


def pass_all(k: int, tries: int, right: int) -> float:
    """The chance that k of the tries, drawn without replacement, are all right."""
    return math.comb(right, k) / math.comb(tries, k)
