"""Scan the outputs of a folder database. A task names its volumes, so its worker needs no catalogue."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import Any, Generic, NamedTuple

from rq.query.text.scan import Chunk, Result
from rq.store.connection import Connection
from rq.store.texts import texts_of_outputs
from rq.store.volumes import VolumeError
from rq.store.volumes.outputs import FolderOutputs
from rq.store.volumes.reading import VolumeFiles, VolumeRows

_CHUNKS_IN_A_TASK_FOR_RAY = 16  # It takes a millisecond or two to hand one out


class _Task(NamedTuple, Generic[Result]):
    folder: str
    scope: str
    chunks: list[tuple[Chunk[Result], list[VolumeRows]]]
    is_risky: bool


def scan_volumes(
    db: Connection, shelf: FolderOutputs, scope: str, chunks: Iterable[Chunk[Result]], is_risky: bool
) -> Generator[Result, None, None]:
    pool, remaining = db.workers.anywhere([shelf.folder]), iter(chunks)
    sent: deque[list[Chunk[Result]]] = deque()

    def tasks() -> Iterator[_Task[Result]]:
        while some := list(islice(remaining, _CHUNKS_IN_A_TASK_FOR_RAY if db.workers.ray else 1)):
            sent.append(some)
            yield _Task(shelf.folder, scope, [(chunk, shelf.by_volume(chunk.refs)) for chunk in some], is_risky)

    with closing(pool.run(_in_worker, tasks(), may_die=is_risky)) as outcomes:
        for outcome in outcomes:
            some = sent.popleft()
            if isinstance(outcome, VolumeError):
                shelf.reload_if_replaced(outcome)
                yield from scan_volumes(db, shelf, scope, some, is_risky)
            else:
                yield from outcome


def _in_worker(task: _Task[Result]) -> list[list[Result] | VolumeError]:
    def select(by_volume: list[VolumeRows], columns: str) -> Iterator[Any]:
        return chain.from_iterable(files.outputs(volume_rows, columns) for volume_rows in by_volume)

    with closing(VolumeFiles(task.folder)) as files:
        try:
            texts = (
                (chunk, texts_of_outputs(task.scope, chunk.refs, partial(select, own))) for chunk, own in task.chunks
            )
            return [[chunk.worked(own, task.is_risky) for chunk, own in texts]]
        except VolumeError as error:
            return [error]
