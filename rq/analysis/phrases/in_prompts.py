"""Find the phrase of the prompts that best tells some of them from the others. Most dumps name no data source."""

import re
from collections import Counter

import numpy as np

from rq.analysis.frame import Frame
from rq.analysis.inference.arrays import Floats
from rq.analysis.phrases.sample import Sample

# What a prompt asks the answer to be put in
MARKUP = re.compile(r"</?[A-Za-z_]{3,20}>|\\boxed|####|(?:Answer|ANSWER):")
_MOST_PROMPTS, _MOST_BYTES, _FEW_PROMPTS = 2000, 4 << 20, 200
_LEAST_PROMPTS, _LEAST_T = 8, 6.5  # On each side. Thousands of phrases are tried
_AS_GOOD, _MOST_SPELLED, _READABLE_LENGTH = 0.97, 200, 20


class PromptPhrases:
    """The phrases of a sample of a frame's prompts, a few of their `texts`, and the markup that is `asked_for`."""

    def __init__(self, frame: Frame) -> None:
        self._clusters = frame.clusters
        is_first = np.zeros(len(frame), bool)
        is_first[np.unique(self._clusters, return_index=True)[1]] = True
        self._sample = Sample(frame, "input", [is_first], _MOST_PROMPTS, _MOST_BYTES)
        self.texts = [text.decode() for text in self._sample.texts[:: len(self._sample.texts) // _FEW_PROMPTS + 1]]
        marks = Counter(mark for text in self.texts for mark in set(MARKUP.findall(text)))
        self.asked_for = {mark for mark, count in marks.items() if 20 * count >= len(self.texts)}
        self.asks_for_an_answer = any(2 * marks[mark] > len(self.texts) for mark in ("\\boxed", "####", "<answer>"))

    def marking(self, values: Floats) -> tuple[str, bool] | None:
        """A phrase that marks the prompts whose rollouts have high values, and whether those have it or lack it."""
        has_value, index = ~np.isnan(values), self._sample.index
        length, sampled = int(self._clusters.max()) + 1, self._clusters[self._sample.places]
        counts = np.bincount(self._clusters[has_value], None, length)[sampled]
        is_known = counts > 0
        means = np.bincount(self._clusters[has_value], values[has_value], length)[sampled] / np.maximum(counts, 1)
        known = int(is_known.sum())
        if known < 2 * _LEAST_PROMPTS or not len(index) or means[is_known].std() <= 1e-9 * np.abs(means).max():
            return None
        standard = np.where(is_known, (means - means[is_known].mean()) / means[is_known].std(), 0)
        inside = index.totals(is_known)
        is_possible = np.minimum(inside, known - inside) >= _LEAST_PROMPTS
        correlation = np.where(is_possible, index.totals(standard) / np.sqrt(inside * (known - inside) + 1e-9), 0)
        best = float(np.abs(correlation).max())
        if best**2 * (known - 2) < _LEAST_T**2 * (1 - best**2):
            return None
        have_it = bool(correlation.max() >= _AS_GOOD * best)
        merits = correlation if have_it else -correlation
        ranked = np.argsort(-merits, kind="stable")[:_MOST_SPELLED]
        phrases = index.spelled(ranked[merits[ranked] >= _AS_GOOD * best])
        return min(phrases, key=lambda own: (not MARKUP.search(own), abs(len(own) - _READABLE_LENGTH), own)), have_it
