"""Look through each run unprompted, for what changed and what may have caused it. Each kind of finding has a module."""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import NamedTuple

from rq.analysis.diagnosis.coverage import describe_gaps, describe_search
from rq.analysis.diagnosis.dumps import dump_faults
from rq.analysis.diagnosis.finding import Finding, Rank
from rq.analysis.diagnosis.inconsistent_grading import graded_both_ways
from rq.analysis.diagnosis.measures import TRUNCATED, measures_of, shifts
from rq.analysis.diagnosis.mix import mix
from rq.analysis.diagnosis.phrases import spreading
from rq.analysis.diagnosis.ranking import sifted
from rq.analysis.diagnosis.rewards import paid_length, parting
from rq.analysis.diagnosis.run_data import Scene
from rq.analysis.diagnosis.signal import signal
from rq.analysis.diagnosis.validation import parting_from_validation
from rq.analysis.diagnosis.verdicts import verdicts_of
from rq.analysis.field_survey import survey
from rq.analysis.frame_loading import load_frame
from rq.analysis.inference.shifts import STEPS_FOR_A_COURSE
from rq.analysis.row_order import arranged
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
        scenes: dict[str, Scene] = {}
        for done, series in of_run:
            progress = partial(_report_progress, request.progress, series, done, len(report.series))
            progress("loading", 0)
            scene = scenes[series.split] = _scene(selection, series, request.reward)
            findings = _findings(scene, progress)
            found += [(series, own) for own in findings if not _is_left_to_training(own, scene, scenes.get("train"))]
            if not found and len(looked_at) < _MOST_DESCRIBED:  # It goes through the measures again
                looked_at.append(describe_search(scene))
            gaps += [f"{series.run} ({series.split}) {gap}." for gap in describe_gaps(scene)]
        if len(scenes) == 2:
            found += [(scenes["train"].series, own) for own in parting_from_validation(scenes["train"], scenes["val"])]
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
    return arranged(report, order)


def _report_progress(progress: Progress, series: Series, done: int, total: int, what: str, share: float) -> None:
    progress(f"{series.run} · {series.split}: {what}", (done + share) / total)


def _scene(selection: Selection, series: Series, reward: str | None) -> Scene:
    own = selection.in_series(series)
    fields = survey([own])
    fields.numbers.append(Field(TRUNCATED, Kind.INTEGER, columns.TRUNCATED))
    frame = load_frame([own], fields)
    frame.slices = [slices for slices in frame.slices if slices.name != TRUNCATED]
    arguments = as_arguments(selection.filter, but=("run", "split"))
    return Scene(own, frame, [*arguments, "--reward", reward] if reward else arguments)


def _findings(scene: Scene, progress: Progress) -> list[Finding]:
    progress("measures", 0.15)
    verdicts = verdicts_of(scene)
    found = [*shifts(scene, list(measures_of(scene))), *mix(scene), *signal(scene), *graded_both_ways(scene, verdicts)]
    if verdicts:
        found += [*parting(scene, verdicts), *paid_length(scene, verdicts)]
    if len(scene.numbers) > 1:
        progress("choosing phrases", 0.3)
        found += spreading(scene, lambda share: progress("counting phrases", 0.5 + 0.45 * share))
    kept = sifted(scene, [*found, *dump_faults(scene, found)])
    for finding in kept:
        finding.evidence = finding.culprits = None  # Their arrays are as long as the run
    return kept


def _is_left_to_training(finding: Finding, scene: Scene, train: Scene | None) -> bool:
    """A few validation steps can't tell a steady change of style from a bend, and many training steps can."""
    is_of_style = finding.kind in ("shift", "phrase") and finding.subject != "score" and finding.rank >= Rank.SYMPTOM
    return is_of_style and train is not None and len(scene.numbers) < STEPS_FOR_A_COURSE <= len(train.numbers)


def _once_for_a_run(found: list[tuple[Series, Finding]]) -> list[tuple[Series, Finding]]:
    """Validation mostly repeats what training shows."""
    in_training = {(series.run, own.kind, own.subject, own.slice) for series, own in found if series.split == "train"}
    return [
        (series, own)
        for series, own in found
        if series.split == "train" or (series.run, own.kind, own.subject, own.slice) not in in_training
    ]
