"""The command `rq info`."""

from functools import partial

from rq.api import FilterKeywords
from rq.cli.database import database
from rq.cli.options import query_command
from rq.cli.results import Results
from rq.output.reports import info_blocks


@query_command()
def info(filters: FilterKeywords, results: Results) -> int:
    """Runs, splits, steps, formats and fields.

    Each extra field comes with its type, coverage, range and correlation with the score, which shows what drives the
    reward.

    JSON keys: run split rollouts steps first_step last_step score_mean files formats notes fields.

    \b
    Examples:
      rq info
      rq info --run exp1 --step last
    """
    report = database().info(**results.keywords(filters, screenful=None))
    return results.report(report, partial(info_blocks, report))
