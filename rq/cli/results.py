"""Send a command's rows where the output options say, and give its exit code."""

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import IO, TYPE_CHECKING

from rq.analysis.arranging import arranged, check_keys
from rq.cli.options import Options, database_path, reader
from rq.core.errors import DatabaseError, Error
from rq.core.report import Report, Row
from rq.core.values import comma_separated
from rq.output.machine import SUFFIXES, replacing, write_rows
from rq.output.text import say
from rq.query.ordering import Order

if TYPE_CHECKING:
    from rq.output.screen import Screen

FOUND, NOTHING_FOUND = 0, 1
ROWS_ON_A_SCREEN = 20
Draw = Callable[["Screen", list[Row]], None]


class Results:
    def __init__(self, options: Options, in_a_pipe: str = "jsonl") -> None:
        self.path: str | None = None if options["output"] == "-" else options["output"]
        self.format: str = options["format"] or ("jsonl" if options["json"] else self._unstated_format(in_a_pipe))
        self.fields = list(dict.fromkeys(comma_separated(options.get("fields", ()))))
        self.order = Order(",".join(options.get("sort", ())) or None, *map(options.get, ("limit", "sample", "seed")))
        self.count_only: bool = options.get("count", False)
        self.mask: str | None = options.get("mask")
        if self.format == "parquet" and not self.path and sys.stdout.isatty():
            raise Error("Parquet is binary: write it with -o FILE.parquet")
        if self.path and os.path.exists(self.path) and os.path.realpath(self.path) == os.path.realpath(database_path()):
            raise Error(f"-o {self.path} would overwrite the database")

    def _unstated_format(self, in_a_pipe: str) -> str:
        if not self.path:
            return "table" if sys.stdout.isatty() else in_a_pipe
        suffix = os.path.splitext(self.path)[1].lower()
        if suffix not in SUFFIXES:
            raise Error(f"can't tell a format from {self.path}. Use --format, or one of {' '.join(SUFFIXES)}")
        return SUFFIXES[suffix]

    @property
    def is_table(self) -> bool:
        return self.format == "table" and not self.count_only

    @property
    def stops_at_a_screenful(self) -> bool:
        return self.is_table and self.order.limit is None and not self.order.sample and not self.path

    @contextmanager
    def _file(self) -> Iterator[IO[bytes]]:
        if self.path:
            with replacing(self.path) as file:
                yield file
        else:
            yield sys.stdout.buffer

    @contextmanager
    def screen(self) -> Iterator["Screen"]:
        from rq.output.screen import Screen, make_console
        from rq.query.lookup import short_id_length

        id_length = 16
        with suppress(DatabaseError), reader().connected() as db:  # Some commands work without one
            id_length = short_id_length(db)
        with self._file() as file:
            text = io.TextIOWrapper(file, encoding="utf-8", write_through=True)
            try:
                yield Screen(make_console(text), id_length, self.mask)
            finally:
                text.detach()

    def write(self, columns: Sequence[str], rows: Iterable[Row], are_records: bool = False) -> bool:
        """In a machine format. Returns whether there was a row."""
        remaining = iter(rows)
        first = list(islice(remaining, 1))
        with self._file() as file:
            if self.format == "parquet":
                from rq.output.parquet import RECORD_TYPES, write_parquet

                write_parquet(columns, chain(first, remaining), file, RECORD_TYPES if are_records else {})
            else:
                write_rows(self.format, columns, chain(first, remaining), file)
        return bool(first)

    def write_count(self, count: int) -> int:
        count = min(count, self.order.limit or count, self.order.sample or count)
        if self.format == "parquet":
            self.write(["count"], [{"count": count}])
        else:
            with self._file() as file:
                file.write(b"%d\n" % count)
        return FOUND if count else NOTHING_FOUND

    def report(self, report: Report, draw: Draw | None = None, is_long: bool = True) -> int:
        """`draw` is the command's own look, for all its columns. A long report stops at a screenful."""
        self.check_names(report.columns)
        rows: list[Row] = arranged(report, self.order)
        if self.fields:
            rows = [{name: row[name] for name in self.fields} for row in rows]
        if self.count_only:
            return self.write_count(len(report))
        if not self.is_table:
            self.write(self.fields or report.columns, rows)
        elif rows:
            shown = rows[:ROWS_ON_A_SCREEN] if is_long and self.stops_at_a_screenful else rows
            with self.screen() as screen:
                if draw and not self.fields:
                    draw(screen, shown)
                else:
                    screen.table(self.fields or report.columns, shown)
                self.print_total(screen, len(shown), len(report) + report.left_out)
        for note in report.notes:
            self.hint(note)
        return FOUND if rows else NOTHING_FOUND

    def check_names(self, columns: Sequence[str]) -> None:
        check_keys([*self.fields, *(name for name, _ in self.order.sort_keys())], columns)

    def print_total(self, screen: "Screen", shown: int, total: int) -> None:
        if shown < total:
            screen.line(f"{shown:,} of {total:,}" + "; -n 0 shows all" * self.stops_at_a_screenful, "dim")

    @staticmethod
    def hint(message: str) -> None:
        sys.stdout.flush()
        if sys.stderr.isatty():
            from rq.output.screen import Screen, make_console

            Screen(make_console(stderr=True)).line(message, "dim")
        else:
            say(message)
