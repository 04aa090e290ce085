"""`rq why`: run every detector on each run and split, and report the likeliest causes first."""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import NamedTuple

from rq.analysis.diagnosis.coverage import describe_gaps, describe_search
from rq.analysis.diagnosis.dumps import dump_faults
from rq.analysis.diagnosis.finding import Finding, Rank
from rq.analysis.diagnosis.inconsistent_grading import graded_both_ways
from rq.analysis.diagnosis.measures import TRUNCATED, changing_measures, measures_of
from rq.analysis.diagnosis.mix import changing_mix
from rq.analysis.diagnosis.phrases import changing_phrases
from rq.analysis.diagnosis.ranking import rank_findings
from rq.analysis.diagnosis.rewards import paid_length, score_disagrees_with_correctness
from rq.analysis.diagnosis.run_data import RunData
from rq.analysis.diagnosis.signal import weak_signal
from rq.analysis.diagnosis.validation import training_outruns_validation
from rq.analysis.diagnosis.verdicts import verdicts_of
from rq.analysis.field_survey import survey
from rq.analysis.frame_loading import load_frame
from rq.analysis.inference.shifts import STEPS_FOR_A_TREND
from rq.analysis.row_order import in_order
from rq.core.report import RUN_AND_SPLIT, Kind, Report, Row
from rq.query import columns
from rq.query.fields.field import Field
from rq.query.filters.keywords import as_arguments
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.query.steps import Series, by_series

Progress = Callable[[str, float], None]  # What is being done, and the share of all that is done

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
_MOST_FINDINGS, _MOST_DESCRIBED = 10, 4


class WhyRequest(NamedTuple):
    reward: str | None
    progress: Progress


class Findings(Report):
    def __init__(self, series: list[Series]) -> None:
        super().__init__(_KINDS)
        self.series = series  # All that were looked at
        self._details: dict[tuple[str, ...], Finding] = {}

    def add(self, series: Series, finding: Finding) -> None:
        self.append({key: getattr(series if key in RUN_AND_SPLIT else finding, key) for key in _KINDS})
        self._details[(*series, finding.headline)] = finding

    def finding(self, row: Row) -> Finding:
        """With its chart and its excerpt."""
        return self._details[row["run"], row["split"], row["headline"]]


def why(selection: Selection, request: WhyRequest, order: Order) -> Findings:
    report = Findings([series for series, _ in by_series(selection.occupied_steps)])
    found: list[tuple[Series, Finding]] = []
    looked_at: list[str] = []
    gaps = []
    for _, of_run in groupby(enumerate(report.series), lambda numbered: numbered[1].run):
        by_split: dict[str, RunData] = {}
        for done, series in of_run:
            progress = partial(_report_progress, request.progress, series, done, len(report.series))
            progress("loading", 0)
            run = by_split[series.split] = _load_run(selection, series, request.reward)
            findings = _findings(run, progress)
            found += [(series, own) for own in findings if not _is_left_to_training(own, run, by_split.get("train"))]
            if not found and len(looked_at) < _MOST_DESCRIBED:  # It goes through the measures again
                looked_at.append(describe_search(run))
            gaps += [f"{series.run} ({series.split}) {gap}." for gap in describe_gaps(run)]
        if len(by_split) == 2:
            found += [
                (by_split["train"].series, own)
                for own in training_outruns_validation(by_split["train"], by_split["val"])
            ]
    found.sort(key=lambda pair: (pair[1].rank, pair[0].split != "train"))
    for series, finding in _once_for_a_run(found)[:_MOST_FINDINGS]:
        report.add(series, finding)
    if looked_at and not report:
        has_a_curve = len(selection.occupied_steps) > len(report.series)
        report.note("Nothing stands out. Steady learning is no finding." if has_a_curve else "Nothing stands out.")
        report.notes += looked_at
    report.notes += gaps[: 2 * _MOST_DESCRIBED]
    if len(gaps) > 2 * _MOST_DESCRIBED:
        report.note("There are more such gaps; --run shows one run's.")
    return in_order(report, order)


def _report_progress(progress: Progress, series: Series, done: int, total: int, what: str, share: float) -> None:
    progress(f"{series.run} · {series.split}: {what}", (done + share) / total)


def _load_run(selection: Selection, series: Series, reward: str | None) -> RunData:
    own = selection.in_series(series)
    fields = survey([own])
    fields.numbers.append(Field(TRUNCATED, Kind.INTEGER, columns.TRUNCATED))
    frame = load_frame([own], fields)
    frame.slices = [slices for slices in frame.slices if slices.name != TRUNCATED]
    arguments = as_arguments(selection.filter, but=("run", "split"))
    return RunData(own, frame, [*arguments, "--reward", reward] if reward else arguments)


def _findings(run: RunData, progress: Progress) -> list[Finding]:
    progress("measures", 0.15)
    verdicts = verdicts_of(run)
    found = [
        *changing_measures(run, list(measures_of(run))),
        *changing_mix(run),
        *weak_signal(run),
        *graded_both_ways(run, verdicts),
    ]
    if verdicts:
        found += [*score_disagrees_with_correctness(run, verdicts), *paid_length(run, verdicts)]
    if len(run.numbers) > 1:
        progress("choosing phrases", 0.3)
        found += changing_phrases(run, lambda share: progress("counting phrases", 0.5 + 0.45 * share))
    kept = rank_findings(run, [*found, *dump_faults(run, found)])
    for finding in kept:
        finding.evidence = finding.affected = None  # Their arrays are as long as the run
    return kept


def _is_left_to_training(finding: Finding, run: RunData, train: RunData | None) -> bool:
    """A few validation steps can't tell a steady change of style from a bend, and many training steps can."""
    is_of_style = finding.kind in ("shift", "phrase") and finding.subject != "score" and finding.rank >= Rank.SYMPTOM
    return is_of_style and train is not None and len(run.numbers) < STEPS_FOR_A_TREND <= len(train.numbers)


def _once_for_a_run(found: list[tuple[Series, Finding]]) -> list[tuple[Series, Finding]]:
    """Validation mostly repeats what training shows."""
    in_training = {(series.run, own.kind, own.subject, own.slice) for series, own in found if series.split == "train"}
    return [
        (series, own)
        for series, own in found
        if series.split == "train" or (series.run, own.kind, own.subject, own.slice) not in in_training
    ]
