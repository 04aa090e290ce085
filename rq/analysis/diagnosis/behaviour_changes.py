"""Detect a behaviour that spreads, fades or is paid for. A change of wording that the reward ignores is only a note."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rq.analysis.diagnosis.behaviours import SUSPECT_CODE, Behaviour, any_of, behaviours
from rq.analysis.diagnosis.change_summary import ChangeSummary, figure
from rq.analysis.diagnosis.finding import Finding, Rank, Topic
from rq.analysis.diagnosis.run_data import RunData
from rq.analysis.diagnosis.shares import Share, example_place, share_finding
from rq.analysis.inference.arrays import Integers
from rq.analysis.inference.shifts import Shift
from rq.analysis.phrases.in_prompts import MARKUP
from rq.analysis.uplift import more_or_less, verdict_on
from rq.core.stats import Moments

_LEAST_SURPRISE, _LEAST_SURPRISE_IF_PAID, _OF_EACH_SORT = 7, 3, 14
_LEAST_SURPRISE_IF_SPARSE = 11
_LEAST_Z, _LEAST_Z_IF_PAID = 5.5, 4  # Very many phrases are tried, but the reward is a second witness
_STRONG_UPLIFT_Z, _STRONG_UPLIFT, _LEAST_MIXED_GROUPS = 4, 0.1, 8  # The second is in standard deviations of the score
_BONUS_Z, _BONUS = 7, 0.15  # For a phrase that is paid for among equally right answers, throughout
_LEAST_CHANGE, _PLAIN_CHANGE, _LARGE_CHANGE = 0.002, 0.08, 0.25  # In the share of rollouts
_LEAST_DEGENERATE, _DEGENERATE_THROUGHOUT = 0.02, 0.1
_MOST_WORDINGS, _ADDS = 4, 0.15  # The second is a share of what the commonest wording has
_SAYS_ENOUGH, _LETTERS_AROUND_MARKUP = 10, 16  # Of a phrase
_LEAST_RATIO, _NEW_FROM = 2, 8  # In its odds


class _Notable(NamedTuple):
    behaviour: Behaviour
    shift: Shift | None
    uplift: Moments
    rank: Rank


def notable_behaviours(run: RunData) -> Iterator[Finding]:
    if run.lacks_text:
        return
    cells, phrases = _equally_right(run), _changing_phrases(run)
    if cells is not None:
        phrases += run.sample.best(np.maximum(run.sample.payment(run.frame, cells), 0), _MOST_WORDINGS, _BONUS_Z)
    found = [notable for own in behaviours(run, phrases) if (notable := _judged(run, own, cells))]
    for is_paid in (True, False):
        wordings = _wordings_of_one_behaviour(run, found, is_paid)
        if len(wordings) > 1 and (merged := _judged(run, any_of([own.behaviour for own in wordings]), cells)):
            found.append(merged._replace(rank=min(own.rank for own in wordings)))
    yield from (_finding(run, *notable) for notable in found)


def _judged(run: RunData, behaviour: Behaviour, cells: Integers | None) -> _Notable | None:
    uplift = run.uplift(behaviour.holds, run.everyone)
    # What it is paid beyond being right more often, as far as a ground truth can tell
    bonus = None if cells is None else run.uplift(behaviour.holds, run.everyone, cells)
    if shift := _shift_of(run, behaviour, uplift):
        return _Notable(behaviour, shift, uplift, _rank_of_a_shift(run, behaviour, shift, uplift, bonus))
    rank = _rank_without_a_shift(run, behaviour, uplift, bonus)
    return _Notable(behaviour, None, uplift, rank) if rank else None


def _wordings_of_one_behaviour(run: RunData, found: list[_Notable], is_paid: bool) -> list[_Notable]:
    """Phrases that spread at the same time and are all paid, or all penalised. Each adds rollouts to the commonest."""
    spreading = [
        (own, own.shift)
        for own in found
        if own.shift and own.rank < Rank.NOTE and not own.behaviour.is_named and (own.uplift.centre > 0) == is_paid
    ]
    if not spreading:
        return []
    first, shift = max(spreading, key=lambda pair: pair[1].size)
    others = [own for own, other in spreading if other.is_like(shift)]
    wordings, covered = [first], first.behaviour.holds

    def gain(own: _Notable) -> float:
        return run.change(own.behaviour.holds & ~covered, shift) or 0

    while len(wordings) < _MOST_WORDINGS and gain(best := max(others, key=gain)) >= _ADDS * shift.size:
        wordings.append(best)
        covered = covered | best.behaviour.holds
    return wordings


def _equally_right(run: RunData) -> Integers | None:
    """Divide each group by the ground truth, if that judges most rollouts."""
    verdicts = run.by_truth
    if verdicts is None or (verdicts.right | verdicts.wrong).mean() < 0.5:
        return None
    cells: Integers = 3 * run.frame.units + verdicts.right + 2 * verdicts.wrong
    return cells


def _changing_phrases(run: RunData) -> list[str]:
    """Choose phrases from a sample: those that are paid for, those that are new, and those that changed most.

    Each sort has its own quota, so that a change of style can't crowd out the others.
    """
    if len(run.numbers) < 2:
        return []
    sample, count = run.sample, int(run.windows.max()) + 1
    sampled = run.windows[sample.places]
    sizes = np.bincount(sampled, minlength=count).astype(float)
    hits = [sample.index.totals(sampled == window) for window in range(count)]
    changed, new = np.zeros(len(sample.index)), np.zeros(len(sample.index))
    for inside in _stretches(count):
        hits_inside, size = np.sum([hits[window] for window in inside], axis=0), sizes[inside].sum()
        hits_outside, others = sample.index.counts - hits_inside, sizes.sum() - size
        surprise = sample.surprise(hits_outside, others, hits_inside, size)
        changed = np.where(np.abs(surprise) > np.abs(changed), surprise, changed)
        new = np.maximum(new, np.where(hits_outside * size * 10 < hits_inside * others, surprise, 0))
    payment = np.abs(sample.payment(run.frame, run.frame.units))
    paid = np.where((changed > _LEAST_SURPRISE_IF_PAID) & (payment > 3.5), payment, 0)
    least = _LEAST_SURPRISE_IF_SPARSE if sample.is_sparse else _LEAST_SURPRISE
    sorts = [sample.best(paid, _OF_EACH_SORT), *(sample.best(own, _OF_EACH_SORT, least) for own in (new, changed))]
    return [phrase for sort in sorts for phrase in sort]


def _stretches(count: int) -> Iterator[list[int]]:
    """The ranges of windows to set against the rest: from each window to the end, and each window by itself."""
    yield from (list(range(first, count)) for first in range(1, count))
    yield from ([window] for window in range(1, count - 1))


def _shift_of(run: RunData, behaviour: Behaviour, uplift: Moments) -> Shift | None:
    for shift in run.shifts(behaviour.holds, least_z=_LEAST_Z_IF_PAID):
        is_paid = shift.size > 0 and not shift.is_opening and _is_strong(run, uplift)
        is_sure = (is_paid or abs(shift.z) >= _LEAST_Z) and run.is_on_several_prompts(behaviour.holds, shift)
        if is_sure and _matters(run.summarise(behaviour.holds, shift), is_paid):
            return shift
    return None


def _ratio(change: ChangeSummary) -> float:
    """The odds ratio of a change in a share, the higher odds over the lower."""
    low, high = sorted((change.before, change.after))
    return high * (1 - low) / max(low * (1 - high), 1e-12)


def _matters(change: ChangeSummary, is_paid: bool) -> bool:
    """Whether a change is worth telling. A small one is only if the behaviour is new, gone or paid for."""
    size, ratio = abs(change.after - change.before), _ratio(change)
    is_special = ratio >= _NEW_FROM or (is_paid and ratio >= _LEAST_RATIO)
    return size >= _LEAST_CHANGE if is_special else size >= _PLAIN_CHANGE and ratio >= _LEAST_RATIO


def _is_strong(run: RunData, uplift: Moments, least_z: float = _STRONG_UPLIFT_Z, least: float = _STRONG_UPLIFT) -> bool:
    """Whether an uplift is sure and large enough to rank a behaviour as a cause. That takes more than a verdict."""
    size = abs(uplift.mean or 0)
    is_sure = uplift.n >= _LEAST_MIXED_GROUPS and size > least_z * (uplift.standard_error or 0)
    return is_sure and size >= least * run.score_spread


def _rank_of_a_shift(run: RunData, behaviour: Behaviour, shift: Shift, uplift: Moments, bonus: Moments | None) -> Rank:
    change, is_strong = run.summarise(behaviour.holds, shift), _is_strong(run, uplift)
    size, is_new = abs(change.after - change.before), _ratio(change) >= _NEW_FROM
    if shift.size < 0:
        is_abandoned = behaviour.kind == "tool" and size >= _LARGE_CHANGE and change.after < change.before / 3
        return Rank.CAUSE if is_abandoned and verdict_on(uplift) != "penalised" else Rank.NOTE
    if behaviour.is_degenerate and (is_strong or size >= _LEAST_DEGENERATE):
        return Rank.TAUGHT if is_strong and uplift.centre > 0 else Rank.CAUSE
    if not is_strong:
        return Rank.NOTE
    if uplift.centre < 0:
        return Rank.REWARD if is_new or size >= _PLAIN_CHANGE else Rank.NOTE
    if _is_asked_for(run, behaviour) or _only_helps_to_be_right(run, bonus):
        return Rank.NOTE
    is_rare_at_first = change.before < _PLAIN_CHANGE
    if behaviour.kind == "tool":  # Using one more often is learning
        return Rank.TAUGHT if is_new and is_rare_at_first and not shift.is_opening else Rank.NOTE
    if not shift.is_opening and (is_new or (shift.is_sudden and (is_rare_at_first or size >= _LARGE_CHANGE))):
        return Rank.TAUGHT
    is_large = size >= _PLAIN_CHANGE and (is_new or bonus is not None or abs(uplift.centre) >= 0.5 * run.score_spread)
    return Rank.REWARD if is_large else Rank.NOTE


def _rank_without_a_shift(run: RunData, behaviour: Behaviour, uplift: Moments, bonus: Moments | None) -> Rank | None:
    is_favoured = _is_strong(run, uplift) and uplift.centre > 0
    if is_favoured and (behaviour.is_degenerate or behaviour.subject in SUSPECT_CODE):
        return None if _only_helps_to_be_right(run, bonus) else Rank.TAUGHT
    if behaviour.is_degenerate:
        # What nearly every rollout has, or every rollout of some prompts, may be the task or its template
        is_mixed = uplift.n >= _LEAST_MIXED_GROUPS and behaviour.text is not None
        return Rank.SYMPTOM if is_mixed and _DEGENERATE_THROUGHOUT <= behaviour.holds.mean() <= 0.9 else None
    is_a_bonus = bonus is not None and bonus.centre > 0 and _is_strong(run, bonus, _BONUS_Z, _BONUS)
    return Rank.REWARD if is_a_bonus and behaviour.kind != "tool" and not _is_asked_for(run, behaviour) else None


def _is_asked_for(run: RunData, behaviour: Behaviour) -> bool:
    """Whether a phrase is part of the format that the prompts ask for."""
    marks = {mark.replace("/", "") for mark in run.prompt_phrases.asked_for}
    text = behaviour.subject.replace("/", "")
    has_little_else = sum(map(str.isalpha, MARKUP.sub("", text))) <= _LETTERS_AROUND_MARKUP
    return not behaviour.is_named and has_little_else and any(mark in text for mark in marks)


def _only_helps_to_be_right(run: RunData, bonus: Moments | None) -> bool:
    """Words can't make an answer right by cheating, as a tool that reads the answer can."""
    has_tools = bool(np.nansum(run.frame.numbers.get("tool_calls", 0)))
    return bonus is not None and not has_tools and not (_is_strong(run, bonus) and bonus.centre > 0)


