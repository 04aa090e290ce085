"""The blocks of the reports that are little more than a table: groups, prompts, tools, tally, diff, info and label."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from rq.api import Database
from rq.core.attempts import is_earlier_attempt
from rq.core.report import Kind, Report, Row
from rq.core.wording import number, plural, step_range
from rq.output.blocks import Block, Example, Medium, Paragraph, Table, TableStyle

if TYPE_CHECKING:
    from rich.text import Text

_FIELDS_ON_A_SCREEN = 40
_FIELD_KINDS = {
    "field": Kind.TEXT,
    "type": Kind.TEXT,
    "coverage": Kind.SHARE,
    **dict.fromkeys(("min", "max", "mean"), Kind.NUMBER),
    "correlation": Kind.SIGNED,
}


def groups_blocks(report: Report, database: Database, _: Medium) -> Iterator[Block]:
    prompts = database.prompt_texts(row["prompt_id"] for row in report)
    rows = [row | {"input": prompt} for row, prompt in zip(report, prompts, strict=True)]
    style = TableStyle(("prompt_id", "distinct_outputs", "rollouts", "uniform"), "input", 24)
    yield _with_tasks(Table({**report.kinds, "input": Kind.PROMPT}, rows, style), database)


def prompts_blocks(report: Report, database: Database, _: Medium) -> Iterator[Block]:
    yield _with_tasks(Table(report.kinds, report, TableStyle(("rollouts", "solved"), "input")), database)


def _with_tasks(table: Table, database: Database) -> Table:
    """Add the tasks' own names, just before the input."""
    tasks = database.task_names(row["prompt_id"] for row in table.rows)
    kinds = {name: kind for name, kind in table.kinds.items() if name != "input"}
    rows = [row | {"task": task} for row, task in zip(table.rows, tasks, strict=True)]
    return table._replace(kinds=kinds | {"task": Kind.TEXT, "input": Kind.PROMPT}, rows=rows)


def tools_blocks(report: Report, _: Medium) -> Iterator[Block]:
    style = TableStyle(("mixed_groups", "uplift_se", "errors"), "tool", labels={"example_id": "example"})
    yield Table(report.kinds, report, style)


def named_queries_blocks(report: Report, _: Medium) -> Iterator[Block]:
    yield Table(report.kinds, report, TableStyle(stretchy="description", wraps=("description",)))


def tally_blocks(report: Report, _: Medium) -> Iterator[Block]:
    kinds, rows = {**report.kinds, "bar": Kind.TEXT}, list(report)
    if kinds.pop("value_below", None):
        rows = [
            row | {"value": None if row["value"] is None else f"{number(row['value'])} to {number(row['value_below'])}"}
            for row in rows
        ]
    draw = partial(_bar, max(row["rollouts"] for row in report))
    yield Table(kinds, rows, TableStyle((), "bar", 10, draw=draw, labels={"bar": ""}))


def _bar(most: int, row: Row, width: int) -> "Text":
    from rich.text import Text

    return Text("█" * round(min(width, 40) * row["rollouts"] / most) or "▏", "cyan")


def diff_blocks(report: Report, before: str, after: str, _: Medium) -> Iterator[Block]:
    labels = {"rate_a": f"step_{before}", "rate_b": f"step_{after}", "example_id": "example"}
    rows = [row | {"z": round(row["z"], 1)} for row in report]
    yield Table(report.kinds, rows, TableStyle((), "phrase", labels=labels))


def info_blocks(report: Report, medium: Medium) -> Iterator[Block]:
    for row in report:
        yield from _about_a_run(row)
        fields = [{"field": name} | facts for name, facts in row["fields"].items()]
        fields.sort(key=lambda facts: -abs(facts["correlation"] or 0))
        if medium.is_brief and len(fields) > _FIELDS_ON_A_SCREEN:
            fields.sort(key=lambda facts: -round(facts["coverage"], 1))
        shown = fields[:_FIELDS_ON_A_SCREEN] if medium.is_brief else fields
        if shown:
            yield Table(_FIELD_KINDS, shown, TableStyle(("mean",), "field"))
        if len(shown) < len(fields):
            yield Paragraph(f"{len(shown)} of {len(fields):,} fields; -n 0 shows all", "note")
    if any(facts["correlation"] is None for row in report for facts in row["fields"].values()):
        note = "Correlation is with the score. There is none where a field is not a number, or either is constant."
        yield Paragraph(note, "note")


def _about_a_run(row: Row) -> Iterator[Block]:
    attempt = " (an earlier attempt)" if is_earlier_attempt(row["run"]) else ""
    yield Paragraph(f"{row['run']} · {row['split']}{attempt}", "heading")
    steps = "no steps"
    if row["steps"]:
        steps = f"{plural(row['steps'], 'step')} ({step_range(row['first_step'], row['last_step'])})"
    score = "no scores" if row["score_mean"] is None else f"mean score {number(row['score_mean'])}"
    files = f"{plural(row['files'], 'file')} ({', '.join(row['formats'])})"
    yield Paragraph(f"{plural(row['rollouts'], 'rollout')} · {steps} · {score} · {files}")
    yield from (Paragraph(f"Note: {note}.", "warning") for note in row["notes"])


def label_blocks(report: Report, _: Medium) -> Iterator[Block]:
    for row in report:
        yield Paragraph(_what_was_labelled(row))
        if row["compared"]:
            yield Paragraph(f"Against the score, of {plural(row['compared'], 'rollout')}:", "heading")
            for count, what, ids in (
                (row["scores_changed"], "have another score", row["score_ids"]),
                (row["signs_changed"], "have another sign of advantage", row["sign_ids"]),
            ):
                yield Paragraph(f"{count:>7,} {what}")
                yield from (Example(rollout_id, indent=6) for rollout_id in ids[:3])


def agreement_blocks(report: Report, _: Medium) -> Iterator[Block]:
    yield Table({name: kind for name, kind in report.kinds.items() if name != "disagreement_ids"}, report)
    if ids := report[0]["disagreement_ids"]:
        yield Paragraph(f"They disagree on {plural(len(ids), 'rollout')}; --json has every id.", "heading")
        yield from (Example(rollout_id) for rollout_id in ids[:5])


def _what_was_labelled(row: Row) -> str:
    if row["removed"]:
        return f"Took {row['name']} off {plural(row['removed'], 'rollout')}."
    clauses = [f"Set {row['name']} on {plural(row['labelled'], 'rollout')}" if row["labelled"] else "No label changed"]
    if row["skipped"]:
        clauses.append(f"{row['skipped']:,} had it already, and --again does those too")
    if row["failed"]:
        clauses.append(f"{row['failed']:,} failed")
    return "; ".join(clauses) + "."
