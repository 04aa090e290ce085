"""A comparison in words. The difference on the same prompts leads, since the other one depends on which were drawn."""

from collections.abc import Callable, Iterator

from rq.analysis.compare.rows import ComparisonRow
from rq.analysis.inference.differences import Difference
from rq.analysis.uplift import more_or_less
from rq.core.wording import number, plural, share, signed


def about_the_score(score: Difference, a: str, b: str) -> Iterator[str]:
    """Yield the sentences about the score. `a` and `b` describe the two sides."""
    if score.a is None or score.b is None or score.size is None:
        yield f"The scores of {a} and {b} can't be compared."
        return
    overall = _with_chance(score.size, score.se, score.is_clear, number)
    if score.is_paired:
        gap, is_clear = (
            more_or_less(score.paired_difference or 0.0, number, score.paired_se),
            score.is_clear_when_paired,
        )
        yield f"On the {score.paired:,} prompts that both have, {b} scores {gap} than {a}, {_chance(is_clear)}."
        is_the_same = abs(score.size - (score.paired_difference or 0)) < 1e-9
        levels = f"Over all rollouts A scores {number(score.a)} and B {number(score.b)}"
        yield f"{levels}." if is_the_same else f"{levels}: a difference of {overall}."
        return
    if score.size:
        yield f"{a} scores {number(score.a)} and {b} {number(score.b)}: a difference of {overall}."
    else:
        yield f"{a} and {b} both score {number(score.a)}."
    shared = f"only {plural(score.paired, 'prompt')}" if score.paired else "no prompt"
    yield f"The sides have {shared} in common, so any difference may come from their prompts."


def about_the_rest(row: ComparisonRow | None) -> str:
    """A sentence about the clearest difference other than the score."""
    if row is None:
        return "Nothing else differs beyond chance."
    difference = row.difference
    a, b = difference.a or 0.0, difference.b or 0.0
    if row.kind == "mix":
        return f"{row.slice} is {share(a)} of A and {share(b)} of B."
    if row.kind == "phrase":
        levels, spelled = f"The phrase '{row.subject}' is in {share(a)} of A and {share(b)} of B", share
    else:
        subject = f"The score on {row.slice}" if row.slice else f"The mean of {row.subject}"
        levels, spelled = f"{subject} is {number(a)} in A and {number(b)} in B", number
    if not difference.is_paired:
        return f"{levels}."
    paired = _with_chance(
        difference.paired_difference or 0.0, difference.paired_se, difference.is_clear_when_paired, spelled
    )
    return f"{levels}; on the same prompts the difference is {paired}."


def _with_chance(size: float, error: float | None, is_clear: bool, spelled: Callable[[float], str]) -> str:
    margin = "" if error is None else f" ± {spelled(error)}"
    return f"{signed(size, spelled)}{margin}, {_chance(is_clear)}"


def _chance(is_clear: bool) -> str:
    return "which is beyond chance" if is_clear else "which may be chance"
