"""How much of a change in score comes from the mix of slices, and how much from within them (Kitagawa's split)."""

from typing import NamedTuple

import numpy as np

from rq.analysis.frame import Slices
from rq.analysis.inference.arrays import Floats, Mask, unit_of
from rq.analysis.inference.differences import Sides
from rq.core.wording import signed


class Attribution(NamedTuple):
    field: str
    mix: float
    within: float

    @property
    def in_words(self) -> str:
        mix, within = signed(self.mix), signed(self.within)
        return f"Of the difference, {mix} is the mix of {self.field}, and {within} is within its slices."


def attribute(scores: Floats, is_b: Mask, slices: Slices) -> Attribution:
    """Both sides must have scores. The two parts add up to the change. A slice that one side lacks is all mix."""
    is_scored, unit = ~np.isnan(scores), unit_of(scores)
    sides = Sides(is_b, slices.codes.astype(np.int64), 0).where(is_scored)
    counts, totals = sides.counts, sides.totals(scores[is_scored] / unit)
    means = totals / np.maximum(counts, 1)
    means = np.where(counts > 0, means, means[:, ::-1])
    shares = counts / counts.sum(axis=0)
    mix = np.diff(shares).ravel() @ means.mean(axis=1)
    within = np.diff(means).ravel() @ shares.mean(axis=1)
    return Attribution(slices.name, round(float(mix), 14) * unit, round(float(within), 14) * unit)
