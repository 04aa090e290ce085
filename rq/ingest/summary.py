"""What an ingest did, and how it reports while it works."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from rq.core.report import Row
from rq.store.packed_rows import StepName

_MOST_PROBLEMS_KEPT = 20


class SkippedFile(NamedTuple):
    promise: tuple[bool, bool, int]  # Whether its options passed a trial, whether it is JSON Lines, and its size
    detail: str
    options: Sequence[str]  # With which it could be read


@dataclass
class Joined:
    """How a split's prompts fared in its data set, of those that had no row before."""

    run: str
    split: str
    matched: int = 0
    unmatched: int = 0
    ambiguous: int = 0
    by_id: str | None = None  # The field of the dump that decided some

    @property
    def prompts(self) -> int:
        return self.matched + self.unmatched + self.ambiguous

    def count(self, fitting_rows: int) -> None:
        self.matched += fitting_rows == 1
        self.unmatched += fitting_rows == 0
        self.ambiguous += fitting_rows > 1


@dataclass
class Summary:
    files: int = 0  # Read this time
    unchanged: int = 0
    rejected: int = 0
    unreadable: int = 0
    unfinished: int = 0
    filler: int = 0
    copies: int = 0
    replaced: int = 0
    logs: int = 0  # Of metrics, read this time
    scalars: int = 0
    runs_of_logs: Counter[str] = field(default_factory=Counter)
    joined: list[Joined] = field(default_factory=list)
    found_rollouts: bool = False  # Or metrics. Now or before, in what was named
    skipped: Counter[str] = field(default_factory=Counter)
    steps: Counter[StepName] = field(default_factory=Counter)  # Rows added, less those that they replaced
    rewritten: Counter[str] = field(default_factory=Counter)  # Files, by the run that their old rollouts moved to
    notes: Counter[str] = field(default_factory=Counter)  # Files, by what their reader had to say
    wanted_tokenizer: str | None = None  # For rollouts that have only token ids
    guessed_id: str | None = None  # The first rollout of a new file whose layout is no known framework's
    problems: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # Of files that were named, and gave nothing
    likeliest_skipped: SkippedFile | None = None  # Of those that were found in a folder

    @property
    def rollouts(self) -> int:
        return max(0, self.steps.total())

    def report_problem(self, message: str) -> None:
        if len(self.problems) < _MOST_PROBLEMS_KEPT:
            self.problems.append(message)

    def runs(self) -> list[Row]:
        runs: dict[tuple[str, str], Row] = {}
        for (run, split, step), count in self.steps.items():
            empty = {"run": run, "split": split, "rollouts": 0, "first_step": None, "last_step": None}
            row = runs.setdefault((run, split), empty)
            steps = [number for number in (row["first_step"], row["last_step"], step) if number is not None]
            row["rollouts"] += count
            row["first_step"], row["last_step"] = min(steps, default=None), max(steps, default=None)
        return [runs[name] for name in sorted(runs) if runs[name]["rollouts"] > 0]

    def as_row(self) -> Row:
        counts = ("unchanged", "unreadable", "unfinished", "filler", "copies", "logs", "scalars")
        return {
            "files": self.files,
            "rollouts": self.rollouts,
            "rejected": self.rejected,
            "skipped": self.skipped.total(),
            **{name: getattr(self, name) for name in counts},
            "rewritten": self.rewritten.total(),
            "runs": self.runs(),
            "dataset": list(map(asdict, self.joined)),
            "skipped_reasons": dict(self.skipped),
            "notes": list(self.notes),
            "problems": self.problems,
        }
