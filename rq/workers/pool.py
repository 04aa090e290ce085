"""The interface that local processes and a Ray cluster share."""

from collections.abc import Callable, Generator, Iterable
from typing import NamedTuple, Protocol, TypeVar

from rq.core.errors import Error

Task = TypeVar("Task")
Result = TypeVar("Result")
# An importable function that takes a task and some of its keys, and yields each key with the call to make for it
Calls = Callable[[Task, list[int]], Iterable[tuple[int, Callable[[], Result]]]]


class LostCall(NamedTuple):
    """What stands for the result of a call that never returned."""

    death: str | None  # How its worker died, or None if the call was stopped for taking too long


class Pool(Protocol):
    size: int  # How many tasks run at once

    def run(
        self, function: Callable[[Task], Iterable[Result]], tasks: Iterable[Task], may_die: bool = False
    ) -> Generator[Result, None, None]:
        """Yield what an importable function yields for each task, in the order of the tasks. Closing stops the work.

        `may_die` is for a task that can end its own process. That raises WorkerDiedError, and is not tried again.
        """

    def call_each(
        self, calls: Calls[Task, Result], tasks: Iterable[tuple[Task, list[int]]], timeout: float
    ) -> Generator[list[tuple[int, Result | LostCall]], None, None]:
        """Make calls into the user's code, of which one that hangs or kills its worker costs only its own result.

        Yields keys with their results as they become known, in any order. Closing stops the work.
        """


class StartedOverError(Error):
    """A cluster ran a task again after some of its results had been taken, so the rest may not follow on."""
