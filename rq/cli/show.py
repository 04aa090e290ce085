"""rq show."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from rq.cli.database import runner
from rq.cli.find import list_rollouts, nothing_found
from rq.cli.options import OUTPUT_OPTIONS, command
from rq.cli.results import FOUND, NOTHING_FOUND, Results
from rq.core.errors import NotFoundError, QueryError
from rq.core.report import Row
from rq.query.filters.filter import Filter
from rq.query.filters.keywords import FilterKeywords, parse_filter
from rq.query.lookup import resolve

if TYPE_CHECKING:
    from rich.text import Text

    from rq.output.screen import Screen


@click.option("--tokenizer", metavar="NAME_OR_PATH", help="For --tokens, if ingest had none.")
@click.option("--tokens", is_flag=True, help="Token by token, where the dump has tokens.")
@click.argument("typed", metavar="ID")
@command(filters=True, output=OUTPUT_OPTIONS, in_a_pipe="table")
def show(filters: FilterKeywords, results: Results, typed: str, tokens: bool, tokenizer: str | None) -> int:
    """Read a rollout, a group, or a prompt's history.

    ID is a rollout's id or request id, a group id (its rollouts, best first) or a prompt id (its outputs, step by
    step). Any unique prefix will do. Text filters highlight what they match. In a pipe this prints text, or JSON
    with --json.

    JSON keys: id run split step score request_id group_id prompt_id advantage input output ground_truth stop_reason
    tokens chars repetition source position extra. With --tokens: position part id token special count.

    \b
    Examples:
      rq show 7c1e09ab
      rq show 7c1e09ab -e 'def \\w+'
      rq show 52d0aa31 --step 40,60
      rq show 7c1e09ab --tokens
      rq show 7c1e09ab -o rollout.html
      rq show 7c1e09ab --json | jq .extra
    """
    given = parse_filter(filters)
    try:
        with runner().connected() as db:
            target, chosen = resolve(db, typed, given)
    except NotFoundError as error:
        results.hint(f"rq: {error}")
        return NOTHING_FOUND
    if target.kind == "rollout":  # It is shown whether or not it has the text that is to be highlighted
        chosen = chosen._replace(texts=(), searches=())
    if target.kind == "group" and not results.order.sort:
        results.order = results.order._replace(sort="-score")
    is_page = results.format == "html" and not results.count_only
    if not (tokens or is_page) and (results.fields or not results.is_table):
        return list_rollouts(chosen, results)
    with runner().listing(chosen, results.order) as listing:
        records = list(listing.rows())
        if not records:
            return nothing_found(listing.passing)
    if tokens:
        return _show_tokens(records, tokenizer, results)
    if is_page:
        _show_page(records, given, results)
    else:
        _show_text(target.kind, records, given, results)
    return FOUND


def _show_page(records: list[Row], given: Filter, results: Results) -> None:
    from rq.query.text.highlight import Highlighter

    if results.fields:
        raise QueryError("a page shows whole rollouts, so it doesn't go with --fields")
    with results.page() as page:
        for record in records:
            page.rollout(record, marks=Highlighter(given).spans)


def _show_text(kind: str, records: list[Row], given: Filter, results: Results) -> None:
    from rq.output.detail import Detail
    from rq.query.text.highlight import Highlighter

    with results.screen() as screen:
        detail = Detail(screen.console.width, screen.id_length, results.mask, Highlighter(given))
        if kind in ("group", "prompt"):
            _page(screen, detail.several(kind, records), results)
        else:
            _page(screen, (line for record in records for line in detail.rollout(record)), results)


def _show_tokens(records: list[Row], tokenizer: str | None, results: Results) -> int:
    from rq.analysis.arranging import arranged
    from rq.analysis.tokens import tokens
    from rq.output.detail import Detail
    from rq.output.token_view import token_lines
    from rq.store.entries import tokenizer_of

    if len(records) > 1:
        raise QueryError(f"--tokens shows one rollout, and this id has {len(records)}, such as {records[0]['id']}")
    with runner().connected() as db:
        report = tokens(records[0], tokenizer, tokenizer_of(db, records[0]["id"]))

    def draw(screen: "Screen") -> None:
        header = Detail(screen.console.width, screen.id_length).header(records[0] | {"extra": {}})
        _page(screen, [*header, *token_lines(report)], results)

    return results.report(arranged(report, results.order_for(None)), draw)


def _page(screen: "Screen", lines: Iterable["Text"], results: Results) -> None:
    from rq.output.paging import page

    page(screen.console, lines, use_pager=not results.path and sys.stdout.isatty())
