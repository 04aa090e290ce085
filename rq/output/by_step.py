"""Charts and a table of a report with a row per step, in bins where there is no room for all."""

from rq.analysis.step_report import Binnable, Curve, Part, StepReport
from rq.core.chart import MOST_LINES, Chart, Line
from rq.core.report import Kind, Report
from rq.output.tables import TableStyle
from rq.output.terminal import Screen

_FEWEST_ROWS = 10
_POINTS_AMONG_SEVERAL = 25


def curve_names(curves: list[Curve]) -> dict[Curve, str]:
    """By what sets them apart."""
    differing = [len(set(words)) > 1 for words in zip(*(curve.words for curve in curves), strict=True)]
    return {
        curve: " · ".join(word for word, differs in zip(curve.words, differing, strict=True) if differs)
        for curve in curves
    }


def charts_of(report: StepReport[Part], titles: dict[str, str], most_points: int) -> tuple[list[Chart], list[str]]:
    """A chart for each column in `titles`, of the curves with the most rollouts; and the names of the others."""
    names = curve_names(list(report.curves))
    if len(names) > 2:  # Noise makes a tangle of several lines
        most_points = min(most_points, _POINTS_AMONG_SEVERAL)
    rows = {curve: list(report.rows_of(curve, report.width_for([curve], most_points))) for curve in report.curves}
    commonest = sorted(rows, key=lambda curve: (len(rows[curve]) < 2, -sum(row["rollouts"] for row in rows[curve])))
    drawn = [curve for curve in rows if curve in commonest[:MOST_LINES]]
    charts = [
        Chart(
            title,
            [Line.through(names[curve], ((row["step"], row[column]) for row in rows[curve])) for curve in drawn],
            report.kinds[column] is Kind.SHARE,
        )
        for column, title in titles.items()
    ]
    return charts, [names[curve] for curve in commonest[MOST_LINES:]]


def print_by_step(
    screen: Screen, report: Report, binnable: Binnable | None, look: TableStyle, other_lines: int
) -> None:
    """Given `binnable`, it leaves room for so many other lines."""
    widths = binnable.widths_for(max(_FEWEST_ROWS, screen.console.height - other_lines)) if binnable else {}
    used = sorted(set(widths.values()) - {1})
    shown = binnable.in_bins(widths) if binnable and used else report
    screen.table(shown.kinds, shown, look)
    if used:
        screen.line(f"In bins of {' or '.join(map(str, used))} steps; --bin 1 shows every step.", "dim")
