"""Make each column of a file a label, joined to the rollouts on their id or on other fields. Or restore a backup."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from rq.core import jsontext
from rq.core.errors import QueryError
from rq.core.report import Report, Row
from rq.core.values import comma_separated
from rq.core.wording import listing, plural
from rq.labels.joining import IdJoin, join_on_fields
from rq.labels.label_file import LabelFile, read_label_file, type_columns
from rq.labels.request import LabelJob, Labelled
from rq.labels.values import as_label, labels_of
from rq.store import labels
from rq.store.entries import check_refs_exist
from rq.store.episodes import rollouts_of
from rq.store.labels import Label
from rq.store.session import one_transaction

_NOT_FINITE = ("NaN", "nan", "Infinity", "-Infinity")
_TYPES: dict[str, tuple[type, ...]] = {"number": (int, float), "list": (list,), "object": (dict,)}
_CONTROL_CHARACTERS = {0x2400 + code: code for code in range(0x20)} | {0x2421: 0x7F}  # By the symbols that CSV has


class _ImportedLabel(NamedTuple):
    label: Label
    note: str | None
    producer: str
    question: str | None = None


def label_from_file(job: LabelJob, path: str, typed_on: str, note: str | None) -> Report:
    report, on = Labelled(), comma_separated(typed_on) or ["id"]
    file = _with_key_columns(read_label_file(path), on)
    rows, is_backup = [row for _, row in file.rows], file.is_backup and on == ["id"]
    if is_backup:
        given = [_restored(file, line, row, note) for line, row in file.rows]
    else:
        columns = list(dict.fromkeys(column for row in rows for column in row if column not in _keys_of(on)))
        if file.delimiter:
            type_columns(file, columns, report)
        given = [list(_labels_in(row, columns, note, os.path.basename(path))) for row in rows]
    if not any(given):
        raise QueryError(f"{path} has no values beside its {', '.join(on)}")
    if on == ["id"]:
        join = IdJoin(job)
        matches = [join.refs_of(row, is_backup) for row in rows]
    else:
        matches = join_on_fields(job, on, rows)
    counts = _store(job, file, given, matches, is_backup)
    unmatched = [row for row, refs in zip(rows, matches, strict=True) if not refs]
    for name in dict.fromkeys(own.label.name for of_row in given for own in of_row):
        report.add(name, labelled=counts[name], unmatched=len(unmatched))
    if unmatched:
        report.note(_about_unmatched(job, path, on, unmatched, is_backup))
    return report


def _with_key_columns(file: LabelFile, on: list[str]) -> LabelFile:
    """Spell the columns to join on as they were typed, whatever their case in the file."""
    typed = {name.lower(): name for name in on}
    rows = [(line, {typed.get(key.lower(), key): cell for key, cell in row.items()}) for line, row in file.rows]
    for name in on:
        if not any(name in row for _, row in rows):
            raise QueryError(
                f"{file.path} has no column {name}, but {listing(rows[0][1])}. Name the one to join on with --on"
            )
    return file._replace(rows=rows)


def _keys_of(on: list[str]) -> list[str]:
    """The columns that say which rollout a row is about, and so are no labels."""
    return ["id", "run", "split"] if on == ["id"] else on


def _labels_in(row: Row, columns: list[str], note: str | None, producer: str) -> Iterator[_ImportedLabel]:
    for column in columns:
        if (value := row.get(column)) not in _NOT_FINITE:
            yield from (_ImportedLabel(own, note, producer) for own in labels_of(column.removeprefix("labels."), value))


def _restored(file: LabelFile, line: int, row: Row, note: str | None) -> list[_ImportedLabel]:
    """Read a row of a backup. The view gives a list as text and a truth as a number, so it has their type too."""
    if file.delimiter:
        row = {column: cell and cell.translate(_CONTROL_CHARACTERS) for column, cell in row.items()}
    name, value, kind = str(row.get("name")), row.get("value"), row.get("value_type")
    if kind is None:
        found = list(labels_of(name, jsontext.typed_value(value) if value and file.delimiter else value))
    else:
        try:
            found = [as_label(name, _of_type(value, kind, has_decimal_commas=file.delimiter == ";"))]
        except ValueError:
            raise QueryError(f"{file.path}:{line}: the value of {name} is no {kind}, as its value_type says") from None
    note = note or (None if row.get("note") is None else str(row["note"]))
    producer, question = str(row.get("producer") or os.path.basename(file.path)), row.get("question")
    return [_ImportedLabel(own, note, producer, str(question) if question else None) for own in found]


def _of_type(value: Any, kind: str, has_decimal_commas: bool) -> Any:
    if kind == "text":
        return "" if value is None else jsontext.as_text(value)
    if isinstance(value, str):
        value = jsontext.loads(value.replace(",", ".") if kind == "number" and has_decimal_commas else value)
    if kind == "boolean" and value in (0, 1):
        return bool(value)
    if not isinstance(value, _TYPES.get(kind, ())):
        raise ValueError(kind)
    return value


def _store(
    job: LabelJob, file: LabelFile, given: list[list[_ImportedLabel]], matches: list[list[int]], is_backup: bool
) -> Counter[str]:
    """Store each row's labels on its rollouts, and count the rollouts by label. Two values for one are an error."""
    refs = list({ref for own in matches for ref in own})
    if not refs:
        return Counter()
    chosen: dict[tuple[int, str], tuple[int, _ImportedLabel]] = {}
    with one_transaction(job.runner.path, job.runner.observer.notify) as db:
        check_refs_exist(db, refs)
        # In a backup from an earlier release, each row of an episode may have a value of its own
        owners = dict(zip(refs, refs if is_backup else rollouts_of(db, refs), strict=True))
        for (line, _), of_row, own_refs in zip(file.rows, given, matches, strict=True):
            for ref, imported in product(own_refs, of_row):
                name = imported.label.name
                if chosen.setdefault((owners[ref], name), (ref, imported))[1].label != imported.label:
                    raise QueryError(f"{file.path}:{line}: an earlier row has given the same rollout another {name}")
        labels.add(db, [(ref, *imported) for ref, imported in chosen.values()])
    return Counter(name for _, name in chosen)


def _about_unmatched(job: LabelJob, path: str, on: list[str], rows: list[Row], is_backup: bool) -> str:
    keys = (
        " ".join(jsontext.as_text("(empty)" if row.get(name) is None else row[name]) for name in on) for row in rows
    )
    advice = " If their run has another name here, or has a file that another run has too, name it with --run."
    examples = listing([job.mask.text(key)[:40] for key in dict.fromkeys(keys)], 3)
    return f"{plural(len(rows), 'row')} of {path} matched nothing, by {', '.join(on)}: {examples}.{advice * is_backup}"
