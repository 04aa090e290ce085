"""Most groups give no gradient, or sampling has collapsed. Both are facts of whole groups, whatever the filter."""

from collections.abc import Iterator

import numpy as np

from rq.analysis.diagnosis.change_summary import figure, percent
from rq.analysis.diagnosis.finding import Evidence, Finding, Rank
from rq.analysis.diagnosis.run_data import Scene
from rq.analysis.inference.arrays import Floats, Mask
from rq.analysis.inference.shifts import LEAST_GROUPS, Move, Span
from rq.core.wording import steps_in_words
from rq.store.groups import group_signals

_MOST, _MOST_OF_SMALL_GROUPS, _LEAST_RISE = 0.7, 0.92, 0.2  # Shares of groups
_LEAST_FALL, _COLLAPSED = 0.12, 0.4  # Shares of a group's outputs that are distinct
_CHARS_THAT_VARY = 60  # Shorter answers are often the same by nature


def signal(scene: Scene) -> Iterator[Finding]:
    if scene.series.split != "train":
        return
    frame = scene.frame
    rows = group_signals(frame.db, [step.ref for step in scene.selection.occupied_steps])
    if not rows:
        return
    refs, rollouts, scored, uniform, distinct = np.array(rows, float).T
    at = np.searchsorted(refs, frame.groups).clip(max=len(refs) - 1)
    usual = float(np.median(rollouts))
    is_whole = (frame.groups > 0) & (rollouts[at] >= max(2, usual / 2))  # A step may still be arriving
    yield from _uniform(scene, np.where(is_whole & (scored[at] > 1), uniform[at], np.nan), usual)
    yield from _collapsed(scene, np.where(is_whole, distinct[at] / np.maximum(rollouts[at], 1), np.nan))


def _lately(scene: Scene, values: Floats) -> tuple[float | None, Mask, str]:
    """The mean over the last fifth of the steps, if enough groups have a value; those rollouts; and words for them."""
    count = len(scene.numbers)
    span = Span(count - max(1, count // 5), count - 1)
    late = (scene.during(span) if count else scene.everyone) & ~np.isnan(values)
    is_enough = len(np.unique(scene.frame.units[late])) >= LEAST_GROUPS
    words = f" in {steps_in_words(scene.numbers[span.first], scene.numbers[span.last])}" if count > 1 else ""
    return float(values[late].mean()) if is_enough else None, late, words


def _uniform(scene: Scene, is_uniform: Floats, usual_size: float) -> Iterator[Finding]:
    share, late, when = _lately(scene, is_uniform)
    rises = (move for move in scene.moves(is_uniform) if _rises_to_most(scene, is_uniform, move))
    move = next(rises, None)
    if not (move or (share or 0) >= (_MOST if usual_size >= 4 else _MOST_OF_SMALL_GROUPS)):
        return
    chosen = (scene.during(move.later) if move else late) & (is_uniform == 1)
    finding = Finding(
        "signal",
        "uniform_groups",
        f"{percent(share or 0)} of groups{when} give no gradient, since all their rollouts score the same.",
        scene.frame.id_at(np.argmax(chosen)),
        scene.command("steps"),
        Rank.SYMPTOM,
        abs(move.z) if move else 1,
        after=share,
        chart=scene.chart("share of groups that give no gradient", [scene.line("", is_uniform)], move, is_share=True),
    )
    if move:
        finding.tell(scene.tell(is_uniform, move), "the share of groups that give no gradient", percent)
    scores = scene.frame.scores[chosen & ~np.isnan(scene.frame.scores)]
    if len(scores):
        values, counts = np.unique(scores, return_counts=True)
        commonest = f"{percent(counts.max() / len(scores))} of those score {figure(values[counts.argmax()])}"
        finding.headline = f"{finding.headline.removesuffix('.')}; {commonest}."
    yield finding


def _rises_to_most(scene: Scene, is_uniform: Floats, move: Move) -> bool:
    """Learning makes more groups all right, little by little."""
    told = scene.tell(is_uniform, move)
    return told.after - told.before >= _LEAST_RISE and told.after >= (0.5 if move.is_sudden else _MOST)


def _collapsed(scene: Scene, distinct: Floats) -> Iterator[Finding]:
    share, late, when = _lately(scene, distinct)
    move = next((move for move in scene.moves(distinct) if -(scene.change(distinct, move) or 0) >= _LEAST_FALL), None)
    chars = scene.frame.numbers.get("chars", np.zeros(len(late)))
    if not (move or (share is not None and share <= _COLLAPSED and np.nanmean(chars[late]) >= _CHARS_THAT_VARY)):
        return
    words = "share of a group's outputs that are distinct"
    finding = Finding(
        "signal",
        "distinct_outputs",
        f"Sampling has collapsed: only {percent(share or 0)} of a group's outputs{when} are distinct.",
        scene.frame.id_at(
            scene.example(distinct, move) if move else scene.frame.telling_place(distinct, late, rose=False)
        ),
        scene.command("groups", "--sort", "distinct_outputs,-step"),
        Rank.CAUSE if (move and move.is_sudden) or (share or 0) <= 0.5 else Rank.SYMPTOM,
        abs(move.z) if move else 1,
        after=share,
        chart=scene.chart(words, [scene.line("", distinct)], move, is_share=True),
    )
    if move:
        finding.tell(scene.tell(distinct, move), f"the {words}", percent)
        finding.evidence = Evidence(distinct, None, move)
    yield finding
