"""Detect a training score that rises while the validation score does not."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rq.analysis.diagnosis.change_summary import figure, from_to
from rq.analysis.diagnosis.finding import Finding, Rank
from rq.analysis.diagnosis.run_data import RunData
from rq.analysis.inference.shifts import LEAST_GROUPS, StepSpan

_LEAST_Z, _LEAST_GAIN, _MOST_FOLLOWED = 4, 0.15, 0.1  # The gain is in standard deviations of the score


class _Level(NamedTuple):
    """The mean score in some steps. It is in standard deviations, since the two splits may be scored differently."""

    mean: float
    variance: float
    span: StepSpan


def training_outruns_validation(train: RunData) -> Iterator[Finding]:
    """Try each validation step as the last one before the two curves part."""
    val = train.validation
    if val is None or min(len(val.numbers), len(train.numbers)) < 2 or not (train.score_spread and val.score_spread):
        return
    pairs = [
        (of_train, of_val)
        for of_train, of_val in zip(_levels(train, val), _levels(val, val), strict=True)
        if of_train and of_val
    ]
    trials = []
    for first in pairs[:-1]:
        gain, followed = (late.mean - early.mean for early, late in zip(first, pairs[-1], strict=True))
        z = (gain - followed) / math.sqrt(sum(level.variance for level in (*first, *pairs[-1])) + 1e-12)
        is_sure_of_the_gain = gain**2 > 9 * (first[0].variance + pairs[-1][0].variance)
        if z >= _LEAST_Z and gain >= _LEAST_GAIN and is_sure_of_the_gain and followed <= _MOST_FOLLOWED * gain:
            trials.append((first[1].mean, z, first))
    if trials:
        _, z, first = max(trials)  # From where validation was at its best
        yield _finding(train, val, [level.span for level in (*first, *pairs[-1])], z)


def _levels(run: RunData, val: RunData) -> Iterator[_Level | None]:
    """The level of one split's score around each validation step, or None where it has too few groups."""
    curve = run.curve(run.frame.scores)
    scale = 1 / run.score_spread
    numbers = np.array(run.numbers, float)[curve.steps.astype(int)]
    reach = 0 if run is val else max(1, (val.numbers[-1] - val.numbers[0]) / max(10, 2 * len(val.numbers)))
    for number in val.numbers:
        near = np.abs(numbers - number) <= reach
        count = curve.counts[near].sum()
        if count < LEAST_GROUPS:
            yield None
            continue
        mean = curve.totals[near].sum() / count
        variance = max(curve.squares[near].sum() / count - mean**2, 0) / (count - 1)
        yield _Level(mean * scale, variance * scale**2, StepSpan(int(curve.steps[near][0]), int(curve.steps[near][-1])))


def _finding(train: RunData, val: RunData, spans: list[StepSpan], z: float) -> Finding:
    by_split = (train, val, train, val)
    train_before, before, train_after, after = (
        run.mean(run.frame.scores, span) or 0.0 for run, span in zip(by_split, spans, strict=True)
    )
    start, end = val.numbers[spans[1].first], val.numbers[spans[3].first]
    lines = [run.line(run.series.split, run.frame.scores) for run in (train, val)]
    return Finding(
        "reward",
        "val",
        f"From step {start} to {end} the training score {from_to(train_before, train_after, figure)},"
        f" while the validation score {from_to(before, after, figure)}.",
        val.frame.id_at(val.frame.typical_place(val.frame.scores, val.during(spans[3]), rose=False)),
        train.command("steps", both_splits=True),
        Rank.REWARD,
        z,
        step=start,
        before=before,
        after=after,
        chart=train.chart("score", lines, None, is_share=False)._replace(marked=[start]),
    )
