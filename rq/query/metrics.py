"""The trainer's metrics of the runs and steps that a filter selects."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING

from rq.core.metric_names import names_by_meaning
from rq.store.connection import Connection
from rq.store.metrics import MetricSeries, logs_of, names_in, runs_with_metrics, series_in

if TYPE_CHECKING:
    from rq.query.selection import Selection


class RunMetrics:
    """One run's metrics. With a selection, only at the steps that its filter leaves."""

    def __init__(self, db: Connection, run: str, selection: "Selection | None" = None) -> None:
        self.db, self.run, self._selection = db, run, selection
        self._logs = logs_of(db, run)
        self.names = names_in(db, self._logs)
        self.by_meaning = names_by_meaning(self.names)

    def name_for(self, typed: str) -> str | None:
        """The metric with this name, or else with this meaning."""
        return typed if typed in self.names else self.by_meaning.get(typed)

    def matching(self, glob: str) -> list[str]:
        return [name for name in self.names if fnmatchcase(name, glob)]

    def series(self, name: str) -> MetricSeries:
        whole = series_in(self.db, self._logs, name)
        if self._selection is None or not (self._selection.filter.steps or self._occupied is not None):
            return whole
        choices, occupied = self._selection.filter.steps, self._occupied
        return {
            step: value
            for step, value in whole.items()
            if (occupied is None or step in occupied) and all(own.holds(step, self._last_step) for own in choices)
        }

    @cached_property
    def steps(self) -> list[int]:
        """The selected steps at which a metric with a meaning was logged, or without those any metric."""
        return sorted({step for name in self.by_meaning.values() or self.names for step in self.series(name)})

    @cached_property
    def _occupied(self) -> set[int | None] | None:
        """Under a filter on rollouts, the steps that have one that passes it."""
        if (selection := self._selection) is None:
            return None
        if selection.filter.takes_whole_steps and "train" in (selection.filter.splits or ["train"]):
            return None
        return {step.number for step in selection.occupied_steps if step.run == self.run}

    @cached_property
    def _last_step(self) -> int | None:
        names = self.by_meaning.values() or self.names
        return max((step for name in names for step in series_in(self.db, self._logs, name)), default=None)


def selected_metrics(selection: "Selection") -> Iterator[RunMetrics]:
    runs = [run for run in runs_with_metrics(selection.db) if run in selection.rows.runs]
    return (RunMetrics(selection.db, run, selection) for run in runs)