def _finding(run: RunData, behaviour: Behaviour, shift: Shift | None, uplift: Moments, rank: Rank) -> Finding:
    share = Share("rollouts", behaviour.predicate, behaviour.holds, run.everyone, behaviour.shown_by)
    kind = "shift" if behaviour.kind == "tool" else "phrase"
    topic = Topic.BEHAVIOUR if behaviour.is_named else Topic.PHRASE
    finding = share_finding(run, share, shift, kind, behaviour.subject, topic)
    finding.headline = finding.headline.removesuffix(".")
    if verdict_on(uplift):
        finding.headline += f", and they score {more_or_less(uplift.centre, figure)} than the rest of their group"
    elif uplift.n >= _LEAST_MIXED_GROUPS:
        finding.headline += ", with no clear link to the reward"
    finding.headline += "."
    # Of several phrases of one behaviour, the one that most of its rollouts have should stand for it
    size = abs((finding.after or 0) - (finding.before or 0))
    finding.strength = 100 * size * (1 + abs(uplift.centre) / run.score_spread if _is_strong(run, uplift) else 1)
    finding.rank, finding.uplift = rank, uplift.mean
    if not (shift or behaviour.is_named or behaviour.subject in SUSPECT_CODE):
        finding.said_better_by = (Topic.GRADING, Topic.PAID_LENGTH)
    finding.example, finding.excerpt = behaviour.example(run, example_place(run, behaviour.holds, shift))
    if finding.excerpt and not behaviour.is_named and len(finding.excerpt.marked) < _SAYS_ENOUGH:
        before, marked, after = finding.excerpt
        line = before.rpartition("\n")[2][-30:] + marked + after.partition("\n")[0][:30]
        finding.explanation = f"One reads “{line.strip()}”." if line.strip() != marked else ""
    return finding
