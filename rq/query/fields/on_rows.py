"""An expression over the keys of a report's rows, to sort them by."""

import sqlite3
from contextlib import closing

from rq.core import jsontext
from rq.core.errors import QueryError, nearest
from rq.core.report import Report
from rq.query.fields.sql_text import tokens
from rq.store.sql import identifier


def evaluate_on_rows(expression: str, report: Report) -> list[object]:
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
