"""What `why` says beside its findings: what it looked at, what it couldn't judge, and what healthy runs do too."""

from collections.abc import Iterator

import numpy as np

from rq.analysis.diagnosis.change_summary import from_to, percent
from rq.analysis.diagnosis.finding import Finding, Rank, Topic
from rq.analysis.diagnosis.measures import measures_of
from rq.analysis.diagnosis.run_data import HAS_ANSWER, RunData
from rq.analysis.diagnosis.verdicts import Verdicts
from rq.analysis.inference.shifts import LEAST_GROUPS, STEPS_FOR_A_TREND
from rq.core.wording import listing, plural
from rq.query.metrics import RunMetrics

_JUDGED_FROM = 0.2  # Of the rollouts


def describe_search_of_log(metrics: RunMetrics) -> str:
    return f"{plural(len(metrics.steps), 'step')} of metrics: looked at {_named(metrics)}"


def _named(metrics: RunMetrics) -> str:
    return f"the trainer's {listing(metrics.by_meaning)}" if metrics.by_meaning else "no metric whose meaning rq knows"


def notes(findings: list[Finding]) -> Iterator[str]:
    """What changed as it does in healthy runs too. All changes of wording share one note."""
    noted = [finding for finding in findings if finding.rank is Rank.NOTE]
    yield from (f"No fault in itself: {own.headline}" for own in noted if own.topic is not Topic.PHRASE)
    phrases = [own for own in noted if own.topic is Topic.PHRASE and own.before is not None and own.after is not None]
    if phrases:
        changes = (f"“{own.subject}” {from_to(own.before or 0, own.after or 0, percent)}" for own in phrases[:3])
        yield f"The wording changes, as it does in any run: {'; '.join(changes)}. 'rq diff' lists more."


def describe_search(run: RunData) -> str:
    size = f"{plural(len(run.frame), 'rollout')} in {plural(len(run.numbers), 'numbered step')}"
    witnesses = " and by ".join(verdicts.basis for verdicts in _witnesses_of_most(run))
    tried = [witnesses and f"the grader, by {witnesses}", "the reward", "the endings", "the groups", "and the dumps"]
    if len(run.numbers) > 1:
        names = listing((measure.subject for measure in measures_of(run)), 10)
        sliced = f", by {listing(run.traits, 6)}" if run.traits else ""
        tried = [f"{names}{sliced}", "phrases", *tried]
    tried.insert(-1, _named(run.metrics) if run.metrics else "")
    return f"{size}: looked at {'; '.join(filter(None, tried))}"


def _witnesses_of_most(run: RunData) -> list[Verdicts]:
    """The witnesses that judge enough rollouts for their silence to mean something."""
    return [own for own in run.witnesses if (own.right | own.wrong).mean() >= _JUDGED_FROM and own.right.any()]


def describe_gaps(run: RunData, is_grader_at_fault: bool) -> Iterator[str]:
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
