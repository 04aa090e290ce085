"""Detect a measure that jumps, dips or bends away from its steady course, and the slice that accounts for it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rq.analysis.diagnosis.change_summary import figure, from_to, percent
from rq.analysis.diagnosis.excerpts import ending_of
from rq.analysis.diagnosis.finding import Finding, Measurement, Rank, Topic
from rq.analysis.diagnosis.run_data import LEAST_Z, TRUNCATED, RunData
from rq.analysis.field_survey import is_an_id
from rq.analysis.inference.arrays import Floats, Mask, correlation, spread
from rq.analysis.inference.shifts import STEPS_FOR_A_TREND, Shift, find_shifts
from rq.core.values import comma_separated
from rq.query.fields.sql_tokens import spelled_name

_TRUNCATION = "step,rollouts,truncated,chars_p95,score_mean"
LOOPS_ABOVE = 10  # In repetition
_CLOCK_FROM, _PART_FROM = 0.97, 0.3  # Correlations: with the step, and with the score
_MATTERS_FROM, _MORE_THAN_LEARNING = 0.15, 0.45  # Standard deviations of one rollout
_LEAST_RATE, _LEAST_RATIO, _LEAST_LENGTH_RATIO = 0.01, 1.5, 1.25
_SHOWN_BY_THE_ENDING = (Topic.TRUNCATION, Topic.DEGENERATE_OUTPUT)
_ACCOUNTS_BELOW = 0.5  # A slice accounts for a shift if the rest moved by less than this share of its own
_MOST_WORK, _ROWS_FOR_A_STEP, _ROWS_FOR_A_CURVE = 60_000_000, 500, 100_000  # What looking at one curve costs


class Measure(NamedTuple):
    subject: str
    words: str
    values: Floats
    topic: Topic
    shown_by: tuple[str, ...]  # The arguments of a command, less its filters

    @property
    def is_fault(self) -> bool:
        """Its value is 1 where something went wrong, so any rise is news."""
        return self.topic in (Topic.MISSING_SCORE, Topic.TRUNCATION, Topic.DEGENERATE_OUTPUT)

    @property
    def is_reward(self) -> bool:
        """It is the score or a part of it, so a steady rise is learning."""
        return self.topic in (Topic.SCORE, Topic.REWARD_PART)


def measures_of(run: RunData) -> Iterator[Measure]:
    """The measures to follow, the likeliest to matter first."""
    scores, numbers = run.frame.scores, run.frame.numbers
    if not np.isnan(scores).all():
        yield Measure("score", "the score", scores, Topic.SCORE, ("steps",))
        yield _share("unscored", "have no score", np.isnan(scores).astype(float), Topic.MISSING_SCORE, "score is null")
    if (chars := numbers.get("chars")) is not None:
        yield Measure("chars", "the mean length in characters", chars, Topic.LENGTH, ("steps", "--mean", "chars"))
        is_empty = np.where(np.isnan(chars), np.nan, chars == 0)
        yield _share("empty", "are empty", is_empty, Topic.DEGENERATE_OUTPUT, "chars = 0")
    if (repetition := numbers.get("repetition")) is not None:
        loops = np.where(np.isnan(repetition), np.nan, repetition > LOOPS_ABOVE)
        yield _share("loops", "end in a loop", loops, Topic.DEGENERATE_OUTPUT, f"repetition > {LOOPS_ABOVE}")
    if TRUNCATED in numbers:
        words = "the share of rollouts that hit the length limit"
        yield Measure("truncated", words, numbers[TRUNCATED], Topic.TRUNCATION, ("steps", "--fields", _TRUNCATION))
    for name, values in numbers.items():
        if name in ("chars", "repetition", TRUNCATED) or is_an_id(name) or name in run.traits:
            continue  # A change in a trait is a change of the mix
        copies_the_length = name == "tokens" and chars is not None
        if copies_the_length or run.frame.copies_the_score(values) or _counts_the_steps(run, values):
            continue
        topic = Topic.REWARD_PART if correlation(values, scores) >= _PART_FROM else Topic.FIELD
        yield Measure(name, f"the mean of {name}", values, topic, ("steps", "--mean", _listed(name)))


def _share(subject: str, predicate: str, values: Floats, topic: Topic, condition: str) -> Measure:
    return Measure(subject, f"the share of rollouts that {predicate}", values, topic, ("trend", "--match", condition))


def _listed(name: str) -> str:
    return spelled_name(name) if comma_separated(f"{name},") != [name] else name


def _counts_the_steps(run: RunData, values: Floats) -> bool:
    return len(run.numbers) > 2 and abs(correlation(values, run.places.astype(float))) >= _CLOCK_FROM


class _Slice(NamedTuple):
    field: str
    label: str
    inside: Mask


def changing_measures(run: RunData) -> Iterator[Finding]:
    """Follow each measure over the steps.

    The score is followed in every slice, and the others as far as time allows.
    """
    slices = list(_slices(run))
    work = len(slices) * (len(run.frame) + _ROWS_FOR_A_STEP * len(run.numbers) + _ROWS_FOR_A_CURVE)
    varying = (measure for measure in measures_of(run) if spread(measure.values))
    for done, measure in enumerate(varying):
        yield from _shifts_of(run, measure, slices, in_each=done * work < _MOST_WORK)


def _slices(run: RunData) -> Iterator[_Slice]:
    """The slices to try: those of fields that describe the prompt, and of ids such as a worker's."""
    for slices in run.frame.slices:
        if slices.name in run.traits or is_an_id(slices.name):
            yield from (_Slice(slices.name, slices.slicing.label(key), inside) for key, inside in slices.each())


