"""How `why` looks on a screen: for each finding a sentence, a small chart, an excerpt and a command."""

from rich.text import Text

from rq.analysis.diagnosis.finding import Excerpt
from rq.analysis.diagnosis.why import Findings
from rq.core.report import Row
from rq.output import terminal_charts
from rq.output.tables import MATCH_STYLE, one_line
from rq.output.terminal import Screen
from rq.output.text import displayable, inert, with_database_flag

_CHART_HEIGHT, _CHART_WIDTH = 9, 76
_IN_FULL = 3  # On a terminal. Later findings have no chart or excerpt


def place_of(report: Findings, row: Row) -> str:
    """The run and split, as far as there is a choice."""
    runs, splits = zip(*report.series, strict=True)
    return " · ".join(row[key] for key, choices in (("run", runs), ("split", splits)) if len(set(choices)) > 1)


def print_findings(screen: Screen, report: Findings, is_brief: bool) -> None:
    for number, row in enumerate(report, 1):
        finding, place = report.finding(row), place_of(report, row)
        if number > 1:
            screen.line()
        headline = Text.assemble((f"{number}. ", "bold"), (inert(f"{place}: " if place else ""), "dim"))
        sentence = with_database_flag(row["headline"], screen.database_flag if row["kind"] == "dump" else "")
        screen.console.print(headline + Text(inert(displayable(sentence, screen.mask)), "bold"))
        if number <= _IN_FULL or not is_brief:
            if finding.chart:
                chart = finding.chart._replace(title="")
                terminal_charts.print_charts(screen, [chart], height=_CHART_HEIGHT, widest=_CHART_WIDTH)
            if finding.excerpt:
                screen.console.print(_excerpt(finding.excerpt, screen.mask, screen.console.width))
        screen.command(displayable(row["command"], screen.mask))
        if not row["command"].startswith("rq show"):
            screen.suggest_show(row["example_id"])


def _excerpt(excerpt: Excerpt, mask: str | None, width: int) -> Text:
    """On one line, with about as much before the marked part as after."""
    before, marked, after = (one_line(displayable(part, mask)) for part in excerpt)
    room = max(10, width - 3 - len(marked))
    kept = max(room // 2, room - len(after))
    before = before if len(before) <= kept else f"…{before[1 - kept :]}"
    line = Text.assemble("  ", (before, "dim"), (marked, MATCH_STYLE), (after, "dim"))
    line.truncate(width, overflow="ellipsis")
    return line
