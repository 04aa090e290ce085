"""What each command puts on its page."""

from collections.abc import Callable

from rq.analysis.compare import Comparison
from rq.analysis.diagnosis.why import Findings
from rq.analysis.step_report import Part, StepReport
from rq.analysis.trend import TrendReport
from rq.core.chart import MOST_LINES
from rq.core.report import Row
from rq.output import comparison, trend
from rq.output.findings import place_of
from rq.output.html.page import Page
from rq.output.reports import steps_charts
from rq.query.filters.filter import Filter, TextTest

Load = Callable[[str], Row]  # A rollout by an id


def _phrase_of(row: Row, scope: str) -> Filter:
    """The phrase that a row is about, if it is about one."""
    if row["kind"] != "phrase":
        return Filter()
    return Filter(texts=(TextTest(row["subject"], is_regex=False, is_wanted=True),), scope=scope)


def write_findings(page: Page, report: Findings, load: Load, scope: str) -> None:
    for number, row in enumerate(report, 1):
        finding, place = report.finding(row), place_of(report, row)
        page.heading(f"{number}. {place}{': ' if place else ''}{row['headline']}")
        if finding.chart:
            page.charts([finding.chart])
        page.command(row["command"])
        detail = page.detail(_phrase_of(row, scope))
        page.rollout(load(row["example_id"]), detail, "Example", is_open=finding.excerpt is not None)


def write_comparison(page: Page, report: Comparison, load: Load, scope: str) -> None:
    for outcome in report.outcomes:
        first, *others = comparison.sentences(report, outcome)
        page.heading(first)
        page.paragraph(" ".join(others))
        page.charts([outcome.chart])
        for kinds, rows, look in comparison.sections([row for row in report if row["split"] == outcome.split]):
            page.table(kinds, rows, look)
            example = rows[0]
            role = f"Example of {example['slice'] or example['subject']}"
            detail = page.detail(_phrase_of(example, scope))
            page.rollout(load(example["example_id"]), detail, role, is_open=example["kind"] == "phrase")


def write_steps(page: Page, report: StepReport[Part]) -> None:
    page.charts(*steps_charts(report, in_a_row=2))
    page.table(report.kinds, report)


def write_trend(page: Page, report: TrendReport, load: Load, chosen: Filter) -> None:
    conclusions, detail = trend.named_conclusions(report), page.detail(chosen)
    for name, conclusion in conclusions:
        page.paragraph(name + trend.sentence(conclusion))
    page.charts(*trend.trend_charts(report))
    page.table(report.kinds, report)
    for name, conclusion in conclusions[:MOST_LINES]:
        if pair := conclusion.contrast:
            page.heading(f"{name}The clearest pair, from one group")
            page.rollout(load(pair.match_id), detail, "Matches")
            page.rollout(load(pair.other_id), detail, "Doesn't match")
        elif first := conclusion.summary["first_id"]:
            page.heading(f"{name}The first match")
            page.rollout(load(first), detail)
