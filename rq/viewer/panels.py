"""The text of the bars and lists around the page."""

from rich.text import Text

from rq.api.browser import SORTS, View
from rq.core.report import Kind, Row
from rq.core.wording import number, step_range
from rq.output.detail import Detail
from rq.output.tables import cell, one_line
from rq.output.text import with_pads_counted

_BARS = "▁▂▃▄▅▆▇█"
_QUESTION_WIDTH = 28


def heading(view: View, filter_text: str) -> Text:
    step = view.step
    if step is None or view.record is None:
        return Text.assemble("no rollouts  ", (one_line(filter_text), "yellow"))
    in_run = [other.order for other, _ in view.means]
    place = f" ({in_run.index(step.order) + 1}/{len(in_run)})" if step.order in in_run else ""
    parts = [
        Text("no step" if step.number is None else f"step {step.number}{place}", "bold"),
        Text(f"rollout {view.place + 1:,}/{len(view.refs):,}", "bold"),
        Text(SORTS[view.sort] if view.sort else ""),
        Text(one_line(filter_text), "yellow"),
        Text(f"{step.split} · {one_line(view.record['run'])}"),
    ]
    return Text("  ").join(part for part in parts if part)


def score_strip(view: View, width: int) -> Text:
    """The mean score of each step of this run and split, with the current step lit."""
    means = [mean for _, mean in view.means if mean is not None]
    if not (means and view.step):
        return Text("scores hidden: b" if view.is_blind else "no scores" if view.step else "", "dim")
    low, high = min(means), max(means)
    current = next((mean for step, mean in view.means if step.order == view.step.order), None)
    label = f" mean {'-' if current is None else number(current)} ({number(low)} to {number(high)})"
    cells = max(1, min(len(view.means), width - len(label)))
    repeat = max(1, min(3, (width - len(label)) // cells))
    strip = Text()
    for index in range(cells):
        steps = view.means[index * len(view.means) // cells : (index + 1) * len(view.means) // cells]
        scored = [mean for _, mean in steps if mean is not None]
        share = (sum(scored) / len(scored) - low) / (high - low) if scored and low < high else 0.5
        is_here = any(step.order == view.step.order for step, _ in steps)
        strip.append((_BARS[round(share * 7)] if scored else "·") * repeat, "bold yellow" if is_here else "cyan")
    return strip.append(label, "dim")


def first_difference(kept: Row | None, current: Row | None, detail: Detail) -> str:
    if not (kept and current):
        return ""
    if kept["id"] == current["id"]:
        return "This one stays on the left. Move to another; x goes back to one rollout."
    return " ".join(line.plain for line in detail.first_difference(kept, current) if line.style == "bold")


def member_line(row: Row, id_length: int) -> Text:
    score, advantage = (
        cell(Kind.NUMBER, row["score"]),
        cell(Kind.SIGNED, row["advantage"] and round(row["advantage"], 2)),
    )
    score.align("right", 6)
    advantage.align("right", 5)
    return Text(" ").join([Text(row["id"][:id_length]), score, advantage])


def rollout_line(place: int, row: Row, id_length: int) -> Text:
    size = f" {cell(Kind.INTEGER, row['chars']).plain:>7} "
    question = _words(row["input"])
    question.truncate(_QUESTION_WIDTH, overflow="ellipsis", pad=True)
    return Text.assemble(
        f"{place + 1:>5} ",
        member_line(row, id_length),
        (size, "dim"),
        (question.plain, "cyan"),
        " ",
        _words(row["output"]),
        (f" {one_line(row['request_id'] or '')}", "dim"),
    )


def visit_line(row: Row, id_length: int) -> Text:
    where = one_line(f"{step_range(row['step'], None):>6} {row['run']} · {row['split']} ")
    return Text.assemble(where, member_line(row, id_length), " ", (_words(row["output"]).plain, "dim"))


def _words(text: str) -> Text:
    return Text(one_line(" ".join(with_pads_counted(text).split())))


def step_line(step_number: int | None, mean: float | None) -> Text:
    return Text.assemble(
        f"{step_range(step_number, None):>7}", (f"   mean score {cell(Kind.NUMBER, mean).plain}", "dim")
    )
