"""`rq why`: run every detector on each run and split, and report the likeliest causes first."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter

import numpy as np

from rq.analysis.diagnosis import behaviour_changes, faults, grader, measures, mix, rewards, signal, validation
from rq.analysis.diagnosis.change_summary import from_to, percent
from rq.analysis.diagnosis.check import DUMP_DETECTORS
from rq.analysis.diagnosis.finding import Finding, Findings, Rank, Topic
from rq.analysis.diagnosis.measures import measures_of
from rq.analysis.diagnosis.ranking import rank_findings
from rq.analysis.diagnosis.run_data import HAS_ANSWER, RunData, WhyRequest, runs_in
from rq.analysis.diagnosis.verdicts import Verdicts
from rq.analysis.inference.shifts import LEAST_GROUPS, STEPS_FOR_A_TREND
from rq.analysis.row_order import in_order
from rq.core.commands import command_line
from rq.core.report import RUN_AND_SPLIT, Kind, Row
from rq.core.values import own_id
from rq.core.wording import listing, plural
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.query.steps import by_series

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
_JUDGED_FROM = 0.2  # Of the rollouts
_MAY_BE_STYLE = (Topic.PHRASE, Topic.LENGTH, Topic.FIELD)


def why(selection: Selection, request: WhyRequest, order: Order) -> Findings:
    report = Findings(_KINDS, [series for series, _ in by_series(selection.occupied_steps)])
    found: list[tuple[Row, Finding]] = []
    looked_at: list[str] = []
    gaps: defaultdict[str, list[str]] = defaultdict(list)  # Each with the runs that have it
    notes: list[str] = []
    training = None
    for run in runs_in(selection, request):
        training = run if run.series.split == "train" else training if training and training.validation is run else None
        kept = [finding for finding in _findings(run) if not _is_left_to_training(finding, run, training)]
        found += [(_row(run, finding), finding) for finding in kept if finding.rank < Rank.NOTE]
        place = f"{run.series.run} ({run.series.split})"
        notes += [f"{place}: {note}" if len(report.series) > 1 else note for note in _notes(kept)]
        if not found and len(looked_at) < _MOST_DESCRIBED:  # It goes through the measures again
            looked_at.append(_describe_search(run))
        for gap in _describe_gaps(run, any(own.topic is Topic.GRADING for own in kept)):
            gaps[gap].append(place)
    found.sort(key=lambda pair: (pair[1].rank, pair[0]["split"] != "train"))
    for row, finding in _once_for_a_run(found)[:_MOST_FINDINGS]:
        report.add(row, finding)
    if looked_at and not report:
        has_a_curve = len(selection.occupied_steps) > len(report.series)
        report.note("Nothing stands out. Steady learning is no finding." if has_a_curve else "Nothing stands out.")
        report.notes += looked_at
    report.notes += notes[:_MOST_NOTES]
    for gap, places in gaps.items():
        report.note(f"{'Each of ' if len(places) > 1 else ''}{listing(places, 3)} {gap}.")
    return in_order(report, order)


def _findings(run: RunData) -> list[Finding]:
    kept = rank_findings(run, [finding for detect in DETECTORS for finding in detect(run)])
    for finding in kept:
        finding.evidence = finding.affected = None  # Their arrays are as long as the run
        finding.headline = f"{finding.headline} {finding.explanation}".strip()
        if finding.kind == "dump":
            ending = "" if finding.remedy else "."
            finding.headline = f"rq check finds {finding.subject} ({finding.count:,}): {finding.headline}{ending}"
    return kept


def _notes(findings: list[Finding]) -> Iterator[str]:
    """What changed as it does in healthy runs too. All changes of wording share one note."""
    notes = [finding for finding in findings if finding.rank is Rank.NOTE]
    yield from (f"No fault in itself: {own.headline}" for own in notes if own.topic is not Topic.PHRASE)
    phrases = [own for own in notes if own.topic is Topic.PHRASE and own.before is not None and own.after is not None]
    if phrases:
        changes = (f"“{own.subject}” {from_to(own.before or 0, own.after or 0, percent)}" for own in phrases[:3])
        yield f"The wording changes, as it does in any run: {'; '.join(changes)}. 'rq diff' lists more."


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
    witnesses = " and by ".join(verdicts.basis for verdicts in _witnesses_of_most(run))
    tried = [witnesses and f"the grader, by {witnesses}", "the reward", "the endings", "the groups", "and the dumps"]
    if len(run.numbers) > 1:
        names = listing((measure.subject for measure in measures_of(run)), 10)
        sliced = f", by {listing(run.traits, 6)}" if run.traits else ""
        tried = [f"{names}{sliced}", "phrases", *tried]
    return f"{run.series.run} ({run.series.split}), {size}: looked at {'; '.join(filter(None, tried))}."


def _witnesses_of_most(run: RunData) -> list[Verdicts]:
    """The witnesses that judge enough rollouts for their silence to mean something."""
    return [own for own in run.witnesses if (own.right | own.wrong).mean() >= _JUDGED_FROM and own.right.any()]


def _describe_gaps(run: RunData, is_grader_at_fault: bool) -> Iterator[str]:
    frame, steps, witnesses = run.frame, len(run.numbers), _witnesses_of_most(run)
    if np.isnan(frame.scores).all():
        yield "has no scores, so nothing is said of the reward"
    elif not (is_grader_at_fault or run.request.correct or any(own is run.by_truth for own in witnesses)):
        has_answers = run.own_numbers[HAS_ANSWER].mean() >= _JUDGED_FROM
        lack = "no ground truth that its answers can be compared with" if has_answers else "few marked answers"
        extent = f"judged only by {witnesses[0].basis}" if witnesses else "not judged"
        yield f"has {lack}, so its grader is {extent}. --correct can name a label that says what is right"
    if steps < 2:
        yield f"has {'one step' if steps else 'no steps'}, so no change can be seen. 'rq compare' compares runs"
    elif int(frame.units.max()) + 1 < 2 * LEAST_GROUPS:
        yield f"has too few groups to show a change: that takes {LEAST_GROUPS} on each side"
    elif steps < STEPS_FOR_A_TREND and run.series.split == "train":
        yield f"has {steps} steps, too few to tell a steady course from a bend"
    if run.series.split == "train" and run.numbers and int(frame.units.max()) + 1 == len(frame):
        yield "has no groups, so there is no uplift, and no telling which give a gradient"
    if run.lacks_text:
        yield "has no text"
