"""`rq uplift`: what the reward favours or penalises within groups, whether or not anything changed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rq.analysis.diagnosis.behaviours import Behaviour, behaviours
from rq.analysis.diagnosis.finding import Finding, Findings, Rank
from rq.analysis.diagnosis.run_data import HAS_ANSWER, RunData, WhyRequest, above_the_median, runs_in
from rq.analysis.diagnosis.shares import example_place
from rq.analysis.field_survey import is_an_id
from rq.analysis.inference.arrays import Floats, Mask
from rq.analysis.inference.differences import threshold
from rq.analysis.reward_parts import is_a_reward_part
from rq.analysis.row_order import in_order
from rq.core.commands import command_line
from rq.core.report import RUN_AND_SPLIT, Kind
from rq.core.stats import Moments
from rq.core.wording import plural
from rq.query.fields.sql_tokens import spelled_name
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.query.steps import by_series
from rq.store.conversations import MEASURES

_KINDS = {
    **RUN_AND_SPLIT,
    "kind": Kind.TEXT,
    "subject": Kind.TEXT,
    "rate": Kind.SHARE,
    "uplift": Kind.SIGNED,
    "uplift_se": Kind.NUMBER,
    "mixed_groups": Kind.INTEGER,
    "example_id": Kind.ID,
    "command": Kind.TEXT,
}
_MOST_PHRASES, _LEAST_PAYMENT, _LEAST_PROMPTS = 20, 3.3, 5
_LEAST_Z_OF_PROMPTS = 2.5
_EXPLAINED_FROM, _IS_THE_SCORE = 0.7, 0.98


class _Tried(NamedTuple):
    behaviour: Behaviour
    gaps: Moments
    z: float


def uplift(selection: Selection, _: None, order: Order) -> Findings:
    report = Findings(_KINDS, [series for series, _ in by_series(selection.occupied_steps)])
    for run in runs_in(selection, WhyRequest()):
        place, groups = f"{run.series.run} ({run.series.split})", _mixed_groups(run)
        found = _beyond_chance(run) if groups else []
        for tried in sorted(found, key=lambda own: -abs(own.gaps.centre)):
            _add_row(report, run, tried.behaviour, tried.gaps)
        if not groups:
            report.note(f"{place} has no group whose rollouts differ in score, so nothing can be favoured.")
        elif not found:
            report.note(f"{place}: nothing is beyond chance in {plural(groups, 'group')} whose scores differ.")
    return in_order(report, order)


def _add_row(report: Findings, run: RunData, behaviour: Behaviour, gaps: Moments) -> None:
    kind, subject = behaviour.kind, behaviour.subject
    command = run.command("tools") if kind == "tool" else run.command(*behaviour.shown_by, "--summary")
    example, _ = behaviour.example(run, example_place(run, _clearest_group(run, behaviour, gaps), None))
    figures = float(behaviour.holds.mean()), gaps.mean, gaps.standard_error, gaps.n
    row = report.row(*run.series, kind, subject, *figures, example, command_line(command, run.db.name))
    report.add(row, Finding(kind, subject, "", example, command, Rank.REWARD))


def _mixed_groups(run: RunData) -> int:
    is_scored = ~np.isnan(run.frame.scores)
    units, scores = run.frame.units[is_scored], run.frame.scores[is_scored]
    any_one = np.zeros(len(run.frame))
    any_one[units] = scores
    return len(np.unique(units[scores != any_one[units]]))


def _beyond_chance(run: RunData) -> list[_Tried]:
    """Test each candidate, allowing for how many of its kind were tried. Of phrases in the same rollouts, keep one."""
    candidates, phrases_tried = list(_measures(run)), 0
    if not run.lacks_text:
        payment = run.sample.payment(run.frame, run.frame.units)
        candidates += behaviours(run, run.sample.best(payment, _MOST_PHRASES, _LEAST_PAYMENT))
        phrases_tried = int((run.sample.index.counts >= _LEAST_PROMPTS).sum())
    named = sum(own.is_named for own in candidates)
    kept: list[_Tried] = []
    for tried in sorted(
        (_tested(run, own) for own in candidates), key=lambda own: (not own.behaviour.is_named, -own.z)
    ):
        is_clear = tried.z >= threshold(named if tried.behaviour.is_named else phrases_tried)
        if is_clear and (tried.behaviour.is_named or not any(_follows_from(run, tried, own) for own in kept)):
            kept.append(tried)
    return kept


def _tested(run: RunData, behaviour: Behaviour) -> _Tried:
    """The z is 0 unless the gaps also agree from prompt to prompt, since one prompt may make many groups."""
    gaps, members = run.gaps(behaviour.holds, run.everyone)
    by_prompt = np.bincount(run.frame.clusters[members], gaps).astype(float)
    z = _z_of_signs(gaps) if _z_of_signs(by_prompt) >= _LEAST_Z_OF_PROMPTS else 0
    return _Tried(behaviour, Moments.of(gaps.tolist()), z)


def _z_of_signs(gaps: Floats) -> float:
    """How far a sum is from 0, against what chance signs would give. So a few equal gaps prove little."""
    return float(abs(gaps.sum()) / np.sqrt(gaps @ gaps)) if gaps.any() else 0


def _follows_from(run: RunData, phrase: _Tried, other: _Tried) -> bool:
    """Whether most of a phrase's uplift is gone among rollouts that are alike in another behaviour."""
    cells = 2 * run.frame.units + other.behaviour.holds
    left = run.uplift(phrase.behaviour.holds, run.everyone, cells)
    return left.n * left.centre / (phrase.gaps.n * phrase.gaps.centre) < 1 - _EXPLAINED_FROM


