"""A pool of worker processes on this machine."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager

from rq.workers.pool import Calls, LostCall, Result, Task
from rq.workers.process import Worker

_TASKS_AHEAD = 6  # For each worker


class LocalPool:
    def __init__(self, size: int) -> None:
        self.size = size

    def run(
        self, function: Callable[[Task], Iterable[Result]], tasks: Iterable[Task], may_die: bool = False
    ) -> Generator[Result, None, None]:
        workers: list[Worker] = []
        waiting: deque[Worker] = deque()
        try:
            for number, task in enumerate(tasks):
                if len(workers) < self.size:
                    workers.append(Worker())
                waiting.append(workers[number % self.size])
                waiting[-1].send(function, task)
                if len(waiting) >= self.size * _TASKS_AHEAD:
                    yield from waiting.popleft().results()
            while waiting:
                yield from waiting.popleft().results()
        finally:
            for worker in workers:
                worker.stop()

    def call_each(
        self, calls: Calls[Task, Result], tasks: Iterable[tuple[Task, list[int]]], timeout: float
    ) -> Generator[list[tuple[int, Result | LostCall]], None, None]:
        from rq.workers.supervisor import WorkerSupervisor, supervise

        waiting = deque(tasks)
        with ExitStack() as running:
            count = min(self.size, len(waiting))
            supervisors = [running.enter_context(closing(WorkerSupervisor(timeout))) for _ in range(count)]
            yield from supervise(supervisors, calls, waiting)


@contextmanager
def in_the_background(
    function: Callable[[Task], Iterable[Result]], tasks: Iterable[Task]
) -> Iterator[Iterator[Result]]:
    """Start a worker for each task at once, so that the caller can do something else and read the results later."""
    with ExitStack() as running:
        workers = []
        for task in tasks:
            workers.append(Worker())
            running.callback(workers[-1].stop)
            workers[-1].send(function, task)
        yield (result for worker in workers for result in worker.results())
