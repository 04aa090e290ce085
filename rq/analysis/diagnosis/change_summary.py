"""Put a change into words, from the same numbers that the sentence prints."""

from collections.abc import Callable
from typing import NamedTuple

_BACK_WITHIN = 0.25  # Of the change, from where it began


class ChangeSummary(NamedTuple):
    """The steps and means of a change. Every word of its sentence follows from these numbers."""

    step: int
    until: int  # The last of the steps that `after` is the mean of
    before: float
    after: float
    afterwards: float | None  # The mean in the following steps, if the change passed
    is_gradual: bool

    @property
    def last_step(self) -> int | None:
        return None if self.afterwards is None else self.until

    def sentence(self, subject: str, spelled: Callable[[float], str]) -> str:
        how = from_to(self.before, self.after, spelled)
        if self.afterwards is None:
            return f"From step {self.step} {subject} {how}" + (f" by step {self.until}" if self.is_gradual else "")
        when = f"At step {self.step}" if self.until == self.step else f"In steps {self.step}..{self.until}"
        is_back = abs(self.afterwards - self.before) <= _BACK_WITHIN * abs(self.after - self.before)
        then = "came back" if is_back else _verb(self.after, self.afterwards)
        return f"{when} {subject} {how}, and then {then} to {spelled(self.afterwards)}"


def from_to(before: float, after: float, spelled: Callable[[float], str]) -> str:
    """Describe a change, as in "rose from 0.20 to 0.45"."""
    if spelled(before) == spelled(after):
        return f"stayed at {spelled(after)}"
    return f"{_verb(before, after)} from {spelled(before)} to {spelled(after)}"


def _verb(before: float, after: float) -> str:
    return "rose" if after > before else "fell"


def figure(value: float) -> str:
    """Spell a number with two decimals, unless that says too little or too much."""
    if value == 0 or 0.1 <= abs(value) < 100:
        return f"{value + 0.0:.2f}"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.2g}"


def percent(value: float) -> str:
    """Spell a share briefly. It reads 0% or 100% only if it is exactly that."""
    if 0.99 < value < 1:
        return f"{min(value, 0.999):.1%}"
    return f"{value:.0%}" if value >= 0.1 else f"{float(f'{100 * value:.2g}'):g}%"
