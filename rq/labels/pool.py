"""Run FILE.py:FUNCTION in workers. A call that hangs, or kills its worker, costs only its own rollout."""

import os
import tempfile
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from functools import lru_cache, partial

from rq.core.errors import QueryError
from rq.labels.functions import IDLE, Task, call_in_worker
from rq.labels.outcomes import Outcome, records_of, ticks_while_running
from rq.query.fields.field import RECORD_FIELDS, Field
from rq.query.runner import QueryRunner
from rq.store.sql import chunked
from rq.workers.local import Worker, WorkerDiedError

SECONDS_FOR_A_CALL = 30
_LARGEST_TASK, _TASKS_FOR_A_WORKER = 1024, 16
_LARGEST_TASK_FOR_RAY = 256  # Its records travel with it
_MOST_BLAMELESS_DEATHS = 2


class InWorkers:
    def __init__(
        self, runner: QueryRunner, typed: str, name: str, data_source: Field | None, timeout: float | None
    ) -> None:
        path, _, function = os.path.expanduser(typed).rpartition(":")
        if not (path and function.isidentifier()):
            raise QueryError(f"--with takes FILE.py:FUNCTION, such as reward.py:compute_score, not {typed}")
        if not os.path.isfile(path):
            raise QueryError(f"--with names {path}, and there is no such file")
        self.producer = f"{os.path.basename(path)}:{function}"
        self._runner = runner
        self._task = Task(os.path.abspath(runner.path), os.path.abspath(path), function, name, data_source)
        self._timeout = timeout or SECONDS_FOR_A_CALL

    def work(self, refs: list[int], done: deque[Outcome]) -> Generator[None, None, None]:
        return self._work_on_ray(refs, done) if self._runner.workers.ray else self._work_here(refs, done)

    def _work_here(self, refs: list[int], done: deque[Outcome]) -> Generator[None, None, None]:
        count = max(1, min(self._runner.workers.local_count, len(refs)))
        with ExitStack() as stack:
            minders = [stack.enter_context(closing(WorkerSupervisor(self._timeout))) for _ in range(count)]
            tasks = deque(self._task._replace(refs=tuple(share)) for share in _shares(refs, count, _LARGEST_TASK))
            yield from _minding(minders, tasks, done)

    def _work_on_ray(self, refs: list[int], done: deque[Outcome]) -> Generator[None, None, None]:
        pool, job = self._runner.workers.anywhere([self._task.path]), os.urandom(8)
        fields = [*RECORD_FIELDS.values(), *filter(None, [self._task.data_source])]

        def tasks() -> Iterator[tuple[bytes, float, Task]]:
            with self._runner.connected() as db:
                for share in _shares(refs, pool.size, _LARGEST_TASK_FOR_RAY):
                    records = dict(records_of(db, share, fields))
                    yield job, self._timeout, self._task._replace(refs=tuple(share), records=records)

        with closing(pool.run(_on_a_node, tasks())) as results:
            for outcomes in results:
                done.extend(outcomes)
                yield


def _shares(refs: list[int], workers: int, largest: int) -> list[list[int]]:
    """Without refs there is an empty one, so that the function is still checked."""
    return list(chunked(refs, min(largest, len(refs) // (workers * _TASKS_FOR_A_WORKER) + 1))) or [[]]


def _minding(minders: list["WorkerSupervisor"], tasks: deque[Task], done: deque[Outcome]) -> Iterator[None]:
    for _ in ticks_while_running([partial(minder.work_through, tasks, done) for minder in minders]):
        for minder in minders:
            minder.watch()
        yield


def _on_a_node(work: tuple[bytes, float, Task]) -> list[deque[Outcome]]:
    job, timeout, task = work
    done: deque[Outcome] = deque()
    for _ in _minding([_minder_of(job, timeout)], deque([task]), done):
        pass
    return [done]


@lru_cache(maxsize=1)
def _minder_of(_job: bytes, timeout: float) -> "WorkerSupervisor":
    """Its worker imports the function once for a job, and ends when it is let go of."""
    return WorkerSupervisor(timeout)


class WorkerSupervisor:
    """Of one worker, which it replaces when that dies."""

    def __init__(self, timeout: float) -> None:
        self._slate = tempfile.NamedTemporaryFile(prefix="rq-")  # noqa: SIM115 (closed by `close`)
        self._timeout = timeout
        self._lock = threading.Lock()  # So that no worker is started after the last was stopped
        self._is_closed = False
        self._seen, self._seen_since = IDLE, 0.0
        self._start()

    def work_through(self, tasks: deque[Task], done: deque[Outcome]) -> None:
        while not self._is_closed:
            try:
                task = tasks.popleft()
            except IndexError:
                return
            self._finish(task, done)

    def watch(self) -> None:
        with self._lock:
            if (ref := self._current()) != self._seen:
                self._seen, self._seen_since = ref, time.monotonic()
            elif ref != IDLE and time.monotonic() - self._seen_since > self._timeout:
                self._overdue = ref
                self._worker.kill()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._worker.kill()
            self._worker.stop()
            self._slate.close()

    def _start(self) -> None:
        os.pwrite(self._slate.fileno(), IDLE.to_bytes(8), 0)
        self._worker = Worker()
        self._seen = self._overdue = IDLE

    def _current(self) -> int:
        return int.from_bytes(os.pread(self._slate.fileno(), 8, 0))

    def _finish(self, task: Task, done: deque[Outcome]) -> None:
        left, blameless = dict.fromkeys(task.refs), 0
        while True:
            try:
                self._worker.send(call_in_worker, task._replace(slate=self._slate.name, refs=tuple(left)))
                for outcomes in self._worker.results():
                    done.extend(outcomes)
                    for outcome in outcomes:
                        del left[outcome.ref]
                return
            except WorkerDiedError as death:
                with self._lock:
                    if self._is_closed:
                        return
                    culprit = self._overdue or self._current()
                    cause = (
                        f"took over {self._timeout:g} s (--timeout)"
                        if self._overdue
                        else f"killed its worker ({death.cause})"
                    )
                    self._worker.stop()
                    self._start()
                if culprit in left:
                    done.append(Outcome(culprit, failure=f"the function {cause}"))
                    del left[culprit]
                elif (blameless := blameless + 1) > _MOST_BLAMELESS_DEATHS:
                    raise
