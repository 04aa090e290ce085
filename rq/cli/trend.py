"""The command `rq trend`."""

from functools import partial
from typing import Any

import click

from rq.api import FilterKeywords
from rq.cli.database import database
from rq.cli.options import analysis_command, bin_option, by_option
from rq.cli.results import NOTHING_FOUND, Results


@analysis_command(has_page=True)
@click.argument("text", required=False)
@click.option("--match", metavar="EXPR", help="Trend a SQL condition, such as 'repetition > 10'.")
@bin_option
@by_option("A curve for each value of a field.")
@click.option("--summary", is_flag=True, help="A row per run and split.")
def trend(filters: FilterKeywords, results: Results, text: str | None, **options: Any) -> int:
    """When a behaviour began, and whether the reward favours it.

    TEXT, the text filters and --match define a match; the other filters choose the rollouts to look at. Those for
    which --match is null are left out. Uplift is how much more matches score than the rest of their own group, so it
    is free of prompt difficulty. It shows association, not proof.

    JSON keys: run split step rollouts matches rate score_match score_other uplift uplift_se mixed_groups first_id
    rate_se. With --summary there is no step, but first_match_step onset_step peak_step peak_rate verdict match_id
    other_id.

    \b
    Examples:
      rq trend 'sys.exit(0)'
      rq trend -e '(?i)\\bwait\\b' --bin 20
      rq trend 'reward=' --in model
      rq trend --match 'repetition > 10' --summary
    """
    from rq.output.step_reports import trend_blocks

    report = database().trend(text, **options, **results.keywords(filters, screenful=None))
    may_bin = not (options["bin"] or results.order.sort)
    status = results.report(report, partial(trend_blocks, report, may_bin))
    return status if report.has_match else NOTHING_FOUND
