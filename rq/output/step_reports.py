"""The blocks of `steps`, `metrics` and `trend`, the reports that have a row for each step."""

from collections.abc import Iterator

from rq.analysis.metrics import MetricsReport
from rq.analysis.step_report import Curve, Part, StepReport
from rq.analysis.trend import Conclusion, TrendReport
from rq.api import Filter
from rq.core.chart import MOST_LINES, Chart, Line
from rq.core.report import Kind, Kinds, Row
from rq.core.wording import number
from rq.output.blocks import Block, Charts, Example, Medium, Paragraph, Table, TableStyle

_STEPS = TableStyle(
    ["score_min", "score_max", "unscored", "empty", "score_std", "chars_p95", "groups", "truncated", "all_right"],
    labels={"uniform_groups": "uniform"},
)
_TREND = TableStyle(("rollouts", "mixed_groups", "rate_se", "score_other", "score_match", "uplift_se", "uplift"))
_TREND_SUMMARY = TableStyle(
    "match_id other_id first_id rate_se rollouts score_other score_match mixed_groups first_match_step"
    " uplift_se".split()
)
_METRICS_ON_A_SCREEN, _LAST_STEPS = 20, 5
_POINTS_AMONG_SEVERAL = 25
_LINES_OF_A_CONCLUSION = 6


def steps_blocks(report: StepReport[Part], may_bin: bool, medium: Medium) -> Iterator[Block]:
    """Chart the score and the columns that were asked for, and the length too if the row has room for it."""
    titles = {"score_mean": "mean score"}
    for column in report.columns[report.columns.index("truncated") + 1 :]:
        if not column.endswith("_se"):
            titles[column] = f"mean {column.removesuffix('_mean')}" if column.endswith("_mean") else column
    if len(titles) == 1 or len(titles) % medium.charts_in_a_row:
        titles["chars_p50"] = "median characters"
    yield _charts(report, titles, most_points=400)
    yield Table(
        _with_errors_beside_means(report.kinds), report, _STEPS, report if may_bin and medium.is_brief else None
    )


def _with_errors_beside_means(kinds: Kinds) -> Kinds:
    errors = {name: f"{name.removesuffix('_mean')}_se" for name in kinds}
    return {own: kinds[own] for name in kinds for own in (name, errors[name]) if own in kinds}


def metrics_blocks(report: MetricsReport, medium: Medium) -> Iterator[Block]:
    """A screen gets the charts, and of a long table only the last steps, or the metrics that have a meaning."""
    yield Charts(report.charts)
    rows: list[Row] = report
    if medium.is_brief and len(report) > _METRICS_ON_A_SCREEN:
        named = [row for row in report if row.get("meaning") or row.get("nonfinite")]
        rows = report[-_LAST_STEPS:] if "step" in report.kinds else named or report[:_METRICS_ON_A_SCREEN]
    yield Table(report.kinds, rows, None if "step" in report.kinds else TableStyle(["steps", "min", "max"], "name"))
    if len(rows) < len(report):
        yield Paragraph(f"{len(rows):,} of {len(report):,}; -n 0 shows all", "note")


def trend_blocks(report: TrendReport, may_bin: bool, medium: Medium) -> Iterator[Block]:
    """The notes come before the conclusions, so that on a screen the verdict is the last thing printed."""
    notes = report.notes if report.has_match else []
    if "step" in report.kinds or medium.is_page:
        charts = _charts(report.by_step, {"rate": "share of rollouts that match"}, most_points=100)
        [chart] = charts.charts
        onsets = {conclusion.summary["onset_step"] for conclusion in report.conclusions} - {None}
        yield charts._replace(charts=[chart._replace(marked=list(onsets) if len(chart.lines) == 1 else ())])
    if "step" in report.kinds:
        steps = report.by_step if may_bin and medium.is_brief else None
        yield Table(_with_errors_beside_means(report.kinds), report, _TREND, steps, _LINES_OF_A_CONCLUSION + len(notes))
    else:
        yield Table(report.kinds, report, _TREND_SUMMARY)
    yield from (Paragraph(note, "note") for note in notes)
    names = _curve_names([conclusion.curve for conclusion in report.conclusions])
    commonest = sorted(report.conclusions, key=lambda conclusion: -conclusion.summary["matches"])[:MOST_LINES]
    for conclusion in report.conclusions:
        if conclusion in commonest:
            yield Paragraph(": ".join(filter(None, [names[conclusion.curve], conclusion.in_words])), "heading")
            yield from _examples(conclusion, report.filter)
    if len(commonest) < len(report.conclusions) and "step" in report.kinds:
        yield Paragraph(f"--summary sums up all {len(report.conclusions):,}.", "note")


def _examples(conclusion: Conclusion, marked_by: Filter) -> Iterator[Block]:
    if pair := conclusion.contrast:
        yield Paragraph(f"The clearest pair, from one group{'' if pair.step is None else f' at step {pair.step}'}:")
        yield Example(pair.match_id, f"matches, scored {number(pair.match_score)}", marked_by)
        yield Example(pair.other_id, f"doesn't, scored {number(pair.other_score)}", marked_by)
    elif first := conclusion.summary["first_id"]:
        yield Example(first, "the first match", marked_by)


def _charts(report: StepReport[Part], titles: dict[str, str], most_points: int) -> Charts:
    """A chart for each column in `titles`, with lines for the curves that have the most rollouts."""
    names = _curve_names(list(report.curves))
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
    return Charts(charts, [names[curve] for curve in commonest[MOST_LINES:]])


def _curve_names(curves: list[Curve]) -> dict[Curve, str]:
    """Name each curve by what sets it apart from the others: its run, its split or its slice."""
    differing = [len(set(words)) > 1 for words in zip(*(curve.words for curve in curves), strict=True)]
    return {
        curve: " · ".join(word for word, differs in zip(curve.words, differing, strict=True) if differs)
        for curve in curves
    }
