"""The command `rq compare`."""

from functools import partial
from typing import Any

import click

from rq.api import FilterKeywords
from rq.cli.database import complete_runs, database
from rq.cli.options import analysis_command, by_option
from rq.cli.results import FOUND, ROWS_ON_A_SCREEN, Results, hint
from rq.output.comparison import comparison_blocks


@analysis_command(has_page=True)
@click.argument("side_a", metavar="A", required=False, shell_complete=complete_runs)
@click.argument("side_b", metavar="B", required=False, shell_complete=complete_runs)
@click.option("--a", metavar="EXPR", help="A condition that narrows A, or stands for it. Alone, B is the rest.")
@click.option("--b", metavar="EXPR", help="The same for B.")
@by_option("List every slice of this field, whether or not it moved.")
@click.option("--prompts", is_flag=True, help="List only the prompts that both sides have, and all of them.")
@click.option("--each", is_flag=True, help="Only the score, for each run of B by itself.")
def compare(filters: FilterKeywords, results: Results, side_a: str | None, side_b: str | None, **options: Any) -> int:
    """What differs between two sets of rollouts, beyond chance.

    A side is RUN, RUN@STEPS or @STEPS, and RUN may be a glob. Filters apply to both, and each split is compared by
    itself. The score comes first; then the other measures, the slices whose score moved, the mix of slices, the
    phrases, and the prompts that moved most. Where both sides have the same prompts, the difference on those
    comes first. It exits with 0 if both sides have rollouts.

    JSON keys: split kind subject slice a b difference se paired paired_difference paired_se example_id; with --each,
    also run.

    \b
    Examples:
      rq compare baseline 'lr-*'
      rq compare baseline 'lr-*' --each
      rq compare @..20 @80.. --by data_source
      rq compare exp1@last exp2@last --split val --prompts
      rq compare --score 1 --a acc --b 'not acc'
    """
    keywords = results.keywords(filters, ROWS_ON_A_SCREEN if options["prompts"] else None)
    report = database().compare(side_a, side_b, **options, **keywords)
    may_cut = not (options["prompts"] or options["by"])
    results.report(report, partial(comparison_blocks, report, filters.get("in_"), may_cut))
    for split in report.splits:
        if split.attribution and not results.is_table:
            hint(f"{split.name}: {split.attribution.in_words}")
    return FOUND
