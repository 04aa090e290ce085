"""Apply --sample, --sort and --limit to the rows of a report, holding no more rows than are kept."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import islice
from operator import itemgetter
from typing import TypeVar

from rq.core import jsontext
from rq.core.errors import QueryError
from rq.core.report import Kind, Report, Row, check_keys
from rq.core.values import as_number
from rq.core.wording import nearest
from rq.query.fields.sql_tokens import tokens
from rq.query.ordering import Order
from rq.store.sql import identifier

Item = TypeVar("Item")
SomeReport = TypeVar("SomeReport", bound=Report)


def in_order(report: SomeReport, order: Order) -> SomeReport:
    """Sample, sort and cut a report that was small enough to be made whole first."""
    rows = report.copy()
    report.clear()
    fill(report, lambda: rows, lambda row: row, order)
    return report


def fill(report: Report, items: Callable[[], Iterable[Item]], describe: Callable[[Item], Row], order: Order) -> None:
    """Fill a report with a row for each item that is kept. `describe` makes a row, and is called only when needed.

    For a sample, `items` is called twice.
    """
    check_keys((name for name, _ in order.checked().sort_keys() if name.isidentifier()), report.columns)
    if order.sample:
        total = sum(1 for _ in items())
        places = set(order.chosen_places(total))
        _keep(report, (item for place, item in enumerate(items()) if place in places), describe, order)
    else:
        total = _keep(report, iter(items()), describe, order)
    report.left_out += total - len(report)


def _keep(report: Report, items: Iterator[Item], describe: Callable[[Item], Row], order: Order) -> int:
    """Add the rows that the sort and the limit keep, and return how many items there were."""
    if not order.sort:
        report.extend(map(describe, islice(items, order.limit or None)))
        return len(report) + sum(1 for _ in items)
    total = 0
    for item in items:
        total += 1
        report.append(describe(item))
        if order.limit and len(report) > 2 * order.limit + 64:
            _sort_and_cut(report, order)
    _sort_and_cut(report, order)
    return total


def _sort_and_cut(report: Report, order: Order) -> None:
    for name, is_descending in reversed(order.sort_keys()):
        kind = report.kinds.get(name)
        values = [row[name] for row in report] if kind else evaluate_on_rows(name, report)
        ranked = [(_rank(value, kind), row) for value, row in zip(values, report, strict=True) if value is not None]
        ranked.sort(key=itemgetter(0), reverse=is_descending)
        without = [row for value, row in zip(values, report, strict=True) if value is None]
        report[:] = [row for _, row in ranked] + without
    if order.limit:
        del report[order.limit :]


def _rank(value: object, kind: Kind | None) -> tuple[int, float | str]:
    """A sort key that puts numbers first, by value, and then text."""
    if type(value) is int:  # A float would round it
        return 0, value
    number = None if kind is Kind.ID else as_number(value)
    return (1, jsontext.as_text(value)) if number is None else (0, number)


def evaluate_on_rows(expression: str, report: Report) -> list[object]:
    """Evaluate a SQL expression over the columns of a report, for each of its rows."""
    columns = ", ".join(f"? AS {identifier(name)}" for name in report.columns)
    sql = f"SELECT ({''.join(token.strict for token in tokens(expression))}\n) FROM (SELECT {columns})"
    with closing(sqlite3.connect(":memory:")) as db:
        try:
            db.execute(sql, [None] * len(report.columns))  # A mistake is an error even where there are no rows
            return [db.execute(sql, [_for_sql(row[name]) for name in report.columns]).fetchone()[0] for row in report]
        except sqlite3.Error as error:
            raise QueryError(f"--sort '{expression}': {error}. {nearest(expression, report.columns)}") from None


def _for_sql(value: object) -> object:
    return jsontext.dumps(value) if isinstance(value, list | dict) else value
