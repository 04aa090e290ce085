"""Threads, for work that mostly waits: on a long call into SQLite, on a server or on a worker."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from rq.workers.pool import Result, Task

_SECONDS_BETWEEN_TICKS = 0.1
_TASKS_AHEAD = 2  # For each thread


def map_in_threads(
    function: Callable[[Task], Result], tasks: Iterable[Task], count: int
) -> Generator[Result, None, None]:
    """Yield each task's result, in the order of the tasks. Closing this waits for the few tasks that have begun."""
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(count) as threads:
        for task in tasks:
            waiting.append(threads.submit(function, task))
            if len(waiting) > count * _TASKS_AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def ticks_while_running(functions: Sequence[Callable[[], None]]) -> Generator[None, None, None]:
    """Run each function in a thread, and yield ten times a second until all have returned.

    This raises what any of them raises. Ctrl-C doesn't wait for them.
    """
    errors: list[Exception] = []

    def run(function: Callable[[], None]) -> None:
        try:
            function()
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=run, args=[function], daemon=True) for function in functions]
    for thread in threads:
        thread.start()
    while not errors and (running := next((thread for thread in threads if thread.is_alive()), None)):
        running.join(_SECONDS_BETWEEN_TICKS)
        yield
    if errors:
        raise errors[0]
