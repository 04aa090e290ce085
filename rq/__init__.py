"""Query reinforcement-learning rollout dumps. Start with `rq.connect("rq.db")`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rq.api import Database, connect
    from rq.core.errors import DatabaseError, Error, IngestError, NotFoundError, QueryError
    from rq.store.record import Rollout

__all__ = ["Database", "DatabaseError", "Error", "IngestError", "NotFoundError", "QueryError", "Rollout", "connect"]


def __getattr__(name: str) -> object:
    """Lazy, so that the command line and the workers import only what they use."""
    if name not in __all__:
        raise AttributeError(f"module 'rq' has no attribute '{name}'")
    return getattr(import_module("rq.core.errors" if name.endswith("Error") else "rq.api"), name)


def __dir__() -> list[str]:
    return __all__
