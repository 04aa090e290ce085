"""The command `rq why`."""

from functools import partial

from rq.api import FilterKeywords
from rq.cli.database import database
from rq.cli.options import analysis_command
from rq.cli.results import Results
from rq.output.findings import why_blocks


@analysis_command(has_page=True)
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
    report = database().why(**results.keywords(filters, screenful=None))
    return results.report(report, partial(why_blocks, report, filters.get("in_")))
