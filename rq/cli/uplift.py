"""The command `rq uplift`."""

from functools import partial

from rq.api import FilterKeywords
from rq.cli.database import database
from rq.cli.options import analysis_command
from rq.cli.results import Results
from rq.output.findings import uplift_blocks


@analysis_command(has_page=True)
def uplift(filters: FilterKeywords, results: Results) -> int:
    """What the reward favours or penalises, the largest first.

    It compares the rollouts of each group with one another, so easy prompts don't fool it. It tries phrases, tools,
    measures and fields, and lists those that are beyond chance. A measure is split at its group's median. Copies and
    parts of the score are left out.

    JSON keys: run split kind subject rate uplift uplift_se mixed_groups example_id command.

    \b
    Examples:
      rq uplift
      rq uplift --step 100.. --in model
      rq uplift --where 'answer_matches = 1'
    """
    report = database().uplift(**results.keywords(filters))
    return results.report(report, partial(uplift_blocks, report, filters.get("in_")))
