"""`rq why`: run every detector on each run and split, and report the likeliest causes first."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import attrgetter, itemgetter

import numpy as np

from rq.analysis.diagnosis import inconsistent_grading, measures, mix, phrases, rewards, signal, validation
from rq.analysis.diagnosis.check import DUMP_DETECTORS
from rq.analysis.diagnosis.finding import Finding, Findings, Rank, Topic
from rq.analysis.diagnosis.measures import measures_of
from rq.analysis.diagnosis.ranking import rank_findings
from rq.analysis.diagnosis.run_data import RunData
from rq.analysis.inference.shifts import LEAST_GROUPS, STEPS_FOR_A_TREND
from rq.analysis.row_order import in_order
from rq.core.commands import command_line
from rq.core.report import RUN_AND_SPLIT, Kind, Row
from rq.core.values import own_id
from rq.core.wording import listing, plural
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.query.steps import Series, all_steps, by_series

DETECTORS: list[Callable[[RunData], Iterable[Finding]]] = [
    *DUMP_DETECTORS,
    measures.changing_measures,
    mix.changing_mix,
    signal.weak_signal,
    inconsistent_grading.graded_both_ways,
    rewards.score_disagrees_with_correctness,
    rewards.paid_length,
    validation.training_outruns_validation,
    phrases.changing_phrases,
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
_MOST_FINDINGS, _MOST_DESCRIBED = 10, 4
_MAY_BE_STYLE = (Topic.PHRASE, Topic.LENGTH, Topic.FIELD)


def why(selection: Selection, _: None, order: Order) -> Findings:
    report = Findings(_KINDS, [series for series, _ in by_series(selection.occupied_steps)])
    found: list[tuple[Row, Finding]] = []
    looked_at: list[str] = []
    gaps = []
    for run, training in _runs(selection, report.series):
        kept = [finding for finding in _findings(run) if not _is_left_to_training(finding, run, training)]
        found += [(_row(run, finding), finding) for finding in kept]
        if not found and len(looked_at) < _MOST_DESCRIBED:  # It goes through the measures again
            looked_at.append(_describe_search(run))
        gaps += [f"{run.series.run} ({run.series.split}) {gap}." for gap in _describe_gaps(run)]
    found.sort(key=lambda pair: (pair[1].rank, pair[0]["split"] != "train"))
    for row, finding in _once_for_a_run(found)[:_MOST_FINDINGS]:
        report.add(row, finding)
    if looked_at and not report:
        has_a_curve = len(selection.occupied_steps) > len(report.series)
        report.note("Nothing stands out. Steady learning is no finding." if has_a_curve else "Nothing stands out.")
        report.notes += looked_at
    report.notes += gaps[: 2 * _MOST_DESCRIBED]
    if len(gaps) > 2 * _MOST_DESCRIBED:
        report.note("There are more such gaps; --run shows one run's.")
    return in_order(report, order)


def _runs(selection: Selection, all_series: list[Series]) -> Iterator[tuple[RunData, RunData | None]]:
    """Load one run at a time. Yield each of its splits, with its training split if it has one."""
    everything = dict(by_series(all_steps(selection.db)))

    def report_progress(series: Series, what: str, share: float) -> None:
        done = (all_series.index(series) + share) / len(all_series)
        selection.db.observer.progress(f"{series.run} · {series.split}: {what}", done)

    for _, of_run in groupby(all_series, attrgetter("run")):
        splits = {
            series.split: RunData(selection.in_series(series), everything, partial(report_progress, series))
            for series in of_run
        }
        if "train" in splits:
            splits["train"].validation = splits.get("val")
        yield from ((run, splits.get("train")) for run in splits.values())


def _findings(run: RunData) -> list[Finding]:
    run.report_progress("measures", 0.15)
    kept = rank_findings(run, [finding for detect in DETECTORS for finding in detect(run)])
    for finding in kept:
        finding.evidence = finding.affected = None  # Their arrays are as long as the run
        if finding.kind == "dump":
            ending = "" if finding.remedy else "."
            finding.headline = f"rq check finds {finding.subject} ({finding.count:,}): {finding.headline}{ending}"
    return kept


def _row(run: RunData, finding: Finding) -> Row:
    cells = vars(finding) | run.series._asdict()
    cells["headline"] = finding.headline_and_remedy(run.db.name)
    cells["command"] = command_line(finding.command, run.db.name)
    cells["example_id"] = own_id(finding.example) or run.frame.id_at(0)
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


def _describe_search(run: RunData) -> str:
    size = f"{plural(len(run.frame), 'rollout')} in {plural(len(run.numbers), 'numbered step')}"
    tried = ["the reward", "the groups", "and the dumps"]
    if len(run.numbers) > 1:
        names = listing((measure.subject for measure in measures_of(run)), 10)
        sliced = f", by {listing(run.traits, 6)}" if run.traits else ""
        tried = [f"{names}{sliced}", "phrases", *tried]
    return f"{run.series.run} ({run.series.split}), {size}: looked at {'; '.join(filter(None, tried))}."


def _describe_gaps(run: RunData) -> Iterator[str]:
    frame, steps = run.frame, len(run.numbers)
    if steps < 2:
        yield f"has {'one step' if steps else 'no steps'}, so no change can be seen. 'rq compare' compares runs"
    elif int(frame.units.max()) + 1 < 2 * LEAST_GROUPS:
        yield f"has too few groups to show a change: that takes {LEAST_GROUPS} on each side"
    elif steps < STEPS_FOR_A_TREND and run.series.split == "train":
        yield f"has {steps} steps, too few to tell a steady course from a bend"
    if np.isnan(frame.scores).all():
        yield "has no scores, so nothing is said of the reward"
    elif run.series.split == "train" and int(frame.units.max()) + 1 == len(frame):
        yield "has no groups, so there is no uplift, and no telling which give a gradient"
    if "chars" not in frame.numbers:
        yield "has no text"
