"""The lock that makes a second writer wait its turn. The system frees it if its holder is killed."""

import fcntl
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress

from rq.core.errors import DatabaseError
from rq.core.paths import is_folder, main_file


class WriterLock:
    def __init__(self, database: str, notify: Callable[[str], None]) -> None:
        self._database, self._notify = database, notify
        self._path = os.path.realpath(main_file(database)) + "-lock"
        self._held = ExitStack()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()
        with suppress(OSError), open(self._path) as lock:  # Left by a Ctrl-C while it was being taken, if it is free
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(lock.fileno()).st_nlink:
                os.unlink(self._path)

    def acquire(self) -> None:
        try:
            while not self._try_to_hold():
                pass
        except OSError as error:
            raise DatabaseError(f"can't write {self._database}: {error.strerror}. Name another with --db") from error

    def release(self) -> None:
        with suppress(OSError):
            self._held.close()

    def _try_to_hold(self) -> bool:
        if is_folder(self._database):
            os.makedirs(self._database, exist_ok=True)
        with ExitStack() as stack:
            lock = stack.enter_context(open(self._path, "a"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self._notify(f"Waiting for another rq to finish writing {self._database}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            if os.fstat(lock.fileno()).st_nlink == 0:  # Its last holder removed it
                return False
            stack.callback(os.unlink, self._path)
            self._held = stack.pop_all()
        return True
