"""What is wrong within steps."""

from collections import Counter
from collections.abc import Iterator

from rq.analysis.checks.finding import Finding, SeriesFacts
from rq.core.errors import listing
from rq.store.entries import example_id
from rq.store.groups import group_of_other_size, id_of_group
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
