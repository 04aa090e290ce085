"""One run and split as its stored summaries describe it, which is all that the detectors of `check` need."""

from functools import cached_property

from rq.analysis.diagnosis.finding import Finding, Rank
from rq.core.values import own_id
from rq.query.filters.keywords import as_arguments
from rq.query.selection import Selection
from rq.query.steps import Series, Step
from rq.store.entries import example_id
from rq.store.files import folder_of_steps
from rq.store.summaries.evidence import DumpEvidence
from rq.store.summaries.health import Health

_LEAST_FAULTS_FOR_WHY = 3


class RunSummaries:
    def __init__(
        self, selection: Selection, series: Series, steps: list[Step], all_steps: dict[Series, list[Step]]
    ) -> None:
        """`steps` are those of the series that are selected, and `all_steps` are all that the database has."""
        self.selection, self.db, self.series = selection, selection.db, series
        self.steps, self.all_steps = steps, all_steps
        self.numbered_steps = [step for step in steps if step.number is not None]
        self.unfiltered_steps = all_steps.get(series, [])

    @cached_property
    def healths(self) -> dict[Step, Health]:
        """The health of each selected step, taken whole whatever the filter."""
        return {step: self.selection.summaries.health(step.ref) for step in self.steps}

    @cached_property
    def evidence(self) -> dict[Step, DumpEvidence]:
        return {step: self.selection.summaries.evidence(step.ref) for step in self.steps}

    @property
    def has_other_runs(self) -> bool:
        return any(other.run != self.series.run for other in self.all_steps)

    def command(self, *words: str, both_splits: bool = False) -> list[str]:
        """The arguments of a command on these rollouts. It names the run or split only if the database has others."""
        run, split = self.series
        arguments = list(words)
        if self.has_other_runs:
            arguments += ["--run", run]
        if not both_splits and any(other.run == run and other.split != split for other in self.all_steps):
            arguments += ["--split", split]
        arguments += as_arguments(self.selection.filter, but=("run", "split"))
        return [*arguments, "--reward", self.db.reward] if self.db.reward else arguments

    def ingest_again(self, *options: str) -> list[str]:
        """The arguments of the command that reads these steps' files with other options."""
        return ["ingest", folder_of_steps(self.db, [step.ref for step in self.unfiltered_steps]), *options]

    def example_in(self, step: Step) -> str:
        return example_id(self.db, step.ref)

    def fault(
        self,
        subject: str,
        count: int,
        detail: str,
        example: str,
        rank: Rank = Rank.CHECK_ONLY,
        remedy: list[str] | None = None,
    ) -> Finding:
        """A finding about the dumps."""
        command = ["show", example] if own_id(example) else self.command("steps")
        return Finding("dump", subject, detail, example, command, rank, count=count, remedy=remedy)

    def rank_by_share(self, count: int, least_share: float) -> Rank:
        """The rank of a fault that `why` reports only if it touches this share of the rollouts."""
        rollouts = sum(health.rollouts for health in self.healths.values())
        return Rank.SYMPTOM if count >= max(_LEAST_FAULTS_FOR_WHY, least_share * rollouts) else Rank.CHECK_ONLY
