"""The command `rq why`."""

import time
from contextlib import closing, suppress
from functools import partial
from typing import Any

import click

from rq.api import FilterKeywords, Keywords
from rq.cli.database import database
from rq.cli.ingest import report_warnings, watching
from rq.cli.options import analysis_command, by_option
from rq.cli.results import FOUND, Results
from rq.output.findings import why_blocks


@analysis_command(has_page=True)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False, allow_dash=True))
@click.option("--correct", metavar="EXPR", help="Judge the grader by this, instead of by the ground truth.")
@by_option("Also try the slices of this field.")
@click.option("--watch", is_flag=True, help="Keep following, and print each finding once. Ctrl-C stops.")
def why(filters: FilterKeywords, results: Results, paths: tuple[str, ...], watch: bool, **options: Any) -> int:
    """What is wrong with a run, the likeliest cause first. With PATH, ingest it first.

    It judges the grader against the ground truth, and looks for outputs that are cut off, errors of the harness,
    behaviours that the reward teaches, measures that jump or dip, trouble in the trainer's metrics, a change in the mix
    of data, groups that give no gradient, and faults of the dumps. Steady learning is no finding. It prints at most
    ten, each with a command that shows the evidence, and exits with 1 if there are none.

    JSON keys: run split kind subject slice step last_step before after uplift headline example_id command.

    \b
    Examples:
      rq why ./dumps
      rq why ./dumps --watch
      rq why --run exp1 --step 200..400
      rq why --correct 'tests_passed = tests_run' --by worker
      rq why -o report.html
    """
    db, keywords = database(), results.keywords(filters, screenful=None)
    if watch:
        with suppress(KeyboardInterrupt):
            _follow(paths, options, keywords, results)
        return FOUND
    if paths:
        results.protect(*paths)
        report_warnings(db.ingest_with_summary(paths, no_index=True), paths)
        keywords["run"] = keywords.get("run") or db.runs_under(paths)
    report = db.why(**options, **keywords)
    return results.report(report, partial(why_blocks, report, filters.get("in_")), has_more=True)


def _follow(paths: tuple[str, ...], options: dict[str, Any], keywords: Keywords, results: Results) -> None:
    looks = database().watch_why(paths, options["correct"], options["by"], **keywords)
    with closing(watching(looks, paths, results)) as news:
        for findings in filter(None, news):
            if results.is_table:
                print(time.strftime("%H:%M:%S"), flush=True)
            results.report(findings, partial(why_blocks, findings, keywords.get("in_")))
