"""Sort more rows than should be held in memory, in a temporary table."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rq.store.connection import Connection
from rq.store.sql import temporary_name


class SortedOnDisk:
    """Rows of plain values, in the order of their columns. It can be read any number of times."""

    def __init__(self, db: Connection, width: int, rows: Iterable[Sequence[object]]) -> None:
        self._db, self._table = db, temporary_name()
        self._columns = ", ".join(f"c{number}" for number in range(width))
        db.execute(f"CREATE TEMP TABLE {self._table} ({self._columns})")
        db.executemany(f"INSERT INTO {self._table} VALUES ({', '.join('?' * width)})", rows)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self._db.execute(f"SELECT * FROM {self._table} ORDER BY {self._columns}")
