"""The command `rq tools`."""

from functools import partial

from rq.api import FilterKeywords
from rq.cli.database import database
from rq.cli.options import analysis_command, by_option
from rq.cli.results import Results
from rq.output.reports import tools_blocks


@analysis_command()
@by_option("Count each step or each value of a field apart.")
def tools(filters: FilterKeywords, results: Results, by: str | None) -> int:
    """A row per tool: its calls, its errors and its uplift.

    Uplift is how much more the rollouts that call it score than the rest of their own group. Calls that don't parse
    are the tool (malformed).

    JSON keys: run split tool calls rollouts errors error_rate uplift uplift_se mixed_groups example_id. --by adds its
    own.

    \b
    Examples:
      rq tools
      rq tools --by step
      rq tools --score 0 --sort -error_rate
    """
    report = database().tools(by=by, **results.keywords(filters))
    return results.report(report, partial(tools_blocks, report))
