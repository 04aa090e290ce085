"""The commands that summarise: steps, trend, groups, prompts and tally."""

from typing import TYPE_CHECKING

import click

from rq.cli.database import complete_fields, database, example, runner
from rq.cli.options import analysis_command, by_option, correct_option
from rq.cli.results import NOTHING_FOUND, Results
from rq.query.filters.keywords import FilterKeywords, parse_filter
from rq.store.texts import prompt_text

if TYPE_CHECKING:
    from rq.output.html.page import Page
    from rq.output.terminal import Screen  # Drawing needs rich, which a pipe should not wait for

_bin_option = click.option("--bin", "width", type=int, metavar="N", help="A row per N steps.")


def _may_bin(results: Results, width: int | None) -> bool:
    """To fit the screen."""
    return results.stops_at_a_screenful and not (width or results.order.sort)


@correct_option
@click.option("--mean", multiple=True, metavar="FIELD", help="Add a field's mean.", shell_complete=complete_fields)
@click.option("--pass-all", multiple=True, metavar="K,K", help="Add pass^K: the chance that K tries are all right.")
@click.option("--pass-at", multiple=True, metavar="K,K", help="Add pass@K: the chance that one of K tries is right.")
@by_option("A curve for each value of a field.")
@_bin_option
@analysis_command
def steps(
    filters: FilterKeywords,
    results: Results,
    width: int | None,
    by: str | None,
    pass_at: tuple[str, ...],
    pass_all: tuple[str, ...],
    mean: tuple[str, ...],
    correct: str | None,
) -> int:
    """The run's health, a row per step.

    Scores, lengths, and how many groups give no gradient. On a terminal a long run is binned, and charted.

    JSON keys: run split step rollouts unscored score_mean score_std score_min score_max groups uniform_groups all_right
    all_wrong chars_p50 chars_p95 empty truncated; with the options, FIELD, last_step, pass@K, pass^K and FIELD_mean.

    \b
    Examples:
      rq steps
      rq steps --split val --pass-at 1,8
      rq steps --mean acc --bin 50
      rq steps --by data_source --reward acc
      rq steps --run 'lr-*' --correct 'score > 0'
    """
    keywords = results.keywords(filters, screenful=None)
    report = database().steps(
        bin=width, by=by, pass_at=pass_at, pass_all=pass_all, mean=mean, correct=correct, **keywords
    )

    def draw(screen: "Screen") -> None:
        from rq.output.reports import print_steps

        print_steps(screen, report, _may_bin(results, width))

    def write(page: "Page") -> None:
        from rq.output.html.reports import write_steps

        write_steps(page, report)

    return results.report(report, draw, write)


@click.option("--summary", is_flag=True, help="A row per run and split.")
@click.option("--match", metavar="EXPR", help="Trend a SQL condition, such as 'repetition > 10'.")
@by_option("A curve for each value of a field.")
@_bin_option
@click.argument("text", required=False)
@analysis_command
def trend(
    filters: FilterKeywords,
    results: Results,
    text: str | None,
    width: int | None,
    by: str | None,
    match: str | None,
    summary: bool,
) -> int:
    """When a behaviour began, and whether the reward favours it.

    TEXT, the text filters and --match define a match; the other filters choose whom to look at. Uplift is how much
    more matches score than the rest of their own group, so it is free of prompt difficulty. It shows association,
    not proof.

    JSON keys: run split step rollouts matches rate score_match score_other uplift uplift_se mixed_groups first_id.
    With --summary there is no step, but first_match_step onset_step peak_step peak_rate verdict match_id other_id.

    \b
    Examples:
      rq trend 'sys.exit(0)'
      rq trend -e '(?i)\\bwait\\b' --bin 20
      rq trend 'reward=' --in model
      rq trend --match 'repetition > 10' --summary
    """
    report = database().trend(
        text, match=match, bin=width, by=by, summary=summary, **results.keywords(filters, screenful=None)
    )

    def draw(screen: "Screen") -> None:
        from rq.output.trend import print_trend

        print_trend(screen, report, _may_bin(results, width))
        if report.has_match:
            report.notes.clear()  # They were drawn with the table, so that the verdict comes last

    def write(page: "Page") -> None:
        from rq.output.html.reports import write_trend

        chosen = parse_filter({name: value for name, value in filters.items() if name != "reward"}, text)
        write_trend(page, report, example, chosen)

    status = results.report(report, draw, write)
    return status if report.has_match else NOTHING_FOUND


