"""A report with a row per step, which can be made again with its steps in bins."""

from collections.abc import Callable, Sequence
from itertools import count, groupby
from typing import Generic, TypeVar

from rq.core.errors import QueryError
from rq.core.report import Report, Row
from rq.query.steps import Step

Part = TypeVar("Part")


class StepReport(Report, Generic[Part]):
    """`describe` makes one row's statistics from the parts of one or more steps."""

    def __init__(
        self,
        columns: list[str],
        parts: Sequence[tuple[Step, Part]],
        describe: Callable[[list[Part]], Row],
        width: int | None = None,
    ) -> None:
        if width is not None and width < 1:
            raise QueryError("--bin takes a number of steps, 1 or more")
        is_binned = (width or 1) > 1
        super().__init__(["run", "split", "step", *["last_step"] * is_binned, *columns])
        self.parts, self.width = parts, width or 1
        self._statistics, self._describe = columns, describe
        self._firsts = {step[1:3]: step.number or 0 for step, _ in reversed(parts)}
        for (run, split, _), in_bin in groupby(parts, lambda part: self._bin_of(part[0], self.width)):
            steps, values = zip(*in_bin, strict=True)
            place = {"run": run, "split": split, "step": steps[0].number, "last_step": steps[-1].number}
            row = place | describe(list(values))
            self.append({column: row[column] for column in self.columns})

    def fitted(self, most_rows: int) -> "StepReport[Part]":
        """The same in the narrowest round bins that give no more rows than this, or one row per run and split."""
        widest = max((abs(step.number or 0) for step, _ in self.parts), default=0)
        for width in (base * 10**power for power in count() for base in (1, 2, 5)):
            if width > 2 * widest or len({self._bin_of(step, width) for step, _ in self.parts}) <= most_rows:
                break
        if width <= self.width:
            return self
        report = StepReport(self._statistics, self.parts, self._describe, width)
        report.notes = self.notes
        return report

    def _bin_of(self, step: Step, width: int) -> tuple[str, str, int | None]:
        """Counted from the first step, so that a run from step 1 has the bins 1..10, 11..20."""
        return step.run, step.split, None if step.number is None else (step.number - self._firsts[step[1:3]]) // width
