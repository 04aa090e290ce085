"""A report with a row per step, which can be made again with its steps in bins."""

from collections.abc import Callable, Sequence
from itertools import count, groupby
from typing import Generic, Protocol, TypeVar

from rq.core.errors import QueryError
from rq.core.report import RUN_AND_SPLIT, Kind, Kinds, Report, Row
from rq.query.steps import Series, Step

Part = TypeVar("Part")


def check_bin(width: int | None) -> None:
    if width is not None and width < 1:
        raise QueryError("--bin takes a number of steps, 1 or more")


class Binnable(Protocol):
    """A StepReport, whatever its parts."""

    def width_for(self, most_rows: int) -> int: ...

    def in_bins(self, width: int) -> Report: ...


class StepReport(Report, Generic[Part]):
    """`describe` makes one row's statistics from the parts of one or more steps."""

    def __init__(
        self,
        statistics: Kinds,
        parts: Sequence[tuple[Step, Part]],
        describe: Callable[[list[Part]], Row],
        width: int | None,
    ) -> None:
        self._statistics, self._parts, self._describe, self._width = statistics, parts, describe, width or 1
        self._firsts = {step.series: step.number or 0 for step, _ in reversed(parts)}
        rows = self.in_bins(self._width)
        super().__init__(rows.kinds)
        self.extend(rows)

    def in_bins(self, width: int) -> Report:
        """Every step, whatever a limit has left of this report."""
        steps = {"step": Kind.STEP, "last_step": Kind.STEP} if width > 1 else {"step": Kind.STEP}
        report = Report({**RUN_AND_SPLIT, **steps, **self._statistics})
        for (series, _), in_bin in groupby(self._parts, lambda pair: self._bin_of(pair[0], width)):
            members, parts = zip(*in_bin, strict=True)
            row = series._asdict() | {"step": members[0].number, "last_step": members[-1].number}
            row |= self._describe(list(parts))
            report.append({column: row[column] for column in report.kinds})
        return report

    def width_for(self, most_rows: int) -> int:
        """Of the narrowest round bins that give no more rows than this, or one row per run and split."""
        widest = max((abs(step.number or 0) for step, _ in self._parts), default=0)
        for width in (base * 10**power for power in count() for base in (1, 2, 5)):
            if width > 2 * widest or len({self._bin_of(step, width) for step, _ in self._parts}) <= most_rows:
                break
        return max(width, self._width)

    def _bin_of(self, step: Step, width: int) -> tuple[Series, int | None]:
        """Counted from the first step, so that a run from step 1 has the bins 1..10, 11..20."""
        series = step.series
        return series, None if step.number is None else (step.number - self._firsts[series]) // width
