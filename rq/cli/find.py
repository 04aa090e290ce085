"""The command `rq find`."""

from collections.abc import Iterator

import click

from rq.api import MATCH_KINDS, Filter, FilterKeywords, parse_filter
from rq.cli.database import database
from rq.cli.options import query_command
from rq.cli.results import FOUND, NOTHING_FOUND, ROWS_ON_A_SCREEN, Results, hint
from rq.output.blocks import Block, Medium, Paragraph, Rollouts, Table

ROLLOUTS_ON_A_PAGE = 200

matches_option = click.option("--matches", is_flag=True, help="A short row for each match, which says where it is.")


@query_command(explains_shared_options=True, has_page=True)
@click.argument("text", required=False)
@matches_option
def find(filters: FilterKeywords, results: Results, text: str | None, matches: bool) -> int:
    """List rollouts. TEXT is --contains TEXT.

    They come by run, split, step, file and position, unless --sort says otherwise.

    JSON keys: id run split step score request_id group_id prompt_id advantage input output ground_truth stop_reason
    tokens chars repetition source position extra. With --matches: id turn part tool snippet.

    \b
    Examples:
      rq find --reqid 3fafa9d6
      rq find --step 10..20 --score 0
      rq find '</think>' --without '\\boxed' --count
      rq find -e '(?i)\\bwait\\b' --sort -chars -n 5
      rq find --where 'acc = 0 and score > 0' --fields id,score,acc -o odd.csv
      rq find 'pytest.skip' --in calls --matches
      rq find --where 'acc = 0 and score > 0' -o suspects.html
    """
    return (list_matches if matches else list_rollouts)(parse_filter(filters, text), results)


def list_matches(chosen: Filter, results: Results, ranked: bool = False) -> int:
    """Print or count the matches of a filter, and return the exit code."""
    from rq.output.rollout_table import matches_table

    is_drawn = results.is_table or results.is_page
    order = results.order._replace(limit=ROWS_ON_A_SCREEN + 1) if results.stops_at_a_screenful else results.order
    kinds, rows = results.chosen_kinds(MATCH_KINDS), database().match_rows(chosen, order, ranked)
    if results.count_only:
        results.order = results.order._replace(sample=None)  # It counts rollouts
        found_any = results.write_count(sum(1 for _ in rows)) == FOUND
    elif is_drawn:
        listed = list(rows)
        shown = listed[:ROWS_ON_A_SCREEN] if results.stops_at_a_screenful else listed
        more = [Paragraph("There are more; -n 0 shows all", "note")] if len(shown) < len(listed) else []
        if found_any := bool(shown):
            results.draw(lambda _: [matches_table(kinds, shown, chosen), *more])
    else:
        found_any = results.write_records(kinds, ({name: row[name] for name in kinds} for row in rows))
    return _exit_code(found_any, None if found_any else database().count_with_hint(chosen).hint)


def list_rollouts(chosen: Filter, results: Results, ranked: bool = False) -> int:
    """Print or count the rollouts that pass a filter, and return the exit code."""
    if results.count_only:
        total, remark = database().count_with_hint(chosen)
        results.write_count(total)
        return _exit_code(total > 0, remark)
    if results.is_page and not results.fields:
        return _write_page(chosen, results, ranked)
    if results.is_table or results.is_page:
        return _print_table(chosen, results, ranked)
    with database().listing(chosen, results.order, results.fields, ranked) as listing:
        found_any = results.write_records(listing.kinds, listing.rows())
        return _exit_code(found_any, listing.hint(found_any))


def _write_page(chosen: Filter, results: Results, ranked: bool) -> int:
    from rq.output.detail import Detail

    is_unlimited = results.order.limit is None and not results.order.sample
    order = results.order._replace(limit=ROLLOUTS_ON_A_PAGE) if is_unlimited else results.order
    with database().listing(chosen, order, None, ranked) as listing:
        records = list(listing.rows_to_draw())
        total = listing.filtered.count() if len(records) == order.limit else len(records)
        remark = listing.hint(bool(records))
    if records:
        rollouts = Rollouts("rollouts", records, Detail(marked_by=chosen))
        results.draw(lambda _: [*results.total(len(records), total), rollouts])
    else:
        results.leaves_the_file()
    if is_unlimited and len(records) < total:
        hint(f"The page has the first {len(records)} of {total:,} rollouts. -n 0 takes all.")
    return _exit_code(bool(records), remark)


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
        if not results.fields:
            tasks = database().task_names(row["prompt_id"] for row in rows)
            rows = [row | {"task": task} for row, task in zip(rows, tasks, strict=True)]
        if rows:
            results.draw(blocks)
        else:
            results.leaves_the_file()
        return _exit_code(bool(rows), listing.hint(bool(rows)))


def _exit_code(found_any: bool, remark: str | None) -> int:
    if remark:
        hint(remark)
    return FOUND if found_any else NOTHING_FOUND
