"""A chart as inline SVG."""

import io

from rq.core.chart import Chart
from rq.core.errors import import_extra
from rq.core.wording import number

# Okabe and Ito's, for colour-blind readers
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_STYLE = {"svg.fonttype": "none", "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
_FEW_POINTS = 20


def chart_svg(chart: Chart, salt: str) -> str:
    """Draw a chart without its title and legend, which the page can wrap.

    `salt` keeps its ids apart from other charts'.
    """
    matplotlib = import_extra("matplotlib", "plot")
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, MaxNLocator

    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": salt}):
        figure = Figure(figsize=(4.6, 2.3), layout="constrained")
        axes = figure.subplots()
        for line, colour in zip(chart.lines, COLOURS, strict=False):
            steps, values = [float(step) for step, _ in line.points], [value for _, value in line.points]
            axes.plot(steps, values, color=colour, linewidth=1.5, marker="." if len(steps) <= _FEW_POINTS else None)
        for step in chart.marked:
            axes.axvline(float(step), color="#555555", linestyle=":", linewidth=1)
            axes.annotate(
                f"step {step}", (float(step), 1.01), xycoords=("data", "axes fraction"), ha="center", va="bottom"
            )
        axes.set_xlabel("step")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.yaxis.set_major_formatter(
            FuncFormatter(lambda y, _: f"{100 * y:g}%" if chart.is_share else number(float(y)))
        )
        axes.grid(axis="y", color="#e6e6e6")
        drawn = io.StringIO()
        figure.savefig(drawn, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "<svg" + drawn.getvalue().partition("<svg")[2]
