"""Detectors of what is wrong within steps, and of dumps that contradict the groups or scores that rq inferred."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from rq.analysis.diagnosis.finding import Finding, Rank, Topic
from rq.analysis.diagnosis.run_summaries import RunSummaries
from rq.core.wording import listing
from rq.query.steps import Step
from rq.store.advantage_fitting import fitting_group_size, fitting_score
from rq.store.entries import example_id
from rq.store.groups import graded_rows, group_of_other_size, id_of_group, steps_with_unreliable_groups
from rq.store.summaries.evidence import DumpEvidence, nonfinite_example
from rq.store.summaries.health import conflict_example

_ROWS_TO_FIT = 2000
_LEAST_CONTRADICTED = 0.05  # Of the groups. A trainer may mask a few samples, and their advantages with them


def unscored(run: RunSummaries) -> Iterator[Finding]:
    counts = {step: count for step, health in run.healths.items() if (count := health.rollouts - health.scores.n)}
    if counts:
        example = example_id(run.db, next(iter(counts)).ref, unscored=True)
        total, detail = sum(counts.values()), "no score, or NaN; left out of the means"
        finding = run.fault("unscored", total, detail, example, run.rank_by_share(total, 0.05))
        yield replace(finding, said_better_by=(Topic.MISSING_SCORE,))


def odd_group_sizes(run: RunSummaries) -> Iterator[Finding]:
    sizes: Counter[int] = Counter()
    for health in run.healths.values():
        for (size, _, _), count in health.groups.items():
            sizes[size] += count
    if len(sizes) > 1:
        usual = max(sizes, key=lambda size: (sizes[size], size))
        detail = f"groups of {listing(map(str, sorted(sizes.keys() - {usual})), 6)} where most have {usual}"
        example = group_of_other_size(run.db, [step.ref for step in run.healths], usual)
        yield run.fault("odd_group_size", sizes.total() - sizes[usual], detail, example)


def conflicting_scores(run: RunSummaries) -> Iterator[Finding]:
    if counts := {step: health.conflicts for step, health in run.healths.items() if health.conflicts}:
        detail = "the same prompt and output got different scores in one step: the reward is noisy, or misaligned"
        example = conflict_example(run.db, next(iter(counts)).ref)
        total = sum(counts.values())
        finding = run.fault("conflicting_scores", total, detail, example, run.rank_by_share(total, 0.005))
        yield replace(finding, said_better_by=(Topic.GRADING,))


def identical_samples(run: RunSummaries) -> Iterator[Finding]:
    """Detect groups whose outputs are all the same, in steps where at least half are. A few are merely easy prompts."""
    copies = [
        group
        for step, evidence in run.evidence.items()
        if 2 * len(evidence.copies) >= run.healths[step].groups.total()
        for group in evidence.copies
    ]
    if copies:
        detail = (
            "every sample of these groups is the same text, so they teach nothing. Give each request its own seed, or"
            " none, and a temperature above 0. This lists them"
        )
        listed = run.command("groups", "--sort", "distinct_outputs")
        example = id_of_group(run.db, copies[0])
        finding = run.fault("identical_samples", len(copies), detail, example, Rank.SYMPTOM, listed)
        yield replace(finding, said_better_by=(Topic.DIVERSITY,))


def mixed_groups(run: RunSummaries) -> Iterator[Finding]:
    _, mixed = _flagged(run, lambda evidence: evidence.mixed)
    if mixed:
        detail = (
            "the rollouts of these groups have different prompts. If those are wordings of one task, or if the group"
            " key is wrong, name the key that identifies a task"
        )
        remedy = run.ingest_again("--map", "task=KEY")
        yield run.fault("mixed_group", len(mixed), detail, id_of_group(run.db, mixed[0]), Rank.DOUBT, remedy)


def unknown_groups(run: RunSummaries) -> Iterator[Finding]:
    steps = {step.ref: step for step in run.steps}
    if unreliable := steps_with_unreliable_groups(run.db, list(steps)):
        size = fitting_group_size(graded_rows(run.db, unreliable, _ROWS_TO_FIT))
        mend = f"The dump's advantages fit groups of {size}" if size else "With N samples of each prompt in a row"
        detail = f"a whole batch shares one prompt text, as in a vision run, so these steps' groups are unknown. {mend}"
        remedy = run.ingest_again("--group-size", str(size or "N"))
        yield run.fault(
            "mixed_group", len(unreliable), detail, run.example_in(steps[unreliable[0]]), Rank.DOUBT, remedy
        )


def advantage_mismatch(run: RunSummaries) -> Iterator[Finding]:
    steps, groups = _flagged(run, lambda evidence: evidence.contradicted)
    judged = sum(evidence.judged for evidence in run.evidence.values())
    if not groups or len(groups) < _LEAST_CONTRADICTED * judged:
        return
    rows, remedy = graded_rows(run.db, [step.ref for step in steps], _ROWS_TO_FIT), None
    if formula := fitting_score(rows):
        mend, remedy = "This score fits them, up to its scale", run.ingest_again("--map", f"score={formula}")
    elif size := fitting_group_size(rows):
        mend, remedy = f"Groups of {size} fit them", run.ingest_again("--group-size", str(size))
    else:
        mend = (
            "The trainer may weight its rewards, add a penalty or group otherwise. Say how with --map 'score=A+0.5*B'"
            " or --group-size N, or set its advantages aside with --map advantage=none"
        )
    detail = f"the dump's own advantages contradict rq's scores in {len(groups):,} of {judged:,} groups. {mend}"
    yield run.fault("advantage_mismatch", len(groups), detail, id_of_group(run.db, groups[0]), Rank.DOUBT, remedy)


def nonfinite_advantages(run: RunSummaries) -> Iterator[Finding]:
    if counts := {step: evidence.nonfinite for step, evidence in run.evidence.items() if evidence.nonfinite}:
        first = next(iter(counts))
        detail = (
            f"the dump's own advantages are NaN or infinite in {_steps_in_words(list(counts))}. One reward that is NaN"
            " does that to its whole group, and then to the gradient"
        )
        example = nonfinite_example(run.db, first.ref)
        yield run.fault("nonfinite_advantages", sum(counts.values()), detail, example, Rank.CAUSE)


def zero_advantages(run: RunSummaries) -> Iterator[Finding]:
    steps, groups = _flagged(run, lambda evidence: evidence.zeroed)
    if groups:
        detail = (
            f"the dump's own advantages are all 0 in {_steps_in_words(steps)}, though scores differ within"
            " groups, so the trainer saw no signal there"
        )
        is_common = len(steps) >= _LEAST_CONTRADICTED * len(run.steps)
        rank = Rank.CAUSE if is_common else Rank.CHECK_ONLY
        yield run.fault("zero_advantages", len(groups), detail, id_of_group(run.db, groups[0]), rank)


def ungrouped_advantages(run: RunSummaries) -> Iterator[Finding]:
    steps, groups = _flagged(run, lambda evidence: evidence.ungrouped)
    if groups:
        detail = (
            f"the dump's own advantages are normalised across prompts in {_steps_in_words(steps)}, so an easy"
            " prompt's rollouts are all pushed up and a hard one's down. GRPO normalises within each group"
        )
        yield run.fault("ungrouped_advantages", len(groups), detail, id_of_group(run.db, groups[0]), Rank.SYMPTOM)


def _flagged(run: RunSummaries, groups_in: Callable[[DumpEvidence], list[int]]) -> tuple[list[Step], list[int]]:
    """Return the steps whose evidence has groups of some kind, and the refs of all those groups."""
    by_step = {step: groups for step, evidence in run.evidence.items() if (groups := groups_in(evidence))}
    return list(by_step), [group for groups in by_step.values() for group in groups]


def _steps_in_words(steps: list[Step]) -> str:
    numbers = [str(step.number) for step in steps if step.number is not None]
    return f"step {listing(numbers, 6)}" if numbers else "these rollouts"
