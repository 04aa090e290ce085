"""Query reinforcement-learning rollout dumps. Start with `rq.connect("rq.db")`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rq.api import Database, connect
    from rq.errors import DatabaseError, Error, IngestError, NotFoundError, QueryError
    from rq.model import Rollout

__all__ = ["Database", "DatabaseError", "Error", "IngestError", "NotFoundError", "QueryError", "Rollout", "connect"]


def __getattr__(name: str) -> object:
    """Lazy, so that the command line and the workers import only what they use."""
    if name not in __all__:
        raise AttributeError(f"module 'rq' has no attribute '{name}'")
    from importlib import import_module

    return getattr(
        import_module("rq.errors" if name.endswith("Error") else "rq.model" if name == "Rollout" else "rq.api"), name
    )


def __dir__() -> list[str]:
    return __all__
