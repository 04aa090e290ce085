"""Where tables and charts are drawn: a terminal, a pipe or a file."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import IO

import click
from rich.console import Console
from rich.text import Text

from rq.core.report import Kinds, Row
from rq.output.tables import TableStyle, build_table
from rq.output.text import inert

_PLAIN = TableStyle()
_IN_THE_TITLE = ("run", "split")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which here means that nothing was found


def make_console(file: IO[str] | None = None, stderr: bool = False) -> Console:
    """Nothing that it prints is read as markup."""
    return _Console(file=file, stderr=stderr, markup=False, emoji=False, highlight=False)


@dataclass
class Screen:
    console: Console
    id_length: int = 16
    mask: str | None = None
    database_flag: str = ""  # For the commands that it suggests

    def table(self, kinds: Kinds, rows: Sequence[Row], look: TableStyle = _PLAIN) -> None:
        """Unless the look is plain, empty columns are left out, and a run that all rows share becomes the title."""
        shared = [name for name in _IN_THE_TITLE if name in kinds and len({str(row[name]) for row in rows}) == 1]
        silent = [name for name in kinds if name != look.stretchy and all(row[name] is None for row in rows)]
        if look is _PLAIN:
            shared, silent = [], []
        if title := " · ".join(rows[0][name] for name in shared if rows[0][name]):
            self.line(title, "bold")
        shown = {name: kind for name, kind in kinds.items() if name not in shared + silent}
        table, left_out = build_table(shown, rows, look, self.console.width, self.id_length, self.mask)
        self.console.print(table)
        if unexpected := [name for name in left_out if name not in look.spare]:
            self.line(
                f"No room for {', '.join(reversed(unexpected))}. Widen the window, or use --fields or --json.", "dim"
            )

    def line(self, text: str = "", style: str = "") -> None:
        self.console.print(Text(inert(text), style))

    def command(self, text: str) -> None:
        """Never wrapped, so that it can be copied."""
        self.console.print(Text(f"  {inert(text)}", "cyan"), soft_wrap=True)

    def suggest_show(self, rollout_id: str, remark: str = "", indent: int = 0) -> None:
        command = f"rq show {rollout_id[: self.id_length]}{self.database_flag}"
        self.command(" " * indent + (f"{command}   # {remark}" if remark else command))


_LONGEST_WRAPPED = 500_000  # Beyond this the terminal's own wrapping has to do


def page(console: Console, texts: Iterable[Text], use_pager: bool) -> None:
    pieces = _rendered(console, texts)
    first_screen: list[str] = []
    lines = 0
    while use_pager and lines < console.height and (piece := next(pieces, None)) is not None:
        first_screen.append(piece)
        lines += piece.count("\n") + len(piece) // _LONGEST_WRAPPED * console.height
    if lines >= console.height:
        os.environ["LESS"] = f"{os.environ.get('LESS', '-X')} -R"
        click.echo_via_pager(chain(first_screen, pieces), color=True)
    else:
        console.file.writelines(chain(first_screen, pieces))


def _rendered(console: Console, texts: Iterable[Text]) -> Iterator[str]:
    for text in texts:
        if not console.is_terminal or len(text) > _LONGEST_WRAPPED:
            yield text.plain + "\n"
            continue
        with console.capture() as captured:
            console.print(text, overflow="fold")
        yield captured.get()
