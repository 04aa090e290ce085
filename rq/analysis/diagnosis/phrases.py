"""Detect text that spreads or fades, and tell whether the reward favours it."""

from collections.abc import Iterator

import numpy as np

from rq.analysis.diagnosis.change_summary import ChangeSummary, figure, percent
from rq.analysis.diagnosis.excerpts import around
from rq.analysis.diagnosis.finding import Finding, Measurement, Rank, Topic
from rq.analysis.diagnosis.run_data import RunData
from rq.analysis.inference.arrays import Floats, Mask
from rq.analysis.inference.shifts import Shift
from rq.analysis.phrases.counting import rollouts_with
from rq.analysis.phrases.sample import Sample
from rq.analysis.uplift import more_or_less, verdict_on
from rq.core.stats import Moments

_WINDOWS, _SAMPLE_ROLLOUTS, _SAMPLE_BYTES = 8, 20_000, 28 << 20
_LEAST_SURPRISE, _LEAST_SURPRISE_IF_PAID, _OF_EACH_SORT = 7, 3, 14
_LEAST_SURPRISE_IF_SPARSE = 11
_LEAST_Z, _LEAST_Z_IF_PAID = 5.5, 4  # Very many phrases are tried, but the reward is a second witness
_STRONG_UPLIFT_Z, _STRONG_UPLIFT, _LEAST_MIXED_GROUPS = 4, 0.1, 8  # The second is in standard deviations of the score
_LEAST_CHANGE, _PLAIN_CHANGE = 0.002, 0.08  # In the share of rollouts
_LEAST_RATIO, _NEW_FROM = 2, 8  # In its odds


def changing_phrases(run: RunData) -> Iterator[Finding]:
    if len(run.numbers) < 2:
        return
    run.report_progress("choosing phrases", 0.3)
    phrases, scope = _proposed(run), run.selection.filter.scope
    found = rollouts_with(
        run.frame, scope, phrases, lambda share: run.report_progress("counting phrases", 0.5 + 0.45 * share)
    )
    for phrase, holds in zip(phrases, found, strict=True):
        shifts = run.shifts(holds, least_z=_LEAST_Z_IF_PAID)
        uplift = run.uplift(holds, run.everyone) if shifts else Moments()
        for shift in shifts:
            is_paid = shift.size > 0 and not shift.is_opening and _is_strong(run, uplift)
            if (is_paid or abs(shift.z) >= _LEAST_Z) and _matters(run.summarise(holds, shift), is_paid):
                yield _finding(run, phrase, holds, shift, uplift)
                break


