"""The functions that rq adds to SQL, and whom to blame when a statement that uses them fails."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from rq.core import jsontext
from rq.core.errors import QueryError
from rq.core.values import as_number
from rq.store.connection import FORMAT, HOW_TO_UPGRADE, Connection
from rq.store.conversations import add_measuring

if TYPE_CHECKING:
    from rq.query.text.matching import GuardedMatching

Result = TypeVar("Result")


def add_functions(db: Connection) -> None:
    @cache
    def matching() -> "GuardedMatching":
        from rq.query.text.matching import GuardedMatching

        return db.cleanup.enter_context(closing(GuardedMatching()))

    def guarded(use: Callable[[str, bytes], Result], pattern: object, text: object) -> Result | None:
        if pattern is None or text is None:
            return None
        try:
            subject = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
            return use(str(pattern), subject.encode())
        except Exception as error:
            db.function_error = error  # SQLite would say only that a function raised
            raise

    def regexp(pattern: object, text: object) -> bool | None:
        return guarded(matching().matches, pattern, text)

    def regexp_extract(text: object, pattern: object) -> str | None:
        return guarded(matching().first_capture, pattern, text)

    db.create_function("regexp", 2, regexp, deterministic=True)
    db.create_function("regexp_extract", 2, regexp_extract, deterministic=True)
    db.create_function("number", 1, _number, deterministic=True)
    db.create_function("rq_member", 2, _member, deterministic=True)
    add_measuring(db)


def _number(value: object) -> float | None:
    """Reads "0.5" and "True" as numbers, and anything else as NULL."""
    number = as_number(value)
    if number is not None and 2**53 <= abs(number) < 2**63 and str(value).strip().lstrip("-").isdigit():
        return int(str(value))  # A float would round it
    return number


def _member(document: str, keys: str) -> str:
    return jsontext.dumps([jsontext.member(jsontext.loads(document), jsontext.loads(keys))])


@contextmanager
def explaining_sql_errors(db: Connection, what: str) -> Iterator[None]:
    """Blame the user's SQL, not the database, for errors that are about the statement."""
    try:
        yield
    except sqlite3.Error as error:
        cause, db.function_error = db.function_error, None
        if cause:
            raise cause from None
        name, message = getattr(error, "sqlite_errorname", "SQLITE_ERROR"), str(error)
        if message == "user-defined function raised exception":
            raise KeyboardInterrupt from None  # It strikes as a function is entered, where nothing can catch it
        if name == "SQLITE_AUTH" or "not authorized" in message or "because it is a view" in message:
            raise QueryError("rq sql only reads. To remove a run, use 'rq forget'") from None
        if message.startswith("no such table") and db.format < FORMAT:
            message += f". {db.path} is from an older rq, which had fewer tables; {HOW_TO_UPGRADE}"
        if name in ("SQLITE_ERROR", "SQLITE_MISMATCH", "SQLITE_TOOBIG"):
            raise QueryError(f"{what}: {message}") from None
        raise
