"""The command `rq ingest`."""

import signal
import sys
import time
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, TypeVar

import click

from rq.api import Database
from rq.cli.database import database
from rq.cli.options import SUMMARY_OPTIONS, command
from rq.cli.results import Results
from rq.core.commands import command_line
from rq.core.errors import Error, IngestError, QueryError
from rq.core.report import Kind, Row
from rq.core.wording import number, plural, steps_in_words
from rq.output.blocks import Paragraph
from rq.output.ingest_report import guess_lines, outcome_lines, warnings
from rq.output.text import inert, say

if TYPE_CHECKING:
    from rq.ingest.summary import Summary


News = TypeVar("News")
ALL_READ, SOME_REJECTED = 0, 1
_MOST_DOUBTS = 5
_STEPS_AT_FIRST_LOOK = 10


def _complete_readers(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return [name for name in Database.reader_names() if name.startswith(typed)]


@command(output=SUMMARY_OPTIONS)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False, allow_dash=True))
@click.option("--watch", is_flag=True, help="Keep following, with a line per new step. Ctrl-C stops.")
@click.option("--run", metavar="NAME", help="Name the run, instead of after its folder.")
@click.option("--split", type=click.Choice(["train", "val"]), help="Set the split.")
@click.option("--map", multiple=True, metavar="FIELD=KEY", help="Read a field from another key. Repeatable.")
@click.option("--dataset", multiple=True, metavar="FILE", type=click.Path(), help="Join the training set. Repeatable.")
@click.option("--records", metavar="PATH", help="The rollouts are the list at this dotted path.")
@click.option("--group-size", type=int, metavar="N", help="Each N rows in a row are a group.")
@click.option("--step", type=int, metavar="N", help="The step, for files that record none.")
@click.option("--reader", metavar="NAME", help="Force a format.", shell_complete=_complete_readers)
@click.option("--tokenizer", metavar="NAME_OR_PATH", help="Decode token ids with this tokenizer.")
@click.option("--max-record-size", metavar="SIZE", help="Raise the limit of 256M for one record.")
@click.option("--no-index", is_flag=True, help="Skip the word index; the next ingest builds it.")
def ingest(results: Results, paths: tuple[str, ...], watch: bool, **options: Any) -> int:
    """Load dumps and metric logs: files, folders, or - for stdin.

    Formats are recognised by their content. Ingest again at any time: only what is new is read. Without PATH this
    looks again at what it was given before. Exits with 1 if a record was rejected, and 2 if there were no
    rollouts.

    JSON keys: files rollouts rejected skipped unchanged unreadable unfinished filler copies logs scalars
    rewritten runs dataset skipped_reasons notes problems.

    \b
    Examples:
      rq ingest ./dumps
      rq ingest ./exp1 --watch
      rq ingest ./exp1 --dataset train.parquet
      rq ingest ./long-run --db big/
      rq ingest log.jsonl --map output=text --map score=info.total
      rq ingest ./completions --map 'score=accuracy + 0.5*format'
      rq ingest eval.json --records results --map task=qid --step 80
      ssh gpu1 cat exp/12.jsonl | rq ingest - --run exp
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A scheduler's stop gets the same clean exit as Ctrl-C
    results.protect(*paths, options["tokenizer"], *options["dataset"])
    if watch:
        with suppress(KeyboardInterrupt):
            _follow(paths, options, results)
        return ALL_READ
    started, db = time.monotonic(), database()
    summary = db.ingest_with_summary(paths or None, **options)
    if summary.found_rollouts and results.is_table:
        lines = list(outcome_lines(summary, db.path, time.monotonic() - started))
        with suppress(QueryError):  # A better copy may have replaced it
            lines += guess_lines(db.get(summary.guessed_id)) if summary.guessed_id and summary.rollouts else ()
        results.draw(lambda _: map(Paragraph, lines))
    elif summary.found_rollouts:
        results.write(dict.fromkeys(summary.as_row(), Kind.UNKNOWN), [summary.as_row()])
    report_warnings(summary, paths)
    if summary.rollouts:
        _suggest_next(db, summary, results)
    elif summary.runs_of_logs and results.is_table:
        say(f"Next: {command_line(['why'], db.path)}")
    return SOME_REJECTED if summary.rejected or summary.unreadable else ALL_READ


def report_warnings(summary: "Summary", paths: Sequence[str]) -> None:
    """Print what went wrong in an ingest. Raises if something that was named gave no rollouts."""
    sys.stdout.flush()
    for line in warnings(summary, paths, database().path) if summary.found_rollouts else summary.problems:
        say(line)
    if summary.errors:
        raise IngestError("\n".join(summary.errors))


def _suggest_next(db: Database, summary: "Summary", results: Results) -> None:
    findings = db.check(run=[row["run"] for row in summary.runs()])
    doubts = [row for row in findings if findings.finding(row).is_doubt and row["detail"] not in summary.notes]
    for row in doubts[:_MOST_DOUBTS]:
        say(f"Warning, {row['run']} ({row['split']}): {row['detail']}")
    if kinds := dict.fromkeys(row["kind"].replace("_", " ") for row in findings):
        say(f"'{command_line(['check'], db.path)}' has something to show: {', '.join(kinds)}.")
    if results.is_table:
        say(f"Next: {command_line(['why'], db.path)}")


def _follow(paths: Sequence[str], options: dict[str, Any], results: Results) -> None:
    """Print a line for each new step until Ctrl-C."""
    with closing(watching(database().watch(paths or None, **options), paths, results)) as looks:
        for look, steps in enumerate(looks):
            if results.is_table:
                for row in steps if look else steps[-_STEPS_AT_FIRST_LOOK:]:
                    print(inert(_step_line(row)))
            else:
                results.write(steps.kinds, steps)


def watching(
    looks: Generator[tuple["Summary", News], None, None], paths: Sequence[str], results: Results
) -> Generator[News, None, None]:
    """Yield what each look brings, and print each warning once."""
    if results.path or results.format not in ("table", "jsonl"):
        raise Error("--watch prints lines as they come: use it plain, or with --json")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    say(f"Watching {', '.join(paths) or 'what was ingested before'}. Ctrl-C stops.")
    said = set()
    with closing(looks):
        for summary, news in looks:
            yield news
            sys.stdout.flush()
            summary.unfinished = 0  # The usual state of a live run
            for line in (*warnings(summary, paths, database().path), *summary.errors):
                if line not in said or summary.rewritten or summary.rejected:
                    say(line)
                said.add(line)


def _step_line(row: Row) -> str:
    score = "no scores" if row["score_mean"] is None else f"mean score {number(row['score_mean'])}"
    place = f"{row['run']} · {row['split']} · {steps_in_words(row['step'], None)}"
    return f"{time.strftime('%H:%M:%S')}  {place}  {plural(row['rollouts'], 'rollout')}  {score}"
