"""--sample, --sort and --limit on the rows of a report."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from rq.core import jsontext
from rq.core.errors import QueryError, nearest
from rq.core.report import Report, Row
from rq.core.values import as_number
from rq.query.ordering import Order


def check_keys(names: Iterable[str], columns: Sequence[str]) -> None:
    for name in names:
        if name not in columns:
            raise QueryError(f"these rows have no key named {name}. {nearest(name, columns)}")


def arranged(report: Report, order: Order) -> Report:
    """The report itself, if the order asks for nothing."""
    if not (order.checked().sort or order.limit or order.sample):
        return report
    check_keys((name for name, _ in order.sort_keys()), report.columns)
    rows = [report[place] for place in order.chosen_places(len(report))] if order.sample else list(report)
    for name, is_descending in reversed(order.sort_keys()):
        present = sorted(
            (row for row in rows if row[name] is not None), key=partial(_rank, name), reverse=is_descending
        )
        rows = present + [row for row in rows if row[name] is None]
    result = Report(report.columns)
    result += rows[: order.limit or None]
    result.notes = report.notes
    return result


def _rank(name: str, row: Row) -> tuple[Any, ...]:
    """Numbers by value, before all text."""
    number = None if name == "id" or name.endswith("_id") else as_number(row[name])
    return (1, jsontext.as_text(row[name])) if number is None else (0, number)
