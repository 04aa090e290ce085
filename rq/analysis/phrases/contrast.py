"""The phrases that differ most between two sides, for `diff` and `compare` alike."""

from typing import NamedTuple

import numpy as np

from rq.analysis.frame import Frame
from rq.analysis.inference.arrays import Mask
from rq.analysis.inference.differences import Difference, threshold
from rq.analysis.phrases.counting import rollouts_with
from rq.analysis.phrases.numbers import Phrase
from rq.analysis.phrases.sample import Sample

_SAMPLE_ROLLOUTS, _SAMPLE_BYTES = 2500, 6 << 20  # Of each side
_MOST_PHRASES = 50
_LEAST_SURPRISE, _LEAST_SURPRISE_IF_SPARSE = 4, 8


class PhraseDifference(NamedTuple):
    text: str
    difference: Difference
    example_id: str  # From the side that has more of it


class Contrast(NamedTuple):
    phrases: list[PhraseDifference]  # By the size of z
    threshold: float  # For z, given how many phrases were tried


def contrast_phrases(frame: Frame, is_b: Mask, scope: str, only_likely: bool) -> Contrast:
    """Find and test the phrases that differ. `only_likely` skips those that the sample gives little hope for."""
    sample = Sample(frame, scope, [~is_b, is_b], _SAMPLE_ROLLOUTS, _SAMPLE_BYTES)
    in_b = is_b[sample.places]
    hits_b = sample.index.totals(in_b)
    surprise = sample.surprise(sample.index.counts - hits_b, float((~in_b).sum()), hits_b, float(in_b.sum()))
    least = _LEAST_SURPRISE_IF_SPARSE if sample.is_sparse else _LEAST_SURPRISE
    texts = sample.best(surprise, _MOST_PHRASES, least) if only_likely else sample.best(surprise, _MOST_PHRASES)
    tried = len(sample.index)
    del sample  # Its memory is wanted for the scan
    sides, phrases = frame.sides(is_b), []
    for text, holds in zip(texts, rollouts_with(frame, scope, list(map(Phrase, texts))), strict=True):
        difference = sides.difference_in_share(holds)
        if difference.size:
            example = np.argmax(holds & (is_b == (difference.size > 0)))
            phrases.append(PhraseDifference(text, difference, frame.id_at(example)))
    phrases.sort(key=lambda phrase: -round(abs(phrase.difference.z), 9))
    return Contrast(phrases, threshold(tried))
