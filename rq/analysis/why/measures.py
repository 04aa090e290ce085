"""The measures whose curves `why` follows, and what counts as news in each."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from rq.analysis.inference.arrays import Floats, correlation
from rq.analysis.survey import is_a_quantity
from rq.analysis.why.scene import Scene
from rq.core.values import comma_separated
from rq.query.fields.sql_text import spelled_name

TRUNCATED = "(truncated)"  # In the frame. No field of the survey has such a name
_TRUNCATION = "step,rollouts,truncated,chars_p95,score_mean"
LOOPS_ABOVE = 10  # In repetition
_COPY_FROM, _CLOCK_FROM, _PART_FROM = 0.98, 0.97, 0.3  # Correlations: with the score, with the step, with the score


class Nature(Enum):
    SCORE = auto()  # Or a part of it. Its steady rise is learning
    FAULT = auto()  # 1 where something went wrong. Any rise is news
    LENGTH = auto()
    OTHER = auto()


class Measure(NamedTuple):
    subject: str
    words: str
    values: Floats
    nature: Nature
    shown_by: tuple[str, ...]  # A command, less its filters


def measures_of(scene: Scene) -> Iterator[Measure]:
    """The likeliest to matter first. Fields that copy the score or count the steps are left out."""
    scores, numbers = scene.frame.scores, scene.frame.numbers
    if not np.isnan(scores).all():
        yield Measure("score", "the score", scores, Nature.SCORE, ("steps",))
        yield _fault("unscored", "have no score", np.isnan(scores).astype(float), "score is null")
    if "chars" in numbers:
        chars = numbers["chars"]
        yield Measure("chars", "the mean length in characters", chars, Nature.LENGTH, ("steps", "--mean", "chars"))
        yield _fault("empty", "are empty", np.where(np.isnan(chars), np.nan, chars == 0), "chars = 0")
    if "repetition" in numbers:
        loops = (numbers["repetition"] > LOOPS_ABOVE).astype(float)
        yield _fault("loops", "end in a loop", loops, f"repetition > {LOOPS_ABOVE}")
    if TRUNCATED in numbers:
        words = "the share of rollouts that hit the length limit"
        yield Measure("truncated", words, numbers[TRUNCATED], Nature.FAULT, ("steps", "--fields", _TRUNCATION))
    for name, values in numbers.items():
        if name in ("chars", "repetition", TRUNCATED) or not is_a_quantity(name) or name in scene.traits:
            continue  # A change in a trait is a change of the mix
        with_score = correlation(values, scores)
        copies_the_length = name == "tokens" and "chars" in numbers
        if copies_the_length or with_score >= _COPY_FROM or _is_a_clock(scene, values):
            continue
        nature = Nature.SCORE if with_score >= _PART_FROM else Nature.OTHER
        yield Measure(name, f"the mean of {name}", values, nature, ("steps", "--mean", _listed(name)))


def _fault(subject: str, predicate: str, values: Floats, condition: str) -> Measure:
    return Measure(
        subject, f"the share of rollouts that {predicate}", values, Nature.FAULT, ("trend", "--match", condition)
    )


def _listed(name: str) -> str:
    return spelled_name(name) if comma_separated(f"{name},") != [name] else name


def _is_a_clock(scene: Scene, values: Floats) -> bool:
    return len(scene.numbers) > 2 and abs(correlation(values, scene.places.astype(float))) >= _CLOCK_FROM
