"""A report with a row per step, which can be made again with its steps in bins."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count, groupby
from typing import Generic, NamedTuple, Protocol, TypeVar

from rq.core.errors import QueryError
from rq.core.report import RUN_AND_SPLIT, Kind, Kinds, Report, Row
from rq.query.selection import Selection
from rq.query.slicing import Key, Slicing
from rq.query.steps import Series, Step

Part = TypeVar("Part")
_IN_EVERY_ROW = ("run", "split", "step")


def check_bin(width: int | None) -> None:
    if width is not None and width < 1:
        raise QueryError("--bin takes a number of steps, 1 or more")


def slicing_for(selection: Selection, by: str | None, statistics: Kinds) -> Slicing | None:
    return None if not by or by in _IN_EVERY_ROW else Slicing.by(selection, by, [*statistics, "last_step"])


class Curve(NamedTuple):
    """A run and split, or one slice of it."""

    series: Series
    slicing: Slicing | None = None
    key: Key = None

    @property
    def cells(self) -> Row:
        sliced = dict(zip(self.slicing.kinds, self.slicing.values(self.key), strict=True)) if self.slicing else {}
        return self.series._asdict() | sliced

    @property
    def words(self) -> tuple[str, ...]:
        return (*self.series, self.slicing.label(self.key)) if self.slicing else tuple(self.series)


def curve_kinds(slicing: Slicing | None) -> Kinds:
    return {**RUN_AND_SPLIT, **(slicing.kinds if slicing else {})}


def as_curves(
    slicing: Slicing | None, points: Iterable[tuple[Step, Key, Part]]
) -> dict[Curve, list[tuple[Step, Part]]]:
    """Sort each step's data by run, split, slice and step, and group it into curves."""
    listed = list(points)
    places = {key: place for place, key in enumerate(slicing.in_order(key for _, key, _ in listed))} if slicing else {}
    listed.sort(key=lambda point: (point[0].series, places.get(point[1]), point[0].order))
    return {
        Curve(series, slicing, key): [(step, part) for step, _, part in own]
        for (series, key), own in groupby(listed, lambda point: (point[0].series, point[1]))
    }


class Binnable(Protocol):
    """What a screen needs of a StepReport to fit it in, whatever that keeps for each step."""

    def widths_for(self, most_rows: int) -> dict[Series, int]: ...

    def in_bins(self, widths: dict[Series, int]) -> Report: ...


class StepReport(Report, Generic[Part]):
    """Keeps some data, a part, for each step.

    `describe` makes a row's statistics from the parts of one or more steps.
    """

    def __init__(
        self,
        statistics: Kinds,
        slicing: Slicing | None,
        curves: dict[Curve, list[tuple[Step, Part]]],
        describe: Callable[[list[Part]], Row],
        width: int | None,
    ) -> None:
        self.curves, self._slicing = curves, slicing
        self._statistics, self.describe, self._width = statistics, describe, width or 1
        rows = self.in_bins({})
        super().__init__(rows.kinds)
        self.extend(rows)

    def in_bins(self, widths: dict[Series, int]) -> Report:
        """Make the report again with these widths of bins. It has every step, whatever a limit has left of this one."""
        is_binned = max([self._width, *widths.values()]) > 1
        steps = {"step": Kind.STEP, "last_step": Kind.STEP} if is_binned else {"step": Kind.STEP}
        report = Report({**curve_kinds(self._slicing), **steps, **self._statistics})
        for curve in self.curves:
            rows = self.rows_of(curve, widths.get(curve.series, 1))
            report.extend({column: row[column] for column in report.kinds} for row in rows)
        return report

    def rows_of(self, curve: Curve, width: int = 1) -> Iterator[Row]:
        cells = curve.cells
        for _, in_bin in self._binned(curve, max(width, self._width)):
            steps, parts = zip(*in_bin, strict=True)
            yield cells | {"step": steps[0].number, "last_step": steps[-1].number} | self.describe(list(parts))

    def widths_for(self, most_rows: int) -> dict[Series, int]:
        """Choose widths that give at most so many rows.

        What a short run or split doesn't need goes to the longer ones.
        """
        of_series = [list(own) for _, own in groupby(self.curves, lambda curve: curve.series)]
        of_series.sort(key=lambda curves: self._count_rows(curves, 1))
        widths = {}
        for done, curves in enumerate(of_series):
            width = widths[curves[0].series] = self.width_for(curves, most_rows // (len(of_series) - done))
            most_rows -= self._count_rows(curves, width)
        return widths

    def width_for(self, curves: list[Curve], most_rows: int) -> int:
        """The narrowest round width of bins that gives no more rows than this, or else one row for each curve."""
        widest = max(abs(step.number or 0) for curve in curves for step, _ in self.curves[curve])
        fewest = self._count_rows(curves, 2 * widest + 1)
        widths = (base * 10**power for power in count() for base in (1, 2, 5))
        return max(self._width, next(w for w in widths if self._count_rows(curves, w) <= max(most_rows, fewest)))

    def _count_rows(self, curves: list[Curve], width: int) -> int:
        return sum(1 for curve in curves for _ in self._binned(curve, width))

    def _binned(self, curve: Curve, width: int) -> Iterator[tuple[int | None, Iterator[tuple[Step, Part]]]]:
        """Group a curve's steps into bins, counted from its first step.

        So a run from step 1 has 1..10, 11..20 and so on.
        """
        parts = self.curves[curve]
        first = parts[0][0].number or 0
        return groupby(parts, lambda pair: None if pair[0].number is None else (pair[0].number - first) // width)
