"""The database that a command is about, and the words that a shell can complete from it."""

from contextlib import suppress
from typing import Any

import click

from rq.api import RECORD_KEYS, Database, parse_mask
from rq.cli.observer import TerminalObserver
from rq.core.errors import Error
from rq.core.jsontext import valid_text
from rq.core.mask import NO_MASK, Mask
from rq.core.paths import database_path


def remember_option(context: click.Context, parameter: click.Parameter, value: object) -> None:
    """Keep an option for `database`. Some may come before a command's name or after it, which wins."""
    if value is not None:
        context.meta[f"rq.{parameter.name}"] = value


def database(always_yes: bool = False) -> Database:
    """The database that the options name. It reports to the terminal, and asks there."""
    return Database(database_path(_option("db")), _option("jobs"), _option("ray"), TerminalObserver(always_yes), mask())


def silent_database(context: click.Context | None = None) -> Database:
    """The same database, for when nothing may be printed. So it doesn't use Ray, which prints."""
    return Database(database_path(_option("db", context)), _option("jobs", context), ray="", mask=mask(context))


def remember_mask(context: click.Context, parameter: click.Parameter, regexes: tuple[str, ...]) -> None:
    if any(valid_text(regex) != regex for regex in regexes):
        raise click.BadParameter("it is not valid UTF-8.")
    if not context.resilient_parsing:
        remember_option(context, parameter, parse_mask(regexes))


def mask(context: click.Context | None = None) -> Mask:
    return _option("mask", context) or NO_MASK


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
