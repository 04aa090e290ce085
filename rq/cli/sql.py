"""rq sql."""

from itertools import islice
from typing import TYPE_CHECKING

import click

from rq.analysis.row_order import fill, in_order
from rq.cli.database import runner
from rq.cli.options import OUTPUT_OPTIONS, command
from rq.cli.results import FOUND, NOTHING_FOUND, ROWS_ON_A_SCREEN, Results
from rq.core.report import Kind, Report
from rq.core.values import as_integer, as_number
from rq.query.raw_sql import named_queries, run_sql

if TYPE_CHECKING:
    from rq.output.terminal import Screen


def _complete_names(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return [name for name in named_queries() if name.startswith(typed)]


def _parameter(text: str) -> str | float:
    """A number if it reads back as the same text: SQLite ranks any text above any number."""
    return next((n for n in (as_integer(text), as_number(text)) if n is not None and str(n) == text), text)


@command(output=OUTPUT_OPTIONS)
@click.argument("query", required=False, shell_complete=_complete_names)
@click.option("-p", "--param", "parameters", nargs=2, multiple=True, metavar="NAME VALUE", help="A value for :NAME.")
def sql(results: Results, query: str | None, parameters: tuple[tuple[str, str], ...]) -> int:
    """Run read-only SQL, or a named query.

    The view `rollouts` has the record's columns, and `all_rollouts` has earlier attempts too. REGEXP works. Without
    QUERY this lists the named queries.

    JSON keys: the query's columns.

    \b
    Examples:
      rq sql
      rq sql longest -p limit 5
      rq sql 'select step, avg(chars) from rollouts group by step'
      rq sql 'select id from rollouts where output regexp :re' -p re '^\\s*$'
    """
    order = results.order_for(5 * ROWS_ON_A_SCREEN)
    if query is None:
        return _list_named_queries(results)
    with runner().connected() as db:
        kinds, rows = run_sql(db, query, {name: _parameter(value) for name, value in parameters})
        shown = results.chosen_kinds(kinds)
        if not (order.sort or order.sample or results.count_only or results.stops_at_a_screenful):
            rows = islice(rows, order.limit or None)  # No total is printed, so the rest needn't be fetched
            if not results.is_table:
                chosen = ({name: row[name] for name in shown} for row in rows)
                return FOUND if results.write(shown, chosen, are_guessed=True) else NOTHING_FOUND
        report, fetched = Report(kinds), list(rows) if order.sample else rows
        fill(report, lambda: fetched, lambda row: row, order)
    if not report:
        report.note("No rows.")
    return results.report(report, are_guessed=True)


def _list_named_queries(results: Results) -> int:
    report = Report({"name": Kind.TEXT, "description": Kind.TEXT})
    report.extend(report.row(name, text.partition("\n")[0].lstrip("- ")) for name, text in named_queries().items())

    def draw(screen: "Screen") -> None:
        from rq.output.tables import TableStyle

        screen.table(report.kinds, report, TableStyle(stretchy="description", wraps=("description",)))

    return results.report(in_order(report, results.order_for(None)), draw)
