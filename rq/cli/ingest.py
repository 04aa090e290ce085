"""rq ingest and rq forget."""

import shlex
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

import click

from rq.cli.asking import confirm, yes_option
from rq.cli.database import complete_runs, current_path, database, database_flag, runner, workers
from rq.cli.options import SUMMARY_OPTIONS, command
from rq.cli.results import Results
from rq.core.errors import IngestError
from rq.core.report import Kind
from rq.core.wording import plural
from rq.output.text import say, with_database_flag
from rq.query.filters.filter import Filter

if TYPE_CHECKING:
    from rq.ingest.options import IngestOptions
    from rq.ingest.summary import Summary

ALL_READ, SOME_REJECTED = 0, 1
_MOST_DOUBTS = 5


def _complete_readers(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from rq.formats.registry import LAYOUTS

    return [name for name in LAYOUTS if name.startswith(typed)]


@command(output=SUMMARY_OPTIONS)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False, allow_dash=True))
@click.option("--watch", is_flag=True, help="Keep following, with a line per new step. Ctrl-C stops.")
@click.option("--run", metavar="NAME", help="Name the run, instead of after its folder.")
@click.option("--split", type=click.Choice(["train", "val"]), help="Set the split.")
@click.option("--map", "mapping", multiple=True, metavar="FIELD=KEY", help="Read a field from another key. Repeatable.")
@click.option("--records", metavar="PATH", help="The rollouts are the list at this dotted path.")
@click.option("--group-size", type=int, metavar="N", help="Each N rows in a row are a group.")
@click.option("--step", type=int, metavar="N", help="The step, for files that record none.")
@click.option("--reader", metavar="NAME", help="Force a format.", shell_complete=_complete_readers)
@click.option("--tokenizer", metavar="NAME_OR_PATH", help="Decode token ids with this tokenizer.")
@click.option("--max-record-size", metavar="SIZE", help="Raise the limit of 256M for one record.")
@click.option("--no-index", is_flag=True, help="Skip the word index; the next ingest builds it.")
def ingest(
    results: Results,
    paths: tuple[str, ...],
    watch: bool,
    run: str | None,
    split: str | None,
    mapping: tuple[str, ...],
    records: str | None,
    group_size: int | None,
    step: int | None,
    reader: str | None,
    tokenizer: str | None,
    max_record_size: str | None,
    no_index: bool,
) -> int:
    """Load dumps: files, folders, or - for stdin.

    Formats are recognised by their content. Ingest again at any time: only what is new is read. Without PATH this
    looks again at what it was given before, and upgrades a database from an older rq. Exits with 1 if a record was
    rejected, and 2 if there were no rollouts.

    JSON keys: files rollouts rejected skipped unchanged unreadable unfinished filler copies rewritten runs
    skipped_reasons notes problems.

    \b
    Examples:
      rq ingest ./dumps
      rq ingest ./exp1 --watch
      rq ingest ./long-run --db big/
      rq ingest log.jsonl --map output=text --map score=info.total
      rq ingest ./completions --map 'score=accuracy + 0.5*format'
      rq ingest eval.json --records results --map task=qid --step 80
      ssh gpu1 cat exp/12.jsonl | rq ingest - --run exp
    """
    from rq.ingest.options import parse_options
    from rq.output.ingest_report import outcome_lines

    started = time.monotonic()
    options = parse_options(run, split, mapping, reader, tokenizer, max_record_size, records, group_size, step)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A scheduler's stop gets the same clean exit as Ctrl-C
    if watch:
        from rq.cli.watch import follow

        follow(paths, options, not no_index, results)
        return ALL_READ
    summary = run_ingest(paths, options, not no_index)
    if summary.found_rollouts:
        if results.is_table:
            with results.screen() as screen:
                for line in outcome_lines(summary, current_path(), time.monotonic() - started):
                    screen.line(line)
        else:
            results.write(dict.fromkeys(summary.as_row(), Kind.UNKNOWN), [summary.as_row()])
    report_warnings(summary, paths)
    if summary.rollouts:
        _suggest_next(summary, results)
    return SOME_REJECTED if summary.rejected or summary.unreadable else ALL_READ


def run_ingest(paths: Sequence[str], options: "IngestOptions", index: bool) -> "Summary":
    from rq.ingest import commands
    from rq.output.ingest_report import ProgressObserver

    with closing(ProgressObserver()) as observer:
        return commands.ingest(current_path(), workers(), paths or None, options, index, observer)


def report_warnings(summary: "Summary", paths: Sequence[str]) -> None:
    """Raises if something that was named gave no rollouts."""
    from rq.output.ingest_report import warnings

    sys.stdout.flush()
    for line in warnings(summary, shlex.join(paths) + database_flag()) if summary.found_rollouts else summary.problems:
        say(line)
    if summary.errors:
        raise IngestError(with_database_flag("\n".join(summary.errors), database_flag()))


def _suggest_next(summary: "Summary", results: Results) -> None:
    from rq.analysis.diagnosis.check import DOUBTS

    findings = database().check(run=[row["run"] for row in summary.runs()])
    for row in [row for row in findings if row["kind"] in DOUBTS and row["detail"] not in summary.notes][:_MOST_DOUBTS]:
        say(f"Warning, {row['run']} ({row['split']}): {with_database_flag(row['detail'], database_flag())}")
    kinds = dict.fromkeys(row["kind"].replace("_", " ") for row in findings)
    if kinds:
        say(f"'rq check{database_flag()}' has something to show: {', '.join(kinds)}.")
    if results.is_table:
        has_several_steps = any(row["first_step"] != row["last_step"] for row in summary.runs())
        say(f"Next: rq {'why' if has_several_steps else 'steps'}{database_flag()}")


@command()
@click.argument("run", shell_complete=complete_runs)
@yes_option
def forget(run: str, yes: bool) -> int:
    """Remove a run from the database, with its labels. Its dumps are not touched.

    RUN may be a glob. Earlier attempts, named RUN~1 and so on, are runs of their own.

    \b
    Examples:
      rq forget exp1
      rq forget 'exp1~*' --yes
    """
    from rq.ingest import commands
    from rq.store import labels

    with runner().passing(Filter(runs=(run,))) as rows:
        runs, count = sorted({step.run for step in rows.steps}), rows.count()
        labelled = sum(count for _, _, count in labels.counts(rows.db, rows.condition))
    what = f"{plural(count, 'rollout')} of {', '.join(runs)}"
    what += f", with {plural(labelled, 'label')} that no ingest can bring back" if labelled else ""
    if not yes:
        confirm(f"Remove {what}?")
    commands.forget(current_path(), workers(), runs, say)
    say(f"Removed {what}.")
    return 0
