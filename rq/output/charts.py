"""Line charts over steps, with a line for each run and split."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import cycle, groupby
from typing import NamedTuple

from rich.text import Text

from rq.core.report import Kind, Report, Row
from rq.output.screen import Screen
from rq.output.text import inert, number

HEIGHT = 10
_COLOURS = ("cyan", "magenta", "green", "red", "blue", "yellow")
_MARKS = "•+x*o#"


class _Axis(NamedTuple):
    """The chart is drawn from 0 to 1, since the library's own arithmetic overflows on extreme values."""

    low: float
    high: float

    @classmethod
    def spanning(cls, low: float, high: float) -> "_Axis":
        if low < high:
            return cls(low, high)
        return cls(low, 2 * low) if 0 < low < 1e300 else cls(min(low, 0), max(low, 0 if low else 1))

    def place(self, value: float) -> float:
        return float((Fraction(value) - Fraction(self.low)) / (Fraction(self.high) - Fraction(self.low)))


def has_chart(rows: Sequence[Row]) -> bool:
    return len({row["step"] for row in rows} - {None}) > 1


def print_charts(screen: Screen, rows: Report, titles: dict[str, str]) -> None:
    """One chart per column in `titles`, side by side."""
    series = {name: list(of_run) for name, of_run in groupby(rows, lambda row: f"{row['run']} · {row['split']}")}
    drawable = {column: title for column, title in titles.items() if any(_points(rows, column))}
    if not (drawable and has_chart(rows)) or screen.console.width < 40:
        return
    # Without colour only the marks tell lines apart
    by_mark = len(series) > 1 and (screen.console.no_color or not screen.console.color_system)
    styles = list(zip(series, cycle(_COLOURS), cycle(_MARKS if by_mark else ["braille"]), strict=False))
    width = min(screen.console.width, 160) // len(drawable) - 1
    charts = [
        _chart(
            [(_points(series[name], column), colour, mark) for name, colour, mark in styles],
            title,
            width,
            rows.kinds[column] is Kind.SHARE,
        )
        for column, title in drawable.items()
    ]
    for lines in zip(*charts, strict=True):
        screen.console.print(Text(" ").join(lines), no_wrap=True)
    if len(series) > 1:
        legend = (Text(f"{mark if by_mark else '━━'} {inert(name)}", colour) for name, colour, mark in styles)
        screen.console.print(Text("   ").join(legend))


def _points(rows: Sequence[Row], column: str) -> list[tuple[int, float]]:
    pairs = ((row["step"], row[column]) for row in rows)
    return [(step, value) for step, value in pairs if step is not None and value is not None and math.isfinite(value)]


def _chart(lines: list[tuple[list[tuple[int, float]], str, str]], title: str, width: int, is_share: bool) -> list[Text]:
    import plotext

    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.theme("colorless")
    figure.plot_size(width, HEIGHT - 1)
    steps, values = zip(*(point for points, _, _ in lines for point in points), strict=True)
    across, up = _Axis.spanning(min(steps), max(steps)), _Axis.spanning(0 if is_share else min(values), max(values))
    for points, colour, mark in lines:
        if points:
            marker = plotext.marker(mark, plotext.pixel(_COLOURS_IN_PLOTEXT.get(colour, colour)))
            xs, ys = [across.place(step) for step, _ in points], [up.place(value) for _, value in points]
            figure.draw(figure.signal(xs, ys, marker=marker).lines())
    label: Callable[[float], str] = (lambda share: f"{100 * share:.3g}%") if is_share else number
    y_ticks = [up.low, up.low / 2 + up.high / 2, up.high]
    figure.ruler("y").lim(0, 1).ticks([0, 0.5, 1], [label(round(t) if 100 < abs(t) < 1e12 else t) for t in y_ticks])
    known = sorted(set(steps))
    x_ticks = sorted({known[round(quarter * (len(known) - 1) / 4)] for quarter in range(5)})
    figure.ruler("x").ticks(list(map(across.place, x_ticks)), list(map(str, x_ticks)))
    drawn = Text.from_ansi(figure.build().string()).split("\n")
    return [Text(title.center(width), "bold"), *drawn[: HEIGHT - 1]]


_COLOURS_IN_PLOTEXT = {"yellow": "orange"}
