"""What a check is given, and what it yields."""

import shlex
from typing import NamedTuple

from rq.query.selection import Selection
from rq.query.steps import Series, Step
from rq.store.entries import example_id
from rq.store.files import folder_of_steps
from rq.store.summaries.evidence import DumpEvidence
from rq.store.summaries.health import Health


class Finding(NamedTuple):
    kind: str
    total: int
    detail: str
    example: str  # An id, or a file


class SeriesFacts(NamedTuple):
    selection: Selection
    series: Series
    healths: dict[Step, Health]  # Of the selected steps, whole
    evidence: dict[Step, DumpEvidence]
    all_steps: dict[Series, list[Step]]  # In the database

    @property
    def numbered_steps(self) -> list[Step]:
        return [step for step in self.healths if step.number is not None]

    def example_in(self, step: Step) -> str:
        return example_id(self.selection.db, step.ref)

    def ingest_again(self, *options: str) -> str:
        """The command that reads these steps' files with other options."""
        folder = folder_of_steps(self.selection.db, [step.ref for step in self.all_steps[self.series]])
        return f"rq ingest {shlex.join([folder, *options])}"
