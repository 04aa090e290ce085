"""Look through each run unprompted, for what changed and what may have caused it. Each kind of finding has a module."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from rq.analysis.arranging import arranged
from rq.analysis.inference.moves import LEAST_GROUPS, STEPS_FOR_A_COURSE
from rq.analysis.loading import load_frame
from rq.analysis.survey import survey
from rq.analysis.why.both_ways import graded_both_ways
from rq.analysis.why.dumps import dump_faults
from rq.analysis.why.finding import Finding
from rq.analysis.why.measures import TRUNCATED, measures_of
from rq.analysis.why.mix import mix
from rq.analysis.why.ranking import sifted
from rq.analysis.why.rewards import paid_length, parting
from rq.analysis.why.scene import Scene
from rq.analysis.why.shifts import shifts
from rq.analysis.why.signal import signal
from rq.analysis.why.spreading import spreading
from rq.analysis.why.validation import parting_from_validation
from rq.analysis.why.verdicts import verdicts_of
from rq.core.errors import listing, plural
from rq.core.report import RUN_AND_SPLIT, Kind, Report, Row
from rq.query import measures
from rq.query.fields.field import Field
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
    arguments: Sequence[str]  # The flags that each finding's command must repeat
    progress: Progress


class Findings(Report):
    def __init__(self) -> None:
        super().__init__(_KINDS)
        self.details: dict[tuple[object, ...], Finding] = {}
        self.series: list[Series] = []

    def add(self, series: Series, finding: Finding) -> None:
        self.append(series._asdict() | {key: getattr(finding, key) for key in self.columns[2:]})
        self.details[(*series, finding.headline)] = finding

    def finding(self, row: Row) -> Finding:
        """With its chart and its excerpt."""
        return self.details[row["run"], row["split"], row["headline"]]


def why(selection: Selection, request: WhyRequest, order: Order) -> Findings:
    report = Findings()
    found: list[tuple[Series, Finding]] = []
    looked_at, gaps = [], []
    steps_of = dict(by_series(selection.occupied_steps))
    report.series = list(steps_of)
    for _, of_run in groupby(steps_of, lambda series: series.run):
        scenes = {}
        for series in of_run:
            done = report.series.index(series)

            def progress(what: str, share: float, series: Series = series, done: int = done) -> None:
                request.progress(f"{series.run} · {series.split}: {what}", (done + share) / len(steps_of))

            progress("loading", 0)
            scene = scenes[series.split] = _scene(selection, series, request.arguments)
            found += [(series, finding) for finding in _findings(scene, progress)]
            looked_at.append(_looked_at(scene))
            gaps += [f"{series.run} ({series.split}) {gap}." for gap in _gaps(scene)]
        if len(scenes) == 2:
            found += [(scenes["train"].series, own) for own in parting_from_validation(scenes["train"], scenes["val"])]
    found.sort(key=lambda pair: (pair[1].rank, pair[0].split != "train"))
    for series, finding in _once_for_a_run(found)[:_MOST_FINDINGS]:
        report.add(series, finding)
    if looked_at and not report:
        has_a_curve = any(len(steps) > 1 for steps in steps_of.values())
        report.note("Nothing stands out." + (" Steady learning is no finding." if has_a_curve else ""))
        report.notes += looked_at[:_MOST_DESCRIBED]
    report.notes += gaps[: 2 * _MOST_DESCRIBED]
    if len(gaps) > 2 * _MOST_DESCRIBED:
        report.note("There are more such gaps; --run shows one run's.")
    return arranged(report, order)


def _scene(selection: Selection, series: Series, arguments: Sequence[str]) -> Scene:
    own = selection.in_series(series)
    fields = survey([own])
    fields.numbers.append(Field(TRUNCATED, Kind.INTEGER, measures.TRUNCATED))
    frame = load_frame([own], fields)
    frame.slices = [slices for slices in frame.slices if slices.name != TRUNCATED]
    return Scene(own, frame, arguments)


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


def _once_for_a_run(found: list[tuple[Series, Finding]]) -> list[tuple[Series, Finding]]:
    """Validation mostly repeats what training shows."""
    in_training = {(series.run, own.kind, own.subject, own.slice) for series, own in found if series.split == "train"}
    return [
        (series, own)
        for series, own in found
        if series.split == "train" or (series.run, own.kind, own.subject, own.slice) not in in_training
    ]


def _looked_at(scene: Scene) -> str:
    size = f"{plural(len(scene.frame), 'rollout')} in {plural(len(scene.numbers), 'numbered step')}"
    tried = ["the reward", "the groups", "and the dumps"]
    if len(scene.numbers) > 1:
        names = listing((measure.subject for measure in measures_of(scene)), 10)
        sliced = f", by {listing((slices.name for slices in scene.traits), 6)}" if scene.traits else ""
        tried = [f"{names}{sliced}", "phrases", *tried]
    return f"{scene.series.run} ({scene.series.split}), {size}: looked at {'; '.join(filter(None, tried))}."


def _gaps(scene: Scene) -> Iterator[str]:
    """What couldn't be looked at, and why."""
    frame, steps = scene.frame, len(scene.numbers)
    if steps < 2:
        yield f"has {'one step' if steps else 'no steps'}, so no change can be seen. 'rq compare' compares runs"
    elif int(frame.units.max()) + 1 < 2 * LEAST_GROUPS:
        yield f"has too few groups to show a change: that takes {LEAST_GROUPS} on each side"
    elif steps < STEPS_FOR_A_COURSE and scene.series.split == "train":
        yield f"has {steps} steps, too few to tell a steady course from a bend"
    if np.isnan(frame.scores).all():
        yield "has no scores, so nothing is said of the reward"
    elif scene.series.split == "train" and int(frame.units.max()) + 1 == len(frame):
        yield "has no groups, so there is no uplift, and no telling which give a gradient"
    if "chars" not in frame.numbers:
        yield "has no text"
