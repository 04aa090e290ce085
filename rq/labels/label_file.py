"""Read a file of labels, and give the cells of CSV and TSV their values back."""

import os
import re
from contextlib import ExitStack
from typing import NamedTuple

from rq.core.errors import QueryError
from rq.core.jsontext import typed_value
from rq.core.report import Report, Row
from rq.core.spreadsheets import could_be_escaped, without_guard, without_tsv_escapes
from rq.core.wording import plural
from rq.formats.containers.delimited import CSV
from rq.formats.homemade.key_names import normalise_key
from rq.formats.reading import plain_values
from rq.formats.records import Rejected
from rq.formats.source import NotRolloutsError, Source
from rq.ingest.discovery import spooled
from rq.store.files import STDIN
from rq.store.labels import GROUND_TRUTH_LABELS

_GROUPED_DIGITS = re.compile(r"-?\d{1,3}(?:[,.\s]\d{3})+(?:[.,]\d+)?")


class LabelFile(NamedTuple):
    path: str
    rows: list[tuple[int, Row]]  # Each with its line
    delimiter: str | None  # Of CSV or TSV, whose cells are all text

    @property
    def is_backup(self) -> bool:
        """Whether it is a copy of the view `labels`."""
        columns = set(map(normalise_key, self.rows[0][1]))
        return columns >= {"id", "name", "value"} and not columns.isdisjoint({"producer", "value_type"})


def read_label_file(path: str) -> LabelFile:
    """Read all rows of a file. One bad row is an error, so that nothing is half labelled."""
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
    delimiter = source.cursor["delimiter"] if source.container is CSV else None
    file = LabelFile(path, [(line, row) for line, row, _ in values], delimiter)
    if file.is_backup:
        file = file._replace(rows=[(at, {normalise_key(key): row[key] for key in row}) for at, row in file.rows])
    if delimiter:
        _undo_escapes(file)
    return file


def _undo_escapes(file: LabelFile) -> None:
    """Undo what rq does to text that it writes for a spreadsheet."""
    is_tsv = file.delimiter == "\t"
    cells = [cell for _, row in file.rows for cell in row.values() if cell and "\\" in cell]
    if is_tsv and cells and not file.is_backup and all(map(could_be_escaped, cells)):
        example = re.findall(r"\\.\w*", cells[0])[0]
        raise QueryError(
            f"{file.path} has backslashes, as in {example}, that may or may not be escapes. Use CSV or JSON"
        )
    for _, row in file.rows:
        for column, cell in row.items():
            text = without_tsv_escapes(cell) if cell and is_tsv and file.is_backup else cell
            row[column] = text and without_guard(text, is_tsv)


def type_columns(file: LabelFile, columns: list[str], report: Report) -> None:
    """Give these columns of a CSV file a type.

    One in which most cells are text is all text, and so is a ground truth. In another, text gets a note.
    """
    for column in columns:
        cells = [(row.get(column) or "").strip() for _, row in file.rows]
        values = [
            typed_value(cell.replace(",", ".") if file.delimiter == ";" else cell) if cell else None for cell in cells
        ]
        texts = [at for at, value in enumerate(values) if isinstance(value, str)]
        if 2 * len(texts) > sum(map(bool, cells)) or column in GROUND_TRUTH_LABELS:
            if column not in GROUND_TRUTH_LABELS and all(_GROUPED_DIGITS.fullmatch(cells[at]) for at in texts):
                report.note(f"{column} is read as text, since it has {cells[texts[0]]}. Write a number as in -1250.5.")
            texts = [at for at, cell in enumerate(cells) if cell]
        elif texts:
            line, _ = file.rows[texts[0]]
            report.note(
                f"{column} is mostly numbers or truths, but text in {plural(len(texts), 'row')}, as at line {line}."
            )
        for at in texts:
            values[at] = cells[at]
        for (_, row), value in zip(file.rows, values, strict=True):
            row[column] = value
