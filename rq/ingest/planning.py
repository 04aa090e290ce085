"""Decide from a file's name and status what to do with it: nothing, follow its move, or have it read."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from rq.formats.registry import LAYOUTS
from rq.formats.source import Change, plain_name
from rq.ingest.discovery import Found
from rq.ingest.fingerprint import change_since, inode_of, signature_of
from rq.ingest.naming import location_of
from rq.ingest.options import IngestOptions
from rq.store.connection import Connection
from rq.store.files import STDIN, KnownFile, change_path, current_files, reader_versions, save_file
from rq.store.given import folder_options, last_options_of


class Job(NamedTuple):
    file: KnownFile  # As last stored; `ref` is None for a new file
    read_from: str
    options: IngestOptions
    was_named: bool
    size: int


def is_read_as_asked(known: KnownFile, options: IngestOptions) -> bool:
    """With these options, and by the reader as it is now."""
    return options.stored() == known.options and (
        not known.reader or known.reader_version == LAYOUTS[known.reader].version
    )


class Planner:
    """For one pass over the named paths."""

    def __init__(self, db: Connection, options: IngestOptions, begin: Callable[[], None]) -> None:
        self._db, self._options, self._begin = db, options, begin
        self._folders = folder_options(db)
        self._vanished = lru_cache(maxsize=256)(self._find_vanished)
        # On disk, since memory must not grow with the number of files
        db.execute("CREATE TEMP TABLE IF NOT EXISTS visited (inode TEXT PRIMARY KEY)")
        db.execute("DELETE FROM visited")

    def is_first_visit(self, status: os.stat_result) -> bool:
        return bool(self._db.execute("INSERT OR IGNORE INTO visited VALUES (?)", [inode_of(status)]).rowcount)

    def plan(self, found: Found, status: os.stat_result) -> Job | KnownFile:
        """A job, or what is known of a file that needs none."""
        given = self._options._replace(tokenizer_hint=found.tokenizer_hint)
        if found.is_stream:
            return Job(KnownFile(None, STDIN, "stdin"), found.path, given, True, status.st_size)
        known = self._known(found.path, status)
        if known is None:
            earlier = last_options_of(self._db, found.path)
            inherited = earlier or next(
                (kept for folder, kept in self._folders.items() if found.path.startswith(f"{folder}/")), None
            )
            new = KnownFile(None, found.path, plain_name(found.path))
            return Job(new, found.path, given.over(IngestOptions.load(inherited)), found.was_named, status.st_size)
        options = given.over(IngestOptions.load(known.options))
        if is_read_as_asked(known, options) and known.signature == signature_of(known.path, known.reader):
            return known
        return Job(known, known.path, options, found.was_named, status.st_size)

    def corrections(self) -> Iterator[Job]:
        """For the files that were not named this time, are unchanged, and whose reader has been corrected since."""
        for reader, version in reader_versions(self._db):
            if version == LAYOUTS[reader].version:
                continue
            for known in current_files(self._db, reader=reader, reader_version=version):
                with suppress(OSError):
                    status = os.stat(known.path)
                    if known.signature == signature_of(known.path, reader) and self.is_first_visit(status):
                        yield Job(known, known.path, IngestOptions.load(known.options), False, status.st_size)

    def _known(self, path: str, status: os.stat_result) -> KnownFile | None:
        same_inode = current_files(self._db, inode=inode_of(status))
        for known in same_inode:  # Inode numbers are reused, so the path has to agree
            if known.path == path or (os.path.exists(known.path) and os.path.samestat(os.stat(known.path), status)):
                return known
        for known in current_files(self._db, path=path):
            return known
        vanished = self._vanished(plain_name(path))
        for known in sorted(vanished, key=lambda candidate: candidate.inode != inode_of(status)):
            if change_since(known, path) is not Change.REWRITTEN:
                vanished.remove(known)
                return self._moved(known, path)
        return None

    def _find_vanished(self, name: str) -> list[KnownFile]:
        named = current_files(self._db, name=name)
        return [known for known in named if known.reader and not os.path.exists(known.path)]

    def _moved(self, known: KnownFile, path: str) -> KnownFile:
        self._begin()
        change_path(self._db, known.path, path)
        location = location_of(path, LAYOUTS[known.reader])
        known.path, known.home, known.root = path, location.home, known.root and location.root
        known.signature = None
        save_file(self._db, known)
        return known
