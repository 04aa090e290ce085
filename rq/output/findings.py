"""The blocks of `why`, `uplift` and `check`."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING

from rq.api import Filter, parse_filter
from rq.core.report import Row
from rq.core.values import own_id
from rq.output.blocks import Block, Charts, Command, Example, Medium, Paragraph, Table, TableStyle

if TYPE_CHECKING:
    from rq.analysis.diagnosis.finding import Finding, Findings

_MOST_CURVES = 14
_FINDINGS_IN_FULL = 3  # On a screen. Later ones have no chart or excerpt


def why_blocks(report: "Findings", scope: str | None, medium: Medium) -> Iterator[Block]:
    """Each finding is a sentence, a chart, the command that shows its evidence, and an example."""
    if medium.is_page:
        yield Charts(report.curves[:_MOST_CURVES])
    for number, row in enumerate(report, 1):
        finding, is_in_full = report.finding(row), number <= _FINDINGS_IN_FULL or not medium.is_brief
        yield Paragraph(
            f"{number}. {_place_of(report, row)}{finding.headline}{':' if finding.remedy else ''}", "heading"
        )
        if finding.remedy:
            yield Command(finding.remedy)
        if finding.chart and is_in_full:
            yield Charts([finding.chart], is_small=True)
        if finding.command != ["show", finding.example]:
            yield Command(finding.command)
        excerpt = finding.excerpt if is_in_full else None
        if row["example_id"]:
            yield Example(row["example_id"], "", _marked_by(finding, scope), excerpt, is_open=excerpt is not None)


def uplift_blocks(report: "Findings", scope: str | None, medium: Medium) -> Iterator[Block]:
    kinds = {name: kind for name, kind in report.kinds.items() if name != "command"}
    labels = {"uplift_se": "±", "mixed_groups": "groups", "example_id": "example"}
    yield Table(kinds, report, TableStyle(["example_id", "mixed_groups", "kind"], "subject", labels=labels))
    meaning = "Uplift is how much more a rollout with it scores than the rest of its group."
    if any(row["kind"] == "measure" and "group_median" in row["command"] for row in report):
        meaning += " A rollout has a measure if it is above its group's median."
    if not medium.is_page:
        yield from (Paragraph(f"{meaning} This shows the first:", "note"), Command(report.finding(report[0]).command))
        return
    yield Paragraph(meaning, "note")
    for row in report:
        finding = report.finding(row)
        yield from (Paragraph(f"{_place_of(report, row)}{row['subject']}", "heading"), Command(finding.command))
        if row["example_id"]:
            yield Example(row["example_id"], "", _marked_by(finding, scope), is_open=row is report[0])


def _marked_by(finding: "Finding", scope: str | None) -> Filter:
    return parse_filter({"in_": scope}, (finding.excerpt and finding.excerpt.marked) or None)


def _place_of(report: "Findings", row: Row) -> str:
    """The row's run and split, as far as more than one was looked at."""
    runs, splits = zip(*report.series, strict=True)
    place = " · ".join(row[key] for key, choices in (("run", runs), ("split", splits)) if len(set(choices)) > 1)
    return f"{place}: " if place else ""


def check_blocks(report: "Findings", _: Medium) -> Iterator[Block]:
    for (run, split), rows in groupby(report, itemgetter("run", "split")):
        yield Paragraph(f"{run} · {split}" if run else "no run yet", "heading")
        for row in rows:
            finding = report.finding(row)
            yield Paragraph(f"{row['count']:>7,} {row['kind'].replace('_', ' ')}", "warning")
            yield Paragraph(finding.headline + (":" if finding.remedy else ""), indent=8)
            if finding.remedy:
                yield Command(finding.remedy, indent=6)
            yield Example(row["example"], indent=6) if own_id(row["example"]) else Paragraph(row["example"], indent=8)
