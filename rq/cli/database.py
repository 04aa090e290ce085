"""The database that a command is about, and the words that a shell can complete from it."""

from contextlib import suppress
from typing import Any

import click

from rq.api import RECORD_KEYS, Database
from rq.cli.observer import TerminalObserver
from rq.core.errors import Error
from rq.core.paths import database_path


def remember_option(context: click.Context, parameter: click.Parameter, value: object) -> None:
    """Keep --db, --jobs or --ray for `database`. They may come before a command's name, or after it, which wins."""
    if value is not None:
        context.meta[f"rq.{parameter.name}"] = value


def database(always_yes: bool = False) -> Database:
    """The database that the options name. It reports to the terminal, and asks there."""
    return Database(database_path(_option("db")), _option("jobs"), _option("ray"), TerminalObserver(always_yes))


def silent_database(context: click.Context | None = None) -> Database:
    """The same database, for when nothing may be printed. So it doesn't use Ray, which prints."""
    return Database(database_path(_option("db", context)), _option("jobs", context), ray="")


def _option(name: str, context: click.Context | None = None) -> Any:
    return (context or click.get_current_context()).meta.get(f"rq.{name}")


def complete_runs(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    with suppress(Error):
        return [run for run in silent_database(context).run_names() if run.startswith(typed) and run.isprintable()]
    return []


def complete_fields(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    names = list(RECORD_KEYS)
    with suppress(Error):
        names = silent_database(context).field_names()
    before = typed[: typed.rfind(",") + 1]
    return [before + name for name in names if (before + name).startswith(typed) and name.isprintable()]
