"""The command `rq check`."""

from functools import partial

from rq.api import FilterKeywords
from rq.cli.database import database
from rq.cli.options import query_command
from rq.cli.results import Results
from rq.output.findings import check_blocks

NOTHING_WRONG, SOMETHING_WRONG = 0, 1


@query_command()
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
    results.report(report, partial(check_blocks, report))
    return SOMETHING_WRONG if report else NOTHING_WRONG
