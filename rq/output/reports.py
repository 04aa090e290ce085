"""How each analysis looks on a screen."""

from itertools import groupby
from operator import itemgetter

from rich.padding import Padding
from rich.text import Text

from rq.analysis.info import FIELD_KINDS
from rq.analysis.step_report import Part, StepReport
from rq.core.attempts import is_earlier_attempt
from rq.core.chart import Chart
from rq.core.report import Kind, Report, Row
from rq.core.values import own_id
from rq.core.wording import number, plural, step_range
from rq.output import terminal_charts
from rq.output.by_step import charts_of, print_by_step
from rq.output.tables import TableStyle
from rq.output.terminal import Screen
from rq.output.text import inert, with_database_flag

_STEPS = TableStyle(
    ["score_min", "score_max", "unscored", "empty", "score_std", "chars_p95", "groups", "truncated", "all_right"],
    labels={"uniform_groups": "uniform"},
)
_GROUPS = TableStyle(("prompt_id", "distinct_outputs", "rollouts", "uniform"), "input", 24)
_PROMPTS = TableStyle(("rollouts", "solved"), "input")
_TOOLS = TableStyle(("mixed_groups", "uplift_se", "errors"), "tool", labels={"example_id": "example"})
_FIELDS = TableStyle(("mean",), "field")
_FIELDS_ON_A_SCREEN = 40


def steps_charts(report: StepReport[Part], in_a_row: int) -> tuple[list[Chart], list[str]]:
    """The score and what was asked for. The length too, if the row has room for it."""
    columns = report.columns
    titles = {"score_mean": "mean score"}
    for column in columns[columns.index("truncated") + 1 :]:
        titles[column] = f"mean {column.removesuffix('_mean')}" if column.endswith("_mean") else column
    if len(titles) == 1 or len(titles) % in_a_row:
        titles["chars_p50"] = "median characters"
    return charts_of(report, titles, most_points=400)


def print_steps(screen: Screen, report: StepReport[Part], may_bin: bool) -> None:
    taken = terminal_charts.print_charts(screen, *steps_charts(report, terminal_charts.side_by_side(screen) or 1))
    print_by_step(screen, report, report if may_bin else None, _STEPS, taken + 8)


def print_groups(screen: Screen, report: Report, prompts: list[str | None]) -> None:
    rows = [row | {"input": prompt} for row, prompt in zip(report, prompts, strict=True)]
    screen.table({**report.kinds, "input": Kind.PROMPT}, rows, _GROUPS)


def print_prompts(screen: Screen, report: Report) -> None:
    screen.table(report.kinds, report, _PROMPTS)


def print_tools(screen: Screen, report: Report) -> None:
    screen.table(report.kinds, report, _TOOLS)


def print_tally(screen: Screen, report: Report) -> None:
    most = max(row["rollouts"] for row in report)

    def bar(row: Row, width: int) -> Text:
        return Text("█" * round(min(width, 40) * row["rollouts"] / most) or "▏", "cyan")

    kinds, rows = {**report.kinds, "bar": Kind.TEXT}, list(report)
    if kinds.pop("value_below", None):
        rows = [
            row | {"value": None if row["value"] is None else f"{number(row['value'])} to {number(row['value_below'])}"}
            for row in rows
        ]
    screen.table(kinds, rows, TableStyle((), "bar", 10, draw=bar, labels={"bar": ""}))


def print_diff(screen: Screen, report: Report, before: str, after: str) -> None:
    labels = {"rate_a": f"step_{before}", "rate_b": f"step_{after}", "example_id": "example"}
    screen.table(
        report.kinds, [row | {"z": round(row["z"], 1)} for row in report], TableStyle((), "phrase", labels=labels)
    )


def print_check(screen: Screen, rows: list[Row]) -> None:
    for (run, split), findings in groupby(rows, itemgetter("run", "split")):
        screen.line(f"{run} · {split}" if run else "no run yet", "bold")
        for row in findings:
            heading = Text.assemble((f"{row['count']:>7,}", "bold"), " ", (row["kind"].replace("_", " "), "yellow"))
            screen.console.print(heading)
            detail = with_database_flag(row["detail"], screen.database_flag)
            screen.console.print(Padding(Text(inert(detail)), (0, 0, 0, 8), expand=False))
            if own_id(row["example"]):
                screen.suggest_show(row["example"], indent=6)
            else:
                screen.command(" " * 6 + row["example"])


def print_info(screen: Screen, rows: list[Row], is_brief: bool) -> None:
    for index, row in enumerate(rows):
        if index:
            screen.line()
        _print_run(screen, row)
        fields = [{"field": name} | facts for name, facts in row["fields"].items()]
        fields.sort(key=lambda facts: -abs(facts["correlation"] or 0))
        if is_brief and len(fields) > _FIELDS_ON_A_SCREEN:
            fields.sort(key=lambda facts: -round(facts["coverage"], 1))
        shown = fields[:_FIELDS_ON_A_SCREEN] if is_brief else fields
        if shown:
            screen.table({"field": Kind.TEXT, **FIELD_KINDS}, shown, _FIELDS)
        if len(shown) < len(fields):
            screen.line(f"{len(shown)} of {len(fields):,} fields; -n 0 shows all", "dim")
    if any(facts["correlation"] is None for row in rows for facts in row["fields"].values()):
        screen.line(
            "Correlation is with the score. There is none where a field is not a number, or either is constant.", "dim"
        )


def _print_run(screen: Screen, row: Row) -> None:
    attempt = " (an earlier attempt)" if is_earlier_attempt(row["run"]) else ""
    screen.line(f"{row['run']} · {row['split']}{attempt}", "bold")
    steps = "no steps"
    if row["steps"]:
        steps = f"{plural(row['steps'], 'step')} ({step_range(row['first_step'], row['last_step'])})"
    score = "no scores" if row["score_mean"] is None else f"mean score {number(row['score_mean'])}"
    files = f"{plural(row['files'], 'file')} ({', '.join(row['formats'])})"
    screen.line(f"{plural(row['rollouts'], 'rollout')} · {steps} · {score} · {files}")
    for note in row["notes"]:
        screen.line(f"Note: {note}.", "yellow")
