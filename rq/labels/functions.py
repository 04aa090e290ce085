"""Call the user's function on rollouts: with a Rollout, or as verl calls a reward function."""

import asyncio
import importlib.util
import inspect
import os
import sys
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import cache, partial
from importlib.machinery import SourceFileLoader
from typing import Any, NamedTuple

from rq.core.errors import QueryError
from rq.core.jsontext import valid_text
from rq.core.report import Row
from rq.core.wording import nearest
from rq.labels.outcomes import GONE, Outcome, records_of
from rq.labels.values import labels_of
from rq.query.fields.field import RECORD_FIELDS, Field
from rq.query.runner import QueryRunner
from rq.store.record import Rollout
from rq.store.sql import chunked
from rq.workers.pool import LostCall

_VERLS = ("data_source", "solution_str", "ground_truth", "extra_info")
_SECONDS_FOR_A_CALL = 30
_LARGEST_TASK, _TASKS_FOR_A_WORKER = 1024, 16
_LARGEST_TASK_FOR_RAY = 256  # Its records travel with it


class Caller:
    """Calls one function on rollouts. `data_source` is the run's field of that name, if it has one."""

    def __init__(self, function: Callable[..., Any], name: str, data_source: Field | None) -> None:
        self._function, self._name = function, name
        self._keywords = _verls_keywords(function)
        self.fields = list(RECORD_FIELDS.values())
        if self._keywords:
            self.fields = [
                *(RECORD_FIELDS[key] for key in ("output", "ground_truth", "extra")),
                *filter(None, [data_source]),
            ]

    def outcome(self, ref: int, record: Row | None, failures: type[BaseException]) -> Outcome:
        if record is None:
            return Outcome(ref, failure=GONE)
        try:
            value = self._call(record)
            if inspect.iscoroutine(value):
                value = asyncio.run(value)
            return Outcome(ref, list(labels_of(self._name, value)))
        except failures as error:
            return Outcome(ref, failure=_described(error))

    def _call(self, record: Row) -> Any:
        if not self._keywords:
            return self._function(Rollout(**record))
        own_info = record["extra"].get("extra_info")
        extra_info = own_info if isinstance(own_info, dict) else record["extra"]
        values = record.get("data_source"), record["output"], record["ground_truth"], extra_info
        return self._function(
            **{key: value for key, value in zip(_VERLS, values, strict=True) if key in self._keywords}
        )


def _verls_keywords(function: Callable[..., Any]) -> list[str]:
    """Those of verl's parameters that a function takes. The list is empty if it takes a Rollout."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # A built-in need not say
        return []
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    keywords = [key for key in _VERLS if key in signature.parameters or takes_any]
    keywords = keywords if "solution_str" in signature.parameters else []
    try:
        signature.bind(**dict.fromkeys(keywords)) if keywords else signature.bind(None)
    except TypeError:
        wanted = f"a rollout, or verl's {', '.join(_VERLS)}"
        raise QueryError(f"the function must take {wanted}, and not ({', '.join(signature.parameters)})") from None
    return keywords


def _described(error: BaseException) -> str:
    """Describe an exception in one line, with its deepest place in the user's own file."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_OURS)]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    place = f" at {os.path.basename(own[-1].filename)}:{own[-1].lineno}" if own else ""
    return valid_text(
        f"{type(error).__name__}{place}: {str(error).strip()[:200]}".partition("\n")[0].removesuffix(": ")
    )


_OURS = (os.path.dirname(os.path.dirname(__file__)) + os.sep, "<frozen", os.path.dirname(asyncio.__file__))


class InThisProcess:
    """Calls a function given to the Python API. It may be a lambda or a notebook's, so it can't go to a worker."""

    def __init__(self, runner: QueryRunner, function: Callable[..., Any], name: str, data_source: Field | None) -> None:
        self.producer = getattr(function, "__qualname__", type(function).__name__)
        self._runner, self._caller = runner, Caller(function, name, data_source)

    def work(self, refs: list[int], done: deque[Outcome]) -> Generator[None, None, None]:
        with self._runner.connected() as db:
            for ref, record in records_of(db, refs, self._caller.fields):
                done.append(self._caller.outcome(ref, record, Exception))
                yield


