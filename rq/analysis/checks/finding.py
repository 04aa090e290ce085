"""What a check is given, and what it yields."""

from typing import NamedTuple

from rq.query.selection import Selection
from rq.query.steps import Series, Step
from rq.store.entries import example_id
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
    all_steps: dict[Series, list[Step]]  # In the database

    @property
    def numbered_steps(self) -> list[Step]:
        return [step for step in self.healths if step.number is not None]

    def example_in(self, step: Step) -> str:
        return example_id(self.selection.db, step.ref)
