"""Detectors of what is wrong from one step to the next: steps that are missing, small, repeated or stale."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from rq.analysis.diagnosis.finding import Finding, Rank
from rq.analysis.diagnosis.run_summaries import RunSummaries
from rq.core.attempts import run_behind
from rq.core.wording import listing, plural
from rq.query.steps import Step
from rq.store.files import facts_of_file, files_of_step
from rq.store.summaries.fields import MOST_FIELDS, KeyPath, lies_within

_NEIGHBOURS = 3
_LONGEST_COPY = 300  # Seconds. Copying a folder stamps its files in any order, but within about so long


def missing_steps(run: RunSummaries) -> Iterator[Finding]:
    numbered = {step.number: step for step in run.unfiltered_steps if step.number is not None}
    usual = _usual_gap(list(numbered), run.series.split)
    holes = [
        (range(before + usual, after, usual), numbered[before])
        for before, after in pairwise(numbered)
        if usual and after - before > usual and (after - before) % usual == 0
    ]
    choices = run.selection.filter.steps
    holes = [(hole, step) for hole, step in holes if all(c.holds(hole[0]) or c.holds(hole[-1]) for c in choices)]
    if holes:
        spans = [f"{hole[0]}" if hole[0] == hole[-1] else f"{hole[0]}..{hole[-1]}" for hole, _ in holes]
        total = sum((hole.stop - hole.start) // hole.step for hole, _ in holes)  # len() has a limit
        _, step_before = holes[0]
        detail = f"no rollouts for step {listing(spans, 8)}"
        yield run.fault("missing_steps", total, detail, run.example_in(step_before), Rank.CONTEXT)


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


def small_steps(run: RunSummaries) -> Iterator[Finding]:
    steps = run.numbered_steps
    sizes = [run.healths[step].rollouts for step in steps]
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
        yield run.fault("small_step", len(small), detail, run.example_in(step))


def rewritten_steps(run: RunSummaries) -> Iterator[Finding]:
    numbers = {step.number for step in run.healths}
    attempts = [
        other for other in run.all_steps if other != run.series and (run_behind(other.run), other.split) == run.series
    ]
    if earlier := [step for attempt in attempts for step in run.all_steps[attempt] if step.number in numbers]:
        rewritten = list(dict.fromkeys(str(step.number) for step in earlier))
        detail = f"step {listing(rewritten, 8)} was written again; --run '{earlier[0].run}' has the earlier attempt"
        yield run.fault("rewritten_steps", len(rewritten), detail, run.example_in(earlier[0]), Rank.CONTEXT)


def changed_validation(run: RunSummaries) -> Iterator[Finding]:
    prompts = {step: own for step in run.numbered_steps if (own := run.evidence[step].prompts)}
    changes = [(before, step) for before, step in pairwise(prompts) if prompts[before] != prompts[step]]
    if changes:
        before, step = changes[0]
        (old_size, _), (size, _) = prompts[before], prompts[step]
        change = "other prompts than" if size == old_size else f"{plural(size, 'prompt')}, against {old_size:,} at"
        detail = f"validation at step {step.number} has {change} step {before.number}, so their scores don't compare"
        if len(changes) > 1:
            detail += f"; it also changes at step {_listed([later for _, later in changes[1:]])}"
        is_drawn_afresh = len(changes) > 1 and len(changes) == len(prompts) - 1
        rank = Rank.CHECK_ONLY if is_drawn_afresh else Rank.CONTEXT
        yield run.fault("changed_validation", len(changes), detail, run.example_in(step), rank)


def changing_fields(run: RunSummaries) -> Iterator[Finding]:
    """Detect a field that most rows of some steps have, and no row of others. One that is merely rare is no finding."""
    steps = run.numbered_steps
    coverage = _coverage_by_place(run, steps)
    changing = [path for path, seen in coverage.items() if len(seen) < len(steps) and median(seen.values()) >= 0.5]
    parents = set(changing)
    outermost = [path for path in changing if path[:-1] not in parents]
    for path in outermost:
        seen = coverage[path]
        at = min(seen) or next(place for place in range(len(steps)) if place not in seen)
        verb = "appears" if at in seen else "vanishes"
        detail = f"{'.'.join(path)} {verb} at step {steps[at].number}"
        rank = Rank.CHECK_ONLY if at in seen else Rank.CONTEXT
        yield run.fault(f"field_{verb}", len(steps) - len(seen), detail, run.example_in(steps[at]), rank)


def _coverage_by_place(run: RunSummaries, steps: list[Step]) -> dict[KeyPath, dict[int, float]]:
    """For the first MOST_FIELDS fields: the share of rows that have it, in each step that has it at all."""
    coverage: dict[KeyPath, dict[int, float]] = {}
    large: set[KeyPath] = set()
    for place, step in enumerate(steps):
        fields = run.selection.summaries.field_coverage(step.ref)
        large |= fields.large_objects()
        for path, summary in fields.by_path.items():
            if path in coverage or len(coverage) < MOST_FIELDS:
                coverage.setdefault(path, {})[place] = summary.present / fields.rows
    return {path: seen for path, seen in coverage.items() if not lies_within(path, large)}


def repeated_steps(run: RunSummaries) -> Iterator[Finding]:
    db, evidence = run.db, {step: run.evidence[step] for step in run.numbered_steps}
    in_several = [step for step, seen in evidence.items() if seen.files > 1]
    if 2 * len(in_several) >= len(evidence):  # Shards, unless the writer makes none
        in_several = [step for step in in_several if facts_of_file(db, evidence[step].last_file).holds_whole_steps]
    if in_several:
        detail = (
            f"step {_listed(in_several)} was logged by more than one file, and they are counted together. If the later"
            " is an evaluation"
        )
        remedy = ["ingest", files_of_step(db, in_several[0].ref)[-1], "--split", "val"]
        yield run.fault("repeated_step", len(in_several), detail, run.example_in(in_several[0]), Rank.DOUBT, remedy)
    if twice := _written_twice(run):
        detail = (
            f"step {_listed(twice)} comes twice in one file, as after a resume, and both are counted. --where on"
            " position leaves one out, and this shows where"
        )
        remedy = ["find", "--run", run.series.run, "--step", str(twice[0].number), "--fields", "position"]
        yield run.fault("repeated_step", len(twice), detail, run.example_in(twice[0]), Rank.DOUBT, remedy)


def stale_steps(run: RunSummaries) -> Iterator[Finding]:
    steps = [step for step in run.unfiltered_steps if step.number is not None]
    newest = _where_the_run_stands(run, steps) if len(steps) > 1 else None
    stale = [step for step in steps[steps.index(newest) + 1 :] if step in run.healths] if newest else []
    if newest and stale:
        detail = (
            f"step {_listed(stale)} was written before step {newest.number}, so it is left from an attempt that a"
            f" resume abandoned. --step ..{newest.number} leaves it out, until the run has overwritten it"
        )
        yield run.fault("stale_steps", len(stale), detail, run.example_in(stale[0]), Rank.DOUBT)


def _written_twice(run: RunSummaries) -> list[Step]:
    """The steps that come twice in one file.

    If all do, the trainer is asynchronous and scatters them, so none counts.
    """
    steps = run.numbered_steps
    twice = [step for step in steps if run.evidence[step].is_written_twice]
    return twice if len(twice) < len(steps) else []


def _where_the_run_stands(run: RunSummaries, steps: list[Step]) -> Step | None:
    """The step that was written last, if a resume explains why later ones exist."""
    evidence = {step: run.evidence.get(step) or run.selection.summaries.evidence(step.ref) for step in steps}
    files = {file: facts_of_file(run.db, file) for file in {seen.last_file for seen in evidence.values()}}
    if len(files) == 1:
        newest = max(steps, key=lambda step: evidence[step].last_entry)
        return newest if newest in _written_twice(run) else None
    times = [files[evidence[step].last_file].written_at or 0 for step in steps]
    at = max(range(len(steps)), key=lambda place: (times[place], place))
    if at + 1 == len(steps) or not all(times):
        return None
    is_in_order = all(
        before <= after for part in (times[: at + 1], times[at + 1 :]) for before, after in pairwise(part)
    )
    is_long_after = is_in_order and times[at] - times[at + 1] > _LONGEST_COPY
    return steps[at] if is_long_after or _has_earlier_attempt(run, steps[at]) else None


def _has_earlier_attempt(run: RunSummaries, step: Step) -> bool:
    return any(
        other.number == step.number
        for series, others in run.all_steps.items()
        if series.run != step.run and (run_behind(series.run), series.split) == step.series
        for other in others
    )


def _listed(steps: list[Step]) -> str:
    return listing((str(step.number) for step in steps), 8)
