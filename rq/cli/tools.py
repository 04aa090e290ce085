"""rq tools."""

from typing import TYPE_CHECKING

from rq.cli.database import database
from rq.cli.options import analysis_command, by_option
from rq.cli.results import Results
from rq.query.filters.keywords import FilterKeywords

if TYPE_CHECKING:
    from rq.output.terminal import Screen


@by_option("Count each step or each value of a field apart.")
@analysis_command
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

    def draw(screen: "Screen") -> None:
        from rq.output.reports import print_tools

        print_tools(screen, report)

    return results.report(report, draw)
