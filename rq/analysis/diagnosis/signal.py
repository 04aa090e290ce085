"""Detect that most groups give no gradient, or that sampling has collapsed.

Both go by whole groups, whatever the filter.
"""

from collections.abc import Iterator

import numpy as np

from rq.analysis.diagnosis.change_summary import figure, percent
from rq.analysis.diagnosis.finding import Finding, Measurement, Rank, Topic
from rq.analysis.diagnosis.run_data import RunData
from rq.analysis.inference.arrays import Floats, Mask
from rq.analysis.inference.shifts import LEAST_GROUPS, Shift, StepSpan
from rq.core.wording import steps_in_words
from rq.store.groups import group_signals

_MOST, _MOST_OF_SMALL_GROUPS, _LEAST_RISE = 0.7, 0.92, 0.2  # Shares of groups
_LEAST_FALL, _COLLAPSED = 0.12, 0.4  # Shares of a group's outputs that are distinct
_LEAST_OF_ONE_SCORE, _ENOUGH_GROUPS = 8, 40
_CHARS_THAT_VARY = 60  # Shorter answers are often the same by nature


def weak_signal(run: RunData) -> Iterator[Finding]:
    frame = run.frame
    if finding := _one_score(run):
        yield finding
    if run.series.split != "train" or not run.numbers:
        return
    rows = group_signals(frame.db, [step.ref for step in run.selection.occupied_steps])
    if not rows:
        return
    refs, rollouts, scored, uniform, distinct = np.array(rows, float).T
    at = np.searchsorted(refs, frame.groups).clip(max=len(refs) - 1)
    usual = float(np.median(rollouts))
    is_whole = (frame.groups > 0) & (rollouts[at] >= max(2, usual / 2))  # A step may still be arriving
    if not finding:
        yield from _uniform(run, np.where(is_whole & (scored[at] > 1), uniform[at], np.nan), usual)
    yield from _collapsed(run, np.where(is_whole, distinct[at] / np.maximum(rollouts[at], 1), np.nan))


def _one_score(run: RunData) -> Finding | None:
    """Detect a run in which every rollout has the same score, however short. An evaluation may well be all right."""
    is_scored = ~np.isnan(run.frame.scores)
    scores, units = run.frame.scores[is_scored], run.frame.units[is_scored]
    if len(scores) < _LEAST_OF_ONE_SCORE or scores.min() != scores.max() or not run.selection.filter.takes_whole_steps:
        return None
    is_training = run.series.split == "train" and bool(run.numbers) and len(np.unique(units)) < len(units)
    if not is_training and (scores[0] > 0 or run.prompts_among(is_scored) < LEAST_GROUPS):
        return None
    consequence = ", so no group gives a gradient" if is_training else ""
    return Finding(
        "signal",
        "uniform_groups" if is_training else "score",
        f"All {len(scores):,} rollouts have the same score, {figure(scores[0])}{consequence}.",
        run.frame.id_at(np.argmax(is_scored)),
        run.command("tally", "score"),
        Rank.REWARD,
        topic=Topic.NO_GRADIENT,
        after=1.0,
        affected=is_scored,
    )


def _lately(run: RunData, values: Floats) -> tuple[float | None, Mask, str]:
    """Return the mean over the last fifth of the steps, those rollouts, and those steps in words.

    If those have few groups, it takes all steps. The mean is None unless enough groups have a value.
    """
    count = len(run.numbers)
    span = StepSpan(count - max(1, count // 5), count - 1)
    late = (run.during(span) if count else run.everyone) & ~np.isnan(values)
    if len(np.unique(run.frame.units[late])) < _ENOUGH_GROUPS:  # Then chance alone could make most of them uniform
        span, late = StepSpan(0, count - 1), ~np.isnan(values)
    is_enough = len(np.unique(run.frame.units[late])) >= LEAST_GROUPS
    words = f" in {steps_in_words(run.numbers[span.first], run.numbers[span.last])}" if count > 1 else ""
    return float(values[late].mean()) if is_enough else None, late, words


def _uniform(run: RunData, is_uniform: Floats, usual_size: float) -> Iterator[Finding]:
    share, late, when = _lately(run, is_uniform)
    rises = (shift for shift in run.shifts(is_uniform) if _rises_to_most(run, is_uniform, shift))
    shift = next(rises, None)
    if not (shift or (share or 0) >= (_MOST if usual_size >= 4 else _MOST_OF_SMALL_GROUPS)):
        return
    chosen = (run.during(shift.later) if shift else late) & (is_uniform == 1)
    finding = Finding(
        "signal",
        "uniform_groups",
        f"{percent(share or 0)} of groups{when} give no gradient, since all their rollouts score the same.",
        run.frame.id_at(np.argmax(chosen)),
        run.command("steps"),
        Rank.SYMPTOM,
        abs(shift.z) if shift else 1,
        said_better_by=(Topic.DIVERSITY,),
        after=share,
        chart=run.chart("share of groups that give no gradient", [run.line("", is_uniform)], shift, is_share=True),
    )
    if shift:
        change = run.summarise(is_uniform, shift)
        finding = finding.with_change(change, change.sentence("the share of groups that give no gradient", percent))
    scores = run.frame.scores[chosen & ~np.isnan(run.frame.scores)]
    if len(scores):
        values, counts = np.unique(scores, return_counts=True)
        commonest = f"{percent(counts.max() / len(scores))} of those score {figure(values[counts.argmax()])}"
        finding.headline = f"{finding.headline.removesuffix('.')}; {commonest}."
    yield finding


def _rises_to_most(run: RunData, is_uniform: Floats, shift: Shift) -> bool:
    """Whether uniform groups have become the majority.

    A gradual rise must go further, since learning causes one too.
    """
    change = run.summarise(is_uniform, shift)
    return change.after - change.before >= _LEAST_RISE and change.after >= (0.5 if shift.is_sudden else _MOST)


def _collapsed(run: RunData, distinct: Floats) -> Iterator[Finding]:
    share, late, when = _lately(run, distinct)
    shift = next((shift for shift in run.shifts(distinct) if -(run.change(distinct, shift) or 0) >= _LEAST_FALL), None)
    chars = run.frame.numbers.get("chars", np.zeros(len(late)))
    if not (shift or (share is not None and share <= _COLLAPSED and np.nanmean(chars[late]) >= _CHARS_THAT_VARY)):
        return
    words = "share of a group's outputs that are distinct"
    is_a_cause = (shift and shift.is_sudden) or (share or 0) <= 0.5
    finding = Finding(
        "signal",
        "distinct_outputs",
        f"Sampling has collapsed: only {percent(share or 0)} of a group's outputs{when} are distinct.",
        run.frame.id_at(run.example(distinct, shift) if shift else run.frame.typical_place(distinct, late, rose=False)),
        run.command("groups", "--sort", "distinct_outputs,-step"),
        Rank.CAUSE if is_a_cause else Rank.SYMPTOM,
        abs(shift.z) if shift else 1,
        Topic.DIVERSITY,
        () if is_a_cause else (Topic.BEHAVIOUR, Topic.PHRASE, Topic.DEGENERATE_OUTPUT),
        "The samples of a group are mostly identical." if (share or 1) <= _COLLAPSED and shift else "",
        after=share,
        chart=run.chart(words, [run.line("", distinct)], shift, is_share=True),
    )
    if shift:
        change = run.summarise(distinct, shift)
        finding = finding.with_change(change, change.sentence(f"the {words}", percent))
        finding.evidence = Measurement(distinct, None, shift)
    yield finding
