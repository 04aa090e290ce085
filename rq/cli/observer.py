"""Notices, questions and progress bars, all on stderr."""

import sys
from typing import TYPE_CHECKING

import click

from rq.core.errors import Error
from rq.core.observer import Observer
from rq.output.text import inert, say

if TYPE_CHECKING:
    from rich.progress import Progress, ProgressColumn

_DECLINED = 1
_BYTES_WORTH_A_BAR = 4 << 20


class TerminalObserver(Observer):
    def __init__(self, always_yes: bool = False) -> None:
        self._always_yes = always_yes
        self._bar: Progress | None = None

    def notify(self, message: str) -> None:
        say(message)

    def confirm(self, question: str) -> None:
        if self._always_yes:
            say(f"{question} Yes.")
            return
        try:
            is_wanted = click.confirm(inert(question), err=True)
        except click.Abort:
            raise Error("nothing was changed. To go ahead without being asked, add --yes") from None
        if not is_wanted:
            raise click.exceptions.Exit(_DECLINED)

    def progress(self, what: str, share_done: float) -> None:
        if sys.stderr.isatty():
            from rich.progress import TimeElapsedColumn

            bar = self._bar or self._open_bar(what, 1, TimeElapsedColumn())
            bar.update(bar.task_ids[0], description=inert(what), completed=share_done)

    def start(self, phase: str, total: int) -> None:
        self.finish()
        if total >= _BYTES_WORTH_A_BAR and sys.stderr.isatty():
            from rich.progress import DownloadColumn, TimeRemainingColumn, TransferSpeedColumn

            self._open_bar(phase, total, DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn())

    def advance(self, amount: int) -> None:
        if self._bar:
            self._bar.advance(self._bar.task_ids[0], amount)

    def finish(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _open_bar(self, what: str, total: int, *figures: "ProgressColumn") -> "Progress":
        from rich.progress import BarColumn, Progress, TextColumn

        from rq.output.terminal import make_console

        columns = TextColumn("{task.description}", markup=False), BarColumn(None), *figures
        console = make_console(stderr=True)
        self._bar = Progress(*columns, console=console, transient=True, expand=True, refresh_per_second=4)
        self._bar.add_task(inert(what), total=total)
        self._bar.start()
        return self._bar
