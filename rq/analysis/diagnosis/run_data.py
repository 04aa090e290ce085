"""One run and split with its rollouts loaded, and the measurements that the detectors of `why` share."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rq.analysis.correctness import correctness_field
from rq.analysis.diagnosis.change_summary import ChangeSummary
from rq.analysis.diagnosis.run_summaries import RunSummaries
from rq.analysis.field_survey import survey
from rq.analysis.frame import Frame
from rq.analysis.frame_loading import load_frame
from rq.analysis.inference.arrays import Floats, Integers, Mask, correlation, spread
from rq.analysis.inference.changes import StepMeans
from rq.analysis.inference.shifts import Shift, StepSpan, find_shifts
from rq.core.chart import Chart, Line
from rq.core.report import Kind
from rq.core.stats import Moments
from rq.core.wording import step_range
from rq.query import columns
from rq.query.fields.field import Field
from rq.query.fields.sql_tokens import spelled_name
from rq.query.selection import Selection
from rq.query.steps import Series, Step

TRUNCATED = "(truncated)"  # Its name among the numbers of the frame, which no field has
LEAST_Z = 5
_LEAST_ROLLOUTS, _LEFT_AT_MOST = 20, 0.4
_POINTS, _GROUPS_IN_A_POINT = 80, 8
Values = Floats | Mask


class Verdicts(NamedTuple):
    """What a run's correctness field says of each rollout."""

    name: str
    right: Mask
    wrong: Mask

    def condition(self, is_right: bool) -> str:
        return f"{spelled_name(self.name)} = {int(is_right)}"