@click.option("--mixed", is_flag=True, help="Only groups whose scores differ.")
@click.option("--uniform", is_flag=True, help="Only groups whose scores are all equal, which give no gradient.")
@analysis_command
def groups(filters: FilterKeywords, results: Results, uniform: bool, mixed: bool) -> int:
    """A row per group: one prompt's samples at one step.

    A filter chooses the groups that have a matching rollout; their statistics are the whole group's.

    JSON keys: run split step group_id prompt_id rollouts distinct_outputs score_mean score_std uniform.

    \b
    Examples:
      rq groups --uniform --step last
      rq groups --mixed --contains 'sys.exit' --sort -score_std
    """
    report = database().groups(uniform=uniform, mixed=mixed, **results.keywords(filters))

    def draw(screen: "Screen") -> None:
        from rq.output.reports import print_groups

        with runner().connected() as db:
            print_groups(screen, report, [prompt_text(db, row["prompt_id"]) for row in report])

    return results.report(report, draw)


@correct_option
@click.option("--improved", is_flag=True, help="Scored higher at the last selected visit than at the first.")
@click.option("--regressed", is_flag=True, help="Scored lower at the last selected visit than at the first.")
@click.option("--always-solved", is_flag=True, help="Every scored rollout was right.")
@click.option("--never-solved", is_flag=True, help="No rollout was right.")
@analysis_command
def prompts(
    filters: FilterKeywords,
    results: Results,
    never_solved: bool,
    always_solved: bool,
    regressed: bool,
    improved: bool,
    correct: str | None,
) -> int:
    """A row per prompt, over all its visits.

    With --correct, --regressed and --improved go by the share of rollouts that are right, not by the score.

    JSON keys: run split prompt_id visits rollouts solved score_first score_last input.

    \b
    Examples:
      rq prompts --never-solved
      rq prompts --split val --step 40,60 --regressed
    """
    report = database().prompts(
        never_solved=never_solved,
        always_solved=always_solved,
        regressed=regressed,
        improved=improved,
        correct=correct,
        **results.keywords(filters),
    )

    def draw(screen: "Screen") -> None:
        from rq.output.reports import print_prompts

        print_prompts(screen, report)

    return results.report(report, draw)


@click.option("--bins", type=int, metavar="N", help="A histogram of about N bins; 0 lists every value.")
@by_option("Count each step, each run or each value of a field apart.")
@click.option("--extract", metavar="REGEX", help="Count the regex's first capture, once per rollout.")
@click.argument("field", required=False, shell_complete=complete_fields)
@analysis_command
def tally(
    filters: FilterKeywords, results: Results, field: str | None, extract: str | None, by: str | None, bins: int | None
) -> int:
    """The commonest values of a field or a regex capture.

    FIELD is a key of the record, an extra field or an expression; the default is score. A continuous field gives a
    histogram.

    JSON keys: value rollouts score_mean example_id; in a histogram, value_below. --by adds its own.

    \b
    Examples:
      rq tally stop_reason
      rq tally chars --step last
      rq tally stop_reason --by data_source
      rq tally --extract 'import (\\w+)' --by step
    """
    report = database().tally(field, extract=extract, by=by, bins=bins, **results.keywords(filters))

    def draw(screen: "Screen") -> None:
        from rq.output.reports import print_tally

        print_tally(screen, report)

    return results.report(report, draw)
