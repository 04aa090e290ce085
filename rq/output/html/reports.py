"""What each command puts on its page."""

from collections.abc import Callable

from rq.analysis.by_step import Part, StepReport
from rq.analysis.compare import Comparison
from rq.analysis.trend import TrendReport
from rq.analysis.why import Findings
from rq.core.chart import MOST_LINES
from rq.core.report import Row
from rq.output import comparison, trend
from rq.output.findings import place_of
from rq.output.html.page import Marks, Page, no_marks
from rq.output.reports import steps_charts
from rq.query.filters.filter import Filter, TextTest
from rq.query.text.highlight import Highlighter

Load = Callable[[str], Row]  # A rollout by an id


def _marking(row: Row) -> Marks:
    """The phrase that a row is about, if it is about one."""
    if row["kind"] != "phrase":
        return no_marks
    return Highlighter(Filter(texts=(TextTest(row["subject"], is_regex=False, is_wanted=True),), scope="any")).spans


def write_findings(page: Page, report: Findings, load: Load) -> None:
    for number, row in enumerate(report, 1):
        finding, place = report.finding(row), place_of(report, row)
        page.heading(f"{number}. {place}{': ' if place else ''}{row['headline']}")
        if finding.chart:
            page.charts([finding.chart])
        page.command(row["command"])
        page.rollout(load(row["example_id"]), "Example", _marking(row), is_open=finding.excerpt is not None)


def write_comparison(page: Page, report: Comparison, load: Load) -> None:
    for outcome in report.outcomes:
        first, *others = comparison.sentences(report, outcome)
        page.heading(first)
        page.paragraph(" ".join(others))
        page.charts([outcome.chart])
        for kinds, rows, look in comparison.sections([row for row in report if row["split"] == outcome.split]):
            page.table(kinds, rows, look)
            example = rows[0]
            role = f"Example of {example['slice'] or example['subject']}"
            page.rollout(load(example["example_id"]), role, _marking(example), is_open=example["kind"] == "phrase")


def write_steps(page: Page, report: StepReport[Part]) -> None:
    page.charts(*steps_charts(report, in_a_row=2))
    page.table(report.kinds, report)


def write_trend(page: Page, report: TrendReport, load: Load, marks: Marks) -> None:
    conclusions = trend.named_conclusions(report)
    for name, conclusion in conclusions:
        page.paragraph(name + trend.sentence(conclusion))
    page.charts(*trend.trend_charts(report))
    page.table(report.kinds, report)
    for name, conclusion in conclusions[:MOST_LINES]:
        if pair := conclusion.contrast:
            page.heading(f"{name}The clearest pair, from one group")
            page.rollout(load(pair.match_id), "Matches", marks)
            page.rollout(load(pair.other_id), "Doesn't match", marks)
        elif first := conclusion.summary["first_id"]:
            page.heading(f"{name}The first match")
            page.rollout(load(first), "", marks)
