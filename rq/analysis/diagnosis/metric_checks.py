"""Detect trouble in the trainer's metrics. Falling entropy, rising KL and a warm-up are healthy, and no findings."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rq.analysis.diagnosis.finding import Finding, Rank, Topic
from rq.analysis.diagnosis.run_data import RunData
from rq.analysis.inference import departures
from rq.analysis.inference.arrays import Floats, Integers, Mask
from rq.analysis.inference.departures import RECENT, Departure
from rq.analysis.reward_parts import is_a_penalty, is_a_reward_part, is_about_format
from rq.core.chart import Chart, Line
from rq.core.metric_names import is_of_validation, meaning_of
from rq.core.values import LARGEST_NUMBER
from rq.core.wording import number, plural
from rq.query.filters.filter import Filter
from rq.query.filters.keywords import as_arguments
from rq.query.metrics import RunMetrics
from rq.store.metrics import runs_with_metrics

WORDS = {
    "entropy": "entropy",
    "kl": "KL to the reference",
    "grad_norm": "gradient norm",
    "clip_fraction": "clip fraction",
    "learning_rate": "learning rate",
    "response_length": "response length",
    "truncated": "share of truncated outputs",
    "reward": "mean reward",
    "mismatch": "mismatch between sampler and trainer",
}
# The least ratio to the usual value, and the least value
_SPIKES = {"grad_norm": (12, 0), "kl": (20, 2), "mismatch": (10, 0), "entropy": (4, 1)}
# The least ratio, the least rise, and whether a slow drift is healthy
_CLIMBS = {
    "grad_norm": (5, 0, False),
    "mismatch": (3, 0, False),
    "entropy": (2.5, 0.3, False),
    "kl": (8, 0.2, True),
    "clip_fraction": (5, 0.03, False),
    "response_length": (2.5, 0, True),
    "truncated": (2, 0.2, False),
}
_COLLAPSES = {"entropy": 4, "response_length": 2.5}  # The least ratio
_SAID_BY_THE_DUMPS = {
    "reward": (Topic.SCORE, Topic.NO_GRADIENT),
    "response_length": (Topic.LENGTH,),
    "truncated": (Topic.TRUNCATION,),
}
_LEAST_STEPS, _LEAST_FALL, _OFTEN_TRUNCATED, _NO_ENTROPY = 10, 0.15, 0.3, 0.02
_LOSSES = ("loss", "pg_loss")


class _Metric(NamedTuple):
    subject: str  # Its meaning, or else its name
    steps: Integers
    values: Floats

    @property
    def words(self) -> str:
        return f"the {WORDS[self.subject]}" if self.subject in WORDS else self.subject

    def where(self, keep: Mask) -> "_Metric":
        return _Metric(self.subject, self.steps[keep], self.values[keep])


def trainer_metrics(run: RunData) -> Iterator[Finding]:
    """The findings of a run's log, each with the longest rollout of its step to read."""
    if not run.metrics:
        return
    chars = np.nan_to_num(run.frame.numbers.get("chars", np.zeros(len(run.frame))))
    has_most_steps = 2 * len(run.numbers) >= len(run.metrics.steps)
    for finding in metric_findings(run.metrics, run.selection.filter):
        if has_most_steps and finding.subject in ("reward", "response_length") and finding.before is not None:
            continue  # The rollouts themselves are better evidence of how these changed
        step = finding.step if finding.step is not None else max(run.numbers, default=None)
        if step is not None and step in run.numbers:
            finding.example = run.frame.id_at(np.argmax((run.places == run.numbers.index(step)) * (chars + 1)))
        yield finding


