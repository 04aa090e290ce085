"""One run and split with its rollouts loaded, and the measurements that the detectors of `why` share."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from rq.analysis.correctness import correctness_field
from rq.analysis.diagnosis.change_summary import ChangeSummary, figure
from rq.analysis.diagnosis.run_summaries import RunSummaries
from rq.analysis.diagnosis.verdicts import PayLines, Verdicts, was_paid_elsewhere
from rq.analysis.field_survey import is_an_id, survey
from rq.analysis.frame import Frame
from rq.analysis.frame_loading import load_frame
from rq.analysis.inference.arrays import Floats, Integers, Mask, correlation, mean_of, spread
from rq.analysis.inference.changes import StepMeans
from rq.analysis.inference.shifts import Shift, StepSpan, find_shifts
from rq.analysis.phrases.in_prompts import PromptPhrases
from rq.analysis.phrases.numbers import Phrase
from rq.analysis.phrases.sample import Sample, read_sample
from rq.core.chart import Chart, Line
from rq.core.report import Kind
from rq.core.stats import Moments
from rq.core.wording import step_range
from rq.query import columns
from rq.query.fields.field import Field
from rq.query.fields.sql_tokens import spelled_name
from rq.query.filters.conditions import Where
from rq.query.filters.filter import Filter, TextTest
from rq.query.metrics import RunMetrics
from rq.query.selection import Selection
from rq.query.slicing import Slicing
from rq.query.steps import Series, Step, all_steps, by_series
from rq.store.answers import FINAL_ANSWER
from rq.store.sql import literal

# Names among the numbers of the frame, which no field has
TRUNCATED, HAS_ANSWER, ANSWER_MATCHES = _OWN_NUMBERS = "(truncated)", "(has an answer)", "(answer matches)"
LEAST_Z = 5
_LEAST_ROLLOUTS, _LEFT_AT_MOST = 20, 0.4
_POINTS, _GROUPS_IN_A_POINT = 80, 8
_WINDOWS, _SAMPLE_ROLLOUTS, _SAMPLE_BYTES = 8, 20_000, 20 << 20
_FEW_TEXTS, _FEW_BYTES = 2000, 4 << 20
Values = Floats | Mask


class WhyRequest(NamedTuple):
    correct: str | None = None
    by: str | None = None


class Slice(NamedTuple):
    """Some of the prompts: those with one value of a field, or those with a phrase."""

    label: str
    inside: Mask
    condition: str
    field: str | None = None


class RunData(RunSummaries):
    """One run and split with its rollouts loaded, in the order of their steps.

    A step is known by its place among the steps that have a number, and `numbers` gives the number of each place.
    """

    def __init__(
        self,
        selection: Selection,
        all_steps: dict[Series, list[Step]],
        request: WhyRequest,
        report_progress: Callable[[str, float], None],
    ) -> None:
        super().__init__(selection, selection.occupied_steps[0].series, selection.occupied_steps, all_steps)
        self.request, self.scope = request, selection.filter.scope
        self.report_progress = report_progress  # Takes what is being done, and the share of this run that is done
        self.validation: RunData | None = None  # For a training split, the run's other split
        report_progress("loading", 0)
        self._correct = correctness_field(selection, self.series)
        self._by = Slicing.by(selection, request.by) if request.by else None
        self.frame = frame = _load(selection, self._correct, self._by)
        self.own_numbers = {name: frame.numbers.pop(name) for name in _OWN_NUMBERS if name in frame.numbers}
        numbered = self.numbered_steps
        self.numbers = [step.number or 0 for step in numbered]
        places = np.full(max(step.ref for step in selection.occupied_steps) + 1, len(numbered))
        places[[step.ref for step in numbered]] = np.arange(len(numbered))
        self.places: Integers = places[frame.steps]
        self._starts = np.searchsorted(self.places, np.arange(len(numbered) + 1))
        self.everyone: Mask = np.ones(len(frame), bool)

    def where(self, condition: str) -> Mask:
        """The rollouts for which a condition of --where holds. A finding that is made from it has its number."""
        return self.passing(self._whole_steps.with_condition(Where(condition, "--where")))

    def having(self, phrase: Phrase, scope: str) -> Mask:
        test = TextTest(phrase.regex or phrase.name, is_regex=bool(phrase.regex), is_wanted=True)
        return self.passing(self._whole_steps._replace(texts=(test,), scope=scope, ignore_case=False))

    def above_group_median(self, name: str) -> Mask:
        """The rollouts for which `NAME > group_median(NAME)` holds."""
        if not self.selection.filter.takes_whole_steps or self.selection.has_episodes:  # The frame lacks some rows
            return self.where(above_the_median(name))
        values = self.frame.numbers[name]
        places = np.flatnonzero(~np.isnan(values) & (self.frame.groups > 0))
        places = places[np.lexsort((values[places], self.frame.units[places]))]
        _, starts, sizes = np.unique(self.frame.units[places], return_index=True, return_counts=True)
        medians = (values[places[starts + (sizes - 1) // 2]] + values[places[starts + sizes // 2]]) / 2
        is_above = ~self.everyone
        is_above[places] = values[places] > np.repeat(medians, sizes)
        return is_above

    def passing(self, chosen: Filter) -> Mask:
        rows = self.selection.refiltered(chosen).aggregate([], [columns.ENTRY])
        return np.isin(self.frame.refs, np.fromiter((ref for (ref,) in rows), np.int64))

    @property
    def _whole_steps(self) -> Filter:
        return self.selection.filter.for_whole_steps()

    def prompts_among(self, chosen: Mask) -> int:
        """How many prompts these rollouts have. That, and not their own number, is the amount of evidence."""
        return int(np.count_nonzero(np.bincount(self.frame.clusters[chosen])))

    @cached_property
    def metrics(self) -> RunMetrics | None:
        """The trainer's metrics, which go with the training split."""
        metrics = RunMetrics(self.db, self.series.run, self.selection)
        return metrics if metrics.names and self.series.split == "train" else None

    @cached_property
    def by_truth(self) -> Verdicts | None:
        """The verdicts of `answer_matches`."""
        values = self.own_numbers.get(ANSWER_MATCHES)
        return None if values is None else Verdicts.of_field("answer_matches", values, "the ground truth")

    @cached_property
    def by_field(self) -> Verdicts | None:
        """The verdicts of --correct, or else of the run's correctness field."""
        if typed := self.request.correct:
            is_right, is_wrong = f"({typed})", f"not ({typed})"
            return Verdicts(typed, self.where(is_right), self.where(is_wrong), is_right, is_wrong, typed)
        values = self._correct and self.frame.numbers.get(self._correct.name)
        return Verdicts.of_field(self._correct.name, values) if self._correct and values is not None else None

    @cached_property
    def witnesses(self) -> list[Verdicts]:
        """Whatever can tell a right answer from a wrong one, the most independent of the grader first."""
        if np.isnan(self.frame.scores).all():
            return []
        if self.request.correct and self.by_field:
            return [self.by_field]
        found, lines = [own for own in (self.by_truth, self.by_field) if own], PayLines.of(self.frame.scores)
        compared = (self.by_truth.right | self.by_truth.wrong).sum() if self.by_truth else 0
        has_groups = (self.frame.groups > 0).mean() > 0.9  # Or one input may stand for several tasks
        if self.own_numbers[HAS_ANSWER].sum() > 2 * compared and has_groups and lines.are_apart:
            was_paid = was_paid_elsewhere(lines, self.series.run if self.has_other_runs else None)
            basis = "the answer for which the same prompt was paid"
            found.append(Verdicts("score", self.where(was_paid), ~self.everyone, was_paid, "0", basis))
        return found

    @cached_property
    def windows(self) -> Integers:
        """For each rollout, which of a few stretches of steps it is in."""
        steps = len(self.numbers)
        return np.minimum(self.places, steps - 1) * min(_WINDOWS, steps) // steps if steps else self.places

    @cached_property
    def sample(self) -> Sample:
        """Rollouts from each stretch of steps, with their phrases."""
        self.report_progress("choosing phrases", 0.2)
        count = int(self.windows.max()) + 1
        strata = [self.windows == window for window in range(count)]
        return Sample(self.frame, self.scope, strata, _SAMPLE_ROLLOUTS // count, _SAMPLE_BYTES // count, True)

    @cached_property
    def few_places(self) -> Integers:
        """A small random sample, for what has to be looked at one by one."""
        return np.random.default_rng(0).permutation(len(self.frame))[:_FEW_TEXTS]

    @cached_property
    def few_outputs(self) -> dict[int, str]:
        """The outputs of those rollouts by their places, as far as they fit."""
        texts = read_sample(self.frame, "output", self.few_places, _FEW_BYTES)
        return {place: text.decode() for place, text in texts.items()}

    @cached_property
    def prompt_phrases(self) -> PromptPhrases:
        return PromptPhrases(self.frame)

    @cached_property
    def slices(self) -> list[Slice]:
        """The slices to try: by the fields that describe the prompt, by ids such as a worker's, and by phrases."""
        found = [
            Slice(own.slicing.label(key), inside, own.slicing.condition(key), own.name)
            for own in self.frame.slices
            if own.name in self.traits or is_an_id(own.name)
            for key, inside in own.each()
        ]
        scores, lateness = self.frame.scores, self.places - self.places.mean()
        of_interest = [-scores, lateness, (np.nanmean(scores) - scores) * lateness] if self.score_spread else [lateness]
        for values in of_interest:
            if (own := self.slice_by_phrase(values)) and not any(_is_alike(own, other) for other in found):
                found.append(own)
        return found

    def slice_by_phrase(self, values: Floats) -> Slice | None:
        """The prompts whose rollouts have high values, if some phrase marks them."""
        if not (found := self.prompt_phrases.marking(values)):
            return None
        phrase, have_it = found
        condition = f"instr(input, {literal(phrase)}) {'>' if have_it else '='} 0"
        return Slice(f"prompts {'with' if have_it else 'without'} “{phrase}”", self.where(condition), condition)

    @cached_property
    def first_fifth(self) -> Mask:
        """The rollouts of the first fifth of the steps. Without steps, that is all of them."""
        return self.places < max(1, len(self.numbers) // 5)

    @cached_property
    def last_fifth(self) -> Mask:
        return self.places >= len(self.numbers) - max(1, len(self.numbers) // 5)

    def steps_in(self, span: StepSpan) -> str:
        return step_range(self.numbers[span.first], self.numbers[span.last])

    def during(self, span: StepSpan) -> Mask:
        return (self.places >= span.first) & (self.places <= span.last)

    @cached_property
    def traits(self) -> list[str]:
        """The names of the fields with few values that describe the prompt, as a data source does, and --by."""
        numbers = self.frame.numbers
        return [
            slices.name
            for slices in self.frame.slices
            if slices.slicing is self._by
            or (
                self.frame.is_trait(slices)
                and not (slices.name in numbers and self._is_setting_or_outcome(numbers[slices.name]))
            )
        ]

    def _is_setting_or_outcome(self, values: Floats) -> bool:
        """Whether a number depends only on the step, or goes with the score.

        Either can look like a trait, and is none.
        """
        by_step = np.zeros(len(self.numbers) + 1)
        by_step[self.places] = values
        return np.array_equal(by_step[self.places], values) or abs(correlation(values, self.frame.scores)) > 0.9

    @property
    def lacks_text(self) -> bool:
        """Whether the dump has no outputs. If all are empty and yet some are paid, it has only left them out."""
        chars = self.frame.numbers.get("chars")
        return chars is None or bool(not (chars > 0).any() and (self.frame.scores > 0).any())

    @cached_property
    def score_spread(self) -> float:
        return spread(self.frame.scores)

    def mean(self, values: Values, span: StepSpan, among: Mask | None = None) -> float | None:
        rows = self._rows(span)
        chosen = values[rows].astype(float) if among is None else values[rows][among[rows]].astype(float)
        return mean_of(chosen)

    def scores_beside_the_rest(self, some: Mask, shift: Shift | None) -> str:
        """A sentence with the mean score of some rollouts and that of the others, after a shift or in the whole run."""
        during = self.during(shift.later) if shift else self.everyone
        own, rest = (mean_of(self.frame.scores[during & side]) for side in (some, ~some))
        return "" if own is None or rest is None else f"They score {figure(own)}, and the others {figure(rest)}."

    def can_measure(self, among: Mask, shift: Shift) -> bool:
        """Whether enough of these rollouts are on each side of the shift."""
        return all(
            np.count_nonzero(among[self._rows(span)]) >= _LEAST_ROLLOUTS for span in (shift.earlier, shift.later)
        )

    def is_on_several_prompts(self, holds: Mask, shift: Shift) -> bool:
        """Whether what spreads or fades is seen on more than a prompt or two, which could be odd by themselves."""
        return self.prompts_among(holds & self.during(shift.later if shift.size > 0 else shift.earlier)) >= 3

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

    def uplift(self, holds: Mask, among: Mask, units: Integers | None = None) -> Moments:
        """The moments of the gaps, whose mean is the uplift that `trend` gives."""
        return Moments.of(self.gaps(holds, among, units)[0].tolist())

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


def above_the_median(name: str) -> str:
    return f"{spelled_name(name)} > group_median({spelled_name(name)})"


def _is_alike(first: Slice, second: Slice) -> bool:
    return bool(abs((first.inside == second.inside).mean() - 0.5) >= 0.48)


def _load(selection: Selection, correct: Field | None, by: Slicing | None) -> Frame:
    fields = survey([selection]).with_slicing(by)
    if correct and correct.name in fields.left_out:
        fields.numbers.append(correct)
    own = columns.TRUNCATED, f"({FINAL_ANSWER} NOTNULL)", selection.fields.field("answer_matches").number
    fields.numbers.extend(Field(name, Kind.INTEGER, sql) for name, sql in zip(_OWN_NUMBERS, own, strict=True))
    return load_frame([selection], fields._replace(unsliced=fields.unsliced | set(_OWN_NUMBERS)), by)


def runs_in(selection: Selection, request: WhyRequest) -> Iterator[RunData]:
    """Load one run at a time, and yield each of its splits."""
    everything = dict(by_series(all_steps(selection.db)))
    selected = [series for series, _ in by_series(selection.occupied_steps)]

    def report_progress(series: Series, what: str, share: float) -> None:
        done = (selected.index(series) + share) / len(selected)
        selection.db.observer.progress(f"{series.run} · {series.split}: {what}", done)

    for _, of_run in groupby(selected, attrgetter("run")):
        splits = {
            series.split: RunData(selection.in_series(series), everything, request, partial(report_progress, series))
            for series in of_run
        }
        if "train" in splits:
            splits["train"].validation = splits.get("val")
        yield from splits.values()
