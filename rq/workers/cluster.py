"""Run tasks on a Ray cluster that is already there. Ray places them, and runs them again when a node dies."""

import logging
import math
import os
import pickle
import signal
import socket
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import ray

from rq.core.errors import Error
from rq.workers.address import HOW_TO_GO_ON
from rq.workers.pool import Calls, LostCall, Result, StartedOverError, Task
from rq.workers.process import Worker, WorkerDiedError, portable
from rq.workers.supervisor import WorkerSupervisor, supervise

_TASKS_AHEAD = 2  # For each core
_RETRIES = 5
_PACKAGES = {"yaml": "PyYAML", "sqlite_utils": "sqlite-utils"}


class Cluster:
    def __init__(self, address: str, paths: Sequence[str], notify: Callable[[str], None]) -> None:
        self._address, self._paths = address, tuple(paths)
        if not ray.is_initialized():
            _connect(address)
            if not ray.available_resources().get("CPU"):
                notify(f"Waiting for a free core in the Ray cluster at {address}. {HOW_TO_GO_ON}")
        self.size = max(1, math.floor(ray.cluster_resources().get("CPU", 0)))

    def run(
        self, function: Callable[[Task], Iterable[Result]], tasks: Iterable[Task], may_die: bool = False
    ) -> Generator[Result, None, None]:
        waiting: deque[Any] = deque()
        try:
            with self._explained():
                for task in tasks:
                    waiting.append(_remote().remote(pickle.dumps((function, task)), self._paths, may_die))
                    if len(waiting) > self.size * _TASKS_AHEAD:
                        yield from _results_of_first(waiting)
                while waiting:
                    yield from _results_of_first(waiting)
        finally:
            for running in waiting if ray.is_initialized() else ():
                ray.cancel(running, force=True)

    def call_each(
        self, calls: Calls[Task, Result], tasks: Iterable[tuple[Task, list[int]]], timeout: float
    ) -> Generator[list[tuple[int, Result | LostCall]], None, None]:
        return self.run(partial(_call_on_a_node, calls, os.urandom(8), timeout), tasks)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise Error(f"the Ray cluster at {self._address} failed: {cause}\nNothing is lost; try again") from error


def _connect(address: str) -> None:
    """Join the cluster, and send rq along, so that the nodes need only the libraries that it imports."""
    on_terminate = signal.getsignal(signal.SIGTERM)
    ray._private.worker._worker_logs_enabled = False  # No option keeps the news of a node's death out of stdout
    package = str(Path(__file__).absolute().parents[1])
    try:
        with warnings.catch_warnings(action="ignore"):
            ray.init(
                address,
                runtime_env={"py_modules": [package], "excludes": ["__pycache__"]},
                log_to_driver=False,
                logging_level=logging.CRITICAL,
            )
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        cause = str(error.__cause__ or error).strip()
        raise Error(f"can't join the Ray cluster at {address}: {cause}\n{HOW_TO_GO_ON}") from error
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray puts its own in


@cache
def _remote() -> Any:
    return ray.remote(num_cpus=1, num_gpus=0, max_retries=_RETRIES)(_on_a_node)


def _results_of_first(waiting: deque[Any]) -> Iterator[Any]:
    first_attempt = None
    for reference in waiting[0]:
        attempt, message = ray.get(reference)
        first_attempt = first_attempt or attempt
        if attempt != first_attempt:
            raise StartedOverError("a node of the Ray cluster was lost. Nothing else is; try again")
        is_error, value = pickle.loads(message)
        if is_error:
            raise value
        yield value
    waiting.popleft()


def _on_a_node(work: bytes, paths: tuple[str, ...], may_die: bool) -> Iterator[tuple[bytes, bytes]]:
    """Run one task on a node. Errors go back as results, so that Ray retries none of them.

    The work comes pickled, so that a library which the node lacks can be named in the message.
    """
    attempt = os.urandom(8)
    try:
        _check_paths(paths)
        function, task = pickle.loads(work)
        for result in _in_a_process(function, task) if may_die else function(task):
            yield attempt, pickle.dumps((False, result))
    except ModuleNotFoundError as error:
        yield attempt, pickle.dumps((True, _lacking(error.name or "")))
    except Exception as error:
        yield attempt, pickle.dumps((True, portable(error)))


def _lacking(module: str) -> Error:
    top = module.partition(".")[0]
    package = _PACKAGES.get(top, top)
    return Error(f"{_this_node()} lacks {package}. Install it on every node: {sys.executable} -m pip install {package}")


@cache
def _check_paths(paths: tuple[str, ...]) -> None:
    for path in paths:
        if not os.path.exists(path):
            raise Error(f"{_this_node()} can't see {path}. Every node needs it under that path, on a shared disk")


def _this_node() -> str:
    return f"the Ray node {socket.gethostname()}"


_own_worker = cache(Worker)


def _in_a_process(function: Callable[[Task], Iterable[Result]], task: Task) -> list[Result]:
    """Run a task that may die in a process of its own. Ray would take the death of its worker for an accident."""
    try:
        _own_worker().send(function, task)
        return list(_own_worker().results())
    except WorkerDiedError:
        _own_worker().stop()
        _own_worker.cache_clear()
        raise


def _call_on_a_node(
    calls: Calls[Task, Result], job: bytes, timeout: float, task: tuple[Task, list[int]]
) -> Iterator[list[tuple[int, Result | LostCall]]]:
    """A task's results go back in one piece, so that Ray can safely run it again."""
    yield list(chain.from_iterable(supervise([_supervisor_for(job, timeout)], calls, deque([task]))))


@lru_cache(maxsize=1)
def _supervisor_for(_job: bytes, timeout: float) -> WorkerSupervisor:
    """Its worker imports the user's code once for a job, and ends when the next job takes its place in the cache."""
    return WorkerSupervisor(timeout)
