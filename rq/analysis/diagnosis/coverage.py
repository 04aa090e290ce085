"""What `why` looked at, and what it couldn't."""

from collections.abc import Iterator

import numpy as np

from rq.analysis.diagnosis.measures import measures_of
from rq.analysis.diagnosis.run_data import RunData
from rq.analysis.inference.shifts import LEAST_GROUPS, STEPS_FOR_A_TREND
from rq.core.wording import listing, plural


def describe_search(run: RunData) -> str:
    size = f"{plural(len(run.frame), 'rollout')} in {plural(len(run.numbers), 'numbered step')}"
    tried = ["the reward", "the groups", "and the dumps"]
    if len(run.numbers) > 1:
        names = listing((measure.subject for measure in measures_of(run)), 10)
        sliced = f", by {listing(run.traits, 6)}" if run.traits else ""
        tried = [f"{names}{sliced}", "phrases", *tried]
    return f"{run.series.run} ({run.series.split}), {size}: looked at {'; '.join(filter(None, tried))}."


def describe_gaps(run: RunData) -> Iterator[str]:
    frame, steps = run.frame, len(run.numbers)
    if steps < 2:
        yield f"has {'one step' if steps else 'no steps'}, so no change can be seen. 'rq compare' compares runs"
    elif int(frame.units.max()) + 1 < 2 * LEAST_GROUPS:
        yield f"has too few groups to show a change: that takes {LEAST_GROUPS} on each side"
    elif steps < STEPS_FOR_A_TREND and run.series.split == "train":
        yield f"has {steps} steps, too few to tell a steady curve from a bend"
    if np.isnan(frame.scores).all():
        yield "has no scores, so nothing is said of the reward"
    elif run.series.split == "train" and int(frame.units.max()) + 1 == len(frame):
        yield "has no groups, so there is no uplift, and no telling which give a gradient"
    if "chars" not in frame.numbers:
        yield "has no text"
