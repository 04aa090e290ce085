"""Weight the reward columns that make up a run's score, where the dump's own advantages single out the weights."""

from rq.core import jsontext
from rq.core.values import as_bounded_number
from rq.formats.cursor import load_cursor
from rq.formats.scores import note_on_sum, total
from rq.ingest.summary import Summary
from rq.store.advantage_fitting import as_formula, singled_out_weights
from rq.store.connection import Connection
from rq.store.files import KnownFile, extras_of_file, save_file, steps_of_files
from rq.store.groups import graded_rows
from rq.store.summaries.evidence import graded_groups
from rq.store.writer import Writer

_ROWS_TO_FIT = 2000

_Weights = dict[str, float]


def apply_reward_weights(writer: Writer, summary: Summary, files: list[KnownFile], after: int) -> None:
    """Give new rows the weights that their run has, and fit others if the new rows contradict those."""
    summed = [file for file in files if load_cursor(file.cursor).get("summed")]
    cursors = [load_cursor(file.cursor) for file in summed]
    if weights := next((cursor["weights"] for cursor in cursors if "weights" in cursor), None):
        _rescore(writer, summary, summed, weights, after)
    columns = list(dict.fromkeys(name for cursor in cursors for name in cursor["summed"]))
    if len(columns) > 1 and (better := _better_weights(writer.db, summed, columns, after)):
        _rescore(writer, summary, summed, better, after)


def _better_weights(db: Connection, files: list[KnownFile], columns: list[str], after: int) -> _Weights | None:
    new_steps = steps_of_files(db, files, after)
    contradicted = [step for step in new_steps if any(group.is_contradicted for group in graded_groups(db, step))]
    if not contradicted:
        return None
    others = sorted(set(steps_of_files(db, files, 0)).difference(contradicted))
    rows = graded_rows(db, contradicted, _ROWS_TO_FIT) + graded_rows(db, others, _ROWS_TO_FIT)
    return singled_out_weights(rows, columns)


def _rescore(writer: Writer, summary: Summary, files: list[KnownFile], weights: _Weights, after: int) -> None:
    note = _note_on(weights)
    for file in files:
        cursor = load_cursor(file.cursor)
        own = {name: weights.get(name, 1.0) for name in cursor["summed"]}
        rows = extras_of_file(writer.db, file, after if cursor.get("weights") == weights else 0)
        if not (scores := {ref: _score(extra, own) for ref, extra in rows}):
            continue
        writer.rescore(scores)
        outdated = (note_on_sum(cursor["summed"]), _note_on(cursor.get("weights", {})))
        file.notes = jsontext.dumps([*(own for own in jsontext.loads(file.notes) if own not in outdated), note])
        file.cursor = jsontext.dumps(cursor | {"weights": weights})
        save_file(writer.db, file)
        for text in outdated:
            del summary.notes[text]
        summary.notes[note] += 1


def _score(extra: str, weights: _Weights) -> float | None:
    row = jsontext.loads(extra)
    parts = {name: as_bounded_number(row.get(name)) for name in weights}
    return as_bounded_number(total([weights[name] * part for name, part in parts.items() if part is not None]))


def _note_on(weights: _Weights) -> str:
    return f"score is {as_formula(weights)}, as the dump's advantages show. To choose another: --map 'score=A+0.5*B'"
