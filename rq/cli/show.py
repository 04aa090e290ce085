"""rq show."""

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import click

from rq.cli.database import runner
from rq.cli.find import list_rollouts, nothing_found
from rq.cli.options import OUTPUT_OPTIONS, command
from rq.cli.results import FOUND, NOTHING_FOUND, Results
from rq.core.errors import NotFoundError, QueryError
from rq.core.report import Row
from rq.query.filters.conditions import RolloutIds
from rq.query.filters.filter import Filter
from rq.query.filters.keywords import FilterKeywords, parse_filter
from rq.query.filters.ranges import parse_turns
from rq.query.id_lookup import resolve
from rq.query.ordering import Order

if TYPE_CHECKING:
    from rich.text import Text

    from rq.output.detail import Detail
    from rq.output.terminal import Screen

_EVERYTHING = Filter(with_earlier_attempts=True)


@click.option("--tokenizer", metavar="NAME_OR_PATH", help="For --tokens, if ingest had none.")
@click.option("--tokens", is_flag=True, help="Token by token, where the dump has tokens.")
@click.option("--turn", metavar="TURNS", help="Just these turns, with nothing folded: 3, 3..5 or last.")
@click.option("--outline", is_flag=True, help="A line for each turn and call.")
@click.argument("other", metavar="[ID]", required=False)
@click.argument("typed", metavar="ID")
@command(filters=True, output=OUTPUT_OPTIONS, in_a_pipe="table")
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
    given, turns = parse_filter(filters), None if turn is None else parse_turns(turn)
    if tokens and (other or outline or turns):
        raise QueryError("--tokens shows one whole rollout, so it doesn't go with --outline, --turn or a second id")
    try:
        pair = [] if other is None else [_one_id(each, given) for each in (typed, other)]
        kind, chosen = ("pair", _EVERYTHING.with_condition(RolloutIds(pair))) if pair else _resolved(typed, given)
    except NotFoundError as error:
        results.hint(f"rq: {error}")
        return NOTHING_FOUND
    if kind == "group" and not results.order.sort:
        results.order = results.order._replace(sort="-score")
    is_page = results.format == "html" and not results.count_only
    is_drawn = is_page or (results.is_table and not results.fields)
    if not (is_drawn or tokens or outline or turns):
        return list_rollouts(chosen, results)
    with runner().listing(chosen, results.order) as listing:
        records = sorted(listing.rows_to_draw(), key=lambda record: [record["id"]] != pair[:1])  # As they were typed
        if not records:
            return nothing_found(listing.passing)
    if tokens:
        return _show_tokens(records, tokenizer, results)
    if not is_drawn:
        from rq.analysis.parts import parts

        return results.report(parts(records, turns, outline))
    from rq.output.detail import Detail
    from rq.query.text.highlight import Highlighter

    detail = Detail(mask=results.mask, highlighter=Highlighter(given), turns=turns, is_outline=outline)
    if is_page:
        _show_page(kind, records, detail, results)
    else:
        _show_text(kind, records, detail, results)
    return FOUND


def _resolved(typed: str, given: Filter) -> tuple[str, Filter]:
    with runner().connected() as db:
        target, chosen = resolve(db, typed, given)
    # A rollout is shown whether or not it has the text that is to be highlighted
    return target.kind, chosen._replace(texts=(), searches=()) if target.kind == "rollout" else chosen


def _one_id(typed: str, given: Filter) -> str:
    kind, chosen = _resolved(typed, given._replace(texts=(), searches=()))
    with runner().listing(chosen, Order(limit=2), ["id"]) as listing:
        found = [str(row["id"]) for row in listing.rows()]
    if not found:
        raise NotFoundError(f"{typed} is outside the filter")
    if len(found) > 1:
        raise QueryError(f"show compares two rollouts, and the {kind} {typed} has several, such as {found[0]}")
    return found[0]


def _show_page(kind: str, records: list[Row], detail: "Detail", results: Results) -> None:
    if results.fields:
        raise QueryError("a page shows whole rollouts, so it doesn't go with --fields")
    with results.page() as page:
        if kind == "pair":
            page.lines(detail.first_difference(records[0], records[-1]))
        for record in records:
            page.rollout(record, detail)


def _show_text(kind: str, records: list[Row], detail: "Detail", results: Results) -> None:
    with results.screen() as screen:
        detail.width, detail.id_length = screen.console.width, screen.id_length
        detail.is_for_reading = screen.console.is_terminal
        detail.folds = detail.is_for_reading and detail.turns is None
        _page(screen, _lines(kind, records, detail), results)


def _lines(kind: str, records: list[Row], detail: "Detail") -> Iterator["Text"]:
    from rich.text import Text

    if kind in ("group", "prompt"):
        yield from detail.several(kind, records)
    elif kind == "pair":
        yield from detail.pair(records[0], records[-1])
    else:
        for record, before in zip(records, [None, *records], strict=False):
            yield from detail.rollout(record, before)
    if detail.has_folded:
        yield Text("Long results are folded. --turn N shows a turn whole, and --turn 1.. all of them.", "dim")


def _show_tokens(records: list[Row], tokenizer: str | None, results: Results) -> int:
    from rq.analysis.row_order import in_order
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

    return results.report(in_order(report, results.order_for(None)), draw)


def _page(screen: "Screen", lines: Iterable["Text"], results: Results) -> None:
    from rq.output.terminal import page

    page(screen.console, lines, use_pager=not results.path and sys.stdout.isatty())
