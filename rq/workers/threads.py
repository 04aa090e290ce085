"""Threads, for work that is one long call into SQLite. They start at once, and run while the call does."""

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
    """In task order. Closing this waits for the few tasks that have been handed out."""
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(count) as threads:
        for task in tasks:
            waiting.append(threads.submit(function, task))
            if len(waiting) > count * _TASKS_AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def ticks_while_running(functions: Sequence[Callable[[], None]]) -> Generator[None, None, None]:
    """Yields until all have returned, and raises what any of them does. Ctrl-C doesn't wait for them."""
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
