"""What `check` and `why` find. A detector is a function that takes one run and split, and yields findings."""

from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from typing import TYPE_CHECKING, NamedTuple

from rq.analysis.diagnosis.change_summary import ChangeSummary
from rq.core.chart import Chart
from rq.core.commands import command_line
from rq.core.report import Kinds, Report, Row
from rq.query.steps import Series

if TYPE_CHECKING:  # Every ingest runs `check`, which should not have to load numpy
    from rq.analysis.inference.arrays import Floats, Mask
    from rq.analysis.inference.shifts import Shift


class Rank(IntEnum):
    """The order of `why`, in which causes come before their symptoms."""

    DOUBT = auto()  # rq may have misread the dumps, which undermines the other findings
    TAUGHT = auto()  # A behaviour that the reward pays for, or a grader that contradicts itself
    CAUSE = auto()
    REWARD = auto()
    SYMPTOM = auto()
    ASIDE = auto()
    CONTEXT = auto()  # `why` gives it only beside another finding
    NOTE = auto()  # Healthy runs do this too, so `why` only mentions it
    CHECK_ONLY = auto()  # `why` leaves it out


class Topic(Enum):
    """What a finding is about. The ranking goes by this, since a subject may be any field's name or any phrase."""

    SCORE = auto()
    GRADING = auto()
    REWARD_PART = auto()  # A field that goes with the score
    MISSING_SCORE = auto()
    LENGTH = auto()
    PAID_LENGTH = auto()
    TRUNCATION = auto()
    DEGENERATE_OUTPUT = auto()  # It is empty, or loops
    ERROR = auto()  # Of the harness, or of a tool
    NO_ANSWER = auto()
    FIELD = auto()  # Any other field
    MIX = auto()
    BEHAVIOUR = auto()  # One that has a name, such as calling a tool or writing Chinese
    PHRASE = auto()
    DIVERSITY = auto()
    NO_GRADIENT = auto()
    CONSTANT_PART = auto()  # Of the reward
    METRIC = auto()  # Of the trainer's
    OTHER = auto()


class Measurement(NamedTuple):
    """What shifted, kept so that it can be measured again without the rollouts of another finding."""

    values: "Floats | Mask"
    among: "Mask | None"
    shift: "Shift"


class Excerpt(NamedTuple):
    before: str
    marked: str
    after: str


@dataclass(eq=False)
class Finding:
    kind: str
    subject: str
    headline: str
    example: str  # An id or a file, or empty if there is none
    command: list[str]  # The arguments of the command that shows the evidence
    rank: Rank
    strength: float = 0  # Orders the findings of one rank
    topic: Topic = Topic.OTHER
    said_better_by: tuple[Topic, ...] = ()  # `why` drops this finding if it has one on any of these
    explanation: str = ""  # Follows the headline, unless another finding says the same
    event: str = ""  # What happened, in a few words, for a story of several findings
    is_certain: bool = False  # Its detector never looks ahead, so later steps can't show that it was chance
    may_be_learned: bool = False  # It may pass by itself, if the run has only just begun
    count: int | None = None
    remedy: list[str] | None = None  # The arguments of a command that mends it, or helps to
    slice: str | None = None
    step: int | None = None
    last_step: int | None = None
    before: float | None = None
    after: float | None = None
    uplift: float | None = None
    chart: Chart | None = None
    excerpt: Excerpt | None = None
    evidence: Measurement | None = None
    affected: "Mask | None" = None  # The rollouts that it is about, if it could be the cause of another finding

    @property
    def is_doubt(self) -> bool:
        return self.rank is Rank.DOUBT

    def with_change(self, change: ChangeSummary, headline: str) -> "Finding":
        """This finding, with the steps and figures of a change, and the headline that was made from them."""
        return replace(
            self,
            headline=f"{headline}.",
            step=change.step,
            last_step=change.last_step,
            before=change.before,
            after=change.after,
        )

    def headline_and_remedy(self, database: str) -> str:
        """The headline, followed by the command that mends it if there is one."""
        return f"{self.headline}: {command_line(self.remedy, database)}" if self.remedy else self.headline


class Findings(Report):
    """The rows of `check` or `why`, each with the finding that it was made from."""

    def __init__(self, kinds: Kinds, series: list[Series]) -> None:
        super().__init__(kinds)
        self.series = series  # All that were looked at
        self.steps: dict[str, list[int]] = {}  # For each of their runs, the steps that it has, in order
        self.curves: list[Chart] = []  # Of those runs, for a page to open with
        self._findings: dict[int, Finding] = {}  # By the identity of the row

    def add(self, row: Row, finding: Finding) -> None:
        self.append(row)
        self._findings[id(row)] = finding

    def finding(self, row: Row) -> Finding:
        return self._findings[id(row)]
