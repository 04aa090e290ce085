"""Send a command's rows where the output options say, and give its exit code."""

import io
import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import IO, TYPE_CHECKING

import click

from rq.api import Keywords
from rq.cli.database import current_path, database_flag, runner
from rq.core.errors import DatabaseError, Error
from rq.core.paths import is_part_of
from rq.core.report import Kind, Kinds, Report, Row
from rq.core.values import comma_separated
from rq.output.machine import SUFFIXES, replacing, write_rows
from rq.output.text import say
from rq.query.filters.keywords import FilterKeywords
from rq.query.ordering import Order
from rq.store.entries import short_id_length

if TYPE_CHECKING:
    from rq.output.html.page import Page
    from rq.output.terminal import Screen

FOUND, NOTHING_FOUND = 0, 1
ROWS_ON_A_SCREEN = 20
Draw = Callable[["Screen"], None]
Write = Callable[["Page"], None]
_NOT_IN_A_TITLE = ("-o", "--output", "--db", "--jobs", "--ray", "--format", "--mask")
_WITH_A_PAGE = ("why", "compare", "steps", "trend", "show")


class Results:
    def __init__(
        self,
        in_a_pipe: str,
        format: str | None,
        json: bool,
        output: str | None,
        fields: Sequence[str] = (),
        sort: Sequence[str] = (),
        limit: int | None = None,
        sample: int | None = None,
        seed: int | None = None,
        count: bool = False,
        mask: str | None = None,
    ) -> None:
        self.path = None if output == "-" else output
        self.format = format or ("jsonl" if json else self._unstated_format(in_a_pipe))
        self.fields = list(dict.fromkeys(comma_separated(fields)))
        self.order = Order(",".join(sort) or None, limit, sample, seed).checked()
        self.count_only, self.mask = count, mask
        if self.format == "html" and click.get_current_context().info_name not in _WITH_A_PAGE:
            raise Error(f"html is for {', '.join(_WITH_A_PAGE[:-1])} and {_WITH_A_PAGE[-1]}")
        if self.format == "parquet" and not self.path and sys.stdout.isatty():
            raise Error("Parquet is binary: write it with -o FILE.parquet")
        if self.path and os.path.exists(self.path) and is_part_of(current_path(), self.path):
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
        from rq.output.terminal import Screen, make_console

        with self._file() as file:
            text = io.TextIOWrapper(file, encoding="utf-8", write_through=True)
            try:
                yield Screen(make_console(text), _id_length(), self.mask, database_flag())
            finally:
                text.detach()

    @contextmanager
    def page(self) -> Iterator["Page"]:
        from rq.output.html.page import Page

        page = Page(_title(), _id_length(), self.mask)
        yield page
        with self._file() as file:
            file.write(page.as_html().encode())

    def write(self, kinds: Kinds, rows: Iterable[Row], are_guessed: bool = False) -> bool:
        """In a machine format. Returns whether there was a row."""
        remaining = iter(rows)
        first = list(islice(remaining, 1))
        with self._file() as file:
            if self.format == "parquet":
                from rq.output.parquet import write_parquet

                write_parquet(kinds, chain(first, remaining), file, are_guessed)
            else:
                write_rows(self.format, list(kinds), chain(first, remaining), file)
        return bool(first)

    def write_count(self, count: int) -> int:
        count = min(count, self.order.limit or count, self.order.sample or count)
        if self.format == "parquet":
            self.write({"count": Kind.INTEGER}, [{"count": count}])
        else:
            with self._file() as file:
                file.write(b"%d\n" % count)
        return FOUND if count else NOTHING_FOUND

    def order_for(self, screenful: int | None) -> Order:
        """The order, with a limit that spares making rows which won't be printed."""
        if self.count_only:
            return self.order._replace(limit=1, sample=None)
        return self.order._replace(limit=screenful) if self.stops_at_a_screenful else self.order

    def keywords(self, filters: FilterKeywords, screenful: int | None = ROWS_ON_A_SCREEN) -> Keywords:
        """For the method that makes a report."""
        sort, limit, sample, seed = self.order_for(screenful)
        return {**filters, "sort": sort, "limit": limit, "sample": sample, "seed": seed}

    def chosen_kinds(self, kinds: Kinds) -> Kinds:
        from rq.analysis.row_order import check_keys

        check_keys(self.fields, list(kinds))
        return {name: kinds[name] for name in self.fields or kinds}

    def report(
        self, report: Report, draw: Draw | None = None, write: Write | None = None, are_guessed: bool = False
    ) -> int:
        """`draw` and `write` are the command's own look, for all its columns, on a screen and on a page."""
        kinds = self.chosen_kinds(report.kinds)
        if self.count_only:
            return self.write_count(report.total)
        if self.format == "html":
            with self.page() as page:
                if write and report and not self.fields:
                    write(page)
                elif report:
                    page.table(kinds, [{name: row[name] for name in kinds} for row in report])
                for note in report.notes:
                    page.note(note)
        elif not self.is_table:
            rows = ({name: row[name] for name in kinds} for row in report) if self.fields else report
            self.write(kinds, rows, are_guessed)
        elif report:
            with self.screen() as screen:
                if draw and not self.fields:
                    draw(screen)
                else:
                    screen.table(kinds, report)
                self.print_total(screen, len(report), report.total)
        for note in report.notes:
            self.hint(note)
        return FOUND if report else NOTHING_FOUND

    def print_total(self, screen: "Screen", shown: int, total: int) -> None:
        if shown < total:
            advice = "; -n 0 shows all" if self.stops_at_a_screenful else ""
            screen.line(f"{shown:,} of {total:,}{advice}", "dim")

    @staticmethod
    def hint(message: str) -> None:
        sys.stdout.flush()
        if sys.stderr.isatty():
            from rq.output.terminal import Screen, make_console

            Screen(make_console(stderr=True)).line(message, "dim")
        else:
            say(message)


def _id_length() -> int:
    with suppress(DatabaseError), runner().connected() as db:  # Some commands work without one
        return short_id_length(db)
    return 16


def _title() -> str:
    """The command as it was typed, less where it ran and what is to be masked."""
    words = iter(sys.argv[1:])
    kept = ["rq"]
    for word in words:
        if word in _NOT_IN_A_TITLE:
            next(words, None)
        elif word.partition("=")[0] not in _NOT_IN_A_TITLE:
            kept.append(word)
    return shlex.join(kept)
