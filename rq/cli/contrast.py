"""The commands that set two sides against each other: compare and diff."""

from typing import TYPE_CHECKING

import click

from rq.cli.database import complete_runs, database, example
from rq.cli.options import analysis_command, by_option
from rq.cli.results import FOUND, Results
from rq.query.filters.keywords import FilterKeywords

if TYPE_CHECKING:
    from rq.output.html.page import Page
    from rq.output.terminal import Screen


@click.option("--prompts", is_flag=True, help="List only the prompts that both sides have, and all of them.")
@by_option("List every slice of this field, whether or not it moved.")
@click.option("--b", metavar="EXPR", help="Likewise for B.")
@click.option(
    "--a", metavar="EXPR", help="A condition that narrows A, or stands for it. Alone, it leaves the rest to B."
)
@click.argument("side_b", metavar="B", required=False, shell_complete=complete_runs)
@click.argument("side_a", metavar="A", required=False, shell_complete=complete_runs)
@analysis_command
def compare(
    filters: FilterKeywords,
    results: Results,
    side_a: str | None,
    side_b: str | None,
    a: str | None,
    b: str | None,
    by: str | None,
    prompts: bool,
) -> int:
    """What differs between two sets of rollouts, beyond chance.

    A side is RUN, RUN@STEPS or @STEPS, and RUN may be a glob. Filters apply to both, and each split is compared by
    itself. The score comes first; then the other measures, the slices whose score moved, the mix of slices, the
    phrases, and the prompts that moved most. It exits with 0 if both sides have rollouts.

    JSON keys: split kind subject slice a b difference se paired paired_difference paired_se example_id.

    \b
    Examples:
      rq compare baseline 'lr-*'
      rq compare @..20 @80.. --by data_source
      rq compare exp1@last exp2@last --split val --prompts
      rq compare --score 1 --a acc --b 'not acc'
    """
    keywords = results.keywords(filters) if prompts else results.keywords(filters, screenful=None)
    report = database().compare(side_a, side_b, a=a, b=b, by=by, prompts=prompts, **keywords)

    def draw(screen: "Screen") -> None:
        from rq.output.comparison import print_comparison

        print_comparison(screen, report, is_brief=results.stops_at_a_screenful and not (prompts or by))

    def write(page: "Page") -> None:
        from rq.output.html.reports import write_comparison

        write_comparison(page, report, example, filters.get("in_") or "output")

    results.report(report, draw, write)
    if not results.is_table:
        for outcome in report.outcomes:
            if outcome.attribution:
                results.hint(f"{outcome.split}: {outcome.attribution.in_words}")
    return FOUND


@click.argument("after", metavar="STEPS")
@click.argument("before", metavar="STEPS")
@analysis_command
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

    def draw(screen: "Screen") -> None:
        from rq.output.reports import print_diff

        print_diff(screen, report, before, after)

    return results.report(report, draw)
