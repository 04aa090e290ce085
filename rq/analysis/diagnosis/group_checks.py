"""What is wrong within steps."""

from collections import Counter
from collections.abc import Iterator

from rq.analysis.diagnosis.advantage_fitting import fitting_group_size, fitting_score
from rq.analysis.diagnosis.run_summaries import Finding, SeriesFacts
from rq.core.wording import listing
from rq.store.entries import example_id
from rq.store.groups import graded_rows, group_of_other_size, id_of_group, steps_with_unreliable_groups
from rq.store.summaries.health import conflict_example


def unscored(facts: SeriesFacts) -> Iterator[Finding]:
    counts = {step: count for step, health in facts.healths.items() if (count := health.rollouts - health.scores.n)}
    if counts:
        example = example_id(facts.selection.db, next(iter(counts)).ref, unscored=True)
        yield Finding("unscored", sum(counts.values()), "no score, or NaN; left out of the means", example)


def odd_group_sizes(facts: SeriesFacts) -> Iterator[Finding]:
    sizes: Counter[int] = Counter()
    for health in facts.healths.values():
        for (size, _, _), count in health.groups.items():
            sizes[size] += count
    if len(sizes) > 1:
        usual = max(sizes, key=lambda size: (sizes[size], size))
        detail = f"groups of {listing(map(str, sorted(sizes.keys() - {usual})), 6)} where most have {usual}"
        example = group_of_other_size(facts.selection.db, [step.ref for step in facts.healths], usual)
        yield Finding("odd_group_size", sizes.total() - sizes[usual], detail, example)


def conflicting_scores(facts: SeriesFacts) -> Iterator[Finding]:
    if counts := {step: health.conflicts for step, health in facts.healths.items() if health.conflicts}:
        detail = "the same prompt and output got different scores in one step: the reward is noisy, or misaligned"
        example = conflict_example(facts.selection.db, next(iter(counts)).ref)
        yield Finding("conflicting_scores", sum(counts.values()), detail, example)


def identical_samples(facts: SeriesFacts) -> Iterator[Finding]:
    """In steps where at least half the groups are so. A few are merely easy prompts."""
    copies = [
        group
        for step, evidence in facts.evidence.items()
        if 2 * len(evidence.copies) >= facts.healths[step].groups.total()
        for group in evidence.copies
    ]
    if copies:
        detail = (
            "every sample of these groups is the same text, so they teach nothing. Give each request its own seed, or"
            " none, and a temperature above 0. 'rq groups --sort distinct_outputs' lists them"
        )
        yield Finding("identical_samples", len(copies), detail, id_of_group(facts.selection.db, copies[0]))


_ROWS_TO_FIT = 2000
_LEAST_SHARE = 0.05  # A trainer may mask a few samples, and their advantages with them


def mixed_groups(facts: SeriesFacts) -> Iterator[Finding]:
    if mixed := [group for evidence in facts.evidence.values() for group in evidence.mixed]:
        detail = (
            "the rollouts of these groups have different prompts. If those are wordings of one task, or if the group"
            f" key is wrong, name the key that identifies a task: {facts.ingest_again('--map', 'task=KEY')}"
        )
        yield Finding("mixed_group", len(mixed), detail, id_of_group(facts.selection.db, mixed[0]))


def unknown_groups(facts: SeriesFacts) -> Iterator[Finding]:
    db, steps = facts.selection.db, {step.ref: step for step in facts.healths}
    if void := steps_with_unreliable_groups(db, list(steps)):
        size = fitting_group_size(graded_rows(db, void, _ROWS_TO_FIT))
        mend = f"The dump's advantages fit groups of {size}" if size else "With N samples of each prompt in a row"
        detail = (
            "a whole batch shares one prompt text, as in a vision run, so these steps' groups are unknown."
            f" {mend}: {facts.ingest_again('--group-size', str(size or 'N'))}"
        )
        yield Finding("mixed_group", len(void), detail, facts.example_in(steps[void[0]]))


def advantage_mismatch(facts: SeriesFacts) -> Iterator[Finding]:
    by_step = {step.ref: evidence.contradicted for step, evidence in facts.evidence.items() if evidence.contradicted}
    groups = [group for of_step in by_step.values() for group in of_step]
    judged = sum(evidence.judged for evidence in facts.evidence.values())
    if not groups or len(groups) < _LEAST_SHARE * judged:
        return
    rows = graded_rows(facts.selection.db, list(by_step), _ROWS_TO_FIT)
    if formula := fitting_score(rows):
        mend = f"This score fits them, up to its scale: {facts.ingest_again('--map', f'score={formula}')}"
    elif size := fitting_group_size(rows):
        mend = f"Groups of {size} fit them: {facts.ingest_again('--group-size', str(size))}"
    else:
        mend = (
            "The trainer may weight its rewards, add a penalty or group otherwise. Say how with --map 'score=A+0.5*B'"
            " or --group-size N, or set its advantages aside with --map advantage=none"
        )
    detail = f"the dump's own advantages contradict rq's scores in {len(groups):,} of {judged:,} groups. {mend}"
    yield Finding("advantage_mismatch", len(groups), detail, id_of_group(facts.selection.db, groups[0]))
