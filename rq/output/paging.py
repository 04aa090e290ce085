"""Print long text: through a pager on a terminal, and unwrapped in a pipe so that grep sees whole lines."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain

import click
from rich.console import Console
from rich.text import Text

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
