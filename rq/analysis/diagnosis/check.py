"""What is wrong with the dumps, each finding with a count and an example to open."""

from collections.abc import Iterable

from rq.analysis.diagnosis import file_checks, group_checks, step_checks
from rq.analysis.diagnosis.run_summaries import Finding, SeriesFacts
from rq.analysis.row_order import in_order
from rq.core.attempts import is_earlier_attempt
from rq.core.report import RUN_AND_SPLIT, Kind, Report
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.query.steps import Series, all_steps, by_series
from rq.store.files import runs_of_files

_KINDS = {**RUN_AND_SPLIT, "kind": Kind.TEXT, "count": Kind.INTEGER, "detail": Kind.TEXT, "example": Kind.TEXT}
# The kinds that say that other commands' figures may be wrong
DOUBTS = frozenset({"mixed_group", "advantage_mismatch", "repeated_step", "stale_steps"})
_CHECKS = (
    group_checks.unscored,
    group_checks.odd_group_sizes,
    group_checks.conflicting_scores,
    group_checks.identical_samples,
    group_checks.mixed_groups,
    group_checks.unknown_groups,
    group_checks.advantage_mismatch,
    step_checks.repeated_steps,
    step_checks.stale_steps,
    step_checks.missing_steps,
    step_checks.small_steps,
    step_checks.rewritten_steps,
    step_checks.changing_fields,
)


def check(selection: Selection, _: None, order: Order) -> Report:
    report = Report(_KINDS)

    def add(series: Series, findings: Iterable[Finding]) -> None:
        report.extend(report.row(series.run or None, series.split or None, *finding) for finding in findings)

    for series in _series_of_files(selection):
        add(series, file_checks.findings(selection.db, series))
    everything = dict(by_series(all_steps(selection.db)))
    for series, steps in by_series(selection.occupied_steps):
        healths = {step: selection.summaries.health(step.ref) for step in steps}
        evidence = {step: selection.summaries.evidence(step.ref) for step in steps}
        facts = SeriesFacts(selection, series, healths, evidence, everything)
        for look in _CHECKS:
            add(series, look(facts))
    if not report:
        report.note("Nothing wrong found.")
    return in_order(report, order)


def _series_of_files(selection: Selection) -> list[Series]:
    """A file can have problems and no rollouts."""
    chosen, runs = selection.filter, {step.run for step in selection.rows.run_steps}
    return [
        Series(run, split)
        for run, split in runs_of_files(selection.db)
        if (run in runs if chosen.runs else not is_earlier_attempt(run))
        and (not chosen.splits or split in chosen.splits)
    ]
