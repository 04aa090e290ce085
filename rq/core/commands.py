"""Commands that rq suggests. They are lists of arguments until they are shown, and are spelled out only here."""

import os
import shlex
from collections.abc import Sequence

from rq.core.paths import database_path


def command_line(arguments: Sequence[str], database: str) -> str:
    """The text to paste into a shell. It names the database, unless rq would open that one anyway."""
    is_default = os.path.abspath(database) == os.path.abspath(database_path(None))
    return shlex.join(["rq", *arguments, *([] if is_default else ["--db", database])])
