"""Send a command's rows where the output options say, and give its exit code."""

import io
import os
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from typing import IO, TYPE_CHECKING

from rq.api import FilterKeywords, Keywords, Order
from rq.cli.database import database, mask
from rq.core.errors import DatabaseError, Error
from rq.core.paths import is_part_of, is_sqlite
from rq.core.report import Kind, Kinds, Report, Row, check_keys
from rq.core.values import comma_separated
from rq.output.machine import SUFFIXES, write_rows
from rq.output.text import inert, say

if TYPE_CHECKING:
    from rq.output.blocks import Block, Blocks, Medium

FOUND, NOTHING_FOUND = 0, 1
ROWS_ON_A_SCREEN = 20
_NOT_IN_A_TITLE = ("-o", "--output", "--db", "--jobs", "--ray", "--format", "--mask")


class Results:
    """The output options of one command."""

    def __init__(
        self,
        in_a_pipe: str,
        has_page: bool,
        format: str | None,
        json: bool,
        output: str | None,
        fields: Sequence[str] = (),
        sort: Sequence[str] = (),
        limit: int | None = None,
        sample: int | None = None,
        seed: int | None = None,
        count: bool = False,
    ) -> None:
        self.path = None if output == "-" else output
        self.format = format or ("jsonl" if json else self._unstated_format(in_a_pipe))
        self.fields = list(dict.fromkeys(comma_separated(fields)))
        self.order = Order(",".join(sort) or None, limit, sample, seed).checked()
        self.count_only = count
        if self.format == "html" and not has_page:
            raise Error("html is for why, uplift, compare, steps, metrics, trend, find, search and show")
        if self.format == "parquet" and not self.path and sys.stdout.isatty():
            raise Error("Parquet is binary: write it with -o FILE.parquet")
        self._check_path()

    def protect(self, *inputs: str | None) -> None:
        """Refuse a path to write to that is one of the command's own inputs."""
        for name in filter(None, inputs):
            if self._replaces_a_file and os.path.exists(name) and os.path.samefile(name, str(self.path)):
                raise Error(f"-o {self.path} would overwrite a file that this command reads")

    @property
    def _replaces_a_file(self) -> bool:
        return self.path is not None and os.path.isfile(self.path)

    def _check_path(self) -> None:
        if self.path and is_part_of(database().path, self.path):
            raise Error(f"-o {self.path} would overwrite the database")
        if self._replaces_a_file and database().has_ingested(str(self.path)):
            raise Error(f"-o {self.path} would overwrite a dump that has been ingested. Choose another name")
        if self._replaces_a_file and is_sqlite(str(self.path)):
            raise Error(f"-o {self.path} would overwrite a database. Choose another name")

    def leaves_the_file(self) -> bool:
        """Call this when there is nothing to write. If that would empty a file, it says so and returns True."""
        if self._replaces_a_file:
            hint(f"There is nothing to write, so {self.path} is left as it was.")
        return self._replaces_a_file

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
    def is_page(self) -> bool:
        return self.format == "html" and not self.count_only

    @property
    def stops_at_a_screenful(self) -> bool:
        return self.is_table and self.order.limit is None and not self.order.sample and not self.path

    @contextmanager
    def file(self) -> Iterator[IO[bytes]]:
        if self.path:
            from rq.output.files import replacing

            self._check_path()  # The command may have ingested it by now
            with replacing(self.path) as file:
                yield file
        else:
            yield sys.stdout.buffer

    def draw(self, blocks: "Blocks") -> None:
        """Draw blocks on a page or as text, each as soon as it is made."""
        from rq.output.masking import masked_block

        if self.is_page:
            from rq.output.html.page import Page

            page = Page(_title(), database(), _id_length())
            for block in blocks(page.medium()):
                page.draw(masked_block(mask(), block))
            with self.file() as file:
                file.write(page.as_html().encode())
            return
        from rq.output.terminal import Terminal

        with self.file() as file:
            text = io.TextIOWrapper(file, encoding="utf-8", write_through=True)
            try:
                terminal = Terminal(text, database().path, _id_length())
                for block in blocks(terminal.medium(self.stops_at_a_screenful)):
                    terminal.draw(masked_block(mask(), block))
            finally:
                text.detach()

    def write(self, kinds: Kinds, rows: Iterable[Row], kinds_are_guessed: bool = False) -> bool:
        """Mask rows, write them in a format for programs, and return whether there were any."""
        if mask():
            from rq.output.masking import masked_row

            rows = map(partial(masked_row, mask(), kinds), rows)
        return self.write_records(kinds, rows, kinds_are_guessed)

    def write_records(
        self, kinds: Kinds, rows: Iterable[Row], kinds_are_guessed: bool = False, is_data_set: bool = False
    ) -> bool:
        """Like `write`, for rows that were masked as they were read."""
        remaining = iter(rows)
        first = list(islice(remaining, 1))
        if not first and self.leaves_the_file():
            return False
        with self.file() as file:
            if self.format == "parquet":
                from rq.output.parquet import write_parquet

                write_parquet(kinds, chain(first, remaining), file, kinds_are_guessed, is_data_set)
            else:
                write_rows(self.format, list(kinds), chain(first, remaining), file, is_data_set)
        return bool(first)

    def write_count(self, count: int) -> int:
        count = min(count, self.order.limit or count, self.order.sample or count)
        if self.format == "parquet":
            self.write({"count": Kind.INTEGER}, [{"count": count}])
        else:
            with self.file() as file:
                file.write(b"%d\n" % count)
        return FOUND if count else NOTHING_FOUND

    def order_for(self, screenful: int | None) -> Order:
        """The order, with a limit that spares making rows which won't be printed."""
        if self.count_only:
            return self.order._replace(limit=1, sample=None)
        return self.order._replace(limit=screenful) if self.stops_at_a_screenful else self.order

    def keywords(self, filters: FilterKeywords, screenful: int | None = ROWS_ON_A_SCREEN) -> Keywords:
        """The filters and the order, as keywords for the `Database` method that makes a report."""
        sort, limit, sample, seed = self.order_for(screenful)
        return {**filters, "sort": sort, "limit": limit, "sample": sample, "seed": seed}

    def chosen_kinds(self, kinds: Kinds) -> Kinds:
        check_keys(self.fields, list(kinds))
        return {name: kinds[name] for name in self.fields or kinds}

    def report(
        self, report: Report, blocks: "Blocks | None" = None, kinds_are_guessed: bool = False, has_more: bool = False
    ) -> int:
        """Print a report and its notes, and return the exit code.

        `blocks` is the command's own look for it. If it `has_more` than the rows, a page gets it even without any.
        """
        kinds, unsaid = self.chosen_kinds(report.kinds), list(report.notes)
        if self.count_only:
            return self.write_count(report.total)

        def all_blocks(medium: "Medium") -> Iterator["Block"]:
            from rq.output.blocks import Paragraph, Table

            if report or has_more:
                for block in blocks(medium) if blocks and not self.fields else [Table(kinds, report)]:
                    if isinstance(block, Paragraph) and block.text in unsaid:
                        unsaid.remove(block.text)
                    yield block
                yield from self.total(len(report), report.total)
            if medium.is_page:
                yield from (Paragraph(note, "note") for note in unsaid)

        if not report and self.leaves_the_file():
            pass
        elif self.is_page or (self.is_table and report):
            self.draw(all_blocks)
        elif not self.is_table:
            rows = ({name: row[name] for name in kinds} for row in report) if self.fields else report
            self.write(kinds, rows, kinds_are_guessed)
        for note in unsaid:
            hint(note)
        return FOUND if report else NOTHING_FOUND

    def total(self, shown: int, total: int) -> Iterator["Block"]:
        """A line that says how many rows there are, if not all of them were shown."""
        from rq.output.blocks import Paragraph

        if shown < total:
            yield Paragraph(f"{shown:,} of {total:,}{'; -n 0 shows all' if self.stops_at_a_screenful else ''}", "note")


def hint(message: str) -> None:
    """Print a remark on stderr, after the answer."""
    sys.stdout.flush()
    message = mask().text(message)
    if sys.stderr.isatty():
        from rq.output.terminal import make_console

        make_console(stderr=True).print(inert(message), style="dim")
    else:
        say(message)


def _id_length() -> int:
    with suppress(DatabaseError):  # Some commands work without a database
        return database().id_length()
    return 16


def _title() -> str:
    """The title of a page: the command as it was typed, without its paths, its workers and its mask."""
    words = iter(sys.argv[1:])
    kept = ["rq"]
    for word in words:
        if word in _NOT_IN_A_TITLE:
            next(words, None)
        elif word.partition("=")[0] not in _NOT_IN_A_TITLE:
            kept.append(mask().text(word))
    return shlex.join(kept)
