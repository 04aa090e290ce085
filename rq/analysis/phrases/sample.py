"""Propose phrases from a sample of rollouts."""

from collections import defaultdict

import numpy as np

from rq.analysis.frame import Frame
from rq.analysis.inference.arrays import Floats, Integers, Mask, spread
from rq.analysis.phrases.counting import rows_of
from rq.analysis.phrases.index import PhraseIndex, shortened
from rq.analysis.phrases.numbers import Phrase, unmasked, with_numbers_masked
from rq.analysis.phrases.overlaps import Candidate, merge_overlapping
from rq.store.texts import read_masked_texts

_CANDIDATES = 1000
_ROLLOUTS_AT_ONCE = 250


class Sample:
    """Some of a frame's rollouts, with an index of their phrases.

    `places` lists them in the order of `texts`. If it `masks_numbers`, every number reads 0 in the index.
    """

    def __init__(
        self,
        frame: Frame,
        scope: str,
        strata: list[Mask],
        most_rollouts: int,
        most_bytes: int,
        masks_numbers: bool = False,
    ) -> None:
        """Draw from each stratum up to the limits, so that a small one is seen as well as a large one."""
        texts: dict[int, bytes] = {}
        for stratum in strata:
            places = np.random.default_rng(0).permutation(np.flatnonzero(stratum))[:most_rollouts]
            texts |= read_sample(frame, scope, places, most_bytes)
        clusters = frame.clusters
        self.places = np.array(sorted(texts, key=lambda place: (clusters[place], place)), np.int64)
        self.texts = [texts[place] for place in self.places]
        self.is_sparse = 10 * len(texts) < len(frame)  # Then it has many prompts, and chance more ways to surprise
        least = 1 if len(texts) <= 100 else max(2, min(len(texts) // 800, 5))  # A rarer one could prove nothing
        indexed = [with_numbers_masked(text) for text in self.texts] if masks_numbers else self.texts
        self.index = PhraseIndex(indexed, least, frame.db.workers.local_count)
        self._numbers: dict[str, int] = {}  # In the index, of the phrases that `best` has spelled out
        self._clumping = self.index.counts / self.index.spread(clusters[self.places])

    def surprise(self, hits_a: Floats, size_a: float, hits_b: Floats, size_b: float) -> Floats:
        """For each phrase, half the G statistic, less for one that comes from few prompts. Negative if it fell.

        In a small sample it notices a rare phrase that one side lacks, where z does not.
        """
        fits = _fit(hits_a, size_a) + _fit(hits_b, size_b) - _fit(hits_a + hits_b, size_a + size_b)
        surprise: Floats = np.sign(hits_b * size_a - hits_a * size_b) * np.maximum(fits, 0) / self._clumping
        return surprise

    def best(self, merits: Floats, most: int, least_merit: float = 1e-9) -> list[str]:
        """The phrases with the largest merits of either sign.

        Of those that overlap in the same rollouts, only one is given.
        """
        ranked = np.argsort(-np.abs(merits), kind="stable")[:_CANDIDATES]
        ranked = ranked[np.abs(merits[ranked]) > least_merit]
        spelled = self.index.spelled(ranked)
        candidates = {
            text: Candidate(abs(float(merits[phrase])), text, bool(merits[phrase] > 0), self._as_bits(phrase))
            for phrase, text in zip(ranked, spelled, strict=True)
        }
        self._numbers |= {text: phrase for phrase, text in zip(ranked, spelled, strict=True)}
        chosen = merge_overlapping([candidates[text] for text in sorted(candidates, reverse=True)], most)
        return [text for text in chosen if not self._is_mostly_inside_words(candidates[text])]

    def unmasked(self, masked: str) -> Phrase:
        """Turn one of the `best` phrases into one to look for."""
        return unmasked(masked, (self.texts[number] for number in self.index.texts_with(self._numbers[masked])))

    def payment(self, frame: Frame, units: Integers) -> Floats:
        """For each phrase, the z of how far its rollouts score above the others of their unit."""
        is_scored = ~np.isnan(frame.scores)
        scores = np.where(is_scored, frame.scores / (spread(frame.scores) or 1), 0)
        means = np.bincount(units, scores) / np.maximum(np.bincount(units, is_scored), 1)
        gains = np.where(is_scored, scores - means[units], 0)[self.places]
        payment: Floats = self.index.totals(gains) / np.sqrt(self.index.totals(gains**2) + 1e-9)
        return payment

    def _as_bits(self, phrase: int) -> int:
        holds = np.zeros(len(self.texts), bool)
        holds[self.index.texts_with(phrase)] = True
        return int.from_bytes(np.packbits(holds).tobytes())

    def _is_mostly_inside_words(self, candidate: Candidate) -> bool:
        """Whether a short word is mostly found inside longer ones, so that its count as exact text would say little."""
        text = candidate.phrase.encode()
        if len(text) > 3 or not text.isalnum():
            return False
        return sum(text in own for own in self.texts) > 1.2 * candidate.rollouts.bit_count()


def _fit(hits: Floats, size: float) -> Floats:
    """The binomial log-likelihood of so many hits, at their own rate."""
    misses, size = np.maximum(size - hits, 0), max(size, 1)
    fit: Floats = hits * np.log(np.maximum(hits, 1) / size) + misses * np.log(np.maximum(misses, 1) / size)
    return fit


def read_sample(frame: Frame, scope: str, places: Integers, most_bytes: int) -> dict[int, bytes]:
    """Read these rollouts' texts until there are about `most_bytes`, joining the rows of an episode."""
    texts: dict[int, bytes] = {}
    for start in range(0, len(places), _ROLLOUTS_AT_ONCE):
        refs, owners = rows_of(frame, places[start : start + _ROLLOUTS_AT_ONCE])
        owner_of = dict(zip(refs.tolist(), owners.tolist(), strict=True))
        turns: defaultdict[int, list[bytes]] = defaultdict(list)
        for ref, text in read_masked_texts(frame.db, scope, list(owner_of)):
            # Phrases are counted in the true text, which has no * where this one does. None crosses a line
            own = (text or b"").replace(b"*", b"\n") if frame.db.mask else text or b""
            turns[owner_of[ref]].append(shortened(own))
        texts |= {place: shortened(b"\n".join(own)) for place, own in turns.items()}
        if sum(map(len, texts.values())) >= most_bytes:
            break
    return texts
