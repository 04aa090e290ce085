"""How a comparison looks on a screen: what differs in a few sentences, and then a table for each kind of row."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from rq.analysis.compare import Comparison, SplitComparison
from rq.analysis.compare.rows import ComparisonRow
from rq.core.report import Kind, Kinds, Row
from rq.core.wording import number, plural, share, signed
from rq.output.tables import TableStyle
from rq.output.terminal import Screen
from rq.output.text import displayable

_ROWS_OF_A_KIND = 6
_TITLES = {"slice": "score by slice", "mix": "share of rollouts", "phrase": "phrase", "prompt": "prompt"}
_ORDER = ("slice", "mix", "measure", "phrase", "prompt")


class Section(NamedTuple):
    kinds: Kinds
    rows: list[Row]
    look: TableStyle


def print_comparison(screen: Screen, report: Comparison, is_brief: bool) -> None:
    for outcome in report.outcomes:
        if outcome is not report.outcomes[0]:
            screen.line()
        screen.line(displayable(" ".join(sentences(report, outcome)), screen.mask), "bold")
        for kinds, own, look in sections([row for row in report if row["split"] == outcome.split]):
            shown = own[:_ROWS_OF_A_KIND] if is_brief else own
            screen.line()
            screen.table(kinds, shown, look)
            if len(shown) < len(own):
                screen.line(f"{len(shown)} of {len(own):,}; -n 0 shows all", "dim")


def sections(rows: list[Row]) -> Iterator[Section]:
    """The score is left to the sentences."""
    rows = [row for row in rows if (row["kind"], row["subject"]) != ("measure", "score")]
    for kind, own in groupby(sorted(rows, key=lambda row: _ORDER.index(row["kind"])), itemgetter("kind")):
        level, gap = (Kind.SHARE, Kind.SHARE) if kind in ("mix", "phrase") else (Kind.NUMBER, Kind.SIGNED)
        name = "slice" if kind in ("slice", "mix") else "subject"
        kinds = {name: Kind.ID if kind == "prompt" else Kind.TEXT, "a": level, "b": level}
        kinds |= {"se": gap} if gap is Kind.SHARE else {"difference": gap, "se": Kind.NUMBER}
        labels = {name: _TITLES.get(kind, kind), "a": "A", "b": "B", "se": "±", "example_id": "example"}
        yield Section(kinds | {"example_id": Kind.ID}, list(own), TableStyle(("se",), name, 24, labels=labels))


def sentences(report: Comparison, outcome: SplitComparison) -> Iterator[str]:
    yield (f"{outcome.split}: " if len(report.outcomes) > 1 else "") + _about_the_score(outcome, *report.names)
    score = outcome.score
    if score.paired_difference is not None and score.paired_se is not None and not _is_all_paired(outcome):
        gap = f"{signed(score.paired_difference)} ± {number(score.paired_se)}"
        yield f"On the {plural(score.paired, 'prompt')} that both have, it is {gap}."
    if outcome.attribution:
        yield outcome.attribution.in_words
    if not report.lists_prompts:
        yield _about_the_rest(outcome.clearest)


def _is_all_paired(outcome: SplitComparison) -> bool:
    """Then the paired figures would say the same again."""
    return abs((outcome.score.size or 0) - (outcome.score.paired_difference or 0)) < 1e-9


def _about_the_score(outcome: SplitComparison, name_a: str, name_b: str) -> str:
    score = outcome.score
    a = f"A ({name_a}, {plural(outcome.rollouts_a, 'rollout')})"
    b = f"B ({name_b}, {plural(outcome.rollouts_b, 'rollout')})"
    if score.a is None or score.b is None or score.size is None:
        return f"The scores of {a} and {b} can't be compared."
    if not score.size:
        return f"{a} and {b} both score {number(score.a)}."
    gap = signed(score.size) + ("" if score.se is None else f" ± {number(score.se)}")
    chance = "is beyond chance" if outcome.is_beyond_chance else "may be chance"
    return f"{a} scores {number(score.a)} and {b} {number(score.b)}. The difference, {gap}, {chance}."


def _about_the_rest(item: ComparisonRow | None) -> str:
    if item is None:
        return "Nothing else differs beyond chance."
    a, b = item.difference.a or 0.0, item.difference.b or 0.0
    if item.kind in ("phrase", "mix"):
        subject = f"{item.slice} is" if item.slice else f"The phrase '{item.subject}' is in"
        return f"{subject} {share(a)} of A and {share(b)} of B."
    subject = f"The score on {item.slice}" if item.slice else f"The mean of {item.subject}"
    return f"{subject} is {number(a)} in A and {number(b)} in B."
