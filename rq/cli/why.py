"""The command `rq why`."""

from functools import partial

import click

from rq.api import FilterKeywords
from rq.cli.database import database
from rq.cli.ingest import report_warnings
from rq.cli.options import analysis_command, by_option
from rq.cli.results import Results
from rq.output.findings import why_blocks


@analysis_command(has_page=True)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False, allow_dash=True))
@click.option("--correct", metavar="EXPR", help="Judge the grader by this, instead of by the ground truth.")
@by_option("Also try the slices of this field.")
def why(filters: FilterKeywords, results: Results, paths: tuple[str, ...], correct: str | None, by: str | None) -> int:
    """What is wrong with a run, the likeliest cause first. With PATH, ingest it first.

    It judges the grader against the ground truth, and looks for outputs that are cut off, errors of the harness,
    behaviours that the reward teaches, measures that jump or dip, a change in the mix of data, groups that give no
    gradient, and faults of the dumps. Steady learning is no finding. It prints at most ten, each with a command that
    shows the evidence, and exits with 1 if there are none.

    JSON keys: run split kind subject slice step last_step before after uplift headline example_id command.

    \b
    Examples:
      rq why ./dumps
      rq why --run exp1 --step 200..400
      rq why --correct 'tests_passed = tests_run' --by worker
      rq why -o report.html
    """
    db, keywords = database(), results.keywords(filters, screenful=None)
    if paths:
        results.protect(*paths)
        report_warnings(db.ingest_with_summary(paths, no_index=True), paths)
        keywords["run"] = keywords.get("run") or db.runs_under(paths)
    report = db.why(correct=correct, by=by, **keywords)
    return results.report(report, partial(why_blocks, report, filters.get("in_")))
