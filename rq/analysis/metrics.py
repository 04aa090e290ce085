"""`rq metrics`: the trainer's metrics, a row for each of them or for each step."""

import math

from rq.analysis.row_order import in_order
from rq.core.chart import MOST_LINES, Chart, Line
from rq.core.errors import QueryError
from rq.core.jsontext import strict_float
from rq.core.metric_names import MEANINGS, meaning_of
from rq.core.report import Kind, Kinds, Report
from rq.core.wording import nearest
from rq.query.metrics import RunMetrics, selected_metrics
from rq.query.ordering import Order
from rq.query.selection import Selection

_OVERVIEW = {
    "run": Kind.TEXT,
    "name": Kind.TEXT,
    "meaning": Kind.TEXT,
    "steps": Kind.INTEGER,
    **dict.fromkeys(("first", "last", "min", "max"), Kind.METRIC),
    "nonfinite": Kind.INTEGER,
}
_MOST_CHARTS = 12


class MetricsReport(Report):
    def __init__(self, kinds: Kinds) -> None:
        super().__init__(kinds)
        self.charts: list[Chart] = []


def metrics(selection: Selection, names: list[str], order: Order) -> MetricsReport:
    runs = list(selected_metrics(selection))
    report = _by_step(runs, names) if names and runs else _overview(runs)
    if not runs:
        report.note("No metrics here. 'rq ingest' reads TensorBoard, W&B, trainer_state.json, console logs and more.")
    return in_order(report, order)


def _overview(runs: list[RunMetrics]) -> MetricsReport:
    """The metrics that have a meaning come first."""
    report = MetricsReport(_OVERVIEW)
    for run in runs:
        for name in dict.fromkeys([*run.by_meaning.values(), *run.names]):
            if values := list(run.series(name).values()):
                finite = list(filter(math.isfinite, values))
                ends = strict_float(values[0]), strict_float(values[-1])
                figures = *ends, min(finite, default=None), max(finite, default=None), len(values) - len(finite)
                report.append(report.row(run.run, name, meaning_of(name), len(values), *figures))
    report.charts = charts_of(runs, {meaning: meaning for meaning in MEANINGS})
    return report


def _by_step(runs: list[RunMetrics], names: list[str]) -> MetricsReport:
    keys = {_key(name): name for typed in names for name in _expanded(runs, typed)}
    report = MetricsReport({"run": Kind.TEXT, "step": Kind.STEP, **dict.fromkeys(keys, Kind.METRIC)})
    for run in runs:
        columns = [run.series(own) if (own := run.name_for(name)) else {} for name in keys.values()]
        for step in sorted({step for column in columns for step in column}):
            values = (strict_float(column[step]) if step in column else None for column in columns)
            report.append(report.row(run.run, step, *values))
    report.charts = charts_of(runs, keys)
    return report


def _key(name: str) -> str:
    return f"trainer.{name}" if name in ("run", "step") else name


def _expanded(runs: list[RunMetrics], typed: str) -> list[str]:
    if any(run.name_for(typed) for run in runs):
        return [typed]
    if matching := sorted({name for run in runs for name in run.matching(typed)}):
        return matching
    known = [name for run in runs for name in (*run.by_meaning, *run.names)]
    raise QueryError(f"there is no metric named {typed}. {nearest(typed, known)}")


def charts_of(runs: list[RunMetrics], names: dict[str, str]) -> list[Chart]:
    """A chart for each name or meaning, by its title, with a line for each run. The first NaN or infinity is marked."""
    charts = []
    for title, name in names.items():
        series = {run.run: run.series(own) for run in runs[:MOST_LINES] if (own := run.name_for(name))}
        lines = [Line.through(run, own.items()) for run, own in series.items()]
        broken = [step for own in series.values() for step, value in own.items() if not math.isfinite(value)]
        if (chart := Chart(title, lines, marked=broken[:1])).is_drawable:
            charts.append(chart)
        if len(charts) == _MOST_CHARTS:
            break
    return charts
