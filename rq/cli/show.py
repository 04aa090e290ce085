"""The command `rq show`."""

from functools import partial

import click

from rq.api import FilterKeywords, parse_filter, parse_turns
from rq.cli.database import database
from rq.cli.find import list_rollouts
from rq.cli.options import OUTPUT_OPTIONS, command
from rq.cli.results import FOUND, NOTHING_FOUND, Results, hint
from rq.core.errors import NotFoundError, QueryError
from rq.core.report import Row
from rq.output.blocks import Rollouts


@command(filters=True, output=OUTPUT_OPTIONS, has_page=True, in_a_pipe="table")
@click.argument("typed", metavar="ID")
@click.argument("other", metavar="[ID]", required=False)
@click.option("--outline", is_flag=True, help="A line for each turn and call.")
@click.option("--turn", metavar="TURNS", help="Just these turns, with nothing folded: 3, 3..5 or last.")
@click.option("--tokens", is_flag=True, help="Token by token, where the dump has tokens.")
@click.option("--tokenizer", metavar="NAME_OR_PATH", help="For --tokens, if ingest had none.")
def show(
    filters: FilterKeywords,
    results: Results,
    typed: str,
    other: str | None,
    outline: bool,
    turn: str | None,
    tokens: bool,
    tokenizer: str | None,
) -> int:
    """Read a rollout, two, a group, or a prompt's history.

    ID is a rollout's id or request id, a group id (its rollouts, best first) or a prompt id (its outputs, step by
    step). Any unique prefix will do. Of two rollouts it says where they first part. Text filters highlight what they
    match. On a terminal long tool results are folded. In a pipe this prints all the text, or JSON with --json.

    JSON keys: id run split step score request_id group_id prompt_id advantage input output ground_truth stop_reason
    tokens chars repetition source position extra. With --outline or --turn: id turn part tool text. With --tokens:
    position part id token special count.

    \b
    Examples:
      rq show 7c1e09ab
      rq show 7c1e09ab -e 'def \\w+'
      rq show 7c1e09ab --outline
      rq show 7c1e09ab --turn 3..5
      rq show 7c1e09ab 90be41f7
      rq show 52d0aa31 --step 40,60
      rq show 7c1e09ab --tokens
      rq show 7c1e09ab -o rollout.html
      rq show 7c1e09ab --json | jq .extra
    """
    results.protect(tokenizer)
    given, turns = parse_filter(filters), None if turn is None else parse_turns(turn)
    if tokens and (other or outline or turns):
        raise QueryError("--tokens shows one whole rollout, so it doesn't go with --outline, --turn or a second id")
    if results.is_page and results.fields and not tokens:
        raise QueryError("a page shows whole rollouts, so it doesn't go with --fields")
    try:
        target = database().identify(typed, other, given)
    except NotFoundError as error:
        hint(f"rq: {error}")
        return NOTHING_FOUND
    if target.kind == "group" and not results.order.sort:
        results.order = results.order._replace(sort="-score")
    is_drawn = results.is_page or (results.is_table and not results.fields)
    if not (is_drawn or tokens or outline or turns):
        return list_rollouts(target.filter, results)
    with database().listing(target.filter, results.order) as listing:
        records = sorted(listing.rows_to_draw(), key=lambda record: record["id"] not in target.ids[:1])
        if not records:
            hint(listing.hint(found_any=False) or "")
            return NOTHING_FOUND
    if tokens:
        return _show_tokens(records, tokenizer, results)
    if not is_drawn:
        return results.report(database().parts(records, turns, outline))
    from rq.output.detail import Detail

    detail = Detail(marked_by=given, turns=turns, is_outline=outline)
    results.draw(lambda _: [Rollouts(target.kind, records, detail)])
    return FOUND


def _show_tokens(records: list[Row], tokenizer: str | None, results: Results) -> int:
    from rq.output.token_view import token_blocks

    if len(records) > 1:
        raise QueryError(f"--tokens shows one rollout, and this id has {len(records)}, such as {records[0]['id']}")
    report = database().tokens(records[0], tokenizer, results.order_for(None))
    return results.report(report, partial(token_blocks, records[0], report))
