"""What the database remembers about each dump, and about what was named. The columns are described in the schema."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple

import orjson

from rq.store.connection import Connection
from rq.store.sql import in_refs, is_under

STDIN = "-"


@dataclass(slots=True)
class KnownFile:
    ref: int | None
    path: str
    name: str
    attempt: int = 0
    run: str = ""
    split: str = ""
    root: str | None = None
    home: str = ""
    reader: str = ""
    reader_version: int = 0
    options: str = "{}"
    inode: str = ""
    signature: str | None = None
    fingerprint: str = ""
    cursor: str = "{}"
    position: int = 0
    unfinished: bool = False
    filler: int = 0
    notes: str = "[]"
    tokenizer: str | None = None


_COLUMNS = [field.name for field in fields(KnownFile)]
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM files"
_SAVE = f"INSERT OR REPLACE INTO files ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"


def current_files(db: Connection, **columns: object) -> list[KnownFile]:
    """Those with these values, less earlier attempts and what came through a pipe."""
    conditions = "".join(f" AND {name} = :{name}" for name in columns)
    rows = db.execute(f"{_SELECT} WHERE attempt = 0 AND path != '{STDIN}'{conditions}", columns)
    return [KnownFile(*row) for row in rows]


def reader_versions(db: Connection) -> list[tuple[str, int]]:
    """Each reader and version by which a current file was read."""
    return db.execute("SELECT DISTINCT reader, reader_version FROM files WHERE attempt = 0 AND reader != ''").fetchall()


def save_file(db: Connection, file: KnownFile) -> int:
    file.ref = db.execute(_SAVE, [getattr(file, column) for column in _COLUMNS]).lastrowid
    assert file.ref is not None
    return file.ref


def change_path(db: Connection, old: str, new: str) -> None:
    """Earlier attempts go along."""
    db.execute("UPDATE files SET path = ? WHERE path = ?", [new, old])


def save_problems(db: Connection, file: KnownFile, problems: Iterable[tuple[str, int, str]]) -> None:
    db.executemany("INSERT INTO problems VALUES (?, ?, ?, ?)", [(file.ref, *problem) for problem in problems])


def claims(db: Connection) -> list[tuple[str, str, str | None, str]]:
    """Each run and split, with the root and home of its files, oldest first."""
    sql = "SELECT DISTINCT run, split, root, home FROM files WHERE attempt = 0 AND run != '' ORDER BY ref"
    return db.execute(sql).fetchall()


def runs_under(db: Connection, path: str) -> set[tuple[str, str]]:
    """The runs and splits that were read from a file or folder."""
    sql = f"SELECT DISTINCT run, split FROM files WHERE attempt = 0 AND {is_under('path', ':path')}"
    return set(db.execute(sql, {"path": path}))


def runs_of_files(db: Connection) -> list[tuple[str, str]]:
    """Runs and splits, whether or not they have rollouts. Both are empty for a file whose format is not yet known."""
    return db.execute("SELECT DISTINCT run, split FROM files ORDER BY 1, 2").fetchall()


class Origin(NamedTuple):
    """Files that were read alike."""

    reader: str
    notes: list[str]
    files: int


def origins(db: Connection, steps: Iterable[int]) -> list[Origin]:
    files = f"SELECT file FROM entries WHERE step {in_refs(steps)}"
    rows = db.execute(f"SELECT reader, notes, count(*) FROM files WHERE ref IN ({files}) GROUP BY 1, 2")
    return [Origin(reader, orjson.loads(notes), count) for reader, notes, count in rows]


class Problems(NamedTuple):
    """Of one kind, in one file."""

    path: str
    kind: str
    total: int
    first_lines: list[int]
    first_detail: str


def problems_in(db: Connection, run: str, split: str) -> Iterator[Problems]:
    files = "problems JOIN files ON files.ref = file WHERE run = ? AND split = ?"
    for ref, path, kind, total in db.execute(
        f"SELECT file, path, kind, count(*) FROM {files} GROUP BY 1, 3", [run, split]
    ).fetchall():
        first = db.execute("SELECT line, detail FROM problems WHERE file = ? AND kind = ? LIMIT 10", [ref, kind])
        lines, details = zip(*first, strict=True)
        yield Problems(path, kind, total, list(lines), details[0])


def total_in_files(db: Connection, run: str, split: str, counter: str) -> tuple[int, str]:
    """The sum of a column such as `filler`, and a file that adds to it."""
    sql = f"SELECT coalesce(sum({counter}), 0), min(path) FROM files WHERE run = ? AND split = ? AND {counter}"
    total, path = db.execute(sql, [run, split]).fetchone()
    return total, path