class _Task(NamedTuple):
    database: str
    path: str
    function: str
    name: str
    data_source: Field | None
    records: dict[int, Row | None] | None = None  # For a worker on another machine, which must not open the database


class InWorkers:
    """Calls FILE.py:FUNCTION in workers. A call that hangs, or kills its worker, costs only its own rollout."""

    def __init__(
        self, runner: QueryRunner, typed: str, name: str, data_source: Field | None, timeout: float | None
    ) -> None:
        path, _, function = os.path.expanduser(typed).rpartition(":")
        if not (path and function.isidentifier()):
            raise QueryError(f"--with takes FILE.py:FUNCTION, such as reward.py:compute_score, not {typed}")
        if not os.path.isfile(path):
            raise QueryError(f"--with names {path}, and there is no such file")
        self.producer = f"{os.path.basename(path)}:{function}"
        self._runner, self._timeout = runner, timeout or _SECONDS_FOR_A_CALL
        self._task = _Task(os.path.abspath(runner.path), os.path.abspath(path), function, name, data_source)

    def work(self, refs: list[int], done: deque[Outcome]) -> Generator[None, None, None]:
        pool = self._runner.workers.anywhere([self._task.path])
        with closing(pool.call_each(_calls_in_worker, self._tasks(refs, pool.size), self._timeout)) as batches:
            for results in batches:
                done.extend(self._failure(ref, own) if isinstance(own, LostCall) else own for ref, own in results)
                yield

    def _tasks(self, refs: list[int], workers: int) -> Iterator[tuple[_Task, list[int]]]:
        """Without refs there is one empty task, so that the function is still imported and checked."""
        is_remote = bool(self._runner.workers.ray)
        size = min(
            _LARGEST_TASK_FOR_RAY if is_remote else _LARGEST_TASK, len(refs) // (workers * _TASKS_FOR_A_WORKER) + 1
        )
        fields = [*RECORD_FIELDS.values(), *filter(None, [self._task.data_source])]
        with self._runner.connected() as db:
            for some in chunked(refs, size) if refs else [refs]:
                yield self._task._replace(records=dict(records_of(db, some, fields)) if is_remote else None), some

    def _failure(self, ref: int, lost: LostCall) -> Outcome:
        cause = f"killed its worker ({lost.death})" if lost.death else f"took over {self._timeout:g} s (--timeout)"
        return Outcome(ref, failure=f"the function {cause}")


def _calls_in_worker(task: _Task, refs: list[int]) -> Iterator[tuple[int, Callable[[], Outcome]]]:
    caller = Caller(_imported(task.path, task.function), task.name, task.data_source)
    for ref, record in _records(task, refs, caller.fields):
        yield ref, partial(caller.outcome, ref, record, BaseException)


def _records(task: _Task, refs: list[int], fields: list[Field]) -> Iterator[tuple[int, Row | None]]:
    if task.records is None:
        with QueryRunner(task.database).connected() as db:
            yield from records_of(db, refs, fields)
        return
    for ref in refs:
        record = task.records[ref]
        yield ref, record and {field.name: record[field.name] for field in fields}


@cache
def _imported(path: str, name: str) -> Callable[..., Any]:
    """Import a function from a file as if that were run as a script, so that it can import the files beside it."""
    loader = SourceFileLoader("rq_users_file", path)
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, os.path.dirname(path))
    sys.dont_write_bytecode = True  # A cached copy can hide an edit made within the same second
    try:
        loader.exec_module(module)
    except BaseException as error:
        raise QueryError(f"can't import {os.path.basename(path)}: {_described(error)}") from None
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        names = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise QueryError(f"{os.path.basename(path)} has no function {name}. {nearest(name, names) if names else ''}")
    return function
