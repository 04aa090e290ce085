"""The files that one pass has found, each under one name. On disk, since memory must not grow with their number."""

import os
import pickle
from collections.abc import Iterator

from rq.ingest.discovery import Found, has_number
from rq.ingest.fingerprint import inode_of
from rq.store.connection import Connection


class Sightings:
    def __init__(self, db: Connection) -> None:
        self._db = db
        columns = "inode TEXT PRIMARY KEY, path TEXT, drawback INTEGER, found BLOB"
        db.execute(f"CREATE TEMP TABLE IF NOT EXISTS sightings ({columns})")
        db.execute("DELETE FROM sightings")

    def add(self, found: Found, status: os.stat_result) -> None:
        """Of several names for a file, one that may hold its step beats `latest.jsonl`, and its own beats a link."""
        drawback = 2 * (not has_number(found.path)) + os.path.islink(found.path)
        self._db.execute(
            "INSERT INTO sightings VALUES (?, ?, ?, ?) ON CONFLICT (inode) DO UPDATE"
            " SET path = excluded.path, drawback = excluded.drawback, found = excluded.found"
            " WHERE excluded.drawback < drawback",
            [inode_of(status), found.path, drawback, pickle.dumps(found)],
        )

    def has(self, status: os.stat_result) -> bool:
        return bool(self._db.value("SELECT 1 FROM sightings WHERE inode = ?", inode_of(status)))

    def strangers(self) -> Iterator[tuple[str, str]]:
        """The paths and inodes that no current record has together."""
        recorded = "SELECT 1 FROM files WHERE files.path = s.path AND +files.inode = s.inode AND attempt = 0"
        return self._db.execute(f"SELECT path, inode FROM sightings AS s WHERE NOT EXISTS ({recorded}) ORDER BY rowid")

    def __iter__(self) -> Iterator[Found]:
        return (pickle.loads(found) for (found,) in self._db.execute("SELECT found FROM sightings ORDER BY rowid"))
