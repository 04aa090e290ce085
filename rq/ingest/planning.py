"""Decide from a file's record and status whether it has to be read, and how."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from rq.formats.registry import LAYOUTS
from rq.formats.source import plain_name
from rq.ingest.discovery import FoundFile, FoundFiles, inode_of
from rq.ingest.file_identity import is_unchanged, outdated_files
from rq.ingest.options import IngestOptions
from rq.store.connection import Connection
from rq.store.files import STDIN, KnownFile, current_files
from rq.store.ingest_roots import folder_options, last_options_of


class ReadJob(NamedTuple):
    file: KnownFile  # As last stored; `ref` is None for a new file
    read_from: str
    options: IngestOptions
    was_named: bool
    size: int
    is_lost: bool = False  # Some of its text was in a volume that is missing or damaged


def was_read_with(known: KnownFile, options: IngestOptions) -> bool:
    """Whether a file was read with these options, and by the reader as it is now."""
    is_current = not known.reader or known.reader_version == LAYOUTS[known.reader].version
    return is_current and options.stored() == known.options


class Planner:
    """Decides which files to read in one pass of ingest, after moves have been recorded."""

    def __init__(
        self, db: Connection, options: IngestOptions, carried_options: Mapping[str, str], lost: Collection[int]
    ) -> None:
        """`lost` has the refs of the files that must be read again for their text."""
        self._db, self._options, self._carried_options, self._lost = db, options, carried_options, lost
        self._folders = folder_options(db)

    def plan(self, found: FoundFile) -> ReadJob | KnownFile:
        """Return a job for a file that must be read, or what is known of one that needn't be."""
        status, given = os.stat(found.path), self._options._replace(tokenizer_hint=found.tokenizer_hint)
        if found.is_stream:
            return ReadJob(KnownFile(None, STDIN, "stdin"), found.path, given, True, status.st_size)
        known = self._known(found.path, status)
        if known is None:
            new = KnownFile(None, found.path, plain_name(found.path))
            return ReadJob(new, found.path, given.over(self._inherited(found.path)), found.was_named, status.st_size)
        options = given.over(IngestOptions.load(known.options))
        is_lost = known.ref in self._lost
        if was_read_with(known, options) and is_unchanged(known) and not is_lost:
            return known
        return ReadJob(known, known.path, options, found.was_named, status.st_size, is_lost)

    def corrections(self, found: FoundFiles) -> Iterator[ReadJob]:
        """Yield jobs for files that were not named, if their text was lost or their reader has been corrected."""
        lost = [known for ref in sorted(self._lost) for known in current_files(self._db, ref=ref)]
        outdated = (known for known in outdated_files(self._db) if known.ref not in self._lost)
        for known in chain(lost, outdated):
            with suppress(OSError):
                status, is_lost = os.stat(known.path), known.ref in self._lost
                if (is_lost or is_unchanged(known)) and not found.has(status):
                    yield ReadJob(known, known.path, IngestOptions.load(known.options), False, status.st_size, is_lost)

    def _known(self, path: str, status: os.stat_result) -> KnownFile | None:
        for known in current_files(self._db, path=path):
            return known
        for known in current_files(self._db, inode=inode_of(status)):  # By another name. Inode numbers are reused
            if os.path.exists(known.path) and os.path.samestat(os.stat(known.path), status):
                return known
        return None

    def _inherited(self, path: str) -> IngestOptions:
        of_folder = next((kept for folder, kept in self._folders.items() if path.startswith(folder + os.sep)), None)
        return IngestOptions.load(self._carried_options.get(path) or last_options_of(self._db, path) or of_folder)
