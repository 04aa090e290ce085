"""Detect a grader that pays for a final answer in one rollout, and not in another of the same group."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from rq.analysis.diagnosis.change_summary import percent
from rq.analysis.diagnosis.finding import Excerpt, Finding, Rank
from rq.analysis.diagnosis.run_data import RunData
from rq.analysis.inference.arrays import Floats, Integers
from rq.store.groups import id_of_group
from rq.store.sql import chunked
from rq.store.texts import read_masked_texts

_MARKED = re.compile(
    rb"<answer>([^<]{1,200})</answer>|\\boxed\{((?:[^{}]|\{[^{}]{0,99}\}){1,200})\}|#### *([^\s#]{1,50})\s*\Z"
)
_TAIL = 600  # Bytes in which a final answer is looked for
_MOST_ROLLOUTS = 16_000
_FAR_APART = 0.8  # Of the range of the scores
_LEAST_SHARE, _LEAST_GROUPS = 0.05, 8


def graded_both_ways(run: RunData) -> Iterator[Finding]:
    frame, verdicts = run.frame, run.verdicts
    is_scored = ~np.isnan(frame.scores) & (frame.groups > 0)
    if not is_scored.any():
        return
    low, high = np.quantile(frame.scores[is_scored], [0.02, 0.98], method="nearest")
    apart = _FAR_APART * float(high - low)
    is_sampled = np.random.default_rng(0).random(frame.units.max() + 1)[frame.units] < _MOST_ROLLOUTS / len(frame)
    odd: Floats = np.full(len(frame), np.nan)  # At one rollout of each group that gives some answer twice
    found: dict[int, tuple[bytes, int]] = {}
    for unit, answers in _answers(run, np.flatnonzero(is_scored & is_sampled)).items():
        repeated = {answer: places for answer, places in answers.items() if len(places) > 1}
        for answer, places in repeated.items():
            scores = frame.scores[places].tolist()
            is_disputed = verdicts is not None and verdicts.right[places].any() and verdicts.wrong[places].any()
            if max(scores) - min(scores) >= apart > 0 or (is_disputed and max(scores) > min(scores)):
                found[unit] = answer, places[scores.index(min(scores))]
        if repeated:
            odd[next(iter(repeated.values()))[0]] = unit in found
    if len(found) >= _LEAST_GROUPS:
        yield from _finding(run, verdicts.name if verdicts else "score", odd, list(found.values()))


def _answers(run: RunData, places: Integers) -> dict[int, dict[bytes, list[int]]]:
    """For each group, the rollouts that end in each answer."""
    frame = run.frame
    place_of = dict(zip(frame.refs[places].tolist(), places.tolist(), strict=True))
    answers: defaultdict[int, dict[bytes, list[int]]] = defaultdict(dict)
    for refs in chunked(sorted(place_of)):
        for ref, text in read_masked_texts(frame.db, "output", refs):
            marked = _MARKED.findall((text or b"")[-_TAIL:])
            if marked and not (frame.db.mask and b"*" in b"".join(marked[-1])):  # Masked answers only look equal
                place = place_of[ref]
                answers[int(frame.units[place])].setdefault(b"".join(marked[-1]).strip(), []).append(place)
    return answers


def _finding(run: RunData, subject: str, odd: Floats, found: list[tuple[bytes, int]]) -> Iterator[Finding]:
    overall = float(np.nanmean(odd))
    shift = next((shift for shift in run.shifts(odd, least_z=4) if (run.change(odd, shift) or 0) >= _LEAST_SHARE), None)
    if not (shift or overall >= _LEAST_SHARE):
        return
    answer, place = next((pair for pair in found if not shift or run.places[pair[1]] >= shift.later.first), found[-1])
    words = "groups in which one final answer is graded both ways"
    finding = Finding(
        "reward",
        subject,
        f"One final answer is graded both ways in {percent(overall)} of the groups that give an answer twice.",
        run.frame.id_at(place),
        ["show", id_of_group(run.db, int(run.frame.groups[place]))],
        Rank.CAUSE,
        abs(shift.z) if shift else len(found) ** 0.5,
        after=overall,
        chart=run.chart(f"share of {words}", [run.line("", odd)], shift, is_share=True),
        excerpt=Excerpt("The answer: ", answer.decode(errors="replace"), ""),
    )
    if shift:
        change = run.summarise(odd, shift)
        finding = finding.with_change(change, change.sentence(f"the share of {words}", percent))
    yield finding
