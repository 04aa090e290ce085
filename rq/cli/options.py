"""The database, filter and output options, defined once for all commands."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import click

from rq.core.errors import Error
from rq.core.report import RECORD_KEYS
from rq.output.machine import FORMATS
from rq.output.text import say
from rq.query.filters.filter import SCOPES, AllOf, Filter, Filters, parse_filter
from rq.query.runner import Reader

Options = dict[str, Any]
Command = TypeVar("Command", bound=Callable[..., Any])


class _Option(click.Option):
    section = "Options"

    def get_help_extra(self, ctx: click.Context) -> click.types.OptionHelpExtra:
        return {}  # No "[x>=1]"


class SectionedCommand(click.Command):
    """Its help lists the shared options apart from its own."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def database_path(context: click.Context | None = None) -> str:
    context = context or click.get_current_context()
    return str(context.params.get("db") or context.find_root().params.get("db") or os.environ.get("RQ_DB") or "rq.db")


def reader() -> Reader:
    return Reader(database_path(), say)


def complete_runs(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    from rq.query.steps import all_steps

    with suppress(Error), Reader(database_path(context)).connected() as db:
        return sorted({step.run for step in all_steps(db) if step.run.startswith(typed) and step.run.isprintable()})
    return []


def complete_fields(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    names = list(RECORD_KEYS)
    with suppress(Error), Reader(database_path(context)).select(Filter()) as selection:
        names += selection.names.fields
    before = typed[: typed.rfind(",") + 1]
    return [before + name for name in names if (before + name).startswith(typed) and name.isprintable()]


def _section(title: str, *options: tuple[str, Options]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for flags, settings in reversed(options):
            command = click.option(*flags.split(), cls=_Option, **settings)(command)
            cast("Any", command).__click_params__[-1].section = title
        return command

    return decorate


def _each(metavar: str, text: str, **settings: Any) -> Options:
    return {"multiple": True, "metavar": metavar, "help": text, **settings}


def _one(metavar: str, text: str, **settings: Any) -> Options:
    return {"metavar": metavar, "help": text, **settings}


database_option = _section(
    "Options", ("--db", _one("PATH", "The database. Default: $RQ_DB, else ./rq.db.", type=click.Path()))
)

filter_options = _section(
    "Filters (all must hold)",
    ("--run", _each("NAME", "A run, or a glob. Repeatable.", shell_complete=complete_runs)),
    ("--split", _each("train|val", "A split.", type=click.Choice(["train", "val"]))),
    ("--step", _each("STEPS", "10, 10..20, 10.., ..20, 1,5,9, '>10' or last.")),
    ("--score", _each("SCORES", "1, 0..0.5, -1..0, '>0.5', '<=0' or none.")),
    ("--reqid", _each("ID", "A request id or its prefix, in any case, with or without hyphens.")),
    ("--group", _each("ID", "A group id or its prefix.")),
    ("--prompt", _each("ID", "A prompt id or its prefix.")),
    ("--contains", _each("TEXT", "Has this exact text. Repeatable, like the five below.")),
    ("--without", _each("TEXT", "Lacks this exact text.")),
    ("-e --regex", _each("REGEX", "Matches this PCRE pattern.")),
    ("--not-regex", _each("REGEX", "Doesn't match this pattern.")),
    ("--search", _each("QUERY", "Matches this word search.")),
    ("--where", _each("EXPR", "A SQL condition on columns and fields: 'acc = 0 and chars > 5000'.")),
    ("--in in_", _one("|".join(SCOPES), "Where text filters look. Default: output.", type=click.Choice(SCOPES))),
    ("-i --ignore-case", {"is_flag": True, "help": "Text filters ignore case."}),
)

mask_option = ("--mask", _one("REGEX", "Show matches as *. JSON is never altered."))

output_options = _section(
    "Output",
    ("--format", _one("FORMAT", f"{', '.join(FORMATS)}.", type=click.Choice(FORMATS))),
    ("--json", {"is_flag": True, "help": "The same as --format jsonl."}),
    ("-o --output", _one("FILE", "Write to a file, in the format of its suffix.", type=click.Path(dir_okay=False))),
    ("--fields", _each("A,B", "Only these keys or fields.", shell_complete=complete_fields)),
    ("--sort", _each("[-]KEY", "Sort by a key; a minus in front reverses it.", shell_complete=complete_fields)),
    ("-n --limit", _one("N", "At most N rows; 0 is all.", type=click.IntRange(0, 2**62))),
    ("--sample", _one("N", "N rows at random.", type=click.IntRange(1))),
    ("--seed", _one("S", "Make --sample repeatable.", type=int)),
    ("-c --count", {"is_flag": True, "help": "Print only the number of rows."}),
    mask_option,
)

format_options = _section(
    "Output",
    ("--format", _one("FORMAT", f"The summary as {', '.join(FORMATS)}.", type=click.Choice(FORMATS))),
    ("--json", {"is_flag": True, "help": "The same as --format jsonl."}),
    ("-o --output", _one("FILE", "Write the summary to a file.", type=click.Path(dir_okay=False))),
)

display_options = _section("Options", mask_option)


def query_command(function: Callable[..., int]) -> click.Command:
    """A command with every filter and output option."""
    return click.command(cls=SectionedCommand)(database_option(filter_options(output_options(function))))


def filter_of(options: Options, text: str | None = None, query: str | None = None) -> Filter:
    given = {name: options[name] for name in Filters.__optional_keys__}
    given |= {name: AllOf(options[name]) for name in ("step", "score")}
    return parse_filter(cast("Filters", given), text, query)
