"""Write rows as JSON, CSV, TSV or Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import IO

from rq.core import jsontext
from rq.core.data_sets import JSON_MARK
from rq.core.report import Row
from rq.core.spreadsheets import with_guard, with_tsv_escapes
from rq.output.text import inert

FORMATS = ("table", "jsonl", "json", "csv", "tsv", "markdown", "parquet", "html")
SUFFIXES = {f".{name}": name for name in FORMATS[1:]} | {".md": "markdown", ".ndjson": "jsonl", ".txt": "table"}
_MARKDOWN_ROWS_AT_ONCE = 32


def write_rows(
    name: str, columns: Sequence[str], rows: Iterable[Row], file: IO[bytes], is_data_set: bool = False
) -> None:
    if name == "jsonl":
        for line in _json_lines(rows, is_data_set):
            file.write(line + b"\n")
    elif name == "json":
        separator = b"["
        for line in _json_lines(rows, is_data_set):
            file.write(separator + b"\n" + line)
            separator = b","
        file.write(b"[]\n" if separator == b"[" else b"\n]\n")
    elif name == "markdown":
        _write_markdown(columns, rows, file)
    else:
        _write_delimited(name, columns, rows, file)


def _json_lines(rows: Iterable[Row], is_data_set: bool) -> Iterator[bytes]:
    lines = map(jsontext.dump_bytes, rows)
    if is_data_set:
        yield from (JSON_MARK + first.removeprefix(b"{") for first in islice(lines, 1))
    yield from lines


def _write_markdown(columns: Sequence[str], rows: Iterable[Row], file: IO[bytes]) -> None:
    """Write a table whose cells aren't padded, so that each batch of rows can be written by itself."""
    from tabulate import tabulate

    headers = list(map(_markdown_cell, columns))
    cells = ([_markdown_cell(row[column]) for column in columns] for row in rows)
    table = partial(tabulate, headers=headers, tablefmt="github", disable_numparse=True, stralign=None)
    file.write(table(list(islice(cells, _MARKDOWN_ROWS_AT_ONCE))).encode() + b"\n")
    while batch := list(islice(cells, _MARKDOWN_ROWS_AT_ONCE)):
        _header, _rule, body = table(batch).split("\n", 2)
        file.write(body.encode() + b"\n")


def _write_delimited(name: str, columns: Sequence[str], rows: Iterable[Row], file: IO[bytes]) -> None:
    import csv
    from types import SimpleNamespace

    lines = chain([columns], ([row[column] for column in columns] for row in rows))
    writer = csv.writer(SimpleNamespace(write=lambda line: file.write(line.encode()[:-2] + b"\n")))
    for values in lines:
        if name == "csv":
            writer.writerow([_spreadsheet_cell(value, is_tsv=False) for value in values])
        else:
            cells = (with_tsv_escapes(_spreadsheet_cell(value, is_tsv=True)) for value in values)
            file.write("\t".join(cells).encode() + b"\n")


def _spreadsheet_cell(value: object, is_tsv: bool) -> str:
    if not isinstance(value, str):
        return "" if value is None else inert(jsontext.dumps(value))
    return inert(with_guard(value, is_tsv), keep="\r")


def _markdown_cell(value: object) -> str:
    text = "" if value is None else inert(jsontext.as_text(value)).replace("\t", " ")
    # An underscore within a word is plain already
    return re.sub(r"[\\|`*\[\]<>&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text).replace("\n", "<br>")
