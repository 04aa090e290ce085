"""JSON, CSV, TSV and Markdown, and writing any format to a file."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from typing import IO

from rq.core import jsontext
from rq.core.errors import Error
from rq.core.report import Row
from rq.output.text import inert

FORMATS = ("table", "jsonl", "json", "csv", "tsv", "markdown", "parquet", "html")
SUFFIXES = {f".{name}": name for name in FORMATS[1:]} | {".md": "markdown", ".ndjson": "jsonl", ".txt": "table"}
_MARKDOWN_ROWS_AT_ONCE = 32


@contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """Open a draft beside a file, which takes the file's place only if writing succeeds."""
    target = os.path.realpath(path)
    is_device = os.path.exists(path) and not os.path.isfile(path)
    draft = path if is_device else f"{target}.{os.getpid()}.tmp"
    try:
        with open(draft, "wb") as file:
            yield file
        if not is_device:
            os.replace(draft, target)
    except OSError as error:
        raise Error(f"can't write {path}: {error.strerror or error}") from error
    finally:
        if not is_device:
            with suppress(OSError):
                os.unlink(draft)


def write_rows(name: str, columns: Sequence[str], rows: Iterable[Row], file: IO[bytes]) -> None:
    if name == "jsonl":
        for row in rows:
            file.write(jsontext.dump_bytes(row) + b"\n")
    elif name == "json":
        separator = b"["
        for row in rows:
            file.write(separator + b"\n" + jsontext.dump_bytes(row))
            separator = b","
        file.write(b"[]\n" if separator == b"[" else b"\n]\n")
    elif name == "markdown":
        _write_markdown(columns, rows, file)
    else:
        _write_delimited(name, columns, rows, file)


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
            writer.writerow([_spreadsheet_cell(value, "=+-@") for value in values])
        else:  # One row per line, escaped as by jq's @tsv. A spreadsheet would strip a leading quote
            cells = (_spreadsheet_cell(value, '=+-@"').translate(_TSV_ESCAPES) for value in values)
            file.write("\t".join(cells).encode() + b"\n")


_TSV_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})


def _spreadsheet_cell(value: object, starts_formula: str) -> str:
    if not isinstance(value, str):
        return "" if value is None else inert(jsontext.dumps(value))
    is_formula = value.startswith(("\t", "\r")) or value.lstrip().startswith(tuple(starts_formula))
    return inert(f"'{value}" if is_formula else value, keep="\r")


def _markdown_cell(value: object) -> str:
    text = "" if value is None else inert(jsontext.as_text(value)).replace("\t", " ")
    # An underscore within a word is plain already
    return re.sub(r"[\\|`*\[\]<>&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text).replace("\n", "<br>")
