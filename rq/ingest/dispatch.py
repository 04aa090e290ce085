"""Share the files out among workers, and bring what they have read to the one writer, in order."""

import math
import os
import pickle
import tempfile
from collections.abc import Generator, Iterable, Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple

from rq.ingest.parsing import Batch, read_files
from rq.ingest.planning import ReadJob
from rq.store import volumes
from rq.store.files import STDIN
from rq.store.volumes import Volume
from rq.store.volumes.writing import NewVolume, VolumeSettings, weight_of
from rq.workers import Workers

_WORTH_WORKERS = 4 << 20
_MOST_WORKERS_FOR_A_FILE = 4  # Its one writer can't keep up with more
_NICENESS = 5  # Any more, and other programs on a busy machine would starve the workers
_COST_OF_A_FILE = 16 << 10
_TASK_SIZE = 4 << 20
_MAX_BUFFERED_BYTES = 24 << 20  # Of rows that wait in a worker for their volume


class BatchGroup(NamedTuple):
    """Batches that must be committed together, with the volume that holds their text."""

    volume: Volume | None
    batches: Iterable[Batch]


class _WaitingBatches:
    """Batches that wait for their volume.

    They are kept pickled, so that they take little memory, and the writer unpacks each just before it stores it.
    """

    def __init__(self) -> None:
        self._pickled: list[bytes] = []
        self.size = 0

    def add(self, batch: Batch) -> None:
        self._pickled.append(pickle.dumps(batch, pickle.HIGHEST_PROTOCOL))
        self.size += len(self._pickled[-1])

    def __iter__(self) -> Iterator[Batch]:
        return map(pickle.loads, self._pickled)


class JobQueue:
    """The files that have to be read. They are kept on disk, since there may be millions."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
        self.count = self.size = 0
        self.has_stream = False
        self.folders: dict[str, str] = {}  # A file in each of the first few

    def add(self, job: ReadJob) -> None:
        pickle.dump(job, self._file)
        self.count, self.size = self.count + 1, self.size + job.size
        self.has_stream |= job.file.path == STDIN
        if len(self.folders) < 100:
            self.folders.setdefault(job.read_from.rpartition("/")[0], job.read_from)

    @property
    def cost(self) -> int:
        return self.size + self.count * _COST_OF_A_FILE

    def in_tasks(self, cost_of_each: float) -> Iterator[list[ReadJob]]:
        self._file.seek(0)
        task: list[ReadJob] = []
        cost = 0
        for number in range(1, self.count + 1):
            task.append(pickle.load(self._file))
            cost += task[-1].size + _COST_OF_A_FILE
            if cost >= cost_of_each or number == self.count:
                yield task
                task, cost = [], 0

    def close(self) -> None:
        self._file.close()


def read_for_single_file(jobs: JobQueue, workers: Workers) -> Generator[BatchGroup, None, None]:
    tasks = jobs.in_tasks(_TASK_SIZE)
    if jobs.cost < _WORTH_WORKERS:
        yield from chain.from_iterable(map(_read, tasks))
    else:
        yield from workers.here(_MOST_WORKERS_FOR_A_FILE).run(_read_behind_the_writer, tasks)


def read_for_folder(jobs: JobQueue, workers: Workers, settings: VolumeSettings) -> Generator[BatchGroup, None, None]:
    if jobs.cost < _WORTH_WORKERS:
        yield from chain.from_iterable(_read_into_volumes((settings, task)) for task in jobs.in_tasks(math.inf))
        return
    # What came through a pipe lies on this machine's own disk
    pool = workers.here() if jobs.has_stream else workers.anywhere([settings.folder, *jobs.folders.values()])
    rounds = math.ceil(jobs.cost / volumes.VOLUME_SIZE / pool.size)  # So that the workers end together
    cost_of_each = max(jobs.cost / rounds / pool.size, volumes.VOLUME_SIZE * 3 / 8)
    yield from pool.run(_read_into_volumes, ((settings, task) for task in jobs.in_tasks(cost_of_each)))


def _read(jobs: list[ReadJob]) -> Iterator[BatchGroup]:
    return (BatchGroup(None, [batch]) for batch in read_files(jobs))


def _read_behind_the_writer(jobs: list[ReadJob]) -> Iterator[BatchGroup]:
    """Read at a lower priority, since the ingest ends when its writer does."""
    _lower_priority_once()
    return _read(jobs)


@cache
def _lower_priority_once() -> None:
    os.nice(_NICENESS)


def _read_into_volumes(task: tuple[VolumeSettings, list[ReadJob]]) -> Iterator[BatchGroup]:
    """Read files into one volume, or into several if a file is very large or the rows would fill the memory."""
    settings, jobs = task
    volume: NewVolume | None = None
    batches = _WaitingBatches()
    for batch in read_files(jobs):
        if batch.rows.member_of:
            volume = volume or NewVolume(settings, weight_of(batch.rows) / len(batch.rows.member_of))
            batch.rows = volume.take_text(batch.rows)
        batches.add(batch)
        if batches.size >= _MAX_BUFFERED_BYTES or (volume and volume.size >= 1.5 * volumes.VOLUME_SIZE):
            yield BatchGroup(volume.finish() if volume else None, batches)
            volume, batches = None, _WaitingBatches()
    if batches.size:
        yield BatchGroup(volume.finish() if volume else None, batches)
