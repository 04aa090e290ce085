"""One worker process, which runs generator functions on the tasks that it is sent.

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
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from rq.core.errors import Error
from rq.core.garbage import collect_seldom
from rq.workers.pool import Task

_RESULTS_AHEAD = 12
_LARGE_RESULT = 16 << 20
_LONGEST_LAST_WORDS = 8 << 10
_START = "import sys; sys.path[:] = sys.argv[1:]; from rq.workers.process import serve; serve()"


class WorkerDiedError(Error):
    def __init__(self, status: int, last_words: str) -> None:
        cause = signal.strsignal(-status) if status < 0 else f"exit code {status}"
        if last_words:
            super().__init__(f"a worker process died ({cause}). Nothing is lost. It said:\n{last_words}")
        else:
            super().__init__(f"a worker process died ({cause}), perhaps for lack of memory. Nothing is lost; try again")
        self.status, self.cause, self._last_words = status, cause, last_words

    def __reduce__(self) -> tuple[type, tuple[int, str]]:
        return type(self), (self.status, self._last_words)


class Worker:
    def __init__(self) -> None:
        package_parent = Path(__file__).absolute().parents[2]
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `stop`)
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *filter(None, sys.path), package_parent],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            process_group=0,  # Ctrl-C is for the parent, which stops its workers
        )
        assert self._process.stdin and self._process.stdout
        self._tasks: IO[bytes] = self._process.stdin
        self._results: IO[bytes] = self._process.stdout
        for pipe in (self._tasks, self._results):
            with suppress(AttributeError, OSError):  # Only Linux can widen a pipe
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)

    def send(self, function: Callable[[Task], Iterable[object]], task: Task) -> None:
        try:
            pickle.dump((function, task), self._tasks, pickle.HIGHEST_PROTOCOL)
            self._tasks.flush()
        except BrokenPipeError:
            raise self._death() from None

    def results(self) -> Iterator[Any]:
        """Yield the results of the oldest task that has not been collected yet."""
        while True:
            try:
                kind, value = pickle.load(self._results)
            except (EOFError, pickle.UnpicklingError):
                raise self._death() from None
            if kind == "done":
                return
            if kind == "error":
                raise value
            yield value

    def kill(self) -> None:
        """Kill the worker and whatever it has started, which might otherwise hold its pipes open."""
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        for stream in (self._results, self._stderr, self._tasks):
            with suppress(OSError):
                stream.close()

    def _death(self) -> WorkerDiedError:
        status = self._process.wait()
        self._stderr.seek(max(0, self._stderr.seek(0, os.SEEK_END) - _LONGEST_LAST_WORDS))
        return WorkerDiedError(status, self._stderr.read().decode(errors="replace").strip())


def serve() -> None:
    """Run tasks until the parent is gone. Threads tend both pipes, so that neither end blocks the other."""
    collect_seldom()
    tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
    results: queue.Queue[bytes] = queue.Queue(_RESULTS_AHEAD)
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A library that prints must not write into the results
    # A process that a task forks closes sys.stdin, and would wait for ever if a thread were reading that
    task_pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def receive() -> None:
        try:
            while True:
                tasks.put(pickle.load(task_pipe))
        except EOFError:
            pass  # The parent is gone
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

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
    threading.stack_size(0)  # The threads of a task get the usual size
    while True:
        function, task = tasks.get()
        try:
            for result in function(task):
                reply("result", result)
            reply("done")
        except Exception as error:
            reply("error", portable(error))


def portable(error: Exception) -> Exception:
    """Copy an error so that the parent can unpickle it. Pickling drops the traceback, so that becomes a note."""
    note = f"In a worker process:\n{traceback.format_exc()}"
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(repr(error))
    copy.add_note(note)
    return copy
