"""Detect a change in the data that is drawn, or in how often a text field of the outcome has some value."""

from collections.abc import Iterator

import numpy as np

from rq.analysis.diagnosis.change_summary import figure, percent
from rq.analysis.diagnosis.finding import Finding, Measurement, Rank, Topic
from rq.analysis.diagnosis.run_data import TRUNCATED, RunData
from rq.analysis.frame import Slices
from rq.analysis.inference.arrays import Mask
from rq.analysis.inference.shifts import Shift
from rq.query.slicing import Key

_LEAST_OF_THE_MIX, _LEAST_OF_OUTCOMES = 0.08, 0.02
_GOES_WITH_THE_SCORE = 0.2  # Standard deviations between a slice's score and the rest's


def changing_mix(run: RunData) -> Iterator[Finding]:
    for slices in run.frame.slices:
        is_trait = slices.name in run.traits
        if not is_trait and slices.slicing.field.is_numeric:
            continue
        moved = [
            (key, inside, shift)
            for key, inside in slices.each()
            for shift in run.shifts(inside)[:1]
            if _matters(run, inside, shift, is_trait)
        ]
        if moved:  # One value's gain is the others' loss, and what came says more than what went
            key, inside, shift = max(moved, key=lambda found: abs(found[2].size) * (1.2 if found[2].size > 0 else 1))
            truncated = run.frame.numbers.get(TRUNCATED)  # That has a finding of its own
            if truncated is None or not np.array_equal(inside, truncated == 1):
                yield _finding(run, slices, key, inside, shift, is_trait)


def _matters(run: RunData, inside: Mask, shift: Shift, is_trait: bool) -> bool:
    """Whether a change of share is worth telling.

    Outcomes change as a model learns, so for them only a later one is.
    """
    change = abs(run.change(inside, shift) or 0)
    if is_trait:
        return change >= _LEAST_OF_THE_MIX
    return change >= _LEAST_OF_OUTCOMES and not shift.is_opening


def _finding(run: RunData, slices: Slices, key: Key, inside: Mask, shift: Shift, is_trait: bool) -> Finding:
    label, change = slices.slicing.label(key), run.summarise(inside, shift)
    headline = change.sentence(f"the share of rollouts with {label}", percent)
    span = shift.later if shift.size > 0 else shift.earlier
    own, others = (run.mean(run.frame.scores, span, among) for among in (inside, ~inside))
    if others is None:
        others = run.mean(run.frame.scores, shift.earlier if shift.size > 0 else shift.later, ~inside)
    moves_the_score = False
    if own is not None and others is not None:
        headline += f"; they score {figure(own)}, and the others {figure(others)}"
        moves_the_score = abs(own - others) >= _GOES_WITH_THE_SCORE * run.score_spread
    sides = f"@{run.steps_in(shift.earlier)}", f"@{run.steps_in(shift.later)}"
    shown_by = (
        ("compare", *sides, "--by", slices.name) if is_trait else ("trend", "--match", slices.slicing.condition(key))
    )
    finding = Finding(
        "mix" if is_trait else "shift",
        "share" if is_trait else slices.name,
        headline,
        run.frame.id_at(run.example(inside, shift)),
        run.command(*shown_by),
        Rank.CAUSE if moves_the_score else Rank.SYMPTOM if is_trait else Rank.STYLE,
        abs(shift.z),
        Topic.MIX if is_trait else Topic.FIELD,
        slice=label,
        chart=run.chart(f"share with {label}", [run.line("", inside)], shift, is_share=True),
        evidence=Measurement(inside, None, shift),
        affected=inside,
    )
    return finding.with_change(change, headline)
