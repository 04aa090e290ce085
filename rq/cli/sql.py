"""rq sql."""

from itertools import islice
from typing import Any

import click

from rq.cli.options import SectionedCommand, database_option, output_options, reader
from rq.cli.results import FOUND, NOTHING_FOUND, ROWS_ON_A_SCREEN, Results
from rq.core.report import Report
from rq.core.values import as_integer, as_number
from rq.query.raw_sql import named_queries, run_sql


def _complete_names(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return [name for name in named_queries() if name.startswith(typed)]


def _parameter(text: str) -> str | float:
    """A number if it reads back as the same text: SQLite ranks any text above any number."""
    return next((n for n in (as_integer(text), as_number(text)) if n is not None and str(n) == text), text)


@click.command(cls=SectionedCommand)
@click.argument("query", required=False, shell_complete=_complete_names)
@click.option("-p", "--param", "parameters", nargs=2, multiple=True, metavar="NAME VALUE", help="A value for :NAME.")
@database_option
@output_options
def sql(query: str | None, parameters: tuple[tuple[str, str], ...], **options: Any) -> int:
    """Run read-only SQL, or a named query.

    The view `rollouts` has the record's columns, and `all_rollouts` has earlier attempts too. REGEXP works. Without
    QUERY this lists the named queries.

    \b
    Examples:
      rq sql
      rq sql longest -p limit 5
      rq sql 'select step, avg(chars) from rollouts group by step'
      rq sql 'select id from rollouts where output regexp :re' -p re '^\\s*$'
    """
    results = Results(options)
    if query is None:
        return results.report(_named_queries(), _draw_named)
    with reader().connected() as db:
        columns, rows = run_sql(db, query, {name: _parameter(value) for name, value in parameters})
        results.check_names(columns)
        report = Report(columns)
        if results.order.sort or results.order.sample:
            report += rows
        elif results.count_only:
            return results.write_count(sum(1 for _ in rows))
        elif results.is_table:
            report += islice(
                rows, 5 * ROWS_ON_A_SCREEN if results.stops_at_a_screenful else results.order.limit or None
            )
            report.left_out = sum(1 for _ in rows) if results.stops_at_a_screenful else 0
        else:
            shown = results.fields or columns
            chosen = ({name: row[name] for name in shown} for row in islice(rows, results.order.limit or None))
            return FOUND if results.write(shown, chosen) else NOTHING_FOUND
    if not report:
        report.note("No rows.")
    return results.report(report, is_long=False)


def _named_queries() -> Report:
    report = Report(["name", "description"])
    report += [
        {"name": name, "description": text.partition("\n")[0].lstrip("- ")} for name, text in named_queries().items()
    ]
    return report


def _draw_named(screen: Any, rows: list[Any]) -> None:
    from rq.output.tables import Look

    screen.table(["name", "description"], rows, Look(stretchy="description", wraps=("description",)))
