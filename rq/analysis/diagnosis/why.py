"""`rq why`: run every detector on each run and split, and report the likeliest causes first."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

from rq.analysis.diagnosis import (
    behaviour_changes,
    faults,
    grader,
    measures,
    metric_checks,
    mix,
    remarks,
    rewards,
    signal,
    validation,
)
from rq.analysis.diagnosis.check import DUMP_DETECTORS
from rq.analysis.diagnosis.finding import Finding, Findings, Rank, Topic
from rq.analysis.diagnosis.ranking import in_rank_order, rank_findings
from rq.analysis.diagnosis.run_data import RunData, WhyRequest, runs_in
from rq.analysis.diagnosis.story import with_story
from rq.analysis.inference.shifts import STEPS_FOR_A_TREND
from rq.analysis.metrics import charts_of
from rq.analysis.row_order import in_order
from rq.core.chart import Chart
from rq.core.commands import command_line
from rq.core.report import RUN_AND_SPLIT, Kind, Row
from rq.core.values import own_id
from rq.core.wording import listing
from rq.query.metrics import RunMetrics, selected_metrics
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.query.steps import Series

DETECTORS: list[Callable[[RunData], Iterable[Finding]]] = [
    *DUMP_DETECTORS,
    grader.misgraded_answers,
    rewards.paid_for_nothing,
    rewards.never_paid,
    rewards.constant_parts,
    rewards.score_outruns_correctness,
    rewards.paid_length,
    faults.faults,
    measures.changing_measures,
    mix.changing_mix,
    signal.weak_signal,
    validation.training_outruns_validation,
    behaviour_changes.notable_behaviours,
    metric_checks.trainer_metrics,
]
_KINDS = {
    **RUN_AND_SPLIT,
    "kind": Kind.TEXT,
    "subject": Kind.TEXT,
    "slice": Kind.TEXT,
    "step": Kind.STEP,
    "last_step": Kind.STEP,
    "before": Kind.NUMBER,
    "after": Kind.NUMBER,
    "uplift": Kind.SIGNED,
    "headline": Kind.TEXT,
    "example_id": Kind.ID,
    "command": Kind.TEXT,
}
_MOST_FINDINGS, _MOST_DESCRIBED, _MOST_NOTES = 10, 4, 3
_MAY_BE_STYLE = (Topic.PHRASE, Topic.LENGTH, Topic.FIELD)


class _Outcome(NamedTuple):
    """What was found in one run and split."""

    series: Series
    findings: list[Finding]  # In order, and with the notes
    searched: Callable[[], str]  # Says what was looked at
    gaps: list[str]  # What could not be
    steps: list[int]
    curves: list[Chart]


def why(selection: Selection, request: WhyRequest, order: Order) -> Findings:
    report = Findings(_KINDS, [])
    found: list[tuple[Row, Finding]] = []
    looked_at: list[str] = []
    gaps: defaultdict[str, list[str]] = defaultdict(list)  # Each with the runs that have it
    notes: list[tuple[str, str]] = []
    for outcome in chain(_of_dumps(selection, request), _of_logs_alone(selection)):
        (run, split), findings = outcome.series, [_finished(own) for own in with_story(outcome.findings)]
        report.series.append(outcome.series)
        report.curves += outcome.curves
        report.steps[run] = sorted({*report.steps.get(run, ()), *outcome.steps})
        found += [(_row(selection, outcome.series, own), own) for own in findings if own.rank < Rank.NOTE]
        notes += [(f"{run} ({split}): ", note) for note in remarks.notes(findings)]
        if not found and len(looked_at) < _MOST_DESCRIBED:
            looked_at.append(f"{run} ({split}), {outcome.searched()}.")
        for gap in outcome.gaps:
            gaps[gap].append(f"{run} ({split})")
    found.sort(key=lambda pair: (pair[1].rank, pair[0]["split"] != "train"))
    for row, finding in _once_for_a_run(found)[:_MOST_FINDINGS]:
        report.add(row, finding)
    if looked_at and not report:
        has_a_curve = any(len(steps) > 1 for steps in report.steps.values())
        report.note("Nothing stands out. Steady learning is no finding." if has_a_curve else "Nothing stands out.")
        report.notes += looked_at
    report.notes += [place + note if len(report.series) > 1 else note for place, note in notes[:_MOST_NOTES]]
    for gap, places in gaps.items():
        report.note(f"{'Each of ' if len(places) > 1 else ''}{listing(places, 3)} {gap}.")
    return in_order(report, order)


def _of_dumps(selection: Selection, request: WhyRequest) -> Iterator[_Outcome]:
    training = None
    for run in runs_in(selection, request):
        training = run if run.series.split == "train" else training if training and training.validation is run else None
        ranked = rank_findings(run, [finding for detect in DETECTORS for finding in detect(run)])
        kept = [finding for finding in ranked if not _is_left_to_training(finding, run, training)]
        for finding in kept:
            if finding.kind == "dump" and not own_id(finding.example):  # It is a file
                finding.example = run.frame.id_at(0)
        gaps = list(remarks.describe_gaps(run, any(own.topic is Topic.GRADING for own in kept)))
        steps = [*run.numbers, *(run.metrics.steps if run.metrics else ())]
        yield _Outcome(run.series, kept, partial(remarks.describe_search, run), gaps, steps, _curves(run))


def _of_logs_alone(selection: Selection) -> Iterator[_Outcome]:
    with_dumps = {step.run for step in selection.occupied_steps if step.split == "train"}
    for metrics in selected_metrics(selection):
        if metrics.run not in with_dumps and metrics.steps and "train" in (selection.filter.splits or ["train"]):
            findings = in_rank_order(list(metric_checks.metric_findings(metrics, selection.filter)))
            series, searched = Series(metrics.run, "train"), partial(remarks.describe_search_of_log, metrics)
            gaps = ["has no training rollouts here, so its grader and its outputs are not judged"]
            yield _Outcome(series, findings, searched, gaps, metrics.steps, _metric_curves(metrics))


def _curves(run: RunData) -> list[Chart]:
    title = f"{run.series.run} · {run.series.split}: mean"
    charts = [Chart(f"{title} score", [run.line("", run.frame.scores)])]
    if "chars" in run.frame.numbers:
        charts.append(Chart(f"{title} characters", [run.line("", run.frame.numbers["chars"])]))
    return charts + (_metric_curves(run.metrics) if run.metrics else [])


def _metric_curves(metrics: RunMetrics) -> list[Chart]:
    charts = charts_of([metrics], {f"{metrics.run}: {meaning}": meaning for meaning in metrics.by_meaning})
    return [chart._replace(lines=[line._replace(name="") for line in chart.lines]) for chart in charts]


def _finished(finding: Finding) -> Finding:
    finding.evidence = finding.affected = None  # Their arrays are as long as the run
    finding.headline = f"{finding.headline} {finding.explanation}".strip()
    if finding.kind == "dump":
        ending = "" if finding.remedy else "."
        finding.headline = f"rq check finds {finding.subject} ({finding.count:,}): {finding.headline}{ending}"
    return finding


def _row(selection: Selection, series: Series, finding: Finding) -> Row:
    cells = vars(finding) | series._asdict()
    cells["headline"] = finding.headline_and_remedy(selection.db.name)
    cells["command"] = command_line(finding.command, selection.db.name)
    cells["example_id"] = own_id(finding.example)
    return {key: cells[key] for key in _KINDS}


def _is_left_to_training(finding: Finding, run: RunData, training: RunData | None) -> bool:
    """A few validation steps can't tell a steady change of style from a bend, and many training steps can."""
    is_of_style = finding.topic in _MAY_BE_STYLE and finding.rank >= Rank.SYMPTOM
    return is_of_style and training is not None and len(run.numbers) < STEPS_FOR_A_TREND <= len(training.numbers)


def _once_for_a_run(found: list[tuple[Row, Finding]]) -> list[tuple[Row, Finding]]:
    """Drop the findings of validation that training has too."""
    identity = itemgetter("run", "kind", "subject", "slice")
    in_training = {identity(row) for row, _ in found if row["split"] == "train"}
    return [(row, finding) for row, finding in found if row["split"] == "train" or identity(row) not in in_training]
