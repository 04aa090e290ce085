"""What a database holds: runs, splits, steps, formats, and each field's bearing on the score."""

from functools import partial

from rq.analysis.row_order import in_order
from rq.core.report import RUN_AND_SPLIT, Kind, Report, Row
from rq.core.values import HUGE_NUMBER, NUMERIC_TEXT
from rq.query.fields.field import Field
from rq.query.ordering import Order
from rq.query.parallel_steps import StepJob, run_step_jobs
from rq.query.selection import Selection
from rq.query.steps import Step, by_series
from rq.store.answers import ANSWER_FIELDS, has_answers
from rq.store.conversations import MEASURES, has_conversations
from rq.store.files import origins
from rq.store.sql import chunked, in_table
from rq.store.summaries.fields import (
    LARGE_OBJECT,
    MOST_FIELDS,
    FieldSummaries,
    FieldSummary,
    lies_within,
)
from rq.store.summaries.health import Health

_FIELDS_AT_ONCE = 500  # A query may have only so many columns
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
    resolver = selection.fields
    names = resolver.label_names()
    counted = [*(MEASURES if has_conversations(db, refs) else ()), *(ANSWER_FIELDS if has_answers(db, refs) else ())]
    names += [name for name in counted if name not in (*names, *resolver.extra_names())]
    of_dataset = [field for field in map(resolver.field, resolver.dataset_names()) if field.types != {"object"}]
    fields = [*map(resolver.field, names), *of_dataset]
    summaries = [own for some in chunked(fields, _FIELDS_AT_ONCE) for own in _summaries_of(selection, some, refs)]
    db.labels_used.clear()  # Their coverage is in the table, so it needs no note
    return {field.name: _facts(own, rows) for field, own in zip(fields, summaries, strict=True) if own.present}


def _summaries_of(selection: Selection, fields: list[Field], steps: list[int]) -> list[FieldSummary]:
    from rq.store.summaries.computed import measure_numbers  # It imports numpy

    numbers = [field.number if field.is_numeric else f"CASE WHEN ({field.sql}) NOTNULL THEN 0 END" for field in fields]
    among = "1" if selection.filter.takes_whole_steps else f"+e.ref {in_table(selection.every_row.table)}"
    jobs: list[StepJob[list[FieldSummary]]] = [(partial(measure_numbers, numbers, among), step) for step in steps]
    totals = [FieldSummary(types=set(field.types or {"number" if field.is_numeric else "text"})) for field in fields]
    for of_step in run_step_jobs(selection.db, jobs, selection.is_as_stored):
        for total, summary in zip(totals, of_step, strict=True):
            total.add(summary)
    return totals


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