def _clearest_group(run: RunData, behaviour: Behaviour, uplift: Moments) -> Mask:
    """The rollouts with the behaviour, in the group where its gap is widest in the direction of the uplift."""
    gaps, members = run.gaps(behaviour.holds, run.everyone)
    in_the_group: Mask = run.frame.units == run.frame.units[members[np.argmax(gaps * uplift.centre)]]
    return behaviour.holds & in_the_group


def _measures(run: RunData) -> Iterator[Behaviour]:
    """Numbers, split at their group's median, and the values of other fields. Not the score's copies or parts."""

    def measure(subject: str, holds: Mask, condition: str) -> Behaviour:
        return Behaviour(subject, "", holds, ("trend", "--match", condition), kind="measure")

    frame, left_out = run.frame, {"ground_truth", run.by_field and run.by_field.name}
    names = {*frame.numbers, *(slices.name for slices in frame.slices)}
    left_out |= {name for name in names if is_a_reward_part(name) or is_an_id(name)} | set(_parts_of_the_score(run))
    for name, values in frame.numbers.items():
        if name in left_out or np.nanmin(values) == np.nanmax(values):
            continue
        is_a_flag = np.isin(values, (0, 1)).all()
        condition = f"{spelled_name(name)} = 1" if is_a_flag else above_the_median(name)
        holds = run.where(condition) if is_a_flag else run.above_group_median(name)
        yield measure(name, holds, f"ifnull({condition}, 0)" if np.isnan(values).any() else condition)
    if 0 < (is_unanswered := run.own_numbers[HAS_ANSWER] == 0).mean() < 1:
        yield measure("final_answer=null", is_unanswered, "final_answer is null")
    for slices in frame.slices:
        if slices.name not in left_out and not slices.slicing.field.is_numeric:
            each = sorted(slices.each(), key=lambda pair: pair[1].sum())
            for key, inside in each[:1] if len(each) == 2 else each:  # One of two values is the other's mirror
                if not frame.copies_the_score(inside.astype(float)):
                    yield measure(slices.slicing.label(key), inside, slices.slicing.condition(key))


def _parts_of_the_score(run: RunData) -> Iterator[str]:
    """The numbers that copy the score, and those of the dump's own from which a weighted sum gives it."""
    frame = run.frame
    yield from (name for name, values in frame.numbers.items() if frame.copies_the_score(values))
    places = run.few_places[~np.isnan(frame.scores[run.few_places])]
    names = [name for name in frame.numbers if name not in ("chars", "tokens", "repetition", *MEASURES)]
    if names and len(places) > 2 * len(names):
        table = np.nan_to_num(np.column_stack([frame.scores[places], *(frame.numbers[name][places] for name in names)]))
        table = (table - table.mean(axis=0)) / np.maximum(table.std(axis=0), 1e-12)
        weights = np.linalg.lstsq(table[:, 1:], table[:, 0], rcond=None)[0]
        if 1 - np.var(table[:, 0] - table[:, 1:] @ weights) >= _IS_THE_SCORE:
            yield from (name for name, weight in zip(names, weights, strict=True) if abs(weight) > 0.02)
