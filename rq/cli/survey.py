"""The commands that say what a database holds, and what is wrong with it: info and check."""

from typing import TYPE_CHECKING

from rq.cli.database import database
from rq.cli.options import query_command
from rq.cli.results import FOUND, Results
from rq.query.filters.keywords import FilterKeywords

if TYPE_CHECKING:
    from rq.output.terminal import Screen

SOMETHING_WRONG = 1


@query_command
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

    def draw(screen: "Screen") -> None:
        from rq.output.reports import print_info

        print_info(screen, report, is_brief=results.stops_at_a_screenful)

    return results.report(report, draw)


@query_command
def check(filters: FilterKeywords, results: Results) -> int:
    """What is wrong with the dumps. Exits with 1 if anything is.

    Rejected records, unfinished files, replaced characters, unscored and filler rows, missing, small and rewritten
    steps, fields that come or go, odd group sizes, and equal outputs with unequal scores. Also where the dump
    contradicts the groups, scores or steps that rq inferred, with the command that mends it.

    JSON keys: run split kind count detail example.

    \b
    Examples:
      rq check
      rq check --run exp1 --json
    """
    report = database().check(**results.keywords(filters, screenful=None))

    def draw(screen: "Screen") -> None:
        from rq.output.reports import print_check

        print_check(screen, report)

    results.report(report, draw)
    return SOMETHING_WRONG if report else FOUND