def _shifts_of(run: RunData, measure: Measure, slices: list[_Slice], in_each: bool) -> Iterator[Finding]:
    overall = _news(run, measure, None)
    if in_each:
        suspects = [(own, shift) for own in slices for shift in _news(run, measure, own.inside)]
    else:
        pairs = ((own, shift) for own in slices for shift in overall)
        suspects = [(own, shift) for own, shift in pairs if run.is_gone_among(~own.inside, measure.values, shift)]
    local = [(own, shift) for own, shift in suspects if _accounts_for(run, measure, own, _clearest(shift, overall))]
    for own, shift in local:
        yield _finding(run, measure, shift, own)
    for shift in overall:
        if not any(shift.is_like(other) for _, other in local):
            yield _finding(run, measure, shift, None)


def _clearest(shift: Shift, overall: list[Shift]) -> Shift:
    """The clearest account of a shift.

    If the whole run shows it more clearly than a slice, the run knows its steps better.
    """
    return max([shift, *filter(shift.is_like, overall)], key=lambda own: abs(own.z))


def _news(run: RunData, measure: Measure, among: Mask | None) -> list[Shift]:
    """The shifts worth telling: a bend in a sloping curve, and any fall of the score or rise of a fault."""
    curve = run.curve(np.log1p(measure.values) if measure.topic is Topic.LENGTH else measure.values, among)
    found: list[Shift] = []
    for may_slope in [False] if measure.is_fault else [True, False] if measure.is_reward else [True]:
        for shift in find_shifts(curve, may_slope):
            is_clear = abs(shift.z) >= LEAST_Z and not any(shift.is_near(other) for other in found)
            is_news = _is_news(measure, shift, may_slope, len(curve.steps))
            if is_clear and is_news and _matters(run, measure, shift, among):
                found.append(shift)
    return found[:2]


def _is_news(measure: Measure, shift: Shift, is_off_a_slope: bool, steps: int) -> bool:
    if measure.is_fault:
        return shift.size > 0
    if measure.is_reward:
        return shift.size < 0 or (is_off_a_slope and shift.is_sudden and not shift.is_opening)
    return shift.is_sudden or not shift.is_opening or steps < STEPS_FOR_A_TREND


def _matters(run: RunData, measure: Measure, shift: Shift, among: Mask | None) -> bool:
    change = run.summarise(measure.values, shift, among)
    before, after = change.before, change.after
    if (after - before) * shift.size <= 0:
        return False
    if measure.is_fault:
        return after - before >= _LEAST_RATE and (after >= _LEAST_RATIO * before or after - before >= 0.15)
    if measure.topic is Topic.LENGTH:
        return max(before, after) >= _LEAST_LENGTH_RATIO * min(before, after)
    may_be_learning = measure.is_reward and after > before
    return abs(after - before) >= (_MORE_THAN_LEARNING if may_be_learning else _MATTERS_FROM) * spread(measure.values)


def _accounts_for(run: RunData, measure: Measure, own: _Slice, shift: Shift) -> bool:
    inside, outside = (run.change(measure.values, shift, among) for among in (own.inside, ~own.inside))
    if not inside or outside is None or not run.can_measure(~own.inside, shift):
        return False
    return outside / inside < _ACCOUNTS_BELOW


def _finding(run: RunData, measure: Measure, shift: Shift, own: _Slice | None) -> Finding:
    values, among, is_fault = measure.values, own.inside if own else None, measure.is_fault
    spelled = percent if is_fault else figure
    change = run.summarise(values, shift, among)
    headline = change.sentence(f"{measure.words} on {own.label}" if own else measure.words, spelled)
    lines = [run.line(own.label if own else "", values, among)]
    if own:
        rest = run.summarise(values, shift, ~own.inside)
        headline += f", while elsewhere it {from_to(rest.before, rest.after, spelled)}"
        lines.append(run.line("elsewhere", values, ~own.inside))
    example = run.example(values, shift, among)
    by = ("--by", own.field) if own and "--fields" not in measure.shown_by else ()
    finding = Finding(
        "shift",
        measure.subject,
        headline,
        run.frame.id_at(example),
        run.command(*measure.shown_by, *by),
        _rank(measure, own),
        abs(shift.z),
        measure.topic,
        slice=own.label if own else None,
        chart=run.chart(measure.words.removeprefix("the "), lines, shift, is_fault),
        excerpt=ending_of(run, example) if measure.topic in _SHOWN_BY_THE_ENDING else None,
        evidence=Measurement(values, among, shift),
        affected=values == 1 if is_fault else among,
    )
    return finding.with_change(change, headline)


def _rank(measure: Measure, own: _Slice | None) -> Rank:
    if measure.is_fault or measure.topic is Topic.REWARD_PART or (measure.topic is Topic.SCORE and own):
        return Rank.CAUSE
    return Rank.STYLE if measure.topic is Topic.FIELD else Rank.SYMPTOM
