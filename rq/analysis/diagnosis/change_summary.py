"""A shift in words."""

from collections.abc import Callable
from typing import NamedTuple


class ChangeSummary(NamedTuple):
    """A shift in numbers, over the rollouts, as the evidence's command shows them."""

    step: int
    last_step: int | None
    before: float
    after: float
    is_gradual: bool
    until: int  # The last of the steps that `after` is of

    def sentence(self, subject: str, spelled: Callable[[float], str]) -> str:
        when = f"From step {self.step}"
        if self.last_step is not None:
            when = f"At step {self.step}" if self.last_step == self.step else f"In steps {self.step}..{self.last_step}"
        how = f"{'rose' if self.after > self.before else 'fell'} from {spelled(self.before)} to {spelled(self.after)}"
        if self.last_step is not None:
            return f"{when} {subject} {how}, and then came back"
        return f"{when} {subject} {how} by step {self.until}" if self.is_gradual else f"{when} {subject} {how}"


def figure(value: float) -> str:
    """With two decimals, unless that says too little or too much."""
    if value == 0 or 0.1 <= abs(value) < 100:
        return f"{value + 0.0:.2f}"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.2g}"


def percent(value: float) -> str:
    """0% and 100% only where they are exact."""
    if 0.99 < value < 1:
        return f"{min(value, 0.999):.1%}"
    return f"{value:.0%}" if value >= 0.1 else f"{float(f'{100 * value:.2g}'):g}%"
