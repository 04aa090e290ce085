"""Steps that were logged twice, and steps that a resumed run has left behind."""

import shlex
from collections.abc import Iterator
from itertools import pairwise

from rq.analysis.checks.finding import Finding, SeriesFacts
from rq.core.errors import listing
from rq.query.steps import Step
from rq.store.attempts import run_behind
from rq.store.files import facts_of_file, files_of_step

_LONGEST_COPY = 300  # Seconds. Copying a folder stamps its files in any order, but within about so long


def repeated_steps(facts: SeriesFacts) -> Iterator[Finding]:
    db, evidence = facts.selection.db, {step: facts.evidence[step] for step in facts.numbered_steps}
    in_several = [step for step, seen in evidence.items() if seen.files > 1]
    if 2 * len(in_several) >= len(evidence):  # Shards, unless the writer makes none
        in_several = [step for step in in_several if facts_of_file(db, evidence[step].last_file).holds_whole_steps]
    if in_several:
        later = shlex.quote(files_of_step(db, in_several[0].ref)[-1])
        detail = (
            f"step {_listed(in_several)} was logged by more than one file, and they are counted together. If the later"
            f" is an evaluation: rq ingest {later} --split val"
        )
        yield Finding("repeated_step", len(in_several), detail, facts.example_in(in_several[0]))
    if twice := _written_twice(facts):
        detail = (
            f"step {_listed(twice)} comes twice in one file, as after a resume, and both are counted. 'rq find --step"
            f" {twice[0].number} --fields position' shows where, and --where on position leaves one out"
        )
        yield Finding("repeated_step", len(twice), detail, facts.example_in(twice[0]))


def stale_steps(facts: SeriesFacts) -> Iterator[Finding]:
    steps = [step for step in facts.all_steps[facts.series] if step.number is not None]
    newest = _where_the_run_stands(facts, steps) if len(steps) > 1 else None
    stale = [step for step in steps[steps.index(newest) + 1 :] if step in facts.healths] if newest else []
    if newest and stale:
        detail = (
            f"step {_listed(stale)} was written before step {newest.number}, so it is left from an attempt that a"
            f" resume abandoned. --step ..{newest.number} leaves it out, until the run has overwritten it"
        )
        yield Finding("stale_steps", len(stale), detail, facts.example_in(stale[0]))


def _written_twice(facts: SeriesFacts) -> list[Step]:
    """An asynchronous trainer's steps are all scattered."""
    steps = facts.numbered_steps
    twice = [step for step in steps if facts.evidence[step].is_written_twice]
    return twice if len(twice) < len(steps) else []


def _where_the_run_stands(facts: SeriesFacts, steps: list[Step]) -> Step | None:
    """The step that was written last, if a resume explains why later ones exist."""
    evidence = {step: facts.evidence.get(step) or facts.selection.summaries.evidence(step.ref) for step in steps}
    files = {file: facts_of_file(facts.selection.db, file) for file in {seen.last_file for seen in evidence.values()}}
    if len(files) == 1:
        newest = max(steps, key=lambda step: evidence[step].last_entry)
        return newest if newest in _written_twice(facts) else None
    times = [files[evidence[step].last_file].written_at or 0 for step in steps]
    at = max(range(len(steps)), key=lambda place: (times[place], place))
    if at + 1 == len(steps) or not all(times):
        return None
    is_in_order = all(
        before <= after for part in (times[: at + 1], times[at + 1 :]) for before, after in pairwise(part)
    )
    is_long_after = is_in_order and times[at] - times[at + 1] > _LONGEST_COPY
    return steps[at] if is_long_after or _has_earlier_attempt(facts, steps[at]) else None


def _has_earlier_attempt(facts: SeriesFacts, step: Step) -> bool:
    return any(
        other.number == step.number
        for series, others in facts.all_steps.items()
        if series.run != step.run and (run_behind(series.run), series.split) == step.series
        for other in others
    )


def _listed(steps: list[Step]) -> str:
    return listing((str(step.number) for step in steps), 8)
