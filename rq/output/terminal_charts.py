"""Line charts over steps, with a line for each of the few curves that fit."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from rq.core.chart import Chart
from rq.core.wording import listing, significant
from rq.output.blocks import Charts
from rq.output.text import inert

_HEIGHT, _SMALL_HEIGHT, _SMALL_WIDTH = 10, 9, 76
_COLOURS = ("cyan", "magenta", "green", "red", "blue", "yellow")
_COLOURS_IN_PLOTEXT = {"yellow": "orange"}
_MARKS = "•+x*o#"
_NARROWEST, _WIDEST = 39, 160


class _Axis(NamedTuple):
    """The chart is drawn from 0 to 1 on both axes, so that rq alone chooses its ticks."""

    low: float
    high: float

    @classmethod
    def spanning(cls, low: float, high: float) -> "_Axis":
        if low < high:
            return cls(low, high)
        return cls(low, 2 * low) if low > 0 else cls(low, 0 if low else 1)

    def place(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


def side_by_side(width: int) -> int:
    """How many charts fit in a row."""
    return min(width, _WIDEST) // _NARROWEST


def print_charts(console: Console, block: Charts) -> int:
    """Lines of one name look the same in all the charts. Returns how many rows of the screen they took."""
    height, widest = (_SMALL_HEIGHT, _SMALL_WIDTH) if block.is_small else (_HEIGHT, _WIDEST)
    charts = [chart._replace(title="") if block.is_small else chart for chart in block.charts if chart.is_drawable]
    in_a_row = min(side_by_side(console.width), len(charts))
    if not in_a_row:
        return 0
    names = list(dict.fromkeys(line.name for chart in charts for line in chart.lines))
    # Without colour only the marks tell lines apart
    by_mark = len(names) > 1 and (console.no_color or not console.color_system)
    looks = {name: (_COLOURS[at], _MARKS[at] if by_mark else "braille") for at, name in enumerate(names)}
    width = min(console.width, widest) // in_a_row - 1
    rows = []
    for first in range(0, len(charts), in_a_row):
        drawn = [_drawn(chart, looks, width, height) for chart in charts[first : first + in_a_row]]
        rows += [Text(" ").join(parts) for parts in zip(*drawn, strict=True)]
    for row in rows:
        console.print(row, no_wrap=True)
    if len(names) > 1:
        legend = (Text(f"{mark if by_mark else '━━'} {inert(name)}", colour) for name, (colour, mark) in looks.items())
        console.print(Text("   ").join(legend))
    if block.undrawn:
        console.print(Text(inert(f"Not drawn: {listing(block.undrawn, 8)}."), "dim"))
    return len(rows) + (len(names) > 1) + bool(block.undrawn)


def _drawn(chart: Chart, looks: dict[str, tuple[str, str]], width: int, height: int) -> list[Text]:
    import plotext

    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.theme("colorless")
    figure.plot_size(width, height - 1)
    steps, values = zip(*(point for line in chart.lines for point in line.points), strict=True)
    across = _Axis.spanning(min(steps), max(steps))
    up = _Axis.spanning(0 if chart.is_share else min(values), max(values))
    for step in chart.marked:
        figure.draw(figure.signal([across.place(step)] * 2, [0, 1], marker=plotext.marker("┊")).lines())
    for name, points in reversed(chart.lines):  # The first is drawn on top
        if points:
            colour, mark = looks[name]
            marker = plotext.marker(mark, plotext.pixel(_COLOURS_IN_PLOTEXT.get(colour, colour)))
            xs, ys = [across.place(step) for step, _ in points], [up.place(value) for _, value in points]
            figure.draw(figure.signal(xs, ys, marker=marker).lines())
    y_ticks = [up.low, (up.low + up.high) / 2, up.high]
    figure.ruler("y").lim(0, 1).ticks([0, 0.5, 1], [_y_label(tick, chart.is_share) for tick in y_ticks])
    x_ticks = _x_ticks(sorted(set(steps)), chart.marked, across)
    figure.ruler("x").ticks(list(map(across.place, x_ticks)), list(map(str, x_ticks)))
    drawn = Text.from_ansi(figure.build().string()).split("\n")
    title = Text(inert(chart.title).replace("\n", " "), "bold")
    title.truncate(width, overflow="ellipsis")
    title.align("center", width)
    return [title, *drawn[: height - 1]] if chart.title else list(drawn[: height - 1])


def _y_label(value: float, is_share: bool) -> str:
    if is_share:
        return f"{100 * value:.3g}%"
    return significant(round(value) if 100 < abs(value) < 1e12 else value)


def _x_ticks(steps: list[int], marked: Sequence[int], across: _Axis) -> list[int]:
    quarters = {steps[round(quarter * (len(steps) - 1) / 4)] for quarter in range(5)}
    clear = [step for step in quarters if all(abs(across.place(step) - across.place(own)) > 0.12 for own in marked)]
    return sorted({*clear, *marked})
