"""The command `rq steps`."""

from functools import partial
from typing import Any

import click

from rq.api import FilterKeywords
from rq.cli.database import complete_fields, database
from rq.cli.options import analysis_command, bin_option, by_option, correct_option
from rq.cli.results import Results


@analysis_command(has_page=True)
@bin_option
@by_option("A curve for each value of a field.")
@click.option("--pass-at", multiple=True, metavar="K,K", help="Add pass@K: the chance that one of K tries is right.")
@click.option("--pass-all", multiple=True, metavar="K,K", help="Add pass^K: the chance that K tries are all right.")
@click.option("--mean", multiple=True, metavar="FIELD", help="Add a field's mean.", shell_complete=complete_fields)
@correct_option
def steps(filters: FilterKeywords, results: Results, **options: Any) -> int:
    """The run's health, a row per step.

    Scores, lengths, and how many groups give no gradient. On a terminal a long run is binned, and charted.

    JSON keys: run split step rollouts unscored score_mean score_std score_min score_max groups uniform_groups all_right
    all_wrong chars_p50 chars_p95 empty truncated score_se; with the options, FIELD, last_step, pass@K, pass^K,
    FIELD_mean and FIELD_se. A standard error counts prompts, and not their samples.

    \b
    Examples:
      rq steps
      rq steps --split val --pass-at 1,8
      rq steps --mean acc --bin 50
      rq steps --by data_source --reward acc
      rq steps --run 'lr-*' --correct 'score > 0'
    """
    from rq.output.step_reports import steps_blocks

    report = database().steps(**options, **results.keywords(filters, screenful=None))
    may_bin = not (options["bin"] or results.order.sort)
    return results.report(report, partial(steps_blocks, report, may_bin))