def metric_findings(metrics: RunMetrics, chosen: Filter) -> Iterator[Finding]:
    losses = [name for name in metrics.names if name.rpartition("/")[2] in _LOSSES and not is_of_validation(name)]
    loaded = {subject: _load(metrics, subject) for subject in [*metrics.by_meaning, *losses]}
    found = [own for metric in loaded.values() if (own := _not_finite(metric, loaded.get("learning_rate")))]
    finite = {subject: own.where(np.abs(own.values) <= LARGEST_NUMBER) for subject, own in loaded.items()}
    is_stuck = "reward" in finite and _stuck_reward(finite["reward"]) is not None
    found += [own for metric in finite.values() if len(metric.values) and (own := _trouble(metric, is_stuck))]
    found += _constant_parts(metrics) if not is_stuck else []
    run = ["--run", metrics.run] if len(runs_with_metrics(metrics.db)) > 1 else []
    for finding in found:
        finding.command = ["metrics", finding.subject, *run, *as_arguments(chosen, but=("run", "split"))]
        yield finding


def _load(metrics: RunMetrics, subject: str) -> _Metric:
    name = metrics.by_meaning.get(subject, subject)
    series = metrics.series(name)
    ideal = 1 if name.endswith("token_mult_prob_error") else 0  # NeMo-RL's mismatch is a ratio
    return _Metric(subject, np.array(list(series), np.int64), np.array(list(series.values()), float) - ideal)


def _finding(metric: _Metric, place: int | None, event: str, detail: str, rank: Rank = Rank.CAUSE) -> Finding:
    """`event` says what the metric did, such as "spiked at step 7", and `detail` follows it."""
    step = None if place is None else int(metric.steps[place])
    line = Line.through("", zip(metric.steps.tolist(), metric.values.tolist(), strict=True))
    subject = metric.words[0].upper() + metric.words[1:] if metric.subject in WORDS else metric.words
    return Finding(
        "metric",
        metric.subject,
        f"{subject} {event}{detail}.",
        "",
        [],
        rank,
        topic=Topic.METRIC,
        said_better_by=_SAID_BY_THE_DUMPS.get(metric.subject, ()),
        step=step,
        event=f"{metric.words} {event}",
        chart=Chart(metric.words.removeprefix("the "), [line], marked=[] if step is None else [step]),
    )


def _not_finite(metric: _Metric, learning_rate: _Metric | None) -> Finding | None:
    broken = np.flatnonzero(~np.isfinite(metric.values))
    if not len(broken):
        return _dropped(metric, learning_rate) if metric.subject == "grad_norm" and learning_rate else None
    event = f"is {'NaN' if math.isnan(metric.values[broken[0]]) else 'infinite'} at step {metric.steps[broken[0]]}"
    finding = _finding(metric, int(broken[0]), event, _and_later(len(broken) - 1))
    return replace(finding, strength=1000 + (metric.subject == "grad_norm"), said_better_by=(), is_certain=True)


def _and_later(count: int) -> str:
    return f", and at {plural(count, 'later step')}" if count else ""


def _dropped(metric: _Metric, beside: _Metric) -> Finding | None:
    """prime-rl leaves out a value that isn't finite, so it is missing from a step that has the others."""
    missing = np.flatnonzero(~np.isin(beside.steps, metric.steps)[:-1])  # The last step may still be arriving
    if not len(missing) or missing[0] < RECENT:
        return None
    step = int(beside.steps[missing[0]])
    finding = _finding(metric, None, f"is missing at step {step}", ", which may be a NaN that the logger dropped")
    return replace(finding, step=step, strength=1000, is_certain=True)


def _trouble(metric: _Metric, is_stuck: bool) -> Finding | None:
    """The first of the ways in which this metric can go wrong that it does."""
    if metric.subject == "reward":
        return _stuck_reward(metric) or _moved(metric, departures.fall(metric.values, _LEAST_FALL), Rank.SYMPTOM)
    dies = _no_gradient(metric, is_stuck) if metric.subject == "grad_norm" else None
    return dies or _runaway(metric) or _collapse(metric) or _often_truncated(metric)


def _moved(metric: _Metric, departure: Departure | None, rank: Rank = Rank.CAUSE) -> Finding | None:
    if departure is None:
        return None
    place, before, after = departure
    event = f"{'rose' if after > before else 'fell'} from step {metric.steps[place]}"
    finding = _finding(metric, place, event, f", from about {number(before)} to {number(after)}", rank)
    return replace(finding, before=before, after=after, is_certain=metric.subject != "reward")


