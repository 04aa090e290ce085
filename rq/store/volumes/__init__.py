"""The volumes of a folder database: files of outputs, bulky values and their word index, which never change."""

import os
import re
from typing import NamedTuple

from rq.core.errors import DatabaseError
from rq.store.connection import Connection

VOLUME_SIZE = 128 << 20
WEIGHT_OF_A_ROW = 1000  # Beside the characters of its output. Weights tell how much of a volume is still needed
_NAME = r"[0-9a-f]{16}\.db"


class Volume(NamedTuple):
    """A row of the table `volumes`. The schema describes its columns."""

    name: str
    first_entry: int
    last_entry: int
    is_indexed: bool
    size: int
    checksum: str
    modified: int
    weight: int
    live_weight: int | None

    def starting_at(self, first_entry: int) -> "Volume":
        return self._replace(first_entry=first_entry, last_entry=first_entry + self.last_entry - self.first_entry)


class VolumeError(DatabaseError):
    """A volume is missing or damaged, or an ingest has just replaced it."""

    def __init__(self, path: str, fault: str) -> None:
        super().__init__(path, fault)
        self.path, self.fault = path, fault

    def __str__(self) -> str:
        from shlex import quote

        ingest = f"'rq ingest --db {quote(os.path.dirname(os.path.dirname(self.path)))}'"
        remedy = "Put it back, or run" if self.fault == "missing" else "Delete it, and run"
        return f"the volume {self.path} is {self.fault}. {remedy} {ingest} to rebuild it from the dumps"


def new_name() -> str:
    return f"{os.urandom(8).hex()}.db"


def volume_files(folder: str) -> set[str]:
    """The names in a folder that look like volumes. Whatever else lies there is not rq's to delete."""
    return {name for name in os.listdir(folder) if re.fullmatch(_NAME, name)} if os.path.isdir(folder) else set()


def listed_volumes(db: Connection, first: int = 0, last: int = 2**62, most: int = -1) -> list[Volume]:
    """The catalogue's volumes that overlap this range of refs, in order."""
    sql = "SELECT * FROM volumes WHERE last_entry >= ? AND first_entry <= ? ORDER BY last_entry LIMIT ?"
    return list(map(Volume._make, db.execute(sql, [first, last, most])))
