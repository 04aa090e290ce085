"""The command `rq prompts`."""

from functools import partial
from typing import Any

import click

from rq.api import FilterKeywords
from rq.cli.database import database
from rq.cli.options import analysis_command, correct_option
from rq.cli.results import Results
from rq.output.reports import prompts_blocks


@analysis_command()
@click.option("--never-solved", is_flag=True, help="No rollout was right.")
@click.option("--always-solved", is_flag=True, help="Every scored rollout was right.")
@click.option("--regressed", is_flag=True, help="Scored lower at the last selected visit than at the first.")
@click.option("--improved", is_flag=True, help="Scored higher at the last selected visit than at the first.")
@correct_option
def prompts(filters: FilterKeywords, results: Results, **options: Any) -> int:
    """A row per prompt, over all its visits.

    With --correct, --regressed and --improved go by the share of rollouts that are right, not by the score.

    JSON keys: run split prompt_id visits rollouts solved score_first score_last input.

    \b
    Examples:
      rq prompts --never-solved
      rq prompts --split val --step 40,60 --regressed
    """
    report = database().prompts(**options, **results.keywords(filters))
    return results.report(report, partial(prompts_blocks, report, database()))
