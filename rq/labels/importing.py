"""Make each column of a file a label, joined to the rollouts on their id or on another field."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from rq.core import jsontext
from rq.core.errors import QueryError
from rq.core.jsontext import typed_value
from rq.core.report import Kind, Report, Row
from rq.core.values import id_key
from rq.core.wording import listing, plural
from rq.formats.containers.delimited import CSV
from rq.formats.reading import plain_values
from rq.formats.records import Rejected
from rq.formats.source import NotRolloutsError, Source
from rq.ingest.discovery import spooled
from rq.labels.request import LabelJob, Labelled
from rq.labels.values import labels_of
from rq.query.listing import load_records
from rq.store import labels
from rq.store.entries import check_refs_exist
from rq.store.files import STDIN
from rq.store.labels import Label
from rq.store.session import one_transaction

_LABELS_VIEW_COLUMNS = {"id", "name", "value", "note", "producer"}
_GUARDED_CELL = re.compile(r"'(?=\s*[=+\-@\t\r])")  # As rq writes text that a spreadsheet would run
_NOT_FINITE = ("NaN", "nan", "Infinity", "-Infinity")
_SHORTEST_ID = 6


class _ImportedLabel(NamedTuple):
    label: Label
    note: str | None
    producer: str


def label_from_file(job: LabelJob, path: str, on: str, note: str | None) -> Report:
    by_key: dict[str, dict[str, _ImportedLabel]] = {}
    rows_with: Counter[str] = Counter()
    report = Labelled()
    for line, row in _rows(path, on, report):
        key = _key(row[on], on)
        rows_with[key] += 1
        for given in _labels_in(row, on, note, os.path.basename(path)):
            if key and by_key.setdefault(key, {}).setdefault(given.label.name, given).label != given.label:
                raise QueryError(f"{path}:{line}: {on} {row[on]} has come before, with another {given.label.name}")
    if not by_key:
        raise QueryError(f"{path} has no values beside its {on}")
    refs_by_key = _matches(job, on, set(rows_with))
    added = [
        (ref, *given) for key, refs in refs_by_key.items() for ref in refs for given in by_key.get(key, {}).values()
    ]
    if added:
        with one_transaction(job.runner.path, job.runner.observer.notify) as db:
            check_refs_exist(db, list({ref for ref, *_ in added}))
            labels.add(db, added)
    unmatched = {key: count for key, count in rows_with.items() if key not in refs_by_key}
    counts = Counter(label.name for _, label, _, _ in added)
    for name in dict.fromkeys(name for given in by_key.values() for name in given):
        report.add(name, labelled=counts[name], unmatched=sum(unmatched.values()))
    if unmatched:
        examples = listing([key[:40] or "(empty)" for key in unmatched], 3)
        report.note(f"{plural(sum(unmatched.values()), 'row')} of {path} matched nothing, by {on}: {examples}.")
    return report


def _labels_in(row: Row, on: str, note: str | None, producer: str) -> Iterator[_ImportedLabel]:
    if row.keys() == _LABELS_VIEW_COLUMNS and on == "id":  # A copy of the view `labels`
        note, producer = note or (row["note"] and str(row["note"])), str(row["producer"] or producer)
        row = {str(row["name"]): row["value"]}
    for column, value in row.items():
        if column != on and value not in _NOT_FINITE:
            yield from (_ImportedLabel(own, note, producer) for own in labels_of(column.removeprefix("labels."), value))


def _key(value: Any, on: str) -> str:
    """The same for 7, 7.0 and "7", since a CSV file can't tell them apart. Empty where there is none."""
    if on in ("id", "group_id", "prompt_id", "request_id"):
        return "" if value is None else id_key(jsontext.as_text(value))
    value = typed_value(value) if isinstance(value, str) else value
    return (
        ""
        if value is None
        else jsontext.as_text(int(value) if isinstance(value, float) and value.is_integer() else value)
    )


def _matches(job: LabelJob, on: str, keys: set[str]) -> dict[str, list[int]]:
    """An id may be cut short, as tables print it, if it is still that of only one."""
    found: dict[str, list[int]] = {}
    full_keys: dict[str, set[str]] = {}
    with job.runner.listing(job.chosen._replace(with_earlier_attempts=True), job.order, [on]) as listed:
        field, refs = listed.filtered.fields.field(on), list(listed.refs)
        lengths = {len(key) for key in keys if len(key) >= _SHORTEST_ID} if field.kind is Kind.ID else {None}
        for ref, row in zip(refs, load_records(listed.filtered.db, refs, [field]), strict=True):
            full_key = _key(row[on], on)
            for key in {full_key[:length] for length in lengths} & keys if full_key else ():
                found.setdefault(key, []).append(ref)
                full_keys.setdefault(key, set()).add(full_key)
    return {key: own for key, own in found.items() if len(full_keys[key]) == 1}


def _rows(path: str, on: str, report: Report) -> list[tuple[int, Row]]:
    """Read all rows of a file, with their lines. One bad row is an error, so that nothing is half labelled."""
    try:
        with ExitStack() as cleanup:
            source = Source(path if path != STDIN and os.path.isfile(path) else spooled(path, cleanup), was_named=True)
            values = list(plain_values(source))
    except NotRolloutsError as error:
        raise QueryError(f"can't read {path}: {error.reason}") from error
    except OSError as error:
        raise QueryError(f"can't read {path}: {error.strerror or error}") from error
    for line, row, replaced in values:
        if replaced or not isinstance(row, dict):
            fault = row.reason if isinstance(row, Rejected) else "not valid UTF-8" if replaced else "not a JSON object"
            raise QueryError(f"{path}:{line}: {fault}")
    if source.unfinished or not values:
        raise QueryError(f"{path} {'is cut short' if source.unfinished else 'has no rows'}")
    rows = [
        (line, {on if key.lower() == on.lower() else key: cell for key, cell in row.items()}) for line, row, _ in values
    ]
    if not any(on in row for _, row in rows):
        raise QueryError(f"{path} has no column {on}, but {listing(rows[0][1])}. Name the one to join on with --on")
    if source.container is CSV:
        _type_columns(rows, on, source.cursor["delimiter"] == ";", report)
    return [(line, {on: None} | row) for line, row in rows]


def _type_columns(rows: list[tuple[int, Row]], on: str, has_decimal_commas: bool, report: Report) -> None:
    """Give each column of a CSV file a type.

    One in which most cells are text is all text; in another, text gets a note.
    """
    for column in [column for column in rows[0][1] if column != on]:
        cells = [(row.get(column) or "").strip() for _, row in rows]
        values = [
            typed_value(cell.replace(",", ".") if has_decimal_commas else cell) if cell else None for cell in cells
        ]
        texts = [at for at, value in enumerate(values) if isinstance(value, str)]
        if column == "value" and rows[0][1].keys() == _LABELS_VIEW_COLUMNS:
            pass  # It holds every kind
        elif 2 * len(texts) > sum(map(bool, cells)):
            texts = [at for at, cell in enumerate(cells) if cell]
        elif texts:
            line, _ = rows[texts[0]]
            report.note(
                f"{column} is mostly numbers or truths, but text in {plural(len(texts), 'row')}, as at line {line}."
            )
        for at in texts:
            values[at] = cells[at][1:] if _GUARDED_CELL.match(cells[at]) else cells[at]
        for (_, row), value in zip(rows, values, strict=True):
            row[column] = value
