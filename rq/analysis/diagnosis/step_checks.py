"""What is wrong from one step to the next."""

import shlex
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from rq.analysis.diagnosis.run_summaries import Finding, SeriesFacts
from rq.core.attempts import run_behind
from rq.core.wording import listing, plural
from rq.query.steps import Step
from rq.store.files import facts_of_file, files_of_step
from rq.store.summaries.fields import MOST_FIELDS, KeyPath, lies_within

_NEIGHBOURS = 3


def missing_steps(facts: SeriesFacts) -> Iterator[Finding]:
    numbered = {step.number: step for step in facts.all_steps[facts.series] if step.number is not None}
    usual = _usual_gap(list(numbered), facts.series.split)
    holes = [
        (range(before + usual, after, usual), numbered[before])
        for before, after in pairwise(numbered)
        if usual and after - before > usual and (after - before) % usual == 0
    ]
    choices = facts.selection.filter.steps
    holes = [(hole, step) for hole, step in holes if all(c.holds(hole[0]) or c.holds(hole[-1]) for c in choices)]
    if holes:
        spans = [f"{hole[0]}" if hole[0] == hole[-1] else f"{hole[0]}..{hole[-1]}" for hole, _ in holes]
        total = sum((hole.stop - hole.start) // hole.step for hole, _ in holes)  # len() has a limit
        _, step_before = holes[0]
        yield Finding(
            "missing_steps", total, f"no rollouts for step {listing(spans, 8)}", facts.example_in(step_before)
        )


def _usual_gap(numbers: list[int], split: str) -> int | None:
    gaps = [after - before for before, after in pairwise(numbers)]
    if len(gaps) > 1 and split == "val" and gaps[-1] < min(gaps[:-1]):
        gaps.pop()  # The last validation comes when training ends
    if len(gaps) < 2:
        return None
    counts = Counter(gaps)
    usual = min(counts, key=lambda gap: (-counts[gap], gap))
    is_irregular = usual > 1 and 2 * counts[usual] < len(gaps)  # By design, as with asynchronous validation
    return None if is_irregular else usual


def small_steps(facts: SeriesFacts) -> Iterator[Finding]:
    steps = facts.numbered_steps
    sizes = [facts.healths[step].rollouts for step in steps]
    small = []
    for at, size in enumerate(sizes):
        neighbours = sizes[max(0, at - _NEIGHBOURS) : at] + sizes[at + 1 : at + 1 + _NEIGHBOURS]
        if neighbours and size < median(neighbours) / 2:
            small.append((steps[at], size, median(neighbours)))
    if small:
        (step, size, usual), *others = small
        detail = f"step {step.number} has {plural(size, 'rollout')} where its neighbours have {usual:,.0f}"
        if others:
            detail += f"; also step {listing((str(other.number) for other, _, _ in others), 8)}"
        yield Finding("small_step", len(small), detail, facts.example_in(step))


def rewritten_steps(facts: SeriesFacts) -> Iterator[Finding]:
    run, split = facts.series
    numbers = {step.number for step in facts.healths}
    attempts = [
        other for other in facts.all_steps if other.run != run and (run_behind(other.run), other.split) == (run, split)
    ]
    if earlier := [step for attempt in attempts for step in facts.all_steps[attempt] if step.number in numbers]:
        rewritten = list(dict.fromkeys(str(step.number) for step in earlier))
        detail = f"step {listing(rewritten, 8)} was written again; --run '{earlier[0].run}' has the earlier attempt"
        yield Finding("rewritten_steps", len(rewritten), detail, facts.example_in(earlier[0]))


def changing_fields(facts: SeriesFacts) -> Iterator[Finding]:
    """A field that most rows of some steps have, and no row of others. One that is merely rare is no finding."""
    steps = facts.numbered_steps
    coverage = _coverage_by_place(facts, steps)
    changing = [path for path, seen in coverage.items() if len(seen) < len(steps) and median(seen.values()) >= 0.5]
    parents = set(changing)
    outermost = [path for path in changing if path[:-1] not in parents]
    for path in outermost:
        seen = coverage[path]
        at = min(seen) or next(place for place in range(len(steps)) if place not in seen)
        verb = "appears" if at in seen else "vanishes"
        detail = f"{'.'.join(path)} {verb} at step {steps[at].number}"
        yield Finding(f"field_{verb}", len(steps) - len(seen), detail, facts.example_in(steps[at]))


def _coverage_by_place(facts: SeriesFacts, steps: list[Step]) -> dict[KeyPath, dict[int, float]]:
    """For the first MOST_FIELDS fields: the share of rows that have it, in each step that has it at all."""
    coverage: dict[KeyPath, dict[int, float]] = {}
    large: set[KeyPath] = set()
    for place, step in enumerate(steps):
        fields = facts.selection.summaries.fields(step.ref)
        large |= fields.large_objects()
        for path, summary in fields.by_path.items():
            if path in coverage or len(coverage) < MOST_FIELDS:
                coverage.setdefault(path, {})[place] = summary.present / fields.rows
    return {path: seen for path, seen in coverage.items() if not lies_within(path, large)}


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
