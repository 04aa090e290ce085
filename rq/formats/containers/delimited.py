"""Read CSV and TSV. A cell is text, whatever it looks like, and an empty one is None."""

import codecs
import csv
import re
from collections.abc import Iterator

from rq.core.jsontext import LimitError
from rq.core.spreadsheets import without_guard, without_tsv_escapes
from rq.formats.records import Rejected
from rq.formats.source import Container, Source, Value
from rq.store.record import RECORD_KEYS

_DELIMITERS = ",\t;|"
_SUFFIXES = (".csv", ".tsv")
_NAMED_DELIMITER = re.compile(r'"?sep=(.)"?\s*')  # Excel's
_HEADER = re.compile(rb'(?:"?[\w /.:@()-]{0,60}"?[,\t;])+"?[\w /.:@()-]{1,60}"?\r?\n')


def is_csv(source: Source, head: bytes) -> bool:
    """Whether a file is CSV by its suffix, or by its first line if the user named it.

    Much other text has commas too.
    """
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"version https://git-lfs")):
        return False
    looks_so = source.was_named and ".json" not in source.name and _HEADER.match(head.removeprefix(codecs.BOM_UTF8))
    return bool(source.name.lower().endswith(_SUFFIXES) or "delimiter" in source.cursor or looks_so)


class _LineReader:
    """Feeds lines to the CSV reader, and keeps those that it has taken since the last record."""

    def __init__(self, source: Source) -> None:
        self._source, self._raw = source, self._cut(source)
        self.taken: list[bytes] = []
        self._put_back: list[bytes] = []  # The next line is the last
        self.size = 0
        self.is_at_end = False

    def __iter__(self) -> "_LineReader":
        return self

    def __next__(self) -> str:
        line = self._put_back.pop() if self._put_back else next(self._raw, None)
        if line is None:
            self.is_at_end = True
            raise StopIteration
        self.taken.append(line)
        self.size += len(line)
        if self.size > self._source.max_record_size:
            raise LimitError(self._source.too_large().reason)
        return line.removeprefix(codecs.BOM_UTF8).decode(errors="replace")

    def keep_first_line(self) -> None:
        """Put back all the lines that were taken but the first."""
        self._put_back += reversed(self.taken[1:])
        self.taken, self.size, self.is_at_end = self.taken[:1], len(self.taken[0]), False

    def end_record(self) -> None:
        cursor = self._source.cursor
        cursor["offset"], cursor["line"] = cursor["offset"] + self.size, cursor["line"] + len(self.taken)
        cursor["last_row_is_open"] = not self.taken[-1].endswith((b"\n", b"\r"))
        self.taken, self.size = [], 0

    @staticmethod
    def _cut(source: Source) -> Iterator[bytes]:
        rest = b""
        for chunk in source.chunks(source.cursor["offset"]):
            *lines, rest = (rest + chunk).splitlines(keepends=True)  # The last may go on, if only by \n after \r
            yield from lines
            if len(rest) > source.max_record_size:
                raise LimitError(source.too_large().reason)
        if rest:
            yield rest


def _values(source: Source, _: bytes) -> Iterator[Value]:
    cursor = source.cursor
    cursor.setdefault("offset", 0)
    cursor.setdefault("line", 1)
    csv.field_size_limit(max(csv.field_size_limit(), source.max_record_size))
    lines = _LineReader(source)
    try:
        if not cursor.get("abandoned") and ("columns" in cursor or _read_header(source, lines)):
            yield from _rows(source, lines)
    except ValueError as error:
        cursor["abandoned"] = True
        yield Value(cursor["line"], Rejected.because_of(error).with_the_rest())


def _read_header(source: Source, lines: _LineReader) -> bool:
    cursor = source.cursor
    for text in lines:
        if not text.endswith(("\n", "\r")):
            source.unfinished = True
            return False
        lines.end_record()
        if named := _NAMED_DELIMITER.fullmatch(text):
            cursor["delimiter"] = named[1]
        elif not _is_above_the_header(text, source):
            delimiter = cursor.setdefault("delimiter", max(_DELIMITERS, key=re.sub(r'"[^"]*"', "", text).count))
            cursor["is_spaced"] = text.count(f"{delimiter} ") == text.count(delimiter)
            names = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            cursor["columns"] = _distinct([name.strip() for name in names])
            return True
    return False


def _is_above_the_header(text: str, source: Source) -> bool:
    """Whether a line is blank, a comment or a title. A header with one column counts only if --map names it."""
    cells = [cell for cell in re.split(f"[{_DELIMITERS}]", re.sub(r'"[^"]*"', "x", text)) if cell.strip()]
    return text.startswith("# ") or (len(cells) < 2 and text.strip('"\r\n') not in source.mapping.values())


def _distinct(names: list[str]) -> list[str]:
    columns: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        columns[name if name and name not in columns else f"{name or 'column'}_{number}"] = None
    return list(columns)


def _rows(source: Source, lines: _LineReader) -> Iterator[Value]:
    cursor = source.cursor
    columns, delimiter = cursor["columns"], cursor["delimiter"]
    is_export = set(RECORD_KEYS) <= set(columns)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=cursor["is_spaced"], strict=True)
    while True:
        fault = None
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            cells, fault = _unquoted(lines, delimiter), f"not valid CSV ({error})"
        if delimiter == "\t" and _are_whole_rows(lines.taken, len(columns)):
            lines.keep_first_line()
            cells, fault = _unquoted(lines, delimiter), None
        while len(cells) > len(columns) and not cells[-1]:
            cells.pop()
        is_cut = not lines.taken[-1].endswith((b"\n", b"\r")) and len(cells) < len(columns)
        if len(cells) != len(columns) and (is_cut or (fault and lines.is_at_end)):
            source.unfinished = True
            return
        line, count, raw = cursor["line"], len(lines.taken), b"".join(lines.taken)
        lines.end_record()
        if not (fault or any(cell.strip() for cell in cells)) or [cell.strip() for cell in cells] in (columns, ["```"]):
            continue  # A blank row, the header of another file that was appended, or the end of a pasted block
        if len(cells) == len(columns):
            cells = _as_rq_wrote_them(cells, delimiter == "\t") if is_export else cells
            replaced = sum(cell.count("\ufffd") for cell in cells) > raw.count("\ufffd".encode())
            yield Value(line, {name: cell or None for name, cell in zip(columns, cells, strict=True)}, replaced)
        else:
            reason = fault or f"{len(cells)} cells where the header has {len(columns)}"
            yield Value(line, Rejected(reason + (f", in the {count} lines from here" if count > 1 else "")))


def _are_whole_rows(lines: list[bytes], columns: int) -> bool:
    """Whether lines of TSV that a quotation mark has joined are each a row by themselves."""
    tabs = {line.count(b"\t") for line in lines if line.strip()}
    return len(lines) > 1 and len(tabs) == 1 and min(tabs) >= max(1, columns - 1)


def _as_rq_wrote_them(cells: list[str], is_tsv: bool) -> list[str]:
    return [without_guard(without_tsv_escapes(cell) if is_tsv else cell, is_tsv) for cell in cells]


def _unquoted(lines: _LineReader, delimiter: str) -> list[str]:
    """Split a line of TSV at its tabs.

    Much TSV is written without quoting, so a cell may begin with a quotation mark.
    """
    if delimiter != "\t" or len(lines.taken) > 1:
        return []
    return lines.taken[0].decode(errors="replace").rstrip("\r\n").split(delimiter)


CSV = Container("CSV", lambda _: False, _values, has_types=False)
