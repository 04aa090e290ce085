"""rq why."""

from typing import TYPE_CHECKING

from rq.cli.asking import progress_bar
from rq.cli.database import database, database_flag, example
from rq.cli.options import analysis_command
from rq.cli.results import Results
from rq.query.filters.keywords import FilterKeywords

if TYPE_CHECKING:
    from rq.output.html.page import Page
    from rq.output.terminal import Screen


@analysis_command
def why(filters: FilterKeywords, results: Results) -> int:
    """What changed in a run, and the likeliest cause first.

    It looks unprompted for measures that jump, dip or bend, overall and in each slice; a change in the mix of data;
    text that spreads or fades; a score that parts from correctness or validation, or pays for length; groups that give
    no gradient; and faults of the dumps. Steady learning is no finding. It prints at most ten, each with a command that
    shows the evidence, and exits with 1 if there are none.

    JSON keys: run split kind subject slice step last_step before after uplift headline example_id command.

    \b
    Examples:
      rq why
      rq why --run exp1 --step 200..400
      rq why --reward acc --in model
      rq why -o report.html
    """
    with progress_bar() as progress:
        report = database(progress).why(**results.keywords(filters, screenful=None))
    for row in report:
        row["command"] += database_flag()

    def draw(screen: "Screen") -> None:
        from rq.output.findings import print_findings

        print_findings(screen, report, results.stops_at_a_screenful)

    def write(page: "Page") -> None:
        from rq.output.html.reports import write_findings

        write_findings(page, report, example, filters.get("in_") or "output")

    return results.report(report, draw, write)
