"""What says whether an answer is right, and which scores count as paid and as unpaid."""

from typing import NamedTuple

import numpy as np

from rq.analysis.inference.arrays import Floats, Mask
from rq.query.fields.sql_tokens import spelled_name
from rq.store.sql import literal


class Verdicts(NamedTuple):
    """What one witness says of each rollout's answer. Some are neither right nor wrong."""

    name: str
    right: Mask
    wrong: Mask
    is_right: str  # Conditions for --where
    is_wrong: str
    basis: str  # What it goes by, in words

    @classmethod
    def of_field(cls, name: str, values: Floats, basis: str | None = None) -> "Verdicts":
        spelled = spelled_name(name)
        return cls(name, values == 1, values == 0, f"{spelled} = 1", f"{spelled} = 0", basis or name)


class PayLines(NamedTuple):
    """The scores that are plainly unpaid and paid. Partial credit lies between."""

    low: float
    high: float

    @classmethod
    def of(cls, scores: Floats) -> "PayLines":
        """The extremes of some scores, less any outliers."""
        lines = cls(*map(float, np.nanquantile(scores, [0.02, 0.98], method="nearest")))
        return lines if lines.are_apart else cls(float(np.nanmin(scores)), float(np.nanmax(scores)))

    @property
    def unpaid_below(self) -> float:
        return float(f"{0.8 * self.low + 0.2 * self.high:.3g}")

    @property
    def paid_above(self) -> float:
        return float(f"{0.2 * self.low + 0.8 * self.high:.3g}")

    @property
    def are_apart(self) -> bool:
        return self.low < self.unpaid_below <= self.paid_above < self.high


def was_paid_elsewhere(lines: PayLines, run: str | None) -> str:
    """A condition for --where: some rollout of the same prompt was paid for this answer, however it spelled it."""
    answer, of_the_run = "prompt_id, plain_answer(final_answer)", f" and run = {literal(run)}" if run else ""
    return f"({answer}) in (select {answer} from rollouts where score > {lines.paid_above:g}{of_the_run})"
