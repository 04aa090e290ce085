"""The command `rq tally`."""

from functools import partial
from typing import Any

import click

from rq.api import FilterKeywords
from rq.cli.database import complete_fields, database
from rq.cli.options import analysis_command, by_option
from rq.cli.results import Results
from rq.output.reports import tally_blocks


@analysis_command()
@click.argument("field", required=False, shell_complete=complete_fields)
@click.option("--extract", metavar="REGEX", help="Count the regex's first capture, once per rollout.")
@by_option("Count each step, each run or each value of a field apart.")
@click.option("--bins", type=int, metavar="N", help="A histogram of about N bins; 0 lists every value.")
def tally(filters: FilterKeywords, results: Results, **options: Any) -> int:
    """The commonest values of a field or a regex capture.

    FIELD is a key of the record, an extra field or an expression; the default is score. A continuous field gives a
    histogram.

    JSON keys: value rollouts score_mean example_id; in a histogram, value_below. --by adds its own.

    \b
    Examples:
      rq tally stop_reason
      rq tally chars --step last
      rq tally stop_reason --by data_source
      rq tally --extract 'import (\\w+)' --by step
    """
    report = database().tally(**options, **results.keywords(filters))
    return results.report(report, partial(tally_blocks, report))
