"""A change in the data that is drawn, or in how often a text field of the outcome has some value."""

from collections.abc import Iterator

import numpy as np

from rq.analysis.diagnosis.change_summary import figure, percent
from rq.analysis.diagnosis.finding import Evidence, Finding, Rank
from rq.analysis.diagnosis.measures import TRUNCATED
from rq.analysis.diagnosis.run_data import Scene
from rq.analysis.frame import Slices
from rq.analysis.inference.arrays import Mask
from rq.analysis.inference.shifts import Move
from rq.query.slicing import Key

_LEAST_OF_THE_MIX, _LEAST_OF_OUTCOMES = 0.08, 0.02
_GOES_WITH_THE_SCORE = 0.2  # Standard deviations between a slice's score and the rest's


def mix(scene: Scene) -> Iterator[Finding]:
    for slices in scene.frame.slices:
        is_trait = slices.name in scene.traits
        if not is_trait and slices.slicing.field.is_numeric:
            continue
        moved = [
            (key, inside, move)
            for key, inside in slices.each()
            for move in scene.moves(inside)[:1]
            if _matters(scene, inside, move, is_trait)
        ]
        if moved:  # One value's gain is the others' loss, and what came says more than what went
            key, inside, move = max(moved, key=lambda found: abs(found[2].size) * (1.2 if found[2].size > 0 else 1))
            truncated = scene.frame.numbers.get(TRUNCATED)  # That has a finding of its own
            if truncated is None or not np.array_equal(inside, truncated == 1):
                yield _finding(scene, slices, key, inside, move, is_trait)


def _matters(scene: Scene, inside: Mask, move: Move, is_trait: bool) -> bool:
    """Outcomes change as a model learns, so there only a departure from their course is news."""
    change = abs(scene.change(inside, move) or 0)
    if is_trait:
        return change >= _LEAST_OF_THE_MIX
    return change >= _LEAST_OF_OUTCOMES and not move.is_opening


def _finding(scene: Scene, slices: Slices, key: Key, inside: Mask, move: Move, is_trait: bool) -> Finding:
    label, told = slices.slicing.label(key), scene.tell(inside, move)
    headline = told.sentence(f"the share of rollouts with {label}", percent)
    span = move.later if move.size > 0 else move.earlier
    own, others = (scene.mean(scene.frame.scores, span, among) for among in (inside, ~inside))
    if others is None:
        others = scene.mean(scene.frame.scores, move.earlier if move.size > 0 else move.later, ~inside)
    moves_the_score = False
    if own is not None and others is not None:
        headline += f"; they score {figure(own)}, and the others {figure(others)}"
        moves_the_score = abs(own - others) >= _GOES_WITH_THE_SCORE * scene.score_spread
    sides = f"@{scene.steps_in(move.earlier)}", f"@{scene.steps_in(move.later)}"
    shown_by = (
        ("compare", *sides, "--by", slices.name) if is_trait else ("trend", "--match", slices.slicing.condition(key))
    )
    finding = Finding(
        "mix" if is_trait else "shift",
        "share" if is_trait else slices.name,
        f"{headline}.",
        scene.frame.id_at(scene.example(inside, move)),
        scene.command(*shown_by),
        Rank.CAUSE if moves_the_score else Rank.SYMPTOM if is_trait else Rank.STYLE,
        abs(move.z),
        slice=label,
        chart=scene.chart(f"share with {label}", [scene.line("", inside)], move, is_share=True),
        evidence=Evidence(inside, None, move),
        culprits=inside,
    )
    return finding.with_figures(told)
