"""The commands that summarise: steps, trend, groups, prompts, tally, diff, info and check."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from rq.cli.options import complete_fields, filter_of, query_command, reader
from rq.cli.results import FOUND, NOTHING_FOUND, ROWS_ON_A_SCREEN, Results
from rq.core.report import Report, Row
from rq.core.values import comma_separated
from rq.query.filters.filter import Filter
from rq.query.selection import Selection

if TYPE_CHECKING:
    from rq.output.screen import Screen

_bin_option = click.option("--bin", "width", type=click.IntRange(1), metavar="N", help="A row per N steps.")
_correct_option = click.option(
    "--correct", metavar="EXPR", help="What counts as right. Default: score >= 1, in runs whose top score is 1."
)


def _looks() -> Any:
    """Drawing needs rich, which a pipe should not wait for."""
    from rq.output import reports

    return reports


def _analysed(chosen: Filter, analysis: Callable[[Selection], Report]) -> Any:
    with reader().select(chosen) as selection:
        return _explained(analysis(selection), selection)


def _explained(report: Report, selection: Selection) -> Report:
    if not (report or report.notes):
        from rq.query.hints import why_empty

        report.note(why_empty(selection))
    return report


@_correct_option
@click.option("--mean", multiple=True, metavar="FIELD", help="Add a field's mean.", shell_complete=complete_fields)
@click.option("--pass-at", multiple=True, metavar="K,K", help="Add pass@K.")
@_bin_option
@query_command
def steps(
    width: int | None, pass_at: tuple[str, ...], mean: tuple[str, ...], correct: str | None, **options: Any
) -> int:
    """The run's health, a row per step.

    Scores, lengths, and how many groups give no gradient. On a terminal a long run is binned, and charted.

    \b
    Examples:
      rq steps
      rq steps --split val --pass-at 1,8
      rq steps --mean acc --bin 50
      rq steps --run 'lr-*' --correct 'score > 0'
    """
    from rq.analysis import steps as analysis

    results, ks, means = Results(options), comma_separated(pass_at), comma_separated(mean)
    report = _analysed(filter_of(options), lambda selection: analysis.steps(selection, width, ks, means, correct))
    keep_bins = bool(width) or not results.stops_at_a_screenful
    return results.report(
        report, lambda screen, rows: _looks().print_steps(screen, report, rows, keep_bins), is_long=False
    )


@click.option("--summary", is_flag=True, help="A row per run and split.")
@click.option("--match", metavar="EXPR", help="Trend a SQL condition, such as 'repetition > 10'.")
@_bin_option
@click.argument("text", required=False)
@query_command
def trend(text: str | None, width: int | None, match: str | None, summary: bool, **options: Any) -> int:
    """When a behaviour began, and whether the reward favours it.

    TEXT, the text filters and --match define a match; the other filters choose whom to look at. Uplift is how much
    more matches score than the rest of their own group, so it is free of prompt difficulty. It shows association,
    not proof.

    \b
    Examples:
      rq trend 'sys.exit(0)'
      rq trend -e '(?i)\\bwait\\b' --bin 20
      rq trend 'reward=' --in model
      rq trend --match 'repetition > 10' --summary
    """
    from rq.analysis import trend as analysis
    from rq.query.hints import why_empty

    results = Results(options)
    with reader().select(filter_of(options, text)) as selection:
        found = analysis.trend(selection, match, width)
        report: Report = found.summary if summary else found.by_step
        has_match = any(row["matches"] for row in report)
        if not has_match:
            report.notes[:] = [why_empty(selection)]
    keep_bins = bool(width) or not results.stops_at_a_screenful
    notes: list[str] = []
    if results.is_table and not results.fields and has_match:
        notes, report.notes = report.notes[:1], []  # Drawn with the table, so that the verdict comes last
    status = results.report(
        report, lambda screen, rows: _looks().print_trend(screen, found, rows, notes, keep_bins), is_long=False
    )
    return status if has_match else NOTHING_FOUND


@click.option("--mixed", is_flag=True, help="Only groups whose scores differ.")
@click.option("--uniform", is_flag=True, help="Only groups whose scores are all equal, which give no gradient.")
@query_command
def groups(uniform: bool, mixed: bool, **options: Any) -> int:
    """A row per group: one prompt's samples at one step.

    A filter chooses the groups that have a matching rollout; their statistics are the whole group's.

    \b
    Examples:
      rq groups --uniform --step last
      rq groups --mixed --contains 'sys.exit' --sort -score_std
    """
    from rq.analysis import groups as analysis
    from rq.query.lookup import prompt_text

    def draw(screen: "Screen", rows: list[Row]) -> None:
        with reader().connected() as db:
            rows = [row | {"input": prompt_text(db, row["prompt_id"])} for row in rows]
        screen.table(list(rows[0]), rows, _looks().GROUPS)

    results = Results(options)
    return results.report(
        _analysed(filter_of(options), lambda selection: analysis.groups(selection, uniform, mixed)), draw
    )


@_correct_option
@click.option("--improved", is_flag=True, help="Scored higher at the last selected visit than at the first.")
@click.option("--regressed", is_flag=True, help="Scored lower at the last selected visit than at the first.")
@click.option("--always-solved", is_flag=True, help="Every scored rollout was right.")
@click.option("--never-solved", is_flag=True, help="No rollout was right.")
@query_command
def prompts(
    never_solved: bool, always_solved: bool, regressed: bool, improved: bool, correct: str | None, **options: Any
) -> int:
    """A row per prompt, over all its visits.

    \b
    Examples:
      rq prompts --never-solved
      rq prompts --split val --step 40,60 --regressed
    """
    from rq.analysis import prompts as analysis

    results, kinds = Results(options), (never_solved, always_solved, regressed, improved)
    report = _analysed(filter_of(options), lambda selection: analysis.prompts(selection, *kinds, correct))
    return results.report(report, lambda screen, rows: screen.table(report.columns, rows, _looks().PROMPTS))


@click.option("--bins", type=click.IntRange(0), metavar="N", help="A histogram of about N bins; 0 lists every value.")
@click.option("--by", type=click.Choice(["step", "run"]), help="Count each step or run apart.")
@click.option("--extract", metavar="REGEX", help="Count the regex's first capture, once per rollout.")
@click.argument("field", required=False, shell_complete=complete_fields)
@query_command
def tally(field: str | None, extract: str | None, by: str | None, bins: int | None, **options: Any) -> int:
    """The commonest values of a field or a regex capture.

    FIELD is a key of the record or an extra field; the default is score. A continuous field gives a histogram.

    \b
    Examples:
      rq tally stop_reason
      rq tally chars --step last
      rq tally --extract '"name": "(\\w+)"' --by step
    """
    from rq.analysis import tally as analysis

    results = Results(options)
    order = results.order
    limit = ROWS_ON_A_SCREEN if results.stops_at_a_screenful else order.limit
    limit = None if order.sort or order.sample or results.count_only else limit
    report = _analysed(filter_of(options), lambda selection: analysis.tally(selection, field, extract, by, bins, limit))
    return results.report(report, lambda screen, rows: _looks().print_tally(screen, report.columns, rows))


@click.argument("after", metavar="STEPS")
@click.argument("before", metavar="STEPS")
@query_command
def diff(before: str, after: str, **options: Any) -> int:
    """The phrases that rose or fell most between two step ranges.

    For when you don't know what to search for. A rate is the share of rollouts that have the phrase; z is positive
    if it rose.

    \b
    Examples:
      rq diff 0 60 --split val
      rq diff ..20 180.. --in model
    """
    from rq.analysis import diff as analysis

    results = Results(options)
    report = _analysed(filter_of(options), lambda selection: analysis.diff(selection, before, after))
    return results.report(report, lambda screen, rows: _looks().print_diff(screen, rows, before, after))


@query_command
def info(**options: Any) -> int:
    """Runs, splits, steps, formats and fields.

    Each extra field comes with its type, coverage, range and correlation with the score, which shows what drives the
    reward.

    \b
    Examples:
      rq info
      rq info --run exp1 --step last
    """
    from rq.analysis import info as analysis

    results = Results(options)
    report = _analysed(filter_of(options)._replace(with_earlier_attempts=True), analysis.info)
    return results.report(report, lambda screen, rows: _looks().print_info(screen, rows), is_long=False)


@query_command
def check(**options: Any) -> int:
    """What is wrong with the dumps. Exits with 1 if anything is.

    Rejected records, unfinished files, replaced characters, unscored and filler rows, missing, small and rewritten
    steps, fields that come or go, odd group sizes, and equal outputs with unequal scores.

    \b
    Examples:
      rq check
      rq check --run exp1 --json
    """
    from rq.analysis import check as analysis

    results = Results(options)
    with reader().select(filter_of(options)) as selection:
        report = analysis.check(selection)
    if not report:
        report.note("Nothing wrong found.")
    results.report(report, lambda screen, rows: _looks().print_check(screen, rows), is_long=False)
    return 1 if report else FOUND