def _runaway(metric: _Metric) -> Finding | None:
    """A lasting rise, unless a spike came before it."""
    subject = metric.subject
    # Steps without a signal have no gradient, and some estimates of a mismatch can be negative
    metric = metric.where(metric.values > 0) if subject in _SPIKES else metric
    climb = departures.climb(metric.values, *_CLIMBS[subject]) if subject in _CLIMBS else None
    spikes = departures.spikes(metric.values, *_SPIKES[subject]) if subject in _SPIKES else []
    if not spikes or (climb and climb.place <= spikes[0].place):
        return _moved(metric, climb)
    (place, before, after), *later = spikes
    detail = f", to {number(after)} from about {number(before)}{_and_later(len(later))}"
    finding = _finding(metric, place, f"spiked at step {metric.steps[place]}", detail)
    return replace(finding, before=before, after=after, is_certain=True)


def _collapse(metric: _Metric) -> Finding | None:
    if metric.subject not in _COLLAPSES:
        return None
    departure = departures.collapse(metric.values, _COLLAPSES[metric.subject])
    if departure is None and metric.subject == "entropy":  # However slowly it got there
        first = float(np.median(metric.values[:RECENT]))
        place = departures.last_stretch(metric.values <= min(_NO_ENTROPY, first / 20), _LEAST_STEPS)
        departure = Departure(place, first, float(np.median(metric.values[place:]))) if place else None
    return _moved(metric, departure)


def _often_truncated(metric: _Metric) -> Finding | None:
    if metric.subject != "truncated" or len(metric.values) < RECENT:
        return None
    share = float(np.median(metric.values))
    if min(share, np.median(metric.values[-RECENT:])) < _OFTEN_TRUNCATED:
        return None
    finding = _finding(metric, None, f"is about {share:.0%} throughout", ": they are cut off at the length limit")
    return replace(finding, after=share)


def _stuck_reward(metric: _Metric) -> Finding | None:
    if len(metric.values) < RECENT:
        return None
    level = float(np.median(metric.values[-RECENT:]))
    is_level = np.abs(metric.values - level) <= 0.005 * np.ptp(metric.values)
    place = departures.last_stretch(is_level, RECENT if is_level.all() else 2 * _LEAST_STEPS)
    if place is None:
        return None
    when = f"from step {metric.steps[place]}" if place else f"in all {len(metric.values):,} steps"
    event, detail = f"is stuck at {number(level)} {when}", ", so there is next to nothing to learn from"
    return replace(_finding(metric, place or None, event, detail), after=level, strength=1)


def _no_gradient(metric: _Metric, is_stuck: bool) -> Finding | None:
    """The norm falls steeply in the first steps of a healthy run too, so it takes more unless the reward is stuck."""
    first = float(np.median(metric.values[:RECENT]))
    is_tiny = departures.smoothed(metric.values) <= first / (15 if is_stuck else 200)
    place = departures.last_stretch(is_tiny, RECENT if is_tiny.all() else _LEAST_STEPS)
    if place is None:
        return None
    last = float(np.median(metric.values[place:]))
    if not place:
        return replace(_finding(metric, None, "is 0 from the first step", ", so the model gets no gradient"), after=0.0)
    event, detail = f"dies from step {metric.steps[place]}", f": it is about {number(last)}, against {number(first)}"
    return replace(_finding(metric, place, event, f"{detail} at first"), before=first, after=last)


def _constant_parts(metrics: RunMetrics) -> Iterator[Finding]:
    """A part of the reward that never varies. A penalty that is never due, or a format always kept, is sound."""
    for name in metrics.names:
        if not is_a_reward_part(name) or meaning_of(name) or is_a_penalty(name) or is_of_validation(name):
            continue
        metric = _load(metrics, name)
        if len(metric.values) < _LEAST_STEPS or (metric.values != metric.values[0]).any():
            continue
        value = float(metric.values[0])
        if not (value > 0 and is_about_format(name)):
            event = f"is {value:g} in all {len(metric.values):,} steps"
            finding = _finding(metric, None, event, ", so this part of the reward teaches nothing")
            yield replace(finding, after=value, said_better_by=(Topic.CONSTANT_PART,))
