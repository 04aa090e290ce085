"""rq view."""

import shlex
import sys
from typing import Any

import click

from rq.cli.ingest import report_warnings, run_ingest
from rq.cli.options import SectionedCommand, database_option, database_path, display_options, filter_of, filter_options
from rq.core.errors import Error, import_extra
from rq.output.text import for_display
from rq.query.filters.filter import Filter
from rq.query.runner import Reader


@click.command(cls=SectionedCommand)
@click.argument("path", required=False, type=click.Path(readable=False))
@database_option
@display_options
@filter_options
def view(path: str | None, mask: str | None, **options: Any) -> int:
    """Browse rollouts full-screen. With PATH, ingest it first.

    Press ? for the keys, and q to quit.

    \b
    Examples:
      rq view ./exp1/rollout_data
      rq view --step 100.. --score 0
    """
    import_extra("textual", "view")
    from rq.ingest.options import Options
    from rq.viewer.app import Viewer

    chosen = filter_of(options)
    for_display("", mask)  # Checks the regex
    if not sys.stdout.isatty():
        raise Error("rq view needs a terminal. In a pipe, use 'rq find' or 'rq show'")
    if path:
        report_warnings(run_ingest([path], Options(), index=False), [path])
    viewer = Viewer(Reader(database_path()), chosen, parse_filter_bar, _as_typed(options), mask, start_at=path)
    viewer.run()
    return viewer.return_code or 0


@click.command()
@click.argument("text", required=False)
@filter_options
def _filter_bar(**_: Any) -> None: ...


def _as_typed(options: dict[str, Any]) -> str:
    words: list[str] = []
    for parameter in _filter_bar.params:
        flag, value = parameter.opts[-1], options.get(parameter.name or "")
        for each in value if isinstance(value, tuple) else [value] if value else []:
            words += [flag] if each is True else [flag, each]
    return shlex.join(words)


def parse_filter_bar(typed: str) -> Filter:
    """The viewer's filter bar takes the same words as the command line."""
    try:
        options = _filter_bar.make_context("filter", shlex.split(typed), help_option_names=[]).params
    except (click.UsageError, ValueError) as error:
        raise Error(error.format_message() if isinstance(error, click.UsageError) else str(error)) from error
    return filter_of(options, options["text"])
