"""Run the user's own SQL, or a named query, read-only."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from functools import partial

from rq.core import jsontext
from rq.core.errors import QueryError
from rq.core.report import Kind, Kinds, Row
from rq.core.wording import listing
from rq.query.calls_view import add_calls_view
from rq.query.fields.expressions import add_to_views, mentions_a_view, unknown_column
from rq.query.fields.field import Field
from rq.query.fields.masking import as_typed, with_shown_text_masked
from rq.query.fields.resolver import FieldResolver
from rq.query.fields.sql_tokens import tokens, with_name_quoted
from rq.query.steps import all_steps
from rq.store.connection import Connection, explaining_sql_errors, sql_folder
from rq.store.record import RECORD_KINDS
from rq.store.word_index import OUTPUT_WORDS

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_WRITING_WORDS = ("insert", "replace", "update", "delete")  # On a view these fail before SQLite asks the authoriser
_ONLY_READS = "rq sql only reads. To remove a run, use 'rq forget'"
_LISTING_PRAGMAS = {"table_info", "table_xinfo", "index_list", "index_info", "integrity_check", "quick_check"}


def named_queries() -> dict[str, str]:
    folder, queries = sql_folder("queries"), {}
    for name in sorted(os.listdir(folder)):
        with open(os.path.join(folder, name), encoding="utf-8") as file:
            queries[name.removesuffix(".sql")] = file.read()
    return queries


def _authorise(db: Connection, action: int, first: str | None, second: str | None, *_: object) -> int:
    if db.outputs.volumes_folder and (action, first) == (sqlite3.SQLITE_READ, OUTPUT_WORDS):  # It would be empty
        db.function_error = QueryError(f"SQL: in a folder database each volume has its own {first}. Use 'rq search'")
        return sqlite3.SQLITE_DENY
    # Using a virtual table counts as updating the schema table, though nothing is written
    is_harmless = (action == sqlite3.SQLITE_UPDATE and first == "sqlite_master") or (
        action == sqlite3.SQLITE_PRAGMA and (second is None or first in _LISTING_PRAGMAS)
    )
    if action in _READING or is_harmless:
        return sqlite3.SQLITE_OK
    db.function_error = QueryError(_ONLY_READS)
    return sqlite3.SQLITE_DENY


class _Parameters(dict[str, object]):
    """The parameters of a named query, which are NULL unless they are given."""

    def __missing__(self, name: str) -> None:
        return None


def run_sql(db: Connection, query: str, parameters: Mapping[str, object]) -> tuple[Kinds, Iterator[Row]]:
    sql, bound = query, dict(parameters)
    if len(query.split()) < 2 and "(" not in query:
        queries = named_queries()
        if query.removesuffix(".sql") not in queries:
            raise QueryError(f"there is no query named {query}. The named queries: {listing(queries)}")
        sql, bound = queries[query.removesuffix(".sql")], _Parameters(parameters)
    if unused := [name for name in parameters if not any(f"{mark}{name}" in sql for mark in ":@$")]:
        raise QueryError(f"the query has no parameter named {unused[0]}")
    if sql.lstrip().lower().startswith(_WRITING_WORDS):
        raise QueryError(_ONLY_READS)
    if any(token.is_name and token.name.lower() == "calls" for token in tokens(sql)):
        add_calls_view(db)
    db.text_factory = lambda text: text.decode(errors="replace")
    sql = _with_fields(db, with_shown_text_masked(sql) if db.mask else sql, bound)
    with explaining_sql_errors(db, "SQL"):
        cursor = db.execute(sql, bound)
    columns: list[str] = []
    for name in (as_typed(column[0]) for column in cursor.description or ()):
        columns.append(f"{name}_{len(columns) + 1}" if name in columns else name)
    return {name: _likely_kind(name) for name in columns}, _rows(db, cursor, columns)


def _with_fields(db: Connection, sql: str, parameters: Mapping[str, object]) -> str:
    """Compile a query, and give the views a column for each field that it names and they lack. Returns it respelled.

    Only a name that means nothing otherwise becomes a field, so no alias and no other table's column is hidden.
    """
    while True:
        db.set_authorizer(partial(_authorise, db))
        try:
            with explaining_sql_errors(db, "SQL"):
                if not sql.lstrip().lower().startswith("explain"):
                    db.execute(f"EXPLAIN {''.join(token.strict for token in tokens(sql))}", parameters).fetchall()
            return sql
        except QueryError as error:
            if not (unknown_column(error) and mentions_a_view(sql)):
                raise
            db.set_authorizer(None)
            respelled, field = _find_field(db, sql, unknown_column(error))
            if field.name in db.view_columns and respelled == sql:
                raise
            add_to_views(db, {field.name: field.sort_key})
            sql = respelled


def _find_field(db: Connection, sql: str, name: str) -> tuple[str, Field]:
    """Find the field that `name` or `table.name` means. A name with dots has to be quoted in the query."""
    resolver = FieldResolver(db, (step.ref for step in all_steps(db)))
    for spelling in (name, name.partition(".")[2]):
        if spelling and (field := resolver.find(spelling) or resolver.look_for(spelling)):
            return with_name_quoted(sql, spelling) if "." in spelling else sql, field
    raise QueryError(f"SQL: {resolver.unknown(name)}")


def _likely_kind(column: str) -> Kind:
    """Guess a column's kind from its name, as in `first_step` or `example_id`. SQLite gives no types for a result."""
    if column in RECORD_KINDS:
        return RECORD_KINDS[column]
    return {"id": Kind.ID, "step": Kind.STEP, "rate": Kind.SHARE}.get(column.rpartition("_")[2], Kind.UNKNOWN)


def _rows(db: Connection, cursor: sqlite3.Cursor, columns: list[str]) -> Iterator[Row]:
    with explaining_sql_errors(db, "SQL"):
        for values in cursor:
            yield dict(zip(columns, (_plain(db, value) for value in values), strict=True))


def _plain(db: Connection, value: object) -> object:
    if isinstance(value, bytes):
        return db.mask.value(value).hex()
    return jsontext.strict_float(value) if isinstance(value, float) else value
