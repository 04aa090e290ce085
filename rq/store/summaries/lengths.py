"""The histogram of a step's output lengths. Its quantiles are stored with it; the rest is read only to merge steps."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import orjson

from rq.core.stats import quantiles, quantiles_of_sorted
from rq.store.connection import Connection
from rq.store.episodes import IS_ROLLOUT


class Lengths(NamedTuple):
    median: float | None
    p95: float | None
    empty: int | None
    histogram: str  # JSON: the lengths, and how many outputs have each

    @classmethod
    def of(cls, counts: dict[int, int]) -> "Lengths":
        median, p95 = quantiles(counts, 0.5, 0.95)
        lengths = sorted(counts)
        histogram = orjson.dumps([lengths, [counts[length] for length in lengths]]).decode()
        return cls(median, p95, counts.get(0, 0) if counts else None, histogram)

    @classmethod
    def of_all(cls, lengths: list[int]) -> "Lengths":
        """Summarise a list of lengths by sorting it, which is quicker than counting where few are equal."""
        lengths.sort()
        median, p95 = quantiles_of_sorted(len(lengths), lengths.__getitem__, 0.5, 0.95)
        histogram = orjson.dumps([lengths, [1] * len(lengths)]).decode()
        return cls(median, p95, bisect_right(lengths, 0) if lengths else None, histogram)

    @classmethod
    def merged(cls, parts: Iterable["Lengths"]) -> "Lengths":
        counts: dict[int, int] = {}
        for part in parts:
            for length, count in zip(*orjson.loads(part.histogram), strict=True):
                counts[length] = counts.get(length, 0) + count
        return cls.of(counts)


def measure_lengths(db: Connection, step: int) -> Lengths:
    rows = db.execute(
        f"SELECT e.chars FROM entries AS e WHERE e.step = ? AND e.chars IS NOT NULL AND {IS_ROLLOUT}", [step]
    )
    return Lengths.of(Counter(chain.from_iterable(rows)))
