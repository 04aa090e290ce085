"""Detect a change in the data that is drawn, or in how often a text field of the outcome has some value."""

from collections.abc import Iterator

import numpy as np

from rq.analysis.diagnosis.change_summary import figure, percent
from rq.analysis.diagnosis.finding import Finding, Measurement, Rank, Topic
from rq.analysis.diagnosis.run_data import TRUNCATED, RunData, Slice
from rq.analysis.inference.arrays import Mask
from rq.analysis.inference.shifts import Shift

_LEAST_OF_THE_MIX, _LEAST_OF_OUTCOMES = 0.08, 0.02
_GOES_WITH_THE_SCORE = 0.2  # Standard deviations between a slice's score and the rest's


def changing_mix(run: RunData) -> Iterator[Finding]:
    if len(run.numbers) < 2:
        return
    for slices in run.frame.slices:
        is_trait = slices.name in run.traits
        if is_trait or not slices.slicing.field.is_numeric:
            label, condition = slices.slicing.label, slices.slicing.condition
            each = [Slice(label(key), inside, condition(key), slices.name) for key, inside in slices.each()]
            yield from _largest_move(run, each, is_trait)
    yield from _largest_move(run, [own for own in run.slices if own.field is None], is_trait=True)


def _largest_move(run: RunData, slices: list[Slice], is_trait: bool) -> Iterator[Finding]:
    moved = [
        (own, shift)
        for own in slices
        for shift in run.shifts(own.inside)[:1]
        if _matters(run, own.inside, shift, is_trait)
    ]
    if moved:  # One value's gain is the others' loss, and what came says more than what went
        own, shift = max(moved, key=lambda found: abs(found[1].size) * (1.2 if found[1].size > 0 else 1))
        truncated = run.own_numbers.get(TRUNCATED)  # That has a detector of its own
        if truncated is None or not (
            np.array_equal(own.inside, truncated == 1) or np.array_equal(own.inside, truncated == 0)
        ):
            yield _finding(run, own, shift, is_trait)


def _matters(run: RunData, inside: Mask, shift: Shift, is_trait: bool) -> bool:
    """Whether a change of share is worth telling.

    Outcomes change as a model learns, so for them only a later one is.
    """
    change = abs(run.change(inside, shift) or 0)
    if is_trait:
        return change >= _LEAST_OF_THE_MIX
    return change >= _LEAST_OF_OUTCOMES and not shift.is_opening


def _finding(run: RunData, moved: Slice, shift: Shift, is_trait: bool) -> Finding:
    label, inside, condition, field = moved
    change, which = run.summarise(inside, shift), f"{'with' if field else 'on'} {label}"
    headline = change.sentence(f"the share of rollouts {which}", percent)
    span = shift.later if shift.size > 0 else shift.earlier
    own, others = (run.mean(run.frame.scores, span, among) for among in (inside, ~inside))
    if others is None:
        others = run.mean(run.frame.scores, shift.earlier if shift.size > 0 else shift.later, ~inside)
    moves_the_score = False
    if own is not None and others is not None:
        headline += f"; they score {figure(own)}, and the others {figure(others)}"
        moves_the_score = abs(own - others) >= _GOES_WITH_THE_SCORE * run.score_spread
    sides = f"@{run.steps_in(shift.earlier)}", f"@{run.steps_in(shift.later)}"
    shown_by = ("compare", *sides, "--by", field) if is_trait and field else ("trend", "--match", condition)
    finding = Finding(
        "mix" if is_trait else "shift",
        field if field and not is_trait else "share",
        headline,
        run.frame.id_at(run.example(inside, shift)),
        run.command(*shown_by),
        Rank.CAUSE if moves_the_score else Rank.SYMPTOM if is_trait else Rank.ASIDE,
        abs(shift.z),
        Topic.MIX if is_trait else Topic.FIELD,
        slice=label,
        chart=run.chart(f"share {which}", [run.line("", inside)], shift, is_share=True),
        evidence=Measurement(inside, None, shift),
        affected=inside,
    )
    return finding.with_change(change, headline)
