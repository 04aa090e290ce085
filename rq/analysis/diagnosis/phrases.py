"""Text that spreads or fades, and whether the reward favours it."""

from collections.abc import Callable, Iterator

import numpy as np

from rq.analysis.diagnosis.change_summary import Telling, figure, percent
from rq.analysis.diagnosis.excerpts import around
from rq.analysis.diagnosis.finding import Evidence, Finding, Rank
from rq.analysis.diagnosis.run_data import Scene
from rq.analysis.inference.arrays import Floats, Mask, unit_of
from rq.analysis.inference.shifts import Move
from rq.analysis.phrases.counting import holders
from rq.analysis.phrases.sample import Sample
from rq.core.stats import Moments

_WINDOWS, _SAMPLE_ROLLOUTS, _SAMPLE_BYTES = 8, 20_000, 28 << 20
_LEAST_SURPRISE, _LEAST_SURPRISE_IF_PAID, _OF_EACH_SORT = 7, 3, 14
_LEAST_SURPRISE_IF_SPARSE = 11
_LEAST_Z, _LEAST_Z_IF_PAID = 5.5, 4  # Very many phrases are tried, but the reward is a second witness
_CLEAR_UPLIFT_Z, _CLEAR_UPLIFT, _LEAST_MIXED_GROUPS = 4, 0.1, 8  # The second is in standard deviations of the score
_LEAST_CHANGE, _PLAIN_CHANGE = 0.002, 0.08  # In the share of rollouts
_LEAST_RATIO, _NEW_FROM = 2, 8  # In its odds


def spreading(scene: Scene, on_progress: Callable[[float], None]) -> Iterator[Finding]:
    phrases = _proposed(scene)
    for phrase, holds in zip(
        phrases, holders(scene.frame, scene.selection.filter.scope, phrases, on_progress), strict=True
    ):
        moves = scene.moves(holds, least_z=_LEAST_Z_IF_PAID)
        uplift = scene.uplift(holds, scene.everyone) if moves else Moments()
        for move in moves:
            is_paid = move.size > 0 and not move.is_opening and _is_clear(scene, uplift)
            if (is_paid or abs(move.z) >= _LEAST_Z) and _matters(scene.tell(holds, move), is_paid):
                yield _finding(scene, phrase, holds, move, uplift)
                break


def _proposed(scene: Scene) -> list[str]:
    """Three sorts, lest a change of style crowd out the rest: what changed most, what is new, and what is paid for."""
    count = min(_WINDOWS, len(scene.numbers))
    windows = scene.places * count // len(scene.numbers)
    strata = [windows == window for window in range(count)]
    sample = Sample(
        scene.frame, scene.selection.filter.scope, strata, _SAMPLE_ROLLOUTS // count, _SAMPLE_BYTES // count
    )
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
    payment = _payment(scene, sample)
    paid = np.where((changed > _LEAST_SURPRISE_IF_PAID) & (np.abs(payment) > 3.5), np.abs(payment), 0)
    least = _LEAST_SURPRISE_IF_SPARSE if sample.is_sparse else _LEAST_SURPRISE
    sorts = [sample.best(paid, _OF_EACH_SORT), *(sample.best(own, _OF_EACH_SORT, least) for own in (new, changed))]
    return list(dict.fromkeys(phrase for sort in sorts for phrase in sort))


def _stretches(count: int) -> Iterator[list[int]]:
    """Of windows: from each to the end, and each by itself."""
    yield from (list(range(first, count)) for first in range(1, count))
    yield from ([window] for window in range(1, count - 1))


def _payment(scene: Scene, sample: Sample) -> Floats:
    """For each phrase, the z of how far its rollouts score above their groups' means."""
    units, is_scored = scene.frame.units, ~np.isnan(scene.frame.scores)
    scores = np.where(is_scored, scene.frame.scores / unit_of(scene.frame.scores), 0)
    means = np.bincount(units, scores) / np.maximum(np.bincount(units, is_scored), 1)
    gains = np.where(is_scored, scores - means[units], 0)[sample.places]
    payment: Floats = sample.index.totals(gains) / np.sqrt(sample.index.totals(gains**2) + 1e-12)
    return payment


def _ratio(told: Telling) -> float:
    """Of the higher odds to the lower."""
    low, high = sorted((told.before, told.after))
    return high * (1 - low) / max(low * (1 - high), 1e-12)


def _matters(told: Telling, is_paid: bool) -> bool:
    """A small change matters only in something that is new, gone or paid for."""
    change, ratio = abs(told.after - told.before), _ratio(told)
    is_special = ratio >= _NEW_FROM or (is_paid and ratio >= _LEAST_RATIO)
    return change >= _LEAST_CHANGE if is_special else change >= _PLAIN_CHANGE and ratio >= _LEAST_RATIO


def _is_clear(scene: Scene, uplift: Moments) -> bool:
    size = abs(uplift.mean or 0)
    is_sure = uplift.n >= _LEAST_MIXED_GROUPS and size > _CLEAR_UPLIFT_Z * (uplift.standard_error or 0)
    return is_sure and size >= _CLEAR_UPLIFT * scene.score_spread


def _finding(scene: Scene, phrase: str, holds: Mask, move: Move, uplift: Moments) -> Finding:
    told, is_clear = scene.tell(holds, move), _is_clear(scene, uplift)
    headline = told.sentence(f"the share of rollouts with “{phrase}”", percent)
    if is_clear:
        gap = f"{figure(abs(uplift.centre))} {'more' if uplift.centre > 0 else 'less'}"
        headline += f", and they score {gap} than the rest of their group"
    elif uplift.n >= _LEAST_MIXED_GROUPS:
        headline += ", with no clear link to the reward"
    is_an_event = not move.is_opening and (move.is_sudden or _ratio(told) >= _NEW_FROM)
    rank, strength = Rank.STYLE if is_an_event else Rank.ASIDE, abs(move.z)
    if is_clear and move.size > 0:
        rank = Rank.TAUGHT if uplift.centre > 0 and is_an_event else Rank.REWARD
        strength *= abs(uplift.centre) / scene.score_spread
    example_id, excerpt = around(scene, _example(scene, holds, move), phrase)
    finding = Finding(
        "phrase",
        phrase,
        f"{headline}.",
        example_id,
        scene.command("trend", *(["--contains"] if phrase.startswith("-") else []), phrase),
        rank,
        strength,
        uplift=uplift.mean,
        chart=scene.chart(f"share with “{phrase}”", [scene.line("", holds)], move, is_share=True),
        excerpt=excerpt,
        evidence=Evidence(holds, None, move),
        culprits=holds,
    )
    return finding.with_figures(told)


def _example(scene: Scene, holds: Mask, move: Move) -> int:
    """A short one, which is quick to read."""
    span = move.later if move.size > 0 else move.earlier
    chars = scene.frame.numbers.get("chars", np.zeros(len(holds)))
    return scene.frame.telling_place(chars, holds & scene.during(span), rose=False)
