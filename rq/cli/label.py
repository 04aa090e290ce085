"""The command `rq label`."""

import signal
from functools import partial
from typing import Any

import click

from rq.api import FilterKeywords
from rq.cli.database import complete_fields, database
from rq.cli.options import query_command, yes_option
from rq.cli.results import FOUND, NOTHING_FOUND, Results
from rq.core.jsontext import typed_value
from rq.output.reports import agreement_blocks, label_blocks

SOME_FAILED = 1


@query_command()
@click.argument("name", required=False, shell_complete=complete_fields)
@click.argument("value", required=False)
@click.option("--note", metavar="TEXT", help="Keep this with it.")
@click.option("--remove", is_flag=True, help="Take the label off.")
@click.option("--from", "from_", metavar="FILE", type=click.Path(), help="Each column of a JSON, CSV or Parquet file.")
@click.option("--on", metavar="FIELDS", help="Join the file on these. Default: id.", shell_complete=complete_fields)
@click.option("--with", "with_", metavar="FILE.py:FUNCTION", help="Call this function on each rollout.")
@click.option("--judge", metavar="QUESTION", help="Ask a model this about each rollout, for a yes or a no.")
@click.option("--choices", multiple=True, metavar="A,B,C", help="The judge answers with one of these instead.")
@click.option("--show", multiple=True, metavar="FIELD", help="Show the judge this too.", shell_complete=complete_fields)
@click.option("--against", metavar="OTHER", help="Say how well NAME agrees with OTHER.", shell_complete=complete_fields)
@click.option("--model", metavar="NAME", help="The judge's model.")
@click.option("--base-url", metavar="URL", help="The judge's OpenAI-compatible server. Default: $OPENAI_BASE_URL.")
@click.option("--again", is_flag=True, help="Also those that have the label. A failure keeps the old value.")
@click.option("--timeout", type=float, metavar="SECONDS", help="For one call (30) or one request (300).")
@yes_option
def label(filters: FilterKeywords, results: Results, name: str | None, value: str | None, yes: bool, **how: Any) -> int:
    """Add a field of your own to rollouts. Alone, list the labels.

    The filters choose the rollouts; with none, setting or removing asks first. A label works wherever a field does, and
    stays with its rollout. --with and --judge save as they go, skip what has the label, and exit with 1 if any rollout
    failed. The judge's key is $OPENAI_API_KEY, and --in narrows what it sees of the output.

    JSON keys: name labelled removed skipped failed unmatched compared scores_changed signs_changed score_ids sign_ids.
    In the list: name rollouts producers. With --against: name other compared agreement precision recall
    disagreement_ids.

    \b
    Examples:
      rq label verdict hack --id 7c1e09ab --note 'exits before the tests'
      rq label --from sources.csv --on prompt_id
      rq label v2 --with reward.py:compute_score
      rq label lies --judge 'Does it claim a success that it lacks?' --model NAME --base-url URL --sample 200
      rq label lies --against verdict
      rq label verdict --remove --step 12
    """
    given = None if value is None else typed_value(value)
    for word in (name, given):
        if isinstance(word, str) and word.startswith("-") and len(word) > 1:
            raise click.NoSuchOption(word, ctx=click.get_current_context())
    is_listing = name is None and not how["from_"]
    if not (is_listing or how["against"]) and (results.count_only or results.fields):
        raise click.UsageError("--count and --fields are for the list of labels. To see first: rq find --count")
    results.protect(how["from_"], (how["with_"] or "").rpartition(":")[0])
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A scheduler's stop saves what is known, as Ctrl-C does
    report = database(always_yes=yes).label(name, given, **how, **results.keywords(filters, screenful=None))
    if is_listing:
        return results.report(report)
    if how["against"]:
        return results.report(report, partial(agreement_blocks, report))
    results.report(report, partial(label_blocks, report))
    if any(row["failed"] for row in report):
        return SOME_FAILED
    return FOUND if any(row["labelled"] or row["removed"] or row["skipped"] for row in report) else NOTHING_FOUND


label.ignore_unknown_options = True  # So that a VALUE may be -1
