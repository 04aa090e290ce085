"""What a database holds: runs, splits, steps, formats, and each field's bearing on the score."""

from itertools import groupby
from operator import itemgetter

import orjson

from rq.analysis.steps import health_of
from rq.core.report import Report, Row
from rq.query.selection import Selection
from rq.query.steps import Step
from rq.store.record import in_refs
from rq.store.summaries.cache import step_fields
from rq.store.summaries.fields import NUMERIC_TEXT, Field, Fields, measure_fields
from rq.store.summaries.health import Health

_COLUMNS = "run split rollouts steps first_step last_step score_mean files formats notes fields".split()


def info(selection: Selection) -> Report:
    report = Report(_COLUMNS)
    for (run, split), in_run in groupby(selection.occupied_steps, itemgetter(1, 2)):
        steps, health, fields = list(in_run), Health(), Fields()
        for step in steps:
            health.add(health_of(selection, step))
            fields.add(_fields_of(selection, step))
        numbers = [step.number for step in steps if step.number is not None]
        files = selection.db.execute(
            "SELECT reader, notes, count(*) FROM files"
            f" WHERE ref IN (SELECT file FROM entries WHERE step {in_refs(step.ref for step in steps)}) GROUP BY 1, 2"
        ).fetchall()
        report.append(
            {
                "run": run,
                "split": split,
                "rollouts": health.rollouts,
                "steps": len(numbers),
                "first_step": min(numbers, default=None),
                "last_step": max(numbers, default=None),
                "score_mean": health.scores.mean,
                "files": sum(count for _, _, count in files),
                "formats": sorted({reader for reader, _, _ in files}),
                "notes": list(dict.fromkeys(note for _, notes, _ in files for note in orjson.loads(notes))),
                "fields": _describe(fields),
            }
        )
    return report


def _fields_of(selection: Selection, step: Step) -> Fields:
    if selection.filter.takes_whole_steps:
        return step_fields(selection.db, step.ref)
    return measure_fields(selection.db, step.ref, f"+e.ref IN (SELECT ref FROM {selection.matching_table})")


def _describe(fields: Fields) -> dict[str, Row]:
    parents = {path[:-1] for path in fields.by_path}
    return {
        ".".join(path): {
            "type": _type_of(found),
            "coverage": found.present / fields.rows,
            "min": found.values.low if found.is_numeric else None,
            "max": found.values.high if found.is_numeric else None,
            "mean": found.values.mean if found.is_numeric else None,
            "correlation": found.with_score.correlation if found.is_numeric else None,
        }
        for path, found in fields.by_path.items()
        if not (path in parents and found.kinds == {"object"})
    }


def _type_of(found: Field) -> str:
    kinds = found.kinds - {NUMERIC_TEXT} or found.kinds
    return " or ".join(sorted(kinds)) or "null"
