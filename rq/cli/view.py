"""rq view."""

import os
import shlex
import sys

import click

from rq.cli.database import current_path, workers
from rq.cli.ingest import report_warnings, run_ingest
from rq.cli.options import FILTER_OPTIONS, MASK_HELP, command, filter_keywords
from rq.core.errors import DatabaseError, Error, NotFoundError, import_extra
from rq.output.text import displayable
from rq.query.filters.filter import Filter
from rq.query.filters.keywords import FilterKeywords, as_arguments, parse_filter
from rq.query.id_lookup import resolve
from rq.query.runner import QueryRunner

_FILTER_BAR = click.Command("filter", params=[click.Argument(["text"], required=False), *FILTER_OPTIONS])


@command(filters=True)
@click.argument("path", metavar="[PATH | ID]", required=False, type=click.Path(readable=False))
@click.option("--mask", metavar="REGEX", help=MASK_HELP)
def view(filters: FilterKeywords, path: str | None, mask: str | None) -> int:
    """Browse rollouts full-screen. With PATH, ingest it first; with ID, start there.

    Press ? for the keys, and q to quit.

    \b
    Examples:
      rq view ./exp1/rollout_data
      rq view 7c1e09ab
      rq view --step 100.. --score 0
    """
    import_extra("textual", "view")
    from rq.ingest.options import IngestOptions
    from rq.viewer.app import Viewer

    chosen = parse_filter(filters)
    displayable("", mask)  # Checks the regex
    if not sys.stdout.isatty():
        raise Error("rq view needs a terminal. In a pipe, use 'rq find' or 'rq show'")
    first_id = None
    if path and path != "-" and not os.path.exists(path):
        first_id, path = _known_id(path), None
    if path:
        report_warnings(run_ingest([path], IngestOptions(), index=False), [path])
    runner = QueryRunner(current_path(), workers=workers()._replace(ray=None))  # Ray writes over the screen
    viewer = Viewer(runner, chosen, parse_filter_bar, shlex.join(as_arguments(chosen)), mask, path, first_id)
    viewer.run()
    return viewer.return_code or 0


def _known_id(typed: str) -> str:
    try:
        with QueryRunner(current_path()).connected() as db:
            resolve(db, typed, Filter())
    except (NotFoundError, DatabaseError) as error:
        raise Error(f"there is no file or folder {typed}, and {error}") from error
    return typed


def parse_filter_bar(typed: str) -> Filter:
    """The viewer's filter bar takes the same words as the command line."""
    try:
        given = _FILTER_BAR.make_context("filter", shlex.split(typed), help_option_names=[]).params
    except (click.UsageError, ValueError) as error:
        raise Error(error.format_message() if isinstance(error, click.UsageError) else str(error)) from error
    return parse_filter(filter_keywords(given), given["text"])
