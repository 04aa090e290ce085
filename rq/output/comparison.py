"""The blocks of `compare`: what differs in a few sentences, and then a table for each kind of row."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING

from rq.api import parse_filter
from rq.core.report import Kind, Row
from rq.output.blocks import Block, Charts, Example, Medium, Paragraph, Table, TableStyle

if TYPE_CHECKING:
    from rq.analysis.compare import Comparison

_ROWS_OF_A_KIND = 6  # On a screen
# In the order in which they are shown
_TITLES = {
    "slice": "score by slice",
    "mix": "share of rollouts",
    "measure": "measure",
    "phrase": "phrase",
    "prompt": "prompt",
}
_LABELS = {
    "a": "A",
    "b": "B",
    "se": "±",
    "paired_se": "±",
    "paired_difference": "same_prompts",
    "example_id": "example",
}


def comparison_blocks(report: "Comparison", scope: str | None, may_cut: bool, medium: Medium) -> Iterator[Block]:
    if "run" in report.kinds:
        yield from _each_run(report)
    for split in report.splits:
        first, *others = report.sentences(split)
        yield Paragraph(first, "heading")
        yield Paragraph(" ".join(others))
        if medium.is_page:
            yield Charts([split.chart])
        rows = [row for row in report if row["split"] == split.name and not _is_the_score(row)]
        rows.sort(key=lambda row: list(_TITLES).index(row["kind"]))
        for kind, own in ((kind, list(own)) for kind, own in groupby(rows, itemgetter("kind"))):
            shown = own[:_ROWS_OF_A_KIND] if may_cut and medium.is_brief else own
            yield Paragraph("")
            yield _table(kind, shown)
            if len(shown) < len(own):
                yield Paragraph(f"{len(shown)} of {len(own):,}; -n 0 shows all", "note")
            if medium.is_page:
                remark = f"example of {own[0]['slice'] or own[0]['subject']}"
                marked_by = parse_filter({"in_": scope}, own[0]["subject"] if kind == "phrase" else None)
                yield Example(own[0]["example_id"], remark, marked_by, is_open=kind == "phrase")


def _each_run(report: "Comparison") -> Iterator[Block]:
    yield Paragraph(f"The mean score of each run, B, against that of A ({report.names[0]}).", "heading")
    table = _table("measure", report)
    kinds = {name: kind for name, kind in table.kinds.items() if name not in ("subject", "example_id")}
    style = table.style and replace(table.style, stretchy="run")
    yield Table({"run": Kind.TEXT, "split": Kind.TEXT} | kinds, report, style)


def _is_the_score(row: Row) -> bool:
    """The sentences give the score, so no table does."""
    return (row["kind"], row["subject"]) == ("measure", "score")


def _table(kind: str, rows: list[Row]) -> Table:
    """The difference on the same prompts comes first, since the other one also reflects which prompts a side has."""
    name = "slice" if kind in ("slice", "mix") else "subject"
    is_share = kind in ("mix", "phrase")
    level, gap = (Kind.SHARE, Kind.SIGNED_SHARE) if is_share else (Kind.NUMBER, Kind.SIGNED)
    kinds = {name: Kind.ID if kind == "prompt" else Kind.TEXT, "a": level, "b": level}
    labels = _LABELS | {name: _TITLES[kind]}
    if kind != "mix" and any(row["paired_se"] is not None for row in rows):
        kinds |= {"paired_difference": gap, "paired_se": level}
        labels["difference"] = "all_rollouts"
    kinds |= {"difference": gap, "se": level, "example_id": Kind.ID}
    return Table(kinds, rows, TableStyle(("se", "example_id"), name, 18, labels=labels))
