"""Call the user's function on rollouts, in this process or in workers."""

import asyncio
import concurrent
import importlib.util
import inspect
import os
import sys
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import cache, partial
from importlib.machinery import SourceFileLoader
from itertools import islice
from typing import Any, NamedTuple

from rq.core.errors import QueryError
from rq.core.jsontext import valid_text
from rq.core.report import Row
from rq.core.wording import nearest, plural
from rq.labels.event_loop import awaited
from rq.labels.outcomes import GONE, Outcome, records_of
from rq.labels.signatures import caller_of, signature_of
from rq.labels.values import labels_of
from rq.query.fields.field import RECORD_FIELDS
from rq.query.listing import fields_to_draw
from rq.query.runner import QueryRunner
from rq.store.connection import Connection
from rq.store.groups import whole_groups
from rq.store.sql import chunked
from rq.workers.pool import LostCall

_SECONDS_FOR_A_CALL = 30
_LARGEST_TASK, _TASKS_FOR_A_WORKER = 1024, 16
_LARGEST_TASK_FOR_RAY = 256  # Its records travel with it


class _Call(NamedTuple):
    """One call of the function. A function of lists gets a whole group, since it may compare the members."""

    wanted: list[int]  # The rollouts to label
    given: list[int]


# The calls to make, by the first rollout that each is to label. None stands for a call with that rollout alone
_Calls = dict[int, _Call | None]


def _plan_calls(db: Connection, refs: list[int], takes_lists: bool) -> _Calls:
    if not takes_lists:
        return dict.fromkeys(refs)
    wanted = set(refs)
    calls = (_Call([ref for ref in group if ref in wanted], group) for group in whole_groups(db, refs))
    return {call.wanted[0]: call for call in calls}


def _spelled_out(calls: _Calls, keys: Iterable[int]) -> Iterator[_Call]:
    return (calls[key] or _Call([key], [key]) for key in keys)


def _given_in(calls: _Calls, keys: Iterable[int]) -> list[int]:
    return [ref for call in _spelled_out(calls, keys) for ref in call.given]


class Caller:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self.signature = signature_of(function)
        self._call, self._name = caller_of(function, self.signature), name

    def load(self, db: Connection, calls: _Calls, keys: list[int]) -> Iterator[tuple[_Call, list[Row | None]]]:
        """Yield each call with the rollouts that it is given."""
        records = (record for _, record in records_of(db, _given_in(calls, keys), self.signature.fields(db)))
        return ((call, list(islice(records, len(call.given)))) for call in _spelled_out(calls, keys))

    def outcomes(self, call: _Call, records: list[Row | None], failures: type[BaseException]) -> list[Outcome]:
        rollouts = list(filter(None, records))
        if len(rollouts) < len(records):
            return [Outcome(ref, failure=GONE) for ref in call.wanted]
        try:
            result = self._call(rollouts)
            if inspect.isawaitable(result):
                result = awaited(result)
            values = _by_rollout(result, call.given) if self.signature.takes_lists else {call.given[0]: result}
            return [Outcome(ref, list(labels_of(self._name, values[ref]))) for ref in call.wanted]
        except failures as error:
            return [Outcome(ref, failure=_described(error)) for ref in call.wanted]


def _by_rollout(result: Any, refs: list[int]) -> dict[int, Any]:
    values = result.tolist() if hasattr(result, "tolist") else result
    if not (isinstance(values, list | tuple) and len(values) == len(refs)):
        raise TypeError(f"the function was given {plural(len(refs), 'rollout')}, and must return a list as long")
    return dict(zip(refs, values, strict=True))