class RunData(RunSummaries):
    """One run and split with its rollouts loaded, in the order of their steps.

    A step is known by its place among the steps that have a number, and `numbers` gives the number of each place.
    """

    def __init__(
        self, selection: Selection, all_steps: dict[Series, list[Step]], report_progress: Callable[[str, float], None]
    ) -> None:
        super().__init__(selection, selection.occupied_steps[0].series, selection.occupied_steps, all_steps)
        self.report_progress = report_progress  # Takes what is being done, and the share of this run that is done
        self.validation: RunData | None = None  # For a training split, the run's other split
        report_progress("loading", 0)
        correct = correctness_field(selection, self.series)
        self.frame = frame = _load(selection, correct)
        self.verdicts = None
        if correct and (values := frame.numbers.get(correct.name)) is not None:
            self.verdicts = Verdicts(correct.name, values == 1, values == 0)
        numbered = self.numbered_steps
        self.numbers = [step.number or 0 for step in numbered]
        places = np.full(max(step.ref for step in selection.occupied_steps) + 1, len(numbered))
        places[[step.ref for step in numbered]] = np.arange(len(numbered))
        self.places: Integers = places[frame.steps]
        self._starts = np.searchsorted(self.places, np.arange(len(numbered) + 1))
        self.everyone: Mask = np.ones(len(frame), bool)

    def steps_in(self, span: StepSpan) -> str:
        return step_range(self.numbers[span.first], self.numbers[span.last])

    def during(self, span: StepSpan) -> Mask:
        return (self.places >= span.first) & (self.places <= span.last)

    @cached_property
    def traits(self) -> list[str]:
        """The names of the fields with few values that describe the prompt, as a data source does."""
        numbers = self.frame.numbers
        return [
            slices.name
            for slices in self.frame.slices
            if self.frame.is_trait(slices)
            and not (slices.name in numbers and self._is_setting_or_outcome(numbers[slices.name]))
        ]

    def _is_setting_or_outcome(self, values: Floats) -> bool:
        """Whether a number depends only on the step, or goes with the score.

        Either can look like a trait, and is none.
        """
        by_step = np.zeros(len(self.numbers) + 1)
        by_step[self.places] = values
        return np.array_equal(by_step[self.places], values) or abs(correlation(values, self.frame.scores)) > 0.9

    @cached_property
    def score_spread(self) -> float:
        return spread(self.frame.scores)

    def mean(self, values: Values, span: StepSpan, among: Mask | None = None) -> float | None:
        rows = self._rows(span)
        chosen = values[rows].astype(float) if among is None else values[rows][among[rows]].astype(float)
        chosen = chosen[~np.isnan(chosen)]
        return float(chosen.mean()) if len(chosen) else None

    def can_measure(self, among: Mask, shift: Shift) -> bool:
        """Whether enough of these rollouts are on each side of the shift."""
        return all(
            np.count_nonzero(among[self._rows(span)]) >= _LEAST_ROLLOUTS for span in (shift.earlier, shift.later)
        )

    def is_gone_among(self, some: Mask, values: Values, shift: Shift, of_all: Mask | None = None) -> bool:
        """Whether most of a shift that `of_all` shows is missing among `some` of those rollouts."""
        whole, left = self.change(values, shift, of_all), self.change(values, shift, some)
        return left / whole < _LEFT_AT_MOST if whole and left is not None else False

    def change(self, values: Values, shift: Shift, among: Mask | None = None) -> float | None:
        before, after = self.mean(values, shift.earlier, among), self.mean(values, shift.later, among)
        return None if before is None or after is None else after - before

    def curve(self, values: Values, among: Mask | None = None) -> StepMeans:
        """The curve of some values over the steps, in which each group's mean is one observation."""
        units, numbers = self.frame.units, values.astype(float)
        is_used = ~np.isnan(numbers) if among is None else among & ~np.isnan(numbers)
        if not is_used.all():
            units, numbers = units[is_used], numbers[is_used]
        length = len(self._unit_places)
        counts, totals = np.bincount(units, None, length), np.bincount(units, numbers, length)
        is_seen = (counts > 0) & (self._unit_places < len(self.numbers))
        steps = np.arange(len(self.numbers), dtype=float)
        return StepMeans.of(steps, self._unit_places[is_seen], totals[is_seen] / counts[is_seen])

    def shifts(self, values: Values, among: Mask | None = None, least_z: float = LEAST_Z) -> list[Shift]:
        """The clear shifts of some values away from a constant level."""
        return [shift for shift in find_shifts(self.curve(values, among), may_slope=False) if abs(shift.z) >= least_z]

    def summarise(self, values: Values, shift: Shift, among: Mask | None = None) -> ChangeSummary:
        """The figures of a shift, as means over rollouts, which is how the command for its evidence shows them."""
        before, after = (self.mean(values, span, among) or 0.0 for span in (shift.earlier, shift.later))
        afterwards = self.mean(values, shift.afterwards, among) if shift.afterwards else None
        is_gradual = shift.later.first > shift.onset
        last = self.numbers[shift.later.last]
        return ChangeSummary(self.numbers[shift.onset], last, before, after, afterwards, is_gradual)

    def example(self, values: Values, shift: Shift, among: Mask | None = None) -> int:
        """The place of a rollout that shows a shift. For something that fades, it is one from before the shift."""
        has_faded = values.dtype == bool and shift.size < 0
        chosen = self.during(shift.earlier if has_faded else shift.later) & (self.everyone if among is None else among)
        return self.frame.typical_place(values.astype(float), chosen, rose=has_faded or shift.size > 0)

    def gaps(self, holds: Mask, among: Mask, units: Integers | None = None) -> tuple[Floats, Integers]:
        """The gaps of an uplift, each with the place of one rollout of its group. `units` can divide groups further."""
        places = np.flatnonzero(among & ~np.isnan(self.frame.scores))
        own = (self.frame.units if units is None else units)[places]
        cells, length = 2 * own + holds[places], 2 * (int(own.max(initial=0)) + 1)
        counts = np.bincount(cells, None, length).reshape(-1, 2)
        totals = np.bincount(cells, self.frame.scores[places], length).reshape(-1, 2)
        members = np.zeros(len(counts), np.int64)
        members[own] = places
        is_mixed = (counts[:, 0] > 0) & (counts[:, 1] > 0)
        return np.diff(totals[is_mixed] / counts[is_mixed]).ravel(), members[is_mixed]

    def uplift(self, holds: Mask, among: Mask) -> Moments:
        """The moments of the gaps, whose mean is the uplift that `trend` gives."""
        return Moments.of(self.gaps(holds, among)[0].tolist())

    def line(self, name: str, values: Values, among: Mask | None = None) -> Line:
        """The line of some values for a chart, in bins if the steps are many or small."""
        numbers = values.astype(float)
        is_used = ~np.isnan(numbers) & (self.places < len(self.numbers)) & (self.everyone if among is None else among)
        groups = len(np.unique(self.frame.units[is_used]))
        points = min(_POINTS, max(_POINTS // 3, groups // _GROUPS_IN_A_POINT))
        width = math.ceil(len(self.numbers) / points) or 1
        bins = self.places[is_used] // width
        counts, totals = np.bincount(bins), np.bincount(bins, numbers[is_used])
        middles = [self.numbers[min(at * width + (width - 1) // 2, len(self.numbers) - 1)] for at in range(len(counts))]
        return Line.through(name, ((middles[at], float(totals[at] / counts[at])) for at in np.flatnonzero(counts)))

    def chart(self, title: str, lines: list[Line], shift: Shift | None, is_share: bool) -> Chart:
        return Chart(title, lines, is_share, [self.numbers[shift.onset]] if shift else [])

    def _rows(self, span: StepSpan) -> slice:
        return slice(self._starts[span.first], self._starts[span.last + 1])

    @cached_property
    def _unit_places(self) -> Integers:
        places = np.zeros(int(self.frame.units.max()) + 1, np.int64)
        places[self.frame.units] = self.places
        return places


def _load(selection: Selection, correct: Field | None) -> Frame:
    fields = survey([selection])
    if correct and correct.name in fields.left_out:
        fields.numbers.append(correct)
    fields.numbers.append(Field(TRUNCATED, Kind.INTEGER, columns.TRUNCATED))
    return load_frame([selection], fields._replace(unsliced=fields.unsliced | {TRUNCATED}))
