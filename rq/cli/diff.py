"""The command `rq diff`."""

from functools import partial

import click

from rq.api import FilterKeywords
from rq.cli.database import database
from rq.cli.options import analysis_command
from rq.cli.results import Results
from rq.output.reports import diff_blocks


@analysis_command()
@click.argument("before", metavar="STEPS")
@click.argument("after", metavar="STEPS")
def diff(filters: FilterKeywords, results: Results, before: str, after: str) -> int:
    """The phrases that rose or fell most between two step ranges.

    For when you don't know what to search for. A rate is the share of rollouts that have the phrase. z is positive
    if it rose, and takes the prompt as the unit of evidence.

    JSON keys: phrase rate_a rate_b z example_id.

    \b
    Examples:
      rq diff 0 60 --split val
      rq diff ..20 180.. --in model
    """
    report = database().diff(before, after, **results.keywords(filters))
    return results.report(report, partial(diff_blocks, report, before, after))
