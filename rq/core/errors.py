"""The exceptions rq raises. Each message gives the cause and the way out."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType


class Error(Exception):
    """Base class of everything rq raises on purpose."""


class DatabaseError(Error):
    """The database is missing, foreign, damaged, from a newer rq, or can't be written."""


class RemovedMeanwhileError(DatabaseError):
    def __str__(self) -> str:
        return "this answer is not whole: another rq removed its rollouts meanwhile, or read them again. Ask again"


class QueryError(Error):
    """A filter, pattern, expression or id is wrong."""


class NotFoundError(QueryError):
    """Nothing has the given id."""


class IngestError(Error):
    """What was named can't be ingested."""


@contextmanager
def refusing_odd_values(kind: type[Error]) -> Iterator[None]:
    """Turn the errors that libraries raise for invalid UTF-8 or an oversized number into one of rq's own."""
    try:
        yield
    except UnicodeEncodeError as error:
        around = error.object[max(0, error.start - 30) : error.end + 30]
        raise kind(f"not valid UTF-8: {around!a}") from error
    except OverflowError as error:
        raise kind(f"a number is too large: {error}") from error


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise Error(
            f"this needs {package}, from the '{extra}' extra. "
            f"In rq's checkout: pip install '.[{extra}]'. With pipx: pipx inject rollout-query {package}"
        ) from error
