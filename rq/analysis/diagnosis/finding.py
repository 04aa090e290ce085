"""What `why` finds."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

from rq.analysis.diagnosis.change_summary import ChangeSummary
from rq.analysis.inference.arrays import Floats, Mask
from rq.analysis.inference.shifts import Shift
from rq.core.chart import Chart


class Rank(IntEnum):
    """Causes come before their symptoms."""

    DOUBT = auto()  # It undermines the other findings
    TAUGHT = auto()  # Behaviour that the reward pays for, or a grader that contradicts itself
    CAUSE = auto()
    REWARD = auto()
    SYMPTOM = auto()
    STYLE = auto()
    ASIDE = auto()


class Evidence(NamedTuple):
    """What moved, so that it can be measured again without another finding's rollouts."""

    values: Floats | Mask
    among: Mask | None
    shift: Shift


class Excerpt(NamedTuple):
    before: str
    marked: str
    after: str


@dataclass(eq=False)
class Finding:
    kind: str
    subject: str
    headline: str
    example_id: str
    command: str
    rank: Rank
    strength: float  # Among findings of one rank
    slice: str | None = None
    step: int | None = None
    last_step: int | None = None
    before: float | None = None
    after: float | None = None
    uplift: float | None = None
    chart: Chart | None = None
    excerpt: Excerpt | None = None
    evidence: Evidence | None = None
    affected: Mask | None = None  # The rollouts that it is about, if it could be the cause of another

    def with_figures(self, change: ChangeSummary) -> "Finding":
        self.step, self.last_step, self.before, self.after = change.step, change.last_step, change.before, change.after
        return self

    def tell(self, change: ChangeSummary, subject: str, spelled: Callable[[float], str]) -> None:
        """It turns out to have an onset."""
        self.with_figures(change).headline = f"{change.sentence(subject, spelled)}."
