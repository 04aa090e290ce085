"""rq label."""

import signal
from typing import TYPE_CHECKING, Any

import click

from rq.cli.asking import confirm, progress_bar, yes_option
from rq.cli.database import complete_fields, database
from rq.cli.options import query_command
from rq.cli.results import FOUND, NOTHING_FOUND, Results
from rq.output.text import say
from rq.query.filters.keywords import FilterKeywords

if TYPE_CHECKING:
    from rq.output.terminal import Screen

SOME_FAILED = 1


@yes_option
@click.option("--timeout", type=float, metavar="SECONDS", help="For one call (30) or one request (300).")
@click.option("--again", is_flag=True, help="Also those that have the label already.")
@click.option("--base-url", metavar="URL", help="The judge's OpenAI-compatible server. Default: $OPENAI_BASE_URL.")
@click.option("--model", metavar="NAME", help="The judge's model.")
@click.option("--judge", metavar="QUESTION", help="Ask a model this yes-or-no question about each rollout.")
@click.option("--with", "with_", metavar="FILE.py:FUNCTION", help="Call this function on each rollout.")
@click.option("--on", metavar="FIELD", help="Join the file on this field. Default: id.", shell_complete=complete_fields)
@click.option("--from", "from_", metavar="FILE", type=click.Path(), help="Each column of a JSON, CSV or Parquet file.")
@click.option("--remove", is_flag=True, help="Take the label off.")
@click.option("--note", metavar="TEXT", help="Keep this with it.")
@click.argument("value", required=False)
@click.argument("name", required=False, shell_complete=complete_fields)
@query_command
def label(filters: FilterKeywords, results: Results, name: str | None, value: str | None, yes: bool, **how: Any) -> int:
    """Add a field of your own to rollouts. Alone, list the labels.

    The filters choose the rollouts; with none, setting or removing asks first. A label works wherever a field does, and
    stays with its rollout. --with and --judge save as they go, skip what has the label, and exit with 1 if any rollout
    failed. The judge's key is $OPENAI_API_KEY.

    JSON keys: name labelled removed skipped failed unmatched compared scores_changed signs_changed score_ids sign_ids.
    In the list: name rollouts producers.

    \b
    Examples:
      rq label verdict hack --id 7c1e09ab --note 'exits before the tests'
      rq label --from sources.csv --on prompt_id
      rq label v2 --with reward.py:compute_score
      rq label lies --judge 'Does it claim a success that it lacks?' --model NAME --base-url URL --sample 200
      rq label verdict --remove --step 12
    """
    from rq.labels.request import Labelled
    from rq.labels.values import typed_value

    given = None if value is None else typed_value(value)
    for word in (name, given):
        if isinstance(word, str) and word.startswith("-") and len(word) > 1:
            raise click.NoSuchOption(word, ctx=click.get_current_context())
    if (name is not None or how["from_"]) and (results.count_only or results.fields):
        raise click.UsageError("--count and --fields are for the list of labels. To see first: rq find --count")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A scheduler's stop saves what is known, as Ctrl-C does
    keywords = results.keywords(filters, screenful=None)
    with progress_bar() as progress:
        report = database(progress, _tell if yes else confirm).label(name, given, **how, **keywords)
    if not isinstance(report, Labelled):
        return results.report(report)

    def draw(screen: "Screen") -> None:
        from rq.output.labelled import print_labelled

        print_labelled(screen, report)

    results.report(report, draw)
    if any(row["failed"] for row in report):
        return SOME_FAILED
    return FOUND if any(row["labelled"] or row["removed"] or row["skipped"] for row in report) else NOTHING_FOUND


label.ignore_unknown_options = True  # So that a VALUE may be -1


def _tell(question: str) -> None:
    say(f"{question} Yes.")
