"""Draw blocks as text: on a terminal, into a pipe or into a file."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

import click
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from rq.core.commands import command_line
from rq.output import terminal_charts
from rq.output.blocks import Block, Charts, Command, Example, Lines, Medium, Paragraph, Rollouts, Table
from rq.output.tables import MATCH_STYLE, build_table, one_line
from rq.output.text import inert, with_pads_counted

_STYLES = {"plain": "", "heading": "bold", "note": "dim", "warning": "yellow"}
_FEWEST_BINS = 10
_LINES_AROUND_A_TABLE = 8
_LONGEST_WRAPPED = 500_000  # Beyond this the terminal's own wrapping has to do


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which here means that nothing was found


def make_console(file: IO[str] | None = None, stderr: bool = False) -> Console:
    """A console that reads nothing as markup."""
    return _Console(file=file, stderr=stderr, markup=False, emoji=False, highlight=False)


class Terminal:
    def __init__(self, file: IO[str], database: str, id_length: int) -> None:
        self._console, self._may_page = make_console(file), file.isatty()
        self._database, self._id_length = database, id_length
        self._previous: Block | None = None
        self._chart_lines = 0

    def medium(self, is_brief: bool) -> Medium:
        width = self._console.width
        return Medium(False, is_brief, width, terminal_charts.side_by_side(width) or 1)

    def draw(self, block: Block) -> None:
        match block:
            case Paragraph():
                self._paragraph(block)
            case Charts():
                self._chart_lines += terminal_charts.print_charts(self._console, block)
            case Table():
                self._table(block)
            case Command(arguments, indent):
                self._command(command_line(arguments, self._database), indent)
            case Example():
                self._example(block)
            case Rollouts(kind, records, detail):
                detail.width, detail.id_length = self._console.width, self._id_length
                detail.is_for_reading = self._console.is_terminal
                detail.folds = detail.is_for_reading and detail.turns is None
                self._page(detail.lines(kind, records))
            case Lines(lines):
                self._page(lines)
        self._previous = block

    def _paragraph(self, block: Paragraph) -> None:
        if block.style == "heading" and self._previous is not None:
            self._console.print()
        text = Text(inert(with_pads_counted(block.text)), _STYLES[block.style])
        self._console.print(Padding(text, (0, 0, 0, block.indent), expand=False) if block.indent else text)

    def _table(self, block: Table) -> None:
        notes = []
        if block.steps:
            room = self._console.height - self._chart_lines - _LINES_AROUND_A_TABLE - block.lines_below
            widths = block.steps.widths_for(max(_FEWEST_BINS, room))
            if used := sorted(set(widths.values()) - {1}):
                binned = block.steps.in_bins(widths)
                block = block._replace(kinds={**block.kinds, **binned.kinds}, rows=binned)
                notes.append(f"In bins of {' or '.join(map(str, used))} steps; --bin 1 shows every step.")
        title, kinds = block.title_and_columns()
        table, left_out = build_table(block, kinds, self._console.width, self._id_length)
        if unexpected := [name for name in left_out if not (block.style and name in block.style.spare)]:
            names = ", ".join(reversed(unexpected))
            notes.insert(0, f"No room for {names}. Widen the window, or use --fields or --json.")
        if title:
            self._console.print(Text(inert(title), "bold"))
        self._console.print(table)
        for note in notes:
            self._paragraph(Paragraph(note, "note"))

    def _command(self, line: str, indent: int) -> None:
        """A command is never wrapped, so that it can be copied."""
        self._console.print(Text(" " * (indent + 2) + inert(line), "cyan"), soft_wrap=True)

    def _example(self, block: Example) -> None:
        if block.excerpt:
            self._console.print(self._excerpt(*block.excerpt))
        line = command_line(["show", block.id[: self._id_length]], self._database)
        self._command(f"{line}   # {block.remark}" if block.remark else line, block.indent)

    def _excerpt(self, *parts: str) -> Text:
        """Fit an excerpt on one line, with about as much text before its marked part as after it."""
        before, marked, after = (one_line(with_pads_counted(part)) for part in parts)
        room = max(10, self._console.width - 3 - len(marked))
        kept = max(room // 2, room - len(after))
        before = before if len(before) <= kept else f"…{before[1 - kept :]}"
        line = Text.assemble("  ", (before, "dim"), (marked, MATCH_STYLE), (after, "dim"))
        line.truncate(self._console.width, overflow="ellipsis")
        return line

    def _page(self, texts: Iterable[Text]) -> None:
        """Print long text, through a pager if it overflows the screen."""
        console, pieces = self._console, self._rendered(texts)
        first_screen: list[str] = []
        lines = 0
        while self._may_page and lines < console.height and (piece := next(pieces, None)) is not None:
            first_screen.append(piece)
            lines += piece.count("\n") + len(piece) // _LONGEST_WRAPPED * console.height
        if lines >= console.height:
            os.environ["LESS"] = f"{os.environ.get('LESS', '-X')} -R"
            click.echo_via_pager(chain(first_screen, pieces), color=True)
        else:
            console.file.writelines(chain(first_screen, pieces))

    def _rendered(self, texts: Iterable[Text]) -> Iterator[str]:
        """In a pipe nothing is wrapped, so that grep sees whole lines."""
        for text in texts:
            if not self._console.is_terminal or len(text) > _LONGEST_WRAPPED:
                yield text.plain + "\n"
                continue
            with self._console.capture() as captured:
                self._console.print(text, overflow="fold")
            yield captured.get()
