"""How each analysis looks on a screen."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from rich.padding import Padding
from rich.text import Text

from rq.core.errors import plural
from rq.core.report import Row
from rq.output import charts
from rq.output.screen import Screen
from rq.output.tables import Look
from rq.output.text import inert, number, step_range

if TYPE_CHECKING:
    from rq.analysis.by_step import StepReport
    from rq.analysis.trend import Contrast, Trend

_STEPS = Look(
    ["score_min", "score_max", "unscored", "empty", "score_std", "chars_p95", "groups", "truncated", "all_right"],
    labels={"uniform_groups": "uniform"},
)
_TREND = Look(("rollouts", "mixed_groups", "score_other", "score_match", "uplift_se", "uplift"))
GROUPS = Look(("prompt_id", "distinct_outputs", "rollouts", "uniform"), "input", 24)
PROMPTS = Look(("rollouts", "solved"), "input")
_FIELDS = Look(("mean",), "field")
_CLEAR_FROM_ERRORS = 2


def print_steps(screen: Screen, report: "StepReport[Any]", rows: list[Row], keep_bins: bool) -> None:
    charts.print_charts(screen, report.fitted(400), {"score_mean": "mean score", "chars_p50": "median characters"})
    _print_by_step(screen, report, rows, _STEPS, keep_bins, 8)


def _print_by_step(
    screen: Screen, report: "StepReport[Any]", rows: list[Row], look: Look, keep_bins: bool, other_lines: int
) -> None:
    is_rearranged = rows is not report
    shown = (
        report
        if keep_bins or is_rearranged
        else report.fitted(max(10, screen.console.height - charts.HEIGHT - other_lines))
    )
    rows = [
        row | {key: round(row[key]) for key in ("chars_p50", "chars_p95") if row.get(key)}
        for row in (rows if is_rearranged else shown)
    ]
    screen.table(shown.columns, rows, look)
    if shown is not report:
        screen.line(f"In bins of {shown.width} steps; --bin 1 shows every step.", "dim")


def print_trend(screen: Screen, trend: "Trend", rows: list[Row], notes: list[str], keep_bins: bool) -> None:
    if "first_match_step" in rows[0]:
        screen.table(trend.summary.columns, rows, _TREND)
    else:
        charts.print_charts(screen, trend.by_step.fitted(100), {"rate": "share of rollouts that match"})
        _print_by_step(screen, trend.by_step, rows, _TREND, keep_bins, 13 + len(notes))
    for note in notes:
        screen.line(note, "dim")
    for row, contrast in zip(trend.summary, trend.contrasts, strict=True):
        steps = [step for step in trend.by_step if (step["run"], step["split"]) == (row["run"], row["split"])]
        name = f"{row['run']} · {row['split']}: " if len(trend.summary) > 1 else ""
        screen.line()
        screen.line(name + _verdict(row, steps), "bold")
        if contrast:
            _print_contrast(screen, contrast)
        elif row["first_id"]:
            screen.command(f"rq show {row['first_id'][: screen.id_length]}   # the first match")


def _verdict(summary: Row, steps: list[Row]) -> str:
    if not summary["matches"]:
        return "No rollout matches."
    first = "" if summary["first_match_step"] is None else f"First seen at step {summary['first_match_step']}. "
    numbered = [row for row in steps if row["step"] is not None]
    spread = f"{summary['rate']:.1%} of rollouts match."
    if len(numbered) > 1:
        fifth = max(1, len(numbered) // 5)
        spread = f"It goes from {_share(numbered[:fifth])} to {_share(numbered[-fifth:])}."
    uplift, error, groups = summary["uplift"], summary["uplift_se"], plural(summary["mixed_groups"], "group")
    if uplift is None:
        return (
            f"{first}{spread} Whether the reward favours it can't be told: no group has rollouts with and without it."
        )
    gap = f"{number(abs(uplift))}{'' if error is None else f' ± {number(error)}'} {'less' if uplift < 0 else 'more'}"
    is_clear = error is not None and summary["mixed_groups"] >= 5 and abs(uplift) > _CLEAR_FROM_ERRORS * error
    lean = (
        ("The reward favours it" if uplift > 0 else "The reward is against it")
        if is_clear
        else "No clear link to the reward"
    )
    return f"{first}{spread} {lean}: matches score {gap} than the rest of their group ({groups})."


def _share(rows: list[Row]) -> str:
    share = sum(row["matches"] for row in rows) / sum(row["rollouts"] for row in rows)
    steps = step_range(rows[0]["step"], rows[-1].get("last_step", rows[-1]["step"]))
    return f"{share:.1%} of rollouts (step{'s' * ('..' in steps)} {steps})"


def _print_contrast(screen: Screen, pair: "Contrast") -> None:
    screen.line(f"The clearest pair, from one group{'' if pair.step is None else f' at step {pair.step}'}:")
    screen.command(f"rq show {pair.match_id[: screen.id_length]}   # matches, scored {number(pair.match_score)}")
    screen.command(f"rq show {pair.other_id[: screen.id_length]}   # doesn't, scored {number(pair.other_score)}")


def print_tally(screen: Screen, columns: Sequence[str], rows: list[Row]) -> None:
    most = max(row["rollouts"] for row in rows)

    def bar(row: Row, width: int) -> Text:
        return Text("█" * round(min(width, 40) * row["rollouts"] / most) or "▏", "cyan")

    if "value_below" in columns:
        rows = [
            row | {"value": None if row["value"] is None else f"{number(row['value'])} to {number(row['value_below'])}"}
            for row in rows
        ]
    shown = [column for column in columns if column != "value_below"]
    screen.table([*shown, "bar"], rows, Look((), "bar", 10, draw=bar, labels={"bar": ""}))


def print_diff(screen: Screen, rows: list[Row], before: str, after: str) -> None:
    labels = {"rate_a": f"step_{before}", "rate_b": f"step_{after}", "example_id": "example"}
    screen.table(list(rows[0]), [row | {"z": round(row["z"], 1)} for row in rows], Look((), "phrase", labels=labels))


def print_check(screen: Screen, rows: list[Row]) -> None:
    for (run, split), findings in groupby(rows, itemgetter("run", "split")):
        screen.line(f"{run} · {split}" if run else "no run yet", "bold")
        for row in findings:
            heading = Text.assemble((f"{row['count']:>7,}", "bold"), " ", (row["kind"].replace("_", " "), "yellow"))
            screen.console.print(heading)
            screen.console.print(Padding(Text(inert(row["detail"])), (0, 0, 0, 8), expand=False))
            example = row["example"]
            is_id = len(example) == 16 and example.isalnum()
            screen.command(" " * 6 + (f"rq show {example[: screen.id_length]}" if is_id else example))


def print_info(screen: Screen, rows: list[Row]) -> None:
    for index, row in enumerate(rows):
        steps = (
            f"{plural(row['steps'], 'step')} ({step_range(row['first_step'], row['last_step'])})"
            if row["steps"]
            else "no steps"
        )
        score = "no scores" if row["score_mean"] is None else f"mean score {number(row['score_mean'])}"
        if index:
            screen.line()
        screen.line(f"{row['run']} · {row['split']}" + " (an earlier attempt)" * ("~" in row["run"]), "bold")
        files = f"{plural(row['files'], 'file')} ({', '.join(row['formats'])})"
        screen.line(f"{plural(row['rollouts'], 'rollout')} · {steps} · {score} · {files}")
        for note in row["notes"]:
            screen.line(f"Note: {note}.", "yellow")
        if fields := [{"field": name} | facts for name, facts in row["fields"].items()]:
            fields.sort(key=lambda facts: -abs(facts["correlation"] or 0))
            screen.table(list(fields[0]), fields, _FIELDS)
    if any(facts["correlation"] is None for row in rows for facts in row["fields"].values()):
        screen.line(
            "Correlation is with the score. There is none where a field is not a number, or either is constant.", "dim"
        )
