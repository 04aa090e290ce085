"""The command `rq forget`."""

import click

from rq.cli.database import complete_runs, database
from rq.cli.options import command, yes_option


@command()
@click.argument("run", shell_complete=complete_runs)
@yes_option
def forget(run: str, yes: bool) -> int:
    """Remove a run from the database, with its labels. Its dumps are not touched.

    RUN may be a glob. Earlier attempts, named RUN~1 and so on, are runs of their own.

    \b
    Examples:
      rq forget exp1
      rq forget 'exp1~*' --yes
    """
    database(always_yes=yes).forget(run)
    return 0
