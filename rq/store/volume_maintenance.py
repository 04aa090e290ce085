"""What each ingest does for the volumes of a folder: notice lost ones, and keep the rest few, full and indexed."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain, groupby

from rq.store import volumes, word_index
from rq.store.connection import Connection
from rq.store.session import WriteSession
from rq.store.volumes import Volume, VolumeError, inventory, listed_volumes
from rq.store.volumes.reading import VolumeRows
from rq.store.volumes.writing import VolumeSettings, rewritten

Lost = dict[Volume, VolumeError]
_SMALL_ONES_IN_A_ROW = 8
_WORTH_WORKERS = 32 << 20


@contextmanager
def maintaining_volumes(session: WriteSession, index: bool) -> Iterator[Lost]:
    """Check the volumes before a change, and tidy them after it. Yields those that are missing or damaged.

    The change must end with a commit.
    """
    db = session.db
    folder = db.outputs.volumes_folder
    if not folder:
        yield {}
        return
    inventory.claim(db, folder)
    inventory.delete_unlisted(db, folder)
    lost, touched = inventory.inspect(db, folder)
    for volume in touched:
        session.begin()
        inventory.add_to_catalogue(db, folder, volume)
    session.commit()
    try:
        yield lost
        sizes = _rewrite_volumes(session, folder, index, {volume.name for volume in lost})
        if total := next(sizes):
            db.observer.start("Rewriting volumes", total)
        for size in sizes:
            db.observer.advance(size)
    finally:
        with suppress(sqlite3.Error, OSError):  # The next ingest does it
            db.rollback()
            inventory.delete_unlisted(db, folder)


def files_to_read_again(db: Connection, lost: Lost) -> set[int]:
    return {file for volume in lost for file in inventory.files_of(db, volume)}


def _rewrite_volumes(session: WriteSession, folder: str, index: bool, lost: Collection[str]) -> Iterator[int]:
    """Rewrite the volumes that need it. Yields the total bytes to rewrite first, and then those of each new volume."""
    db = session.db
    if inventory.has_unweighed(db):
        session.begin(durably=True)
        inventory.weigh(db)
        session.commit()
    plans = to_rewrite(listed_volumes(db), index, lost)
    yield sum(map(_live_size, chain.from_iterable(plans)))

    def task_for(plan: list[Volume]) -> tuple[VolumeSettings, list[VolumeRows]]:
        is_indexed = index or all(volume.is_indexed for volume in plan)
        settings = VolumeSettings(folder, word_index.tokenizer_clause(db) if is_indexed else None)
        return settings, [VolumeRows(volume, inventory.entries_of(db, volume)) for volume in plan]

    if len(plans) > 1 and sum(volume.size for plan in plans for volume in plan) > _WORTH_WORKERS:
        new_volumes = db.workers.anywhere([folder]).run(rewritten, map(task_for, plans))
    else:
        new_volumes = (new for plan in plans for new in rewritten(task_for(plan)))
    with closing(new_volumes):
        for plan, new in zip(plans, new_volumes, strict=True):
            session.begin(durably=True)
            inventory.add_to_catalogue(db, folder, new._replace(live_weight=new.weight))
            session.commit()
            inventory.delete(folder, [volume.name for volume in plan])
            yield sum(map(_live_size, plan))
    inventory.delete_unlisted(db, folder)


def to_rewrite(listed: list[Volume], index: bool, lost: Collection[str]) -> list[list[Volume]]:
    """Plan which volumes to rewrite. Each list is of neighbours that are to become one volume."""

    def is_small(volume: Volume) -> bool:
        return volume.name not in lost and _live_size(volume) < volumes.VOLUME_SIZE / 4

    merges = [merge for small, row in groupby(listed, is_small) if small for merge in _merges(list(row))]
    taken = {volume.name for merge in merges for volume in merge}.union(lost)
    others = (volume for volume in listed if volume.name not in taken)
    return merges + [[own] for own in others if _live_size(own) < own.size / 2 or (index and not own.is_indexed)]


def _merges(row: list[Volume]) -> Iterator[list[Volume]]:
    if len(row) < _SMALL_ONES_IN_A_ROW:
        return
    # One that outweighs all that came after it waits, or a watch would write the same text again at every merge
    after = sum(map(_live_size, row))
    while row and _live_size(row[0]) > (after := after - _live_size(row[0])):
        row = row[1:]
    merge: list[Volume] = []
    size = 0
    for volume in row:
        merge, size = [*merge, volume], size + _live_size(volume)
        if size >= volumes.VOLUME_SIZE * 3 / 4:
            yield merge
            merge, size = [], 0
    if len(merge) > 1:
        yield merge


def _live_size(volume: Volume) -> int:
    return volume.size * (volume.live_weight or 0) // volume.weight
