"""The command `rq groups`."""

from functools import partial
from typing import Any

import click

from rq.api import FilterKeywords
from rq.cli.database import database
from rq.cli.options import analysis_command
from rq.cli.results import Results
from rq.output.reports import groups_blocks


@analysis_command()
@click.option("--uniform", is_flag=True, help="Only groups whose scores are all equal, which give no gradient.")
@click.option("--mixed", is_flag=True, help="Only groups whose scores differ.")
def groups(filters: FilterKeywords, results: Results, **options: Any) -> int:
    """A row per group: one prompt's samples at one step.

    A filter chooses the groups that have a matching rollout; their statistics are the whole group's.

    JSON keys: run split step group_id prompt_id rollouts distinct_outputs score_mean score_std uniform.

    \b
    Examples:
      rq groups --uniform --step last
      rq groups --mixed --contains 'sys.exit' --sort -score_std
    """
    report = database().groups(**options, **results.keywords(filters))
    return results.report(report, partial(groups_blocks, report, database()))
