"""What a database holds: runs, splits, steps, formats, and each field's bearing on the score."""

from dataclasses import replace

from rq.analysis.row_order import in_order
from rq.core.report import RUN_AND_SPLIT, Kind, Report, Row
from rq.core.values import HUGE_NUMBER, NUMERIC_TEXT
from rq.query.fields.field import Field
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.query.steps import Step, by_series
from rq.store.answers import ANSWER_FIELDS, has_answers
from rq.store.connection import Connection
from rq.store.conversations import MEASURES, has_conversations
from rq.store.files import origins
from rq.store.sql import in_refs, in_table
from rq.store.summaries.fields import (
    LARGE_OBJECT,
    MOST_FIELDS,
    FieldSummaries,
    FieldSummary,
    lies_within,
    measure_number,
)
from rq.store.summaries.health import Health

_KINDS = {
    **RUN_AND_SPLIT,
    "rollouts": Kind.INTEGER,
    "steps": Kind.INTEGER,
    "first_step": Kind.STEP,
    "last_step": Kind.STEP,
    "score_mean": Kind.NUMBER,
    "files": Kind.INTEGER,
    "formats": Kind.JSON,
    "notes": Kind.JSON,
    "fields": Kind.JSON,
}


def info(selection: Selection, _: None, order: Order) -> Report:
    report = Report(_KINDS)
    for (run, split), steps in by_series(selection.occupied_steps):
        health = Health()
        for step in steps:
            health.add(selection.health(step))
        numbers = [step.number for step in steps if step.number is not None]
        read_from = origins(selection.db, (step.ref for step in steps))
        fields = selection.field_summaries(steps)
        report.append(
            {
                "run": run,
                "split": split,
                "rollouts": health.rollouts,
                "steps": len(numbers),
                "first_step": min(numbers, default=None),
                "last_step": max(numbers, default=None),
                "score_mean": health.scores.mean,
                "files": sum(origin.files for origin in read_from),
                "formats": sorted({origin.reader for origin in read_from}),
                "notes": list(dict.fromkeys(note for origin in read_from for note in origin.notes)),
                "fields": _describe(fields) | _describe_others(selection, steps, fields.rows),
            }
        )
        if fields.is_full:
            report.note(f"Only the first {MOST_FIELDS:,} fields of {run} ({split}) are listed. Filters know them all.")
    return in_order(report, order)


def _describe(fields: FieldSummaries) -> dict[str, Row]:
    large = fields.large_objects()
    listed = {path: summary for path, summary in fields.by_path.items() if not lies_within(path, large)}
    parents = {path[:-1] for path in listed}
    return {
        ".".join(path): _facts(summary, fields.rows)
        for path, summary in listed.items()
        if not (path in parents and summary.types == {"object"})
    }


def _describe_others(selection: Selection, steps: list[Step], rows: int) -> dict[str, Row]:
    """Describe the labels, the answers, the counts of turns and the data set, by the names that --where takes."""
    db, refs = selection.db, [step.ref for step in steps]
    resolver, among = selection.fields, f"e.step {in_refs(refs)}"
    if not selection.filter.takes_whole_steps:
        among += f" AND +e.ref {in_table(selection.every_row.table)}"
    names = resolver.label_names()
    counted = [*(MEASURES if has_conversations(db, refs) else ()), *(ANSWER_FIELDS if has_answers(db, refs) else ())]
    names += [name for name in counted if name not in (*names, *resolver.extra_names())]
    of_dataset = [field for field in map(resolver.field, resolver.dataset_names()) if field.types != {"object"}]
    fields = [*map(resolver.field, names), *of_dataset]
    summaries = {field.name: _summary_of(db, field, among) for field in fields}
    db.labels_used.clear()  # Their coverage is in the table, so it needs no note
    return {name: _facts(summary, rows) for name, summary in summaries.items() if summary.present}


def _summary_of(db: Connection, field: Field, among: str) -> FieldSummary:
    if field.is_numeric:
        return replace(measure_number(db, field.number, among), types=set(field.types or {"number"}))
    present = db.value(f"SELECT count({field.sql}) FROM entries AS e WHERE {among}")
    return FieldSummary(present, set(field.types or {"text"}))


def _facts(summary: FieldSummary, rows: int) -> Row:
    types = summary.types - {NUMERIC_TEXT, HUGE_NUMBER, LARGE_OBJECT} or summary.types
    facts = dict.fromkeys(("type", "coverage", "min", "max", "mean", "correlation")) | {
        "type": " or ".join(sorted(types)) or "null",
        "coverage": summary.present / rows,
    }
    if summary.is_numeric:
        values = summary.values
        facts |= {"min": values.low, "max": values.high, "mean": values.mean}
        facts["correlation"] = summary.with_score.correlation
    return facts
