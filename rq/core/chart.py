"""What a line chart over steps shows, for a terminal or a page to draw."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rq.core.values import LARGEST_NUMBER

MOST_LINES = 6


class Line(NamedTuple):
    name: str
    points: list[tuple[int, float]]

    @classmethod
    def through(cls, name: str, points: Iterable[tuple[int | None, float | None]]) -> "Line":
        """Make a line through these points, leaving out any that has no step or no finite value."""
        return cls(name, [(x, y) for x, y in points if x is not None and y is not None and abs(y) <= LARGEST_NUMBER])


class Chart(NamedTuple):
    title: str
    lines: list[Line]
    is_share: bool = False
    marked: Sequence[int] = ()  # Steps

    @property
    def is_drawable(self) -> bool:
        return len({step for line in self.lines for step, _ in line.points}) > 1