def _described(error: BaseException) -> str:
    """Describe an exception in one line, with its deepest place in the user's own file."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_OURS)]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    place = f" at {os.path.basename(own[-1].filename)}:{own[-1].lineno}" if own else ""
    return valid_text(
        f"{type(error).__name__}{place}: {str(error).strip()[:200]}".partition("\n")[0].removesuffix(": ")
    )


_OURS = (
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    "<frozen",
    *map(os.path.dirname, (asyncio.__file__, concurrent.__file__)),
)


class InThisProcess:
    """Calls a function given to the Python API. It may be a lambda or a notebook's, so it can't go to a worker."""

    def __init__(self, runner: QueryRunner, function: Callable[..., Any], name: str) -> None:
        self.producer = getattr(function, "__qualname__", type(function).__name__)
        self._runner, self._caller = runner, Caller(function, name)

    def work(self, refs: list[int], done: deque[Outcome]) -> Generator[None, None, None]:
        with self._runner.connected() as db:
            calls = _plan_calls(db, refs, self._caller.signature.takes_lists)
            for call, records in self._caller.load(db, calls, list(calls)):
                done.extend(self._caller.outcomes(call, records, Exception))
                yield


class _Task(NamedTuple):
    database: str
    path: str
    function: str
    name: str
    calls: _Calls
    records: dict[int, Row | None] | None = None  # For a worker on another machine, which must not open the database


class InWorkers:
    """Calls FILE.py:FUNCTION in workers. A call that hangs, or kills its worker, costs only its own rollouts."""

    def __init__(self, runner: QueryRunner, typed: str, name: str, timeout: float | None) -> None:
        path, _, function = os.path.expanduser(typed).rpartition(":")
        if not (path and function.isidentifier()):
            raise QueryError(f"--with takes FILE.py:FUNCTION, such as reward.py:compute_score, not {typed}")
        if not os.path.isfile(path):
            raise QueryError(f"--with names {path}, and there is no such file")
        self.producer = f"{os.path.basename(path)}:{function}"
        self._runner, self._timeout = runner, timeout or _SECONDS_FOR_A_CALL
        self._task = _Task(os.path.abspath(runner.path), os.path.abspath(path), function, name, {})

    def work(self, refs: list[int], done: deque[Outcome]) -> Generator[None, None, None]:
        """Only a worker imports the function, so only the first task shows whether it needs whole groups."""
        try:
            yield from self._make_calls(dict.fromkeys(refs), done)
        except _TakesListsError:
            with self._runner.connected() as db:
                calls = _plan_calls(db, refs, takes_lists=True)
            yield from self._make_calls(calls, done)

    def _make_calls(self, calls: _Calls, done: deque[Outcome]) -> Generator[None, None, None]:
        pool = self._runner.workers.anywhere([self._task.path])
        with closing(pool.call_each(_calls_in_worker, self._tasks(calls, pool.size), self._timeout)) as batches:
            for results in batches:
                for key, own in results:
                    done.extend(self._failures(calls, key, own) if isinstance(own, LostCall) else own)
                yield

    def _tasks(self, calls: _Calls, workers: int) -> Iterator[tuple[_Task, list[int]]]:
        """Without calls there is one empty task, so that the function is still imported and checked."""
        is_remote = bool(self._runner.workers.ray)
        size = min(
            _LARGEST_TASK_FOR_RAY if is_remote else _LARGEST_TASK, len(calls) // (workers * _TASKS_FOR_A_WORKER) + 1
        )
        with self._runner.connected() as db:
            for keys in chunked(calls, size) if calls else [[]]:
                task = self._task._replace(calls={key: calls[key] for key in keys})
                if is_remote:
                    fields = [*RECORD_FIELDS.values(), *fields_to_draw(db)]  # All that any signature needs
                    task = task._replace(records=dict(records_of(db, _given_in(calls, keys), fields)))
                yield task, keys

    def _failures(self, calls: _Calls, key: int, lost: LostCall) -> list[Outcome]:
        [call] = _spelled_out(calls, [key])
        cause = f"killed its worker ({lost.death})" if lost.death else f"took over {self._timeout:g} s (--timeout)"
        return [Outcome(ref, failure=f"the function {cause}") for ref in call.wanted]


class _TakesListsError(Exception):
    """A function of lists was about to be called with single rollouts."""


def _calls_in_worker(task: _Task, keys: list[int]) -> Iterator[tuple[int, Callable[[], list[Outcome]]]]:
    caller = Caller(_imported(task.path, task.function), task.name)
    if caller.signature.takes_lists and None in task.calls.values():
        raise _TakesListsError
    for call, records in _loaded(caller, task, keys):
        yield call.wanted[0], partial(caller.outcomes, call, records, BaseException)


def _loaded(caller: Caller, task: _Task, keys: list[int]) -> Iterator[tuple[_Call, list[Row | None]]]:
    if task.records is None:
        with QueryRunner(task.database).connected() as db:
            yield from caller.load(db, task.calls, keys)
    else:
        yield from ((call, [task.records[ref] for ref in call.given]) for call in _spelled_out(task.calls, keys))


@cache
def _imported(path: str, name: str) -> Callable[..., Any]:
    """Import a function from a file as if that were run as a script, so that it can import the files beside it."""
    stem = os.path.splitext(os.path.basename(path))[0]  # By which a process that it spawns can import it again
    loader = SourceFileLoader("rq_users_file" if stem in sys.modules or "." in stem else stem, path)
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
