"""rq find and rq search."""

import click

from rq.cli.database import runner
from rq.cli.options import query_command
from rq.cli.results import FOUND, NOTHING_FOUND, ROWS_ON_A_SCREEN, Results
from rq.query.filtered_rows import FilteredRows
from rq.query.filters.filter import Filter
from rq.query.filters.keywords import FilterKeywords, parse_filter
from rq.query.hints import missed_in_calls, why_empty


@click.argument("text", required=False)
@query_command
def find(filters: FilterKeywords, results: Results, text: str | None) -> int:
    """List rollouts. TEXT is --contains TEXT.

    They come by run, split, step, file and position, unless --sort says otherwise.

    JSON keys: id run split step score request_id group_id prompt_id advantage input output ground_truth stop_reason
    tokens chars repetition source position extra.

    \b
    Examples:
      rq find --reqid 3fafa9d6
      rq find --step 10..20 --score 0
      rq find '</think>' --without '\\boxed' --count
      rq find -e '(?i)\\bwait\\b' --sort -chars -n 5
      rq find --where 'acc = 0 and score > 0' --fields id,score,acc -o odd.csv
    """
    return list_rollouts(parse_filter(filters, text), results)


@click.argument("query")
@query_command
def search(filters: FilterKeywords, results: Results, query: str) -> int:
    """Search by words, best match first.

    Case and punctuation are ignored. QUERY may have "a phrase", pre*, AND, OR, NOT, brackets and NEAR(a b, 5).
    Chinese, Japanese and bare punctuation are matched as exact text. A word that is fused to Chinese, as in
    调用exit函数, is not a word here; 'rq find' finds it.

    JSON keys: id run split step score request_id group_id prompt_id advantage input output ground_truth stop_reason
    tokens chars repetition source position extra snippet.

    \b
    Examples:
      rq search 'sys.exit(0)'
      rq search '"give up" OR impossible' --step last
      rq search 'assert* NOT passed' --in model
    """
    return list_rollouts(parse_filter(filters, query=query), results, ranked=True)


def list_rollouts(chosen: Filter, results: Results, ranked: bool = False) -> int:
    if results.count_only:
        with runner().passing(chosen) as rows:
            status = results.write_count(rows.count())
            return _found(rows) if status == FOUND else nothing_found(rows)
    if results.is_table:
        return _print_table(chosen, results, ranked)
    with runner().listing(chosen, results.order, results.fields, ranked) as listing:
        has_rows = results.write(listing.kinds, listing.rows())
        return _found(listing.passing) if has_rows else nothing_found(listing.passing)


def _print_table(chosen: Filter, results: Results, ranked: bool) -> int:
    from rq.output.rollout_table import KEYS, print_rollouts

    sorted_by = [name for name, _ in results.order.sort_keys()]
    fields = results.fields or list(dict.fromkeys([*KEYS, *sorted_by]))
    stops = results.stops_at_a_screenful
    order = results.order_for(ROWS_ON_A_SCREEN)
    with runner().listing(chosen, order, fields, ranked) as listing:
        rows = list(listing.rows_to_draw(preview=not (chosen.texts or chosen.searches)))
        if not rows:
            return nothing_found(listing.passing)
        with results.screen() as screen:
            if results.fields:
                screen.table(listing.kinds, rows)
            else:
                print_rollouts(screen, listing.kinds, rows, listing.highlighter(), sorted_by)
            # The table is out before a scan has to finish for the total; a limit that was asked for spares that
            if len(rows) == order.limit and (stops or not listing.passing.scans):
                results.print_total(screen, len(rows), listing.passing.count())
        return _found(listing.passing)


def _found(rows: FilteredRows) -> int:
    if missed := missed_in_calls(rows):
        Results.hint(missed)
    return FOUND


def nothing_found(rows: FilteredRows) -> int:
    Results.hint(why_empty(rows))
    return NOTHING_FOUND
