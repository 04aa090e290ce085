"""Ask before something that can't be undone, and show how long work is getting on."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from rq.core.errors import Error
from rq.output.text import inert
from rq.query.runner import keep_quiet

DECLINED = 1
yes_option = click.option("-y", "--yes", is_flag=True, help="Don't ask.")


def confirm(question: str) -> None:
    """Returns only if the answer is yes."""
    try:
        is_wanted = click.confirm(inert(question), err=True)
    except click.Abort:
        raise Error("nothing was changed. To go ahead without being asked, add --yes") from None
    if not is_wanted:
        raise click.exceptions.Exit(DECLINED)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """It appears with the first news, so that a question can come before it."""
    if not sys.stderr.isatty():
        yield keep_quiet
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    from rq.output.terminal import make_console

    columns = TextColumn("{task.description}", markup=False), BarColumn(None), TimeElapsedColumn()
    bar = Progress(*columns, console=make_console(stderr=True), transient=True, expand=True, refresh_per_second=4)
    task = bar.add_task("", total=1)

    def show(what: str, done: float) -> None:
        bar.update(task, description=inert(what), completed=done)
        bar.start()

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
