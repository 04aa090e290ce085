"""Run a generator function over tasks in worker processes, and yield what it yields in task order.

Workers are fresh interpreters on a pair of pipes. multiprocessing won't do: a forked worker inherits SQLite's state
and the ingest lock, a spawned one needs a `__main__` guard in the caller, and both outlive a killed parent.
"""

import fcntl
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from typing import IO, Any, TypeVar

from rq.core.errors import Error

Task = TypeVar("Task")
Result = TypeVar("Result")

_TASKS_AHEAD = 6
_RESULTS_AHEAD = 12
_LARGE_RESULT = 16 << 20
_START = "import sys; sys.path[:] = sys.argv[1:]; from rq.core.workers import serve; serve()"


class WorkerDiedError(Error):
    def __init__(self, status: int) -> None:
        cause = signal.strsignal(-status) if status < 0 else f"exit code {status}"
        super().__init__(f"a worker process died ({cause}), perhaps for lack of memory. Nothing is lost; try again")
        self.status = status


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_workers(
    function: Callable[[Task], Iterable[Result]], tasks: Iterable[Task], count: int
) -> Generator[Result, None, None]:
    workers: list[_Worker] = []
    waiting: deque[_Worker] = deque()
    try:
        for number, task in enumerate(tasks):
            if len(workers) < count:
                workers.append(_Worker())
            waiting.append(workers[number % count])
            waiting[-1].send((function, task))
            if len(waiting) >= count * _TASKS_AHEAD:
                yield from waiting.popleft().results()
        while waiting:
            yield from waiting.popleft().results()
    finally:
        for worker in workers:
            worker.stop()


class _Worker:
    def __init__(self) -> None:
        package_parent = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *filter(None, sys.path), package_parent],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,  # Ctrl-C is for the parent, which stops its workers
        )
        assert self._process.stdin and self._process.stdout
        self._tasks: IO[bytes] = self._process.stdin
        self._results: IO[bytes] = self._process.stdout
        for pipe in (self._tasks, self._results):
            with suppress(AttributeError, OSError):  # Only Linux can widen a pipe
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)

    def send(self, message: object) -> None:
        try:
            pickle.dump(message, self._tasks, pickle.HIGHEST_PROTOCOL)
            self._tasks.flush()
        except BrokenPipeError:
            raise WorkerDiedError(self._process.wait()) from None

    def results(self) -> Iterator[Any]:
        while True:
            try:
                kind, value = pickle.load(self._results)
            except (EOFError, pickle.UnpicklingError):
                raise WorkerDiedError(self._process.wait()) from None
            if kind == "done":
                return
            if kind == "error":
                raise value
            yield value

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._results.close()
        with suppress(OSError):
            self._tasks.close()


def serve() -> None:
    """The worker's side. Threads tend both pipes, so that neither end blocks the other."""
    tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
    results: queue.Queue[bytes] = queue.Queue(_RESULTS_AHEAD)
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A library that prints must not write into the results

    def receive() -> None:
        try:
            while True:
                tasks.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)  # The pipe closed: the parent is gone

    def send() -> None:
        while True:
            pipe.write(results.get())
            pipe.flush()
            results.task_done()

    def reply(kind: str, value: object = None) -> None:
        message = pickle.dumps((kind, value), pickle.HIGHEST_PROTOCOL)
        results.put(message)
        if len(message) > _LARGE_RESULT:
            results.join()

    threading.stack_size(512 << 10)  # Address space counts under `ulimit -v`
    for tend in (receive, send):
        threading.Thread(target=tend, daemon=True).start()
    while True:
        function, task = tasks.get()
        try:
            for result in function(task):
                reply("result", result)
            reply("done")
        except Exception as error:
            reply("error", error)
