"""A table with a row per step, in bins where the screen is too short for all."""

from rq.analysis.by_step import Binnable
from rq.core.report import Report
from rq.output import charts
from rq.output.screen import Screen
from rq.output.tables import Look

_FEWEST_ROWS = 10


def print_by_step(screen: Screen, report: Report, binnable: Binnable | None, look: Look, other_lines: int) -> None:
    """Given `binnable`, it leaves room for a chart and so many other lines."""
    most_rows = max(_FEWEST_ROWS, screen.console.height - charts.HEIGHT - other_lines)
    width = binnable.width_for(most_rows) if binnable else 1
    shown = binnable.in_bins(width) if binnable and width > 1 else report
    screen.table(shown.kinds, shown, look)
    if width > 1:
        screen.line(f"In bins of {width} steps; --bin 1 shows every step.", "dim")
