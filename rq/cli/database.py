"""Which database a command is about, who works on it, and the words that the shell can complete from it."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from rq.api import Database
from rq.cli import database_options
from rq.core.errors import Error
from rq.core.paths import database_path
from rq.core.report import Row
from rq.output.text import say
from rq.query.filtered_rows import Notify
from rq.query.filters.filter import Filter
from rq.query.id_lookup import resolve
from rq.query.ordering import Order
from rq.query.runner import QueryRunner, keep_quiet
from rq.store.record import RECORD_KEYS
from rq.workers import Workers


def _given(name: str, context: click.Context | None = None) -> Any:
    """After the command's name, or before it."""
    context = context or click.get_current_context()
    return context.meta.get(f"rq.{name}", context.find_root().params.get(name))


def _remember(context: click.Context, parameter: click.Parameter, value: object) -> None:
    if value is not None:
        context.meta[f"rq.{parameter.name}"] = value


DATABASE_OPTIONS = database_options(callback=_remember, expose_value=False, is_eager=True)


def workers() -> Workers:
    return Workers.chosen(_given("jobs"), _given("ray"))._replace(notify=say)


def current_path() -> str:
    return database_path(_given("db"))


def database_flag() -> str:
    """For a command that rq suggests."""
    return f" --db {shlex.quote(current_path())}" if _given("db") else ""


def database(progress: Callable[[str, float], None] = keep_quiet, confirm: Notify = keep_quiet) -> Database:
    return Database(current_path(), _notify=say, _progress=progress, _confirm=confirm, _workers=workers())


def example(typed_id: str) -> Row:
    """The rollout with this id, or the first of the group."""
    with runner().connected() as db:
        _, chosen = resolve(db, typed_id, Filter())
    with runner().listing(chosen, Order(limit=1)) as listing:
        return next(listing.rows_to_draw())


def runner() -> QueryRunner:
    return QueryRunner(current_path(), say, workers())


def complete_runs(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    everything = Filter(with_earlier_attempts=True)
    with suppress(Error), QueryRunner(database_path(_given("db", context))).passing(everything) as rows:
        return sorted({step.run for step in rows.steps if step.run.startswith(typed) and step.run.isprintable()})
    return []


def complete_fields(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    names = list(RECORD_KEYS)
    with suppress(Error), QueryRunner(database_path(_given("db", context))).passing(Filter()) as rows:
        names = rows.fields.names()
    before = typed[: typed.rfind(",") + 1]
    return [before + name for name in names if (before + name).startswith(typed) and name.isprintable()]
