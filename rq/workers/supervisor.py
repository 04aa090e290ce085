"""Watch over a worker that calls the user's code, and replace it when a call hangs or kills it.

The worker writes the key of its current call to a small file. That outlasts its death, and so tells which call is to
blame. It also costs far less than a message for each call.
"""

import mmap
import os
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from functools import partial

from rq.workers.pool import Calls, LostCall, Result, Task
from rq.workers.process import Worker, WorkerDiedError
from rq.workers.threads import ticks_while_running

_IDLE = 0  # In place of a key. Keys start at 1
_SECONDS_BETWEEN_REPORTS = 0.2
_MOST_DEATHS_BETWEEN_CALLS = 2


def supervise(
    supervisors: list["WorkerSupervisor"], calls: Calls[Task, Result], tasks: deque[tuple[Task, list[int]]]
) -> Iterator[list[tuple[int, Result | LostCall]]]:
    """Let each supervisor take tasks in a thread of its own. Yield the new results several times a second."""
    done: deque[tuple[int, Result | LostCall]] = deque()

    def new_results() -> list[tuple[int, Result | LostCall]]:
        return [done.popleft() for _ in range(len(done))]

    try:
        for _ in ticks_while_running([partial(own.work_through, calls, tasks, done) for own in supervisors]):
            for supervisor in supervisors:
                supervisor.stop_if_overdue()
            yield new_results()
    except (Exception, KeyboardInterrupt):
        yield new_results()
        raise
    yield new_results()


class WorkerSupervisor:
    def __init__(self, timeout: float) -> None:
        self._key_file = tempfile.NamedTemporaryFile(prefix="rq-")  # noqa: SIM115 (closed by `close`)
        self._timeout = timeout
        self._lock = threading.Lock()  # So that no worker is started after the last was stopped
        self._is_closed = False
        self._seen, self._seen_since = _IDLE, 0.0
        self._start()

    def work_through(
        self,
        calls: Calls[Task, Result],
        tasks: deque[tuple[Task, list[int]]],
        done: deque[tuple[int, Result | LostCall]],
    ) -> None:
        while not self._is_closed:
            try:
                task, keys = tasks.popleft()
            except IndexError:
                return
            for result in self._results(calls, task, keys):
                done.append(result)

    def stop_if_overdue(self) -> None:
        with self._lock:
            if (key := self._current_key()) != self._seen:
                self._seen, self._seen_since = key, time.monotonic()
            elif key != _IDLE and time.monotonic() - self._seen_since > self._timeout:
                self._overdue = key
                self._worker.kill()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._worker.kill()
            self._worker.stop()
            self._key_file.close()

    def _start(self) -> None:
        os.pwrite(self._key_file.fileno(), _IDLE.to_bytes(8), 0)
        self._worker = Worker()
        self._seen = self._overdue = _IDLE

    def _current_key(self) -> int:
        return int.from_bytes(os.pread(self._key_file.fileno(), 8, 0))

    def _results(
        self, calls: Calls[Task, Result], task: Task, keys: list[int]
    ) -> Iterator[tuple[int, Result | LostCall]]:
        """After a death, a new worker goes on with the keys that have no result yet."""
        left, deaths_between_calls = dict.fromkeys(keys), 0
        while True:
            try:
                self._worker.send(_call_in_worker, (calls, task, list(left), self._key_file.name))
                for results in self._worker.results():
                    for key, result in results:
                        del left[key]
                        yield key, result
                return
            except WorkerDiedError as death:
                with self._lock:
                    if self._is_closed:
                        return
                    key, lost = self._overdue or self._current_key(), LostCall(None if self._overdue else death.cause)
                    self._worker.stop()
                    self._start()
                if key in left:
                    del left[key]
                    yield key, lost
                elif (deaths_between_calls := deaths_between_calls + 1) > _MOST_DEATHS_BETWEEN_CALLS:
                    raise


def _call_in_worker(work: tuple[Calls[Task, Result], Task, list[int], str]) -> Iterator[list[tuple[int, Result]]]:
    calls, task, keys, key_file = work
    results: list[tuple[int, Result]] = []
    reported_at = time.monotonic()
    with open(key_file, "r+b") as file, mmap.mmap(file.fileno(), 8) as current_key:
        for key, call in calls(task, keys):
            current_key[:] = key.to_bytes(8)
            results.append((key, call()))
            current_key[:] = _IDLE.to_bytes(8)
            if time.monotonic() - reported_at >= _SECONDS_BETWEEN_REPORTS:
                yield results
                results, reported_at = [], time.monotonic()
    yield results
