"""The command `rq find`."""

from collections.abc import Iterator

import click

from rq.api import Filter, FilterKeywords, parse_filter
from rq.cli.database import database
from rq.cli.options import query_command
from rq.cli.results import FOUND, NOTHING_FOUND, ROWS_ON_A_SCREEN, Results, hint
from rq.output.blocks import Block, Medium, Table


@query_command(explains_shared_options=True)
@click.argument("text", required=False)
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


def list_rollouts(chosen: Filter, results: Results, ranked: bool = False) -> int:
    """Print or count the rollouts that pass a filter, and return the exit code."""
    if results.count_only:
        total, remark = database().count_with_hint(chosen)
        results.write_count(total)
        return _exit_code(total > 0, remark)
    if results.is_table:
        return _print_table(chosen, results, ranked)
    with database().listing(chosen, results.order, results.fields, ranked) as listing:
        found_any = results.write_records(listing.kinds, listing.rows())
        return _exit_code(found_any, listing.hint(found_any))


def _print_table(chosen: Filter, results: Results, ranked: bool) -> int:
    from rq.output.rollout_table import KEYS, rollouts_table

    sorted_by = [name for name, _ in results.order.sort_keys()]
    fields = results.fields or list(dict.fromkeys([*KEYS, *sorted_by]))
    order = results.order_for(ROWS_ON_A_SCREEN)

    def blocks(medium: Medium) -> Iterator[Block]:
        if results.fields:
            yield Table(listing.kinds, rows)
        else:
            yield rollouts_table(listing.kinds, rows, listing.highlighter(), sorted_by, medium.width)
        # The table is out before a scan has to finish for the total. A limit that was asked for spares that scan
        if len(rows) == order.limit and (medium.is_brief or not listing.filtered.scans):
            yield from results.total(len(rows), listing.filtered.count())

    with database().listing(chosen, order, fields, ranked) as listing:
        rows = list(listing.rows_to_draw(preview=not (chosen.texts or chosen.searches)))
        if rows:
            results.draw(blocks)
        else:
            results.leaves_the_file()
        return _exit_code(bool(rows), listing.hint(bool(rows)))


def _exit_code(found_any: bool, remark: str | None) -> int:
    if remark:
        hint(remark)
    return FOUND if found_any else NOTHING_FOUND
