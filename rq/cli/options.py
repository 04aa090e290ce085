"""The filter and output options, defined once. A command gets them as two values: `filters` and `results`."""

from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import cast

import click

from rq.cli.database import DATABASE_OPTIONS, complete_fields, complete_runs
from rq.cli.results import Results
from rq.core.jsontext import valid_text
from rq.core.values import one_or_many
from rq.output.machine import FORMATS
from rq.query.filters.keywords import FLAGS, AllOf, FilterKeywords, flag_name

Action = Callable[..., int]  # Returns the exit code


class FilterOption(click.Option):
    section = "Filters (all must hold)"


class OutputOption(click.Option):
    section = "Output"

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


FILTER_OPTIONS = [
    FilterOption(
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

_format = partial(OutputOption, ["--format"], metavar="FORMAT", type=click.Choice(FORMATS))
_file = partial(OutputOption, ["-o", "--output"], metavar="FILE", type=click.Path(dir_okay=False))
_keys = partial(OutputOption, multiple=True, shell_complete=complete_fields)
_JSON = OutputOption(["--json"], is_flag=True, help="The same as --format jsonl.")
MASK_HELP = "Show matches as *. JSON is never altered."

OUTPUT_OPTIONS = [
    _format(help=f"{', '.join(FORMATS)} (a page, from why, compare, steps, trend and show)."),
    _JSON,
    _file(help="Write to a file, in the format of its suffix."),
    _keys(["--fields"], metavar="A,B", help="Only these keys or fields."),
    _keys(["--sort"], metavar="[-]KEY", help="Sort by a key; a minus in front reverses it."),
    OutputOption(["-n", "--limit"], metavar="N", type=int, help="At most N rows; 0 is all."),
    OutputOption(["--sample"], metavar="N", type=int, help="N rows at random."),
    OutputOption(["--seed"], metavar="S", type=int, help="Make --sample repeatable."),
    OutputOption(["-c", "--count"], is_flag=True, help="Print only the number of rows."),
    OutputOption(["--mask"], metavar="REGEX", help=MASK_HELP),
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
    """A flag that wasn't given is left out, since in Python an empty list selects nothing."""
    keywords = {name: given[name] for name in FLAGS if given[name]}
    for name, value in keywords.items():
        if FLAGS[name].is_range and isinstance(value, tuple):
            keywords[name] = AllOf(value)
    return cast("FilterKeywords", keywords)


def _check_encoding(context: click.Context) -> None:
    """Only a path may hold bytes that aren't UTF-8."""
    for parameter in context.command.params:
        values = one_or_many(context.params.get(parameter.name or ""))
        text = "".join(str(part) for value in values for part in one_or_many(value))
        if valid_text(text) != text and not isinstance(parameter.type, click.Path):
            raise click.BadParameter("it is not valid UTF-8.", context, parameter)


def command(
    filters: bool = False, reward: bool = False, output: list[OutputOption] | None = None, in_a_pipe: str = "jsonl"
) -> Callable[[Action], click.Command]:
    """Make a command that takes --db, --jobs and --ray, and these shared options."""

    def decorate(action: Action) -> click.Command:
        @wraps(action)
        def run(**given: object) -> int:
            _check_encoding(click.get_current_context())
            shared: dict[str, object] = {}
            if filters:
                chosen = filter_keywords({name: given.pop(name) for name in FLAGS})
                shared["filters"] = {**chosen, "reward": given.pop("reward")} if reward else chosen
            if output:
                settings = {str(option.name): given.pop(str(option.name)) for option in output}
                shared["results"] = cast("Callable[..., Results]", Results)(in_a_pipe, **settings)
            return action(**shared, **given)

        made = click.command(cls=SectionedCommand)(run)
        made.params += DATABASE_OPTIONS
        made.params += [*([_REWARD] if reward else ()), *(FILTER_OPTIONS if filters else ()), *(output or ())]
        return made

    return decorate


query_command = command(filters=True, output=OUTPUT_OPTIONS)
analysis_command = command(filters=True, reward=True, output=OUTPUT_OPTIONS)  # Its `filters` have the reward too


correct_option = click.option(
    "--correct",
    metavar="EXPR",
    help="What counts as right. Default: the run's own acc if scores are shaped, else score >= 1.",
)


def by_option(help: str) -> Callable[[click.Command], click.Command]:
    return click.option("--by", metavar="FIELD", help=help, shell_complete=complete_fields)
