"""What `why` looked at, and what it couldn't."""

from collections.abc import Iterator

import numpy as np

from rq.analysis.diagnosis.measures import measures_of
from rq.analysis.diagnosis.run_data import Scene
from rq.analysis.inference.shifts import LEAST_GROUPS, STEPS_FOR_A_COURSE
from rq.core.wording import listing, plural


def describe_search(scene: Scene) -> str:
    size = f"{plural(len(scene.frame), 'rollout')} in {plural(len(scene.numbers), 'numbered step')}"
    tried = ["the reward", "the groups", "and the dumps"]
    if len(scene.numbers) > 1:
        names = listing((measure.subject for measure in measures_of(scene)), 10)
        sliced = f", by {listing(scene.traits, 6)}" if scene.traits else ""
        tried = [f"{names}{sliced}", "phrases", *tried]
    return f"{scene.series.run} ({scene.series.split}), {size}: looked at {'; '.join(filter(None, tried))}."


def describe_gaps(scene: Scene) -> Iterator[str]:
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
