"""Detect a measure that jumps, dips or bends away from its steady course, and the slice that accounts for it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rq.analysis.diagnosis.change_summary import figure, from_to
from rq.analysis.diagnosis.finding import Finding, Measurement, Rank, Topic
from rq.analysis.diagnosis.harder_prompts import only_the_prompts_got_harder
from rq.analysis.diagnosis.run_data import LEAST_Z, RunData, Slice
from rq.analysis.field_survey import is_an_id
from rq.analysis.inference.arrays import Floats, Mask, correlation, spread
from rq.analysis.inference.shifts import STEPS_FOR_A_TREND, Shift, find_shifts
from rq.core.values import comma_separated
from rq.query.fields.sql_tokens import spelled_name
from rq.store.conversations import MEASURES

_CLOCK_FROM, _PART_FROM = 0.97, 0.3  # Correlations: with the step, and with the score
_MATTERS_FROM, _MORE_THAN_LEARNING = 0.15, 0.45  # Standard deviations of one rollout
_LEAST_LENGTH_RATIO, _COLLAPSE, _EXPLOSION = 1.25, 2, 3
_ACCOUNTS_BELOW = 0.5  # A slice accounts for a shift if the rest moved by less than this share of its own
_MOST_WORK, _ROWS_FOR_A_STEP, _ROWS_FOR_A_CURVE = 60_000_000, 500, 100_000  # What looking at one curve costs


class Measure(NamedTuple):
    subject: str
    words: str
    values: Floats
    topic: Topic
    shown_by: tuple[str, ...]  # The arguments of a command, less its filters

    @property
    def is_reward(self) -> bool:
        """It is the score or a part of it, so a steady rise is learning."""
        return self.topic in (Topic.SCORE, Topic.REWARD_PART)


def measures_of(run: RunData) -> Iterator[Measure]:
    """The measures to follow, the likeliest to matter first."""
    scores, numbers = run.frame.scores, run.frame.numbers
    if not np.isnan(scores).all():
        yield Measure("score", "the score", scores, Topic.SCORE, ("steps",))
    if (chars := numbers.get("chars")) is not None:
        yield Measure("chars", "the mean length in characters", chars, Topic.LENGTH, ("steps", "--mean", "chars"))
    for name, values in numbers.items():
        if name in ("chars", "repetition") or is_an_id(name) or name in run.traits:
            continue  # A change in a trait is a change of the mix
        copies_the_length = name == "tokens" and chars is not None
        if copies_the_length or run.frame.copies_the_score(values) or _counts_the_steps(run, values):
            continue
        is_a_part = name not in MEASURES and correlation(values, scores) >= _PART_FROM
        shown_by = "steps", "--mean", listed_name(name)
        yield Measure(name, f"the mean of {name}", values, Topic.REWARD_PART if is_a_part else Topic.FIELD, shown_by)


def listed_name(name: str) -> str:
    """Spell a field's name for an option that takes several with commas between."""
    return spelled_name(name) if comma_separated(f"{name},") != [name] else name


def _counts_the_steps(run: RunData, values: Floats) -> bool:
    return len(run.numbers) > 2 and abs(correlation(values, run.places.astype(float))) >= _CLOCK_FROM


def changing_measures(run: RunData) -> Iterator[Finding]:
    """Follow each measure over the steps.

    The score is followed in every slice, and the others as far as time allows.
    """
    if len(run.numbers) < 2:
        return
    run.report_progress("measures", 0.15)
    work = len(run.slices) * (len(run.frame) + _ROWS_FOR_A_STEP * len(run.numbers) + _ROWS_FOR_A_CURVE)
    varying = (measure for measure in measures_of(run) if spread(measure.values))
    for done, measure in enumerate(varying):
        yield from _shifts_of(run, measure, in_each=done * work < _MOST_WORK)


def _shifts_of(run: RunData, measure: Measure, in_each: bool) -> Iterator[Finding]:
    overall = _news(run, measure, None)
    if in_each:
        suspects = [(own, shift) for own in run.slices for shift in _news(run, measure, own.inside)]
    else:
        pairs = ((own, shift) for own in run.slices for shift in overall)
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
    """The shifts worth telling: a bend in a sloping curve, any fall of the score, and any great change of length."""
    curve = run.curve(np.log1p(measure.values) if measure.topic is Topic.LENGTH else measure.values, among)
    found: list[Shift] = []
    for may_slope in [True] if measure.topic is Topic.FIELD else [True, False]:
        for shift in find_shifts(curve, may_slope):
            is_clear = abs(shift.z) >= LEAST_Z and not any(shift.is_near(other) for other in found)
            is_news = _is_news(measure, shift, may_slope, len(curve.steps)) or _is_extreme(run, measure, shift, among)
            if is_clear and is_news and _matters(run, measure, shift, among):
                found.append(shift)
    return found[:2]


