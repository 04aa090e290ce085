"""The command `rq sql`."""

from functools import partial
from itertools import islice

import click

from rq.api import Database, Order
from rq.cli.database import database
from rq.cli.options import OUTPUT_OPTIONS, command
from rq.cli.results import FOUND, NOTHING_FOUND, ROWS_ON_A_SCREEN, Results
from rq.core.report import Report
from rq.core.values import as_integer, as_number
from rq.output.reports import named_queries_blocks


def _complete_names(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return [row["name"] for row in Database.named_queries(Order()) if row["name"].startswith(typed)]


@command(output=OUTPUT_OPTIONS)
@click.argument("query", required=False, shell_complete=_complete_names)
@click.option("-p", "--param", "parameters", nargs=2, multiple=True, metavar="NAME VALUE", help="A value for :NAME.")
def sql(results: Results, query: str | None, parameters: tuple[tuple[str, str], ...]) -> int:
    """Run read-only SQL, or a named query.

    The view `rollouts` has the record's columns, and any field or label that the query names. `all_rollouts` has
    earlier attempts too. REGEXP works. Without QUERY this lists the named queries.

    JSON keys: the query's columns.

    \b
    Examples:
      rq sql
      rq sql longest -p limit 5
      rq sql 'select step, avg(chars) from rollouts group by step'
      rq sql 'select id from rollouts where output regexp :re' -p re '^\\s*$'
    """
    if query is None:
        report = Database.named_queries(results.order_for(None))
        return results.report(report, partial(named_queries_blocks, report))
    order, values = results.order_for(5 * ROWS_ON_A_SCREEN), {name: _parameter(text) for name, text in parameters}
    if order.sort or order.sample or results.count_only or results.stops_at_a_screenful:
        return results.report(database().sql_report(query, values, order), kinds_are_guessed=True)
    with database().sql_rows(query, values) as (kinds, all_rows):
        rows = islice(all_rows, order.limit or None)  # No total is printed, so the rest needn't be fetched
        if not results.is_table:
            shown = results.chosen_kinds(kinds)
            chosen = ({name: row[name] for name in shown} for row in rows)
            return FOUND if results.write(shown, chosen, kinds_are_guessed=True) else NOTHING_FOUND
        report = Report(kinds)
        report.extend(rows)
    if not report:
        report.note("No rows.")
    return results.report(report)


def _parameter(text: str) -> str | float:
    """A parameter is a number if that reads back as the same text, since SQLite ranks any text above any number."""
    return next((n for n in (as_integer(text), as_number(text)) if n is not None and str(n) == text), text)
