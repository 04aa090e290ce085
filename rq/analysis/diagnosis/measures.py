"""The measures whose curves `why` follows, and what counts as news in each."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from rq.analysis.diagnosis.change_summary import figure, percent
from rq.analysis.diagnosis.excerpts import ending_of
from rq.analysis.diagnosis.finding import Evidence, Finding, Rank
from rq.analysis.diagnosis.run_data import LEAST_Z, Scene
from rq.analysis.field_survey import is_a_quantity
from rq.analysis.inference.arrays import Floats, Mask, correlation, spread
from rq.analysis.inference.shifts import STEPS_FOR_A_COURSE, Move, find_moves
from rq.core.values import comma_separated
from rq.query.fields.sql_tokens import spelled_name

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


_MATTERS_FROM, _MORE_THAN_LEARNING = 0.15, 0.45  # Standard deviations of one rollout
_LEAST_RATE, _LEAST_RATIO, _LEAST_LENGTH_RATIO = 0.01, 1.5, 1.25
_ACCOUNTS_BELOW = 0.5  # A slice accounts for a move if the rest moved by less than this share of its own
_MOST_WORK, _ROWS_FOR_A_STEP, _ROWS_FOR_A_CURVE = 60_000_000, 500, 100_000  # What looking at one curve costs


class _Slice(NamedTuple):
    field: str
    label: str
    inside: Mask


def shifts(scene: Scene, measures: list[Measure]) -> Iterator[Finding]:
    """The score is always followed in every slice, and other measures as far as there is time."""
    slices = list(_slices(scene))
    work = len(slices) * (len(scene.frame) + _ROWS_FOR_A_STEP * len(scene.numbers) + _ROWS_FOR_A_CURVE)
    varying = (measure for measure in measures if spread(measure.values))
    for done, measure in enumerate(varying):
        yield from _shifts_of(scene, measure, slices, in_each=done * work < _MOST_WORK)


def _slices(scene: Scene) -> Iterator[_Slice]:
    """By what describes the prompt, or names something such as a worker."""
    for slices in scene.frame.slices:
        if slices.name in scene.traits or not is_a_quantity(slices.name):
            yield from (_Slice(slices.name, slices.slicing.label(key), inside) for key, inside in slices.each())


def _shifts_of(scene: Scene, measure: Measure, slices: list[_Slice], in_each: bool) -> Iterator[Finding]:
    overall = _news(scene, measure, None)
    if in_each:
        suspects = [(own, move) for own in slices for move in _news(scene, measure, own.inside)]
    else:
        pairs = ((own, move) for own in slices for move in overall)
        suspects = [(own, move) for own, move in pairs if scene.is_gone_among(~own.inside, measure.values, move)]
    local = [(own, move) for own, move in suspects if _accounts_for(scene, measure, own, _clearest(move, overall))]
    for own, move in local:
        yield _finding(scene, measure, move, own)
    for move in overall:
        if not any(move.is_like(other) for _, other in local):
            yield _finding(scene, measure, move, None)


def _clearest(move: Move, overall: list[Move]) -> Move:
    """If the whole shows it more clearly than a slice does, the whole knows better when it happened."""
    return max([move, *filter(move.is_like, overall)], key=lambda own: abs(own.z))


def _news(scene: Scene, measure: Measure, among: Mask | None) -> list[Move]:
    """A bend in a sloping course; or for a score's fall and a fault's rise, any move at all."""
    nature = measure.nature
    course = scene.course(np.log1p(measure.values) if nature is Nature.LENGTH else measure.values, among)
    found: list[Move] = []
    for may_slope in {Nature.FAULT: [False], Nature.SCORE: [True, False]}.get(nature, [True]):
        for move in find_moves(course, may_slope):
            is_clear = abs(move.z) >= LEAST_Z and not any(move.is_near(other) for other in found)
            is_news = _is_news(nature, move, may_slope, len(course.steps))
            if is_clear and is_news and _matters(scene, measure, move, among):
                found.append(move)
    return found[:2]


def _is_news(nature: Nature, move: Move, is_off_a_slope: bool, steps: int) -> bool:
    if nature is Nature.FAULT:
        return move.size > 0
    if nature is Nature.SCORE:
        return move.size < 0 or (is_off_a_slope and move.is_sudden and not move.is_opening)
    return move.is_sudden or not move.is_opening or steps < STEPS_FOR_A_COURSE


def _matters(scene: Scene, measure: Measure, move: Move, among: Mask | None) -> bool:
    told = scene.tell(measure.values, move, among)
    before, after = told.before, told.after
    if (after - before) * move.size <= 0:
        return False
    if measure.nature is Nature.FAULT:
        return after - before >= _LEAST_RATE and (after >= _LEAST_RATIO * before or after - before >= 0.15)
    if measure.nature is Nature.LENGTH:
        return max(before, after) >= _LEAST_LENGTH_RATIO * min(before, after)
    may_be_learning = measure.nature is Nature.SCORE and after > before
    return abs(after - before) >= (_MORE_THAN_LEARNING if may_be_learning else _MATTERS_FROM) * spread(measure.values)


def _accounts_for(scene: Scene, measure: Measure, own: _Slice, move: Move) -> bool:
    inside, outside = (scene.change(measure.values, move, among) for among in (own.inside, ~own.inside))
    if not inside or outside is None or not scene.can_measure(~own.inside, move):
        return False
    return outside / inside < _ACCOUNTS_BELOW


def _finding(scene: Scene, measure: Measure, move: Move, own: _Slice | None) -> Finding:
    values, among, is_fault = measure.values, own.inside if own else None, measure.nature is Nature.FAULT
    spelled = percent if is_fault else figure
    told = scene.tell(values, move, among)
    headline = told.sentence(f"{measure.words} on {own.label}" if own else measure.words, spelled)
    lines = [scene.line(own.label if own else "", values, among)]
    if own:
        rest = scene.tell(values, move, ~own.inside)
        headline += f", while elsewhere it went from {spelled(rest.before)} to {spelled(rest.after)}"
        lines.append(scene.line("elsewhere", values, ~own.inside))
    example = scene.example(values, move, among)
    by = ("--by", own.field) if own and "--fields" not in measure.shown_by else ()
    finding = Finding(
        "shift",
        measure.subject,
        f"{headline}.",
        scene.frame.id_at(example),
        scene.command(*measure.shown_by, *by),
        _rank(measure, own),
        abs(move.z),
        slice=own.label if own else None,
        chart=scene.chart(measure.words.removeprefix("the "), lines, move, is_fault),
        excerpt=ending_of(scene, example) if measure.subject in ("loops", "truncated") else None,
        evidence=Evidence(values, among, move),
        culprits=values == 1 if is_fault else among,
    )
    return finding.with_figures(told)


def _rank(measure: Measure, own: _Slice | None) -> Rank:
    if measure.nature is Nature.FAULT or (measure.nature is Nature.SCORE and (own or measure.subject != "score")):
        return Rank.CAUSE
    return Rank.STYLE if measure.nature is Nature.OTHER else Rank.SYMPTOM
