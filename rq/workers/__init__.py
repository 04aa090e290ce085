"""Where work is done: in processes on this machine, or on a Ray cluster."""

import os
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import NamedTuple

from rq.core.errors import Error
from rq.workers.pool import Pool, Result, Task


class Workers(NamedTuple):
    """The user's choice of workers, from which a pool is made when one is needed."""

    jobs: int | None = None
    ray: str | None = None
    notify: Callable[[str], None] = lambda _: None

    @classmethod
    def chosen(cls, jobs: int | str | None = None, ray: str | None = None) -> "Workers":
        """Take --jobs and --ray, or else what the environment says. An empty address means this machine."""
        if jobs is None:
            jobs = os.environ.get("RQ_JOBS") or None
        if jobs is not None and not (str(jobs).isdecimal() and int(jobs) > 0):
            raise Error(f"--jobs and RQ_JOBS take a number from 1 up, not {jobs}")
        return cls(None if jobs is None else int(jobs), (os.environ.get("RQ_RAY") if ray is None else ray) or None)

    @property
    def local_count(self) -> int:
        from rq.workers.cores import core_count

        return self.jobs or core_count()

    def here(self, most: int | None = None) -> Pool:
        """A pool on this machine, of at most so many workers."""
        from rq.workers.local import LocalPool

        return LocalPool(min(self.local_count, most or self.local_count))

    def in_threads(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Generator[Result, None, None]:
        from rq.workers.threads import map_in_threads

        return map_in_threads(function, tasks, self.local_count)

    def anywhere(self, paths: Sequence[str]) -> Pool:
        """Return a pool on the cluster if there is one, for tasks that need only these paths of this machine."""
        if not self.ray:
            return self.here()
        self.check()
        from rq.workers.cluster import Cluster

        return Cluster(self.ray, paths, self.notify)

    def check(self) -> None:
        """Check the cluster's address without connecting, so that a wrong one shows even when there is little work."""
        if self.ray:
            from rq.workers.address import check_address

            check_address(self.ray)


THIS_MACHINE = Workers()
