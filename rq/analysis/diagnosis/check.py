"""`rq check`: what is wrong with the dumps, each finding with a count and an example to open."""

from collections.abc import Callable, Iterable

from rq.analysis.diagnosis import file_checks, group_checks, step_checks
from rq.analysis.diagnosis.finding import Finding, Findings
from rq.analysis.diagnosis.run_summaries import RunSummaries
from rq.analysis.row_order import in_order
from rq.core.attempts import is_earlier_attempt
from rq.core.report import RUN_AND_SPLIT, Kind
from rq.core.values import own_id
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.query.steps import Series, all_steps, by_series
from rq.store.files import runs_of_files

_KINDS = {**RUN_AND_SPLIT, "kind": Kind.TEXT, "count": Kind.INTEGER, "detail": Kind.TEXT, "example": Kind.TEXT}
# The start of `why.DETECTORS`: those that need only stored summaries, and so are quick enough to follow every ingest
DUMP_DETECTORS: list[Callable[[RunSummaries], Iterable[Finding]]] = [
    file_checks.problems_in_files,
    file_checks.rows_left_out,
    group_checks.unscored,
    group_checks.odd_group_sizes,
    group_checks.conflicting_scores,
    group_checks.identical_samples,
    group_checks.mixed_groups,
    group_checks.unknown_groups,
    group_checks.advantage_mismatch,
    group_checks.nonfinite_advantages,
    group_checks.zero_advantages,
    group_checks.ungrouped_advantages,
    step_checks.repeated_steps,
    step_checks.stale_steps,
    step_checks.missing_steps,
    step_checks.small_steps,
    step_checks.rewritten_steps,
    step_checks.changed_validation,
    step_checks.changing_fields,
]


def check(selection: Selection, _: None, order: Order) -> Findings:
    selected, everything = dict(by_series(selection.occupied_steps)), dict(by_series(all_steps(selection.db)))
    report = Findings(_KINDS, sorted({*selected, *_series_of_files(selection)}))
    for series in report.series:
        run = RunSummaries(selection, series, selected.get(series, []), everything)
        for finding in (finding for detect in DUMP_DETECTORS for finding in detect(run)):
            cells = finding.subject, finding.count, finding.headline_and_remedy(run.db.name), finding.example
            report.add(report.row(series.run or None, series.split or None, *cells), finding)
    report.sort(key=lambda row: own_id(row["example"]) is not None)  # What is wrong with files comes first
    if not report:
        report.note("Nothing wrong found.")
    return in_order(report, order)


def _series_of_files(selection: Selection) -> list[Series]:
    """The selected runs and splits that files were read into. A file can have problems and no rollouts."""
    chosen, runs = selection.filter, {step.run for step in selection.rows.run_steps}
    return [
        Series(run, split)
        for run, split in runs_of_files(selection.db)
        if (run in runs if chosen.runs else not is_earlier_attempt(run))
        and (not chosen.splits or split in chosen.splits)
    ]
