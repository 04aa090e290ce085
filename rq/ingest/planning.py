"""Decide from a file's name and status what to do with it: nothing, follow its move, or have it read."""

import os
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from rq.formats.base import Change, plain_name
from rq.formats.registry import LAYOUTS
from rq.ingest.discovery import Found
from rq.ingest.fingerprint import change_since, inode_of, signature_of
from rq.ingest.naming import place_of
from rq.ingest.options import Options
from rq.store.connection import Connection
from rq.store.files import STDIN, KnownFile, current_files, save_file


class Job(NamedTuple):
    file: KnownFile  # As last stored; `ref` is None for a new file
    read_from: str
    options: Options
    was_named: bool
    size: int


class Planner:
    """For one pass over the named paths."""

    def __init__(self, db: Connection, options: Options, begin: Callable[[], None]) -> None:
        self._db, self._options, self._begin = db, options, begin
        self._folders = db.execute("SELECT path || '/', options FROM folders ORDER BY length(path) DESC").fetchall()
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
            earlier = self._db.value("SELECT options FROM files WHERE path = ? ORDER BY attempt DESC", found.path)
            inherited = earlier or next((kept for folder, kept in self._folders if found.path.startswith(folder)), None)
            new = KnownFile(None, found.path, plain_name(found.path))
            return Job(new, found.path, given.over(Options.load(inherited)), found.was_named, status.st_size)
        options = given.over(Options.load(known.options))
        if options.stored() == known.options and known.signature == signature_of(known.path, known.reader):
            return known
        return Job(known, known.path, options, found.was_named, status.st_size)

    def _known(self, path: str, status: os.stat_result) -> KnownFile | None:
        same_inode = current_files(self._db, "inode = ?", inode_of(status))
        for known in same_inode:  # Inode numbers are reused, so the path has to agree
            if known.path == path or (os.path.exists(known.path) and os.path.samestat(os.stat(known.path), status)):
                return known
        for known in current_files(self._db, "path = ?", path):
            return known
        vanished = self._vanished(plain_name(path))
        for known in sorted(vanished, key=lambda candidate: candidate.inode != inode_of(status)):
            if change_since(known, path) is not Change.REWRITTEN:
                vanished.remove(known)
                return self._moved(known, path)
        return None

    def _find_vanished(self, name: str) -> list[KnownFile]:
        named = current_files(self._db, "name = ? AND reader != ''", name)
        return [known for known in named if not os.path.exists(known.path)]

    def _moved(self, known: KnownFile, path: str) -> KnownFile:
        self._begin()
        self._db.execute("UPDATE files SET path = ? WHERE path = ?", [path, known.path])
        place = place_of(path, LAYOUTS[known.reader])
        known.path, known.home, known.root = path, place.home, known.root and place.root
        known.signature = None
        save_file(self._db, known)
        return known
