"""What each ingest does for a folder database's volumes: notice the lost ones, and leave the rest tidy."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rq.core.wording import listing as in_a_list
from rq.core.wording import plural
from rq.ingest.summary import Observer, Summary
from rq.store.connection import Connection
from rq.store.session import WriteSession
from rq.store.volumes import Volume, VolumeError, inventory
from rq.store.volumes.compaction import tidy

Lost = dict[Volume, VolumeError]


@contextmanager
def maintaining_volumes(session: WriteSession, index: bool, observer: Observer) -> Iterator[Lost]:
    """Around a change that ends with a commit. Gives the volumes that are missing or damaged."""
    db = session.db
    if not db.shelf:
        yield {}
        return
    folder = db.shelf.folder
    inventory.delete_unlisted(db, folder)
    lost, touched = inventory.inspect(db, folder)
    for volume in touched:
        session.begin()
        inventory.add_to_catalogue(db, folder, volume)
    session.commit()
    try:
        yield lost
        sizes = tidy(session, folder, index, {volume.name for volume in lost})
        if total := next(sizes):
            observer.start("Rewriting volumes", total)
        for size in sizes:
            observer.advance(size)
    finally:
        with suppress(sqlite3.Error, OSError):  # The next ingest does it
            db.rollback()
            inventory.delete_unlisted(db, folder)


def files_to_read_again(db: Connection, lost: Lost) -> set[int]:
    return {file for volume in lost for file in inventory.files_of(db, volume)}


def report_losses(db: Connection, lost: Lost, summary: Summary, observer: Observer) -> None:
    """Once those files have been read."""
    for volume, error in lost.items():
        if runs := inventory.rows_by_run(db, volume):
            summary.unreadable += 1
            summary.report_problem(
                f"the volume {error.path} is {error.fault}, and the dumps of {plural(sum(runs.values()), 'rollout')}"
                f" of {in_a_list(runs)} are no longer as they were. Put either back, or use 'rq forget'"
            )
        else:
            observer.notify(f"The volume {error.path} was {error.fault}, and has been rebuilt from the dumps.")
