"""The options that several commands share, each defined once."""

from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any, cast

import click

from rq.api import FLAGS, AllOf, FilterKeywords, flag_name
from rq.cli.database import complete_fields, complete_runs, remember_mask, remember_option
from rq.cli.results import Results
from rq.core.jsontext import valid_text
from rq.core.values import one_or_many
from rq.output.machine import FORMATS

Action = Callable[..., int]  # Returns the exit code


_DATABASE, _FILTERS, _OUTPUT = "Database", "Filters", "Output"


class SharedOption(click.Option):
    """An option that many commands have. The help lists it apart from a command's own, under `section`."""

    def __init__(self, section: str, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.section = section


class _Command(click.Command):
    explains_shared_options = False  # Otherwise its help only names them, so that they don't bury its own

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[click.Option]] = {"Options": []}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option):
                sections.setdefault(option.section if isinstance(option, SharedOption) else "Options", []).append(
                    option
                )
        for title in list(sections) if self.explains_shared_options else ["Options"]:
            with formatter.section(title):
                formatter.write_dl(
                    [record for option in sections.pop(title) if (record := option.get_help_record(ctx))]
                )
        if sections:
            with formatter.section("Shared options, which 'rq find --help' explains"):
                names = {title: " ".join(option.opts[-1] for option in own) for title, own in sections.items()}
                formatter.write_dl(list(names.items()))


_database = partial(SharedOption, _DATABASE, callback=remember_option, expose_value=False, is_eager=True)
DATABASE_OPTIONS = [
    _database(["--db"], metavar="PATH", type=click.Path(), help="A file, or DIR/. Default: $RQ_DB, else ./rq.db."),
    _database(["--jobs"], metavar="N", help="Local workers. Default: $RQ_JOBS, else one for each core."),
    _database(["--ray"], metavar="ADDRESS", help="Work on this Ray cluster. Default: $RQ_RAY."),
]

FILTER_OPTIONS = [
    SharedOption(
        _FILTERS,
        [*filter(None, [flag.short]), flag_name(keyword), keyword],
        metavar=flag.metavar,
        help=flag.help,
        is_flag=flag.metavar is None or None,
        multiple=flag.repeats,
        type=click.Choice(flag.choices) if flag.choices else None,
        shell_complete=complete_runs if keyword == "run" else None,
    )
    for keyword, flag in FLAGS.items()
]

_output = partial(SharedOption, _OUTPUT)
_format = partial(_output, ["--format"], metavar="FORMAT", type=click.Choice(FORMATS))
_file = partial(_output, ["-o", "--output"], metavar="FILE", type=click.Path(dir_okay=False))
_keys = partial(_output, multiple=True, shell_complete=complete_fields)
_JSON = _output(["--json"], is_flag=True, help="The same as --format jsonl.")
MASK_OPTION = _output(
    ["--mask"],
    metavar="REGEX",
    multiple=True,
    help="Replace matches with *, in every format. Repeatable.",
    callback=remember_mask,
    expose_value=False,
)

OUTPUT_OPTIONS = [
    _format(help=f"{', '.join(FORMATS)} (a page, from why, compare, steps, metrics, trend and show)."),
    _JSON,
    _file(help="Write to a file, in the format of its suffix."),
    _keys(["--fields"], metavar="A,B", help="Only these keys or fields."),
    _keys(["--sort"], metavar="[-]KEY", help="Sort by a key; a minus in front reverses it."),
    _output(["-n", "--limit"], metavar="N", type=int, help="At most N rows; 0 is all."),
    _output(["--sample"], metavar="N", type=int, help="N rows at random."),
    _output(["--seed"], metavar="S", type=int, help="Make --sample repeatable."),
    _output(["-c", "--count"], is_flag=True, help="Print only the number of rows."),
    MASK_OPTION,
]

_REWARD = click.Option(
    ["--reward"], metavar="FIELD", help="Answer as if this field were the score.", shell_complete=complete_fields
)

SUMMARY_OPTIONS = [
    _format(help=f"The summary as {', '.join(FORMATS[:-1])}."),
    _JSON,
    _file(help="Write the summary to a file."),
]


def filter_keywords(given: Mapping[str, object]) -> FilterKeywords:
    """Turn click's values into the API's keywords.

    A flag that wasn't given is left out: an empty list selects nothing.
    """
    keywords = {name: given[name] for name in FLAGS if given[name]}
    for name, value in keywords.items():
        if FLAGS[name].is_range and isinstance(value, tuple):
            keywords[name] = AllOf(value)
    return cast("FilterKeywords", keywords)


def _check_encoding(context: click.Context) -> None:
    """Refuse any argument that is not valid UTF-8, unless it is a path."""
    for parameter in context.command.params:
        values = one_or_many(context.params.get(parameter.name or ""))
        text = "".join(str(part) for value in values for part in one_or_many(value))
        if valid_text(text) != text and not isinstance(parameter.type, click.Path):
            raise click.BadParameter("it is not valid UTF-8.", context, parameter)


def command(
    filters: bool = False,
    reward: bool = False,
    output: list[SharedOption] | None = None,
    has_page: bool = False,
    in_a_pipe: str = "jsonl",
    explains_shared_options: bool = False,
) -> Callable[[Action], click.Command]:
    """Make a command that takes --db, --jobs and --ray, and these shared options.

    Its function gets the filters, and with them any --reward, as `filters`, and the output options as `results`.
    """

    def decorate(action: Action) -> click.Command:
        @wraps(action)
        def run(**given: Any) -> int:
            _check_encoding(click.get_current_context())
            if filters:
                chosen = filter_keywords({name: given.pop(name) for name in FLAGS})
                given["filters"] = {**chosen, "reward": given.pop("reward")} if reward else chosen
            if output:
                settings = {str(option.name): given.pop(str(option.name)) for option in output if option.expose_value}
                given["results"] = Results(in_a_pipe, has_page, **settings)
            return action(**given)

        made = click.command(cls=_Command)(run)
        made.explains_shared_options = explains_shared_options
        made.params += [*([_REWARD] if reward else ()), *(FILTER_OPTIONS if filters else ()), *(output or ())]
        made.params += DATABASE_OPTIONS
        return made

    return decorate


query_command = partial(command, filters=True, output=OUTPUT_OPTIONS)
analysis_command = partial(query_command, reward=True)

bin_option = click.option("--bin", type=int, metavar="N", help="A row per N steps.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Don't ask.")
correct_option = click.option(
    "--correct",
    metavar="EXPR",
    help="What counts as right. Default: the run's own acc if scores are shaped, else score >= 1.",
)


def by_option(help: str) -> Callable[[Action], Action]:
    return click.option("--by", metavar="FIELD", help=help, shell_complete=complete_fields)