def _proposed(run: RunData) -> list[str]:
    """Choose phrases from a sample: those that are paid for, those that are new, and those that changed most.

    Each sort has its own quota, so that a change of style can't crowd out the others.
    """
    count = min(_WINDOWS, len(run.numbers))
    windows = run.places * count // len(run.numbers)
    strata = [windows == window for window in range(count)]
    sample = Sample(run.frame, run.selection.filter.scope, strata, _SAMPLE_ROLLOUTS // count, _SAMPLE_BYTES // count)
    sampled = windows[sample.places]
    sizes = np.bincount(sampled, minlength=count).astype(float)
    hits = [sample.index.totals(sampled == window) for window in range(count)]
    changed, new = np.zeros(len(sample.index)), np.zeros(len(sample.index))
    for inside in _stretches(count):
        hits_inside, size = np.sum([hits[window] for window in inside], axis=0), sizes[inside].sum()
        hits_outside, others = sample.index.counts - hits_inside, sizes.sum() - size
        surprise = sample.surprise(hits_outside, others, hits_inside, size)
        changed = np.where(np.abs(surprise) > np.abs(changed), surprise, changed)
        new = np.maximum(new, np.where(hits_outside * size * 10 < hits_inside * others, surprise, 0))
    payment = _payment(run, sample)
    paid = np.where((changed > _LEAST_SURPRISE_IF_PAID) & (np.abs(payment) > 3.5), np.abs(payment), 0)
    least = _LEAST_SURPRISE_IF_SPARSE if sample.is_sparse else _LEAST_SURPRISE
    sorts = [sample.best(paid, _OF_EACH_SORT), *(sample.best(own, _OF_EACH_SORT, least) for own in (new, changed))]
    return list(dict.fromkeys(phrase for sort in sorts for phrase in sort))


def _stretches(count: int) -> Iterator[list[int]]:
    """The ranges of windows to set against the rest: from each window to the end, and each window by itself."""
    yield from (list(range(first, count)) for first in range(1, count))
    yield from ([window] for window in range(1, count - 1))


def _payment(run: RunData, sample: Sample) -> Floats:
    """For each phrase, the z of how far its rollouts score above their groups' means."""
    units, is_scored = run.frame.units, ~np.isnan(run.frame.scores)
    scores = np.where(is_scored, run.frame.scores / (run.score_spread or 1), 0)
    means = np.bincount(units, scores) / np.maximum(np.bincount(units, is_scored), 1)
    gains = np.where(is_scored, scores - means[units], 0)[sample.places]
    payment: Floats = sample.index.totals(gains) / np.sqrt(sample.index.totals(gains**2) + 1e-12)
    return payment


def _ratio(change: ChangeSummary) -> float:
    """The odds ratio of a change in a share, the higher odds over the lower."""
    low, high = sorted((change.before, change.after))
    return high * (1 - low) / max(low * (1 - high), 1e-12)


def _matters(change: ChangeSummary, is_paid: bool) -> bool:
    """Whether a change is worth telling. A small one is only if the phrase is new, gone or paid for."""
    size, ratio = abs(change.after - change.before), _ratio(change)
    is_special = ratio >= _NEW_FROM or (is_paid and ratio >= _LEAST_RATIO)
    return size >= _LEAST_CHANGE if is_special else size >= _PLAIN_CHANGE and ratio >= _LEAST_RATIO


def _is_strong(run: RunData, uplift: Moments) -> bool:
    """Whether an uplift is sure and large enough to rank a phrase as a cause. That takes more than a verdict."""
    size = abs(uplift.mean or 0)
    is_sure = uplift.n >= _LEAST_MIXED_GROUPS and size > _STRONG_UPLIFT_Z * (uplift.standard_error or 0)
    return is_sure and size >= _STRONG_UPLIFT * run.score_spread


def _finding(run: RunData, phrase: str, holds: Mask, shift: Shift, uplift: Moments) -> Finding:
    change, is_strong = run.summarise(holds, shift), _is_strong(run, uplift)
    headline = change.sentence(f"the share of rollouts with “{phrase}”", percent)
    if verdict_on(uplift):
        headline += f", and they score {more_or_less(uplift.centre, figure)} than the rest of their group"
    elif uplift.n >= _LEAST_MIXED_GROUPS:
        headline += ", with no clear link to the reward"
    is_an_event = not shift.is_opening and (shift.is_sudden or _ratio(change) >= _NEW_FROM)
    rank, strength = Rank.STYLE if is_an_event else Rank.ASIDE, abs(shift.z)
    if is_strong and shift.size > 0:
        rank = Rank.TAUGHT if uplift.centre > 0 and is_an_event else Rank.REWARD
        strength *= abs(uplift.centre) / run.score_spread
    example_id, excerpt = around(run, _example(run, holds, shift), phrase)
    finding = Finding(
        "phrase",
        phrase,
        headline,
        example_id,
        run.command("trend", *(["--contains"] if phrase.startswith("-") else []), phrase),
        rank,
        strength,
        Topic.PHRASE,
        uplift=uplift.mean,
        chart=run.chart(f"share with “{phrase}”", [run.line("", holds)], shift, is_share=True),
        excerpt=excerpt,
        evidence=Measurement(holds, None, shift),
        affected=holds,
    )
    return finding.with_change(change, headline)


def _example(run: RunData, holds: Mask, shift: Shift) -> int:
    """The place of a short rollout with the phrase, which is quick to read."""
    span = shift.later if shift.size > 0 else shift.earlier
    chars = run.frame.numbers.get("chars", np.zeros(len(holds)))
    return run.frame.typical_place(chars, holds & run.during(span), rose=False)
