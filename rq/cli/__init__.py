"""The `rq` command. Each subcommand's module is imported only when it runs."""

import gc
import io
import os
import sys
from importlib import import_module
from typing import NoReturn

import click

from rq.cli.options import DATABASE_OPTIONS
from rq.core.errors import Error, refusing_odd_values
from rq.core.garbage import collect_seldom
from rq.core.wording import nearest
from rq.output.text import say

# In the order of the help. Each is a module of this package, with a function of the same name
_COMMANDS = (
    "ingest why find search show view steps metrics trend uplift groups prompts tally tools compare diff label export"
    " info check sql forget"
).split()


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _COMMANDS:
            command: click.Command = getattr(import_module(f"rq.cli.{cmd_name}"), cmd_name)
            return command
        if ctx.resilient_parsing:
            return None
        raise click.UsageError(f"there is no command named {cmd_name}. {nearest(cmd_name, _COMMANDS)}", ctx)


@click.group(
    cls=_Commands,
    params=[*DATABASE_OPTIONS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="rollout-query", prog_name="rq")
def cli() -> None:
    """Load RL rollout dumps into SQLite, then find, search and analyse them.

    On a terminal rq prints tables; in a pipe, JSON Lines. It exits with 0 if it found something, 1 if it found
    nothing, and 2 on an error.

    \b
    Examples:
      rq ingest ./dumps
      rq why
      rq steps
      rq find --step last --score 0
      rq trend 'sys.exit(0)'
    """


def main() -> NoReturn:
    collect_seldom()
    _mend_streams()
    try:
        sys.exit(run())
    except BrokenPipeError:  # The reader has all it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(0)
    finally:
        gc.freeze()  # Python's last collections would take a sixth of a look-up's time


def _mend_streams() -> None:
    """Give each closed standard stream a stand-in, so that no file is opened on its number.

    Writing to a closed stdout still fails.
    """
    for number, name, flags, mode in (
        (0, "stdin", os.O_RDONLY, "r"),
        (1, "stdout", os.O_RDONLY, "w"),
        (2, "stderr", os.O_WRONLY, "w"),
    ):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, flags), number)
            setattr(sys, name, os.fdopen(number, mode))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def run() -> int:
    """Run the command in `sys.argv`, print any error, and return the exit code."""
    arguments, name = sys.argv[1:], os.path.basename(sys.argv[0]).replace("__main__.py", "rq")
    if f"_{name}_COMPLETE".replace("-", "_").upper() in os.environ:
        cli(prog_name=name)
    try:
        with refusing_odd_values(Error), cli.make_context(name, arguments) as context:
            status = cli.invoke(context)
        sys.stdout.flush()
        return int(status or 0)
    except click.exceptions.Exit as leaving:
        return leaving.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        return _fail(error.format_message(), prefix="")
    except click.UsageError as error:
        return _fail(f"{error.format_message()}\nSee '{error.ctx.command_path if error.ctx else name} --help'.")
    except Error as error:
        return _fail(str(error))
    except (KeyboardInterrupt, click.Abort):
        return _fail("interrupted", status=130)
    except BrokenPipeError:
        raise
    except (OSError, MemoryError) as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # It may be stdout that can't be written
        return _fail(str(error) or "out of memory")


def _fail(message: str, prefix: str = "rq: ", status: int = 2) -> int:
    say(prefix + message)
    return status
