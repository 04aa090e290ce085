"""The command `rq view`."""

import os
import shlex
import sys

import click

from rq.api import Filter, FilterKeywords, Order, as_arguments, parse_filter
from rq.cli.database import database, silent_database
from rq.cli.ingest import report_warnings
from rq.cli.options import (
    FILTER_OPTIONS,
    MASK_OPTION,
    command,
    filter_keywords,
)
from rq.core.errors import DatabaseError, Error, NotFoundError, import_extra

_FILTER_BAR = click.Command("filter", params=[click.Argument(["text"], required=False), *FILTER_OPTIONS])


@command(filters=True)
@click.argument("path", metavar="[PATH | ID]", required=False, type=click.Path(readable=False))
@click.option("--sample", type=int, metavar="N", help="Only N random rollouts of those that pass the filters.")
@click.option("--seed", type=int, metavar="N", help="For --sample: the same seed gives the same rollouts.")
@click.option("--blind", is_flag=True, help="Start with scores and labels hidden. The key b shows them.")
def view(filters: FilterKeywords, path: str | None, sample: int | None, seed: int | None, blind: bool) -> int:
    """Browse rollouts full-screen. With PATH, ingest it first; with ID, start there.

    Press ? for the keys, and q to quit.

    \b
    Examples:
      rq view ./exp1/rollout_data
      rq view 7c1e09ab
      rq view --step 100.. --score 0
      rq view --sample 50 --seed 1 --blind
    """
    import_extra("textual", "view")
    from rq.viewer.app import Viewer

    chosen, order = parse_filter(filters), Order(sample=sample, seed=seed).checked()
    if not sys.stdout.isatty():
        raise Error("rq view needs a terminal. In a pipe, use 'rq find' or 'rq show'")
    first_id = None
    if path and path != "-" and not os.path.exists(path):
        first_id, path = _known_id(path), None
    if path:
        report_warnings(database().ingest_with_summary([path], no_index=True), [path])
    database().id_length()  # Upgrades an older database, while that can still be seen
    typed_filter = shlex.join(as_arguments(chosen))
    viewer = Viewer(
        silent_database(), chosen, parse_filter_bar, typed_filter, path, first_id, order if sample else None, blind
    )
    viewer.run()
    return viewer.return_code or 0


view.params.append(MASK_OPTION)


def _known_id(typed: str) -> str:
    try:
        database().identify(typed)
    except (NotFoundError, DatabaseError) as error:
        raise Error(f"there is no file or folder {typed}, and {error}") from error
    return typed


def parse_filter_bar(typed: str) -> Filter:
    """Parse what was typed in the viewer's filter bar, which takes the same words as the command line."""
    try:
        given = _FILTER_BAR.make_context("filter", shlex.split(typed), help_option_names=[]).params
    except (click.UsageError, ValueError) as error:
        raise Error(error.format_message() if isinstance(error, click.UsageError) else str(error)) from error
    return parse_filter(filter_keywords(given), given["text"])