def _is_news(measure: Measure, shift: Shift, is_off_a_slope: bool, steps: int) -> bool:
    if measure.is_reward:
        return shift.size < 0 or (is_off_a_slope and shift.is_sudden and not shift.is_opening)
    return is_off_a_slope and (shift.is_sudden or not shift.is_opening or steps < STEPS_FOR_A_TREND)


def _is_extreme(run: RunData, measure: Measure, shift: Shift, among: Mask | None) -> bool:
    """Whether the outputs shrink or grow by more than they do in ordinary training."""
    change = run.summarise(measure.values, shift, among)
    is_extreme = change.before >= _COLLAPSE * change.after or change.after >= _EXPLOSION * change.before
    return measure.topic is Topic.LENGTH and is_extreme


def _matters(run: RunData, measure: Measure, shift: Shift, among: Mask | None) -> bool:
    change = run.summarise(measure.values, shift, among)
    before, after = change.before, change.after
    if (after - before) * shift.size <= 0:
        return False
    if measure.topic is Topic.LENGTH:
        return max(before, after) >= _LEAST_LENGTH_RATIO * min(before, after)
    if measure.is_reward and after > before:  # One that passes must fall by as much, or the curve has only wandered
        return after - max(before, change.afterwards or before) >= _MORE_THAN_LEARNING * spread(measure.values)
    return abs(after - before) >= _MATTERS_FROM * spread(measure.values)


def _accounts_for(run: RunData, measure: Measure, own: Slice, shift: Shift) -> bool:
    inside, outside = (run.change(measure.values, shift, among) for among in (own.inside, ~own.inside))
    if not inside or outside is None or not run.can_measure(~own.inside, shift):
        return False
    return outside / inside < _ACCOUNTS_BELOW


def _finding(run: RunData, measure: Measure, shift: Shift, own: Slice | None) -> Finding:
    values, among = measure.values, own.inside if own else None
    change = run.summarise(values, shift, among)
    headline = change.sentence(f"{measure.words} on {own.label}" if own else measure.words, figure)
    lines = [run.line(own.label if own else "", values, among)]
    by: tuple[str, ...] = ()
    if own:
        rest = run.summarise(values, shift, ~own.inside)
        headline += f", while elsewhere it {from_to(rest.before, rest.after, figure)}"
        lines.append(run.line("elsewhere", values, ~own.inside))
        by = "--by", own.field or own.condition
    rank = _rank(run, measure, shift, own)
    if measure.is_reward and shift.size < 0 and only_the_prompts_got_harder(run, values, shift):
        headline, rank = (
            f"{headline}, but not on the same prompts: the prompts get harder as the run goes on",
            Rank.NOTE,
        )
    finding = Finding(
        "shift",
        measure.subject,
        headline,
        run.frame.id_at(run.example(values, shift, among)),
        run.command(*measure.shown_by, *by),
        rank,
        abs(shift.z),
        measure.topic,
        slice=own.label if own else None,
        chart=run.chart(measure.words.removeprefix("the "), lines, shift, is_share=False),
        evidence=Measurement(values, among, shift),
        affected=among,
    )
    return finding.with_change(change, headline)


def _rank(run: RunData, measure: Measure, shift: Shift, own: Slice | None) -> Rank:
    if measure.is_reward:
        return Rank.CAUSE if own or measure.topic is Topic.REWARD_PART else Rank.SYMPTOM
    is_of_style = measure.topic is Topic.LENGTH or measure.subject in MEASURES
    is_an_event = shift.is_sudden and not shift.is_opening and (shift.size < 0 or measure.topic is not Topic.LENGTH)
    if is_of_style and not (is_an_event or _is_extreme(run, measure, shift, own and own.inside)):
        return Rank.NOTE
    return Rank.SYMPTOM if measure.topic is Topic.LENGTH else Rank.ASIDE
