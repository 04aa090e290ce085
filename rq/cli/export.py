"""The command `rq export`."""

from typing import Any

import click

from rq.api import FilterKeywords
from rq.cli.database import database
from rq.cli.options import analysis_command, correct_option
from rq.cli.results import FOUND, Results, hint
from rq.core.errors import Error
from rq.core.wording import plural


@analysis_command()
@click.argument("kind", metavar="sft|pairs|prompts|dataset", type=click.Choice(["sft", "pairs", "prompts", "dataset"]))
@click.option("--per-prompt", type=int, metavar="N", help="For sft: at most N for a prompt, the best first.")
@click.option("--margin", type=float, metavar="X", help="For pairs: only those whose scores differ by X or more.")
@click.option("--solve-rate", metavar="RANGE", help="Only prompts solved this often, such as 0.1..0.6.")
@click.option("--unseen", is_flag=True, help="For dataset: also the rows that were never drawn.")
@click.option("--messages", is_flag=True, help="Lists of chat messages in place of text.")
@correct_option
def export(filters: FilterKeywords, results: Results, **options: Any) -> int:
    """Write a data set for the next run.

    In TRL's columns, sft has each distinct right rollout once, pairs the best and the worst of each mixed group, and
    prompts each prompt with how often it was solved. Here --fields adds columns. dataset has the rows of the training
    set itself, as 'rq ingest --dataset' joined them. Validation is left out unless --split asks for it.

    JSON keys: prompt completion; for pairs, prompt chosen rejected; for prompts, prompt ground_truth solve_rate
    rollouts.

    \b
    Examples:
      rq export sft --correct acc --per-prompt 2 -o sft.jsonl
      rq export pairs --reward v2 --margin 0.5 --messages -o pairs.parquet
      rq export prompts --solve-rate 0.1..0.6 --fields data_source -o next.jsonl
      rq export dataset --step 200.. --solve-rate 0.1..0.6 --unseen -o next.parquet
    """
    if results.format in ("csv", "tsv") and not results.count_only:
        raise Error(f"{results.format.upper()} would alter the text, so write a data set as .jsonl or .parquet")
    from rq.api.own_rows import OwnRows

    added, results.fields = results.fields, []
    with database().data_set(fields=added, **options, **results.keywords(filters)) as data_set:
        if results.is_table or results.count_only or not data_set.plan:
            return results.report(data_set.as_report())
        if not isinstance(data_set, OwnRows):
            results.write_records(data_set.kinds, data_set.rows(), is_data_set=True)
        elif results.format == "parquet":
            with results.file() as file:
                data_set.write_parquet(file)
        elif results.format == "markdown":
            return results.report(data_set.as_report())
        else:
            results.write_records({}, data_set.rows(), is_data_set=True)
    if results.path:
        hint(f"Wrote {plural(data_set.exported, 'row')} to {results.path}.")
    for note in data_set.plan.notes:
        hint(note)
    return FOUND
