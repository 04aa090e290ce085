"""Just enough knowledge of SQL's surface to find the names in it, and the functions that rq adds."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from rq.core.errors import Error, QueryError
from rq.core.values import as_number
from rq.store.connection import Connection

_TOKEN = r"""(?P<space>\s+|--[^\n]*|/\*.*?(?:\*/|\Z))
      | (?P<string>[xX]?'(?:[^']|'')*')
      | (?P<quoted>"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^\]]*\])
      | (?P<number>0[xX][0-9a-fA-F]+|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<word>[^\W0-9][\w$]*)
      | (?P<symbol><=|>=|<>|!=|==|->>?|\|\||.)"""


class Token(NamedTuple):
    kind: str
    text: str

    @property
    def name(self) -> str:
        quote = self.text[0]
        return self.text[1:-1].replace(quote * 2, quote) if self.kind == "quoted" else self.text

    @property
    def strict(self) -> str:
        """SQLite reads an unknown "name" as a string, but an unknown `name` is an error."""
        return "`" + self.name.replace("`", "``") + "`" if self.kind == "quoted" else self.text


def tokens(sql: str) -> list[Token]:
    return [Token(found.lastgroup or "", found[0]) for found in re.finditer(_TOKEN, sql, re.VERBOSE | re.DOTALL)]


def add_functions(db: Connection) -> None:
    """`regexp`, and `number`, which reads "0.5" and "True" as numbers and anything else as NULL."""

    @lru_cache(maxsize=16)
    def test_for(regex: str) -> Callable[[bytes], bool]:
        from rq.query.text.patterns import compile_pattern, matcher

        return matcher(compile_pattern(regex, is_regex=True, ignore_case=False))

    def regexp(pattern: object, text: object) -> bool | None:
        if pattern is None or text is None:
            return None
        try:
            subject = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
            return test_for(str(pattern))(subject.encode())
        except Error as error:
            db.function_error = error  # SQLite would say only that a function raised
            raise

    db.create_function("regexp", 2, regexp, deterministic=True)
    db.create_function("number", 1, as_number, deterministic=True)


@contextmanager
def users_sql(db: Connection, what: str) -> Iterator[None]:
    """Blame the user's SQL, not the database, for errors that are about the statement."""
    try:
        yield
    except sqlite3.Error as error:
        cause, db.function_error = db.function_error, None
        if cause:
            raise cause from None
        name = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
        if name == "SQLITE_AUTH" or "not authorized" in str(error) or "because it is a view" in str(error):
            raise QueryError("rq sql only reads. To remove a run, use 'rq forget'") from None
        if name in ("SQLITE_ERROR", "SQLITE_MISMATCH", "SQLITE_TOOBIG"):
            raise QueryError(f"{what}: {error}") from None
        raise
