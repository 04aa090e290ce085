"""What the database remembers about each dump. The schema describes the columns."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple

import orjson

from rq.core.values import natural_key
from rq.store.connection import Connection
from rq.store.sql import IN_LIST, as_list, in_refs, is_under

STDIN = "-"
EXPORT_READER = "rq"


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
    folder_inode: str | None = None
    signature: str | None = None
    fingerprint: str = ""
    cursor: str = "{}"
    position: int = 0
    unfinished: bool = False
    filler: int = 0
    copies: int = 0
    notes: str = "[]"
    tokenizer: str | None = None


_COLUMNS = [field.name for field in fields(KnownFile)]
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM files"
_SAVE = f"INSERT OR REPLACE INTO files ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"


def current_files(db: Connection, **columns: object) -> list[KnownFile]:
    return every_file(db, attempt=0, **columns)


def every_file(db: Connection, **columns: object) -> list[KnownFile]:
    """The files whose columns have these values. What came through a pipe is left out."""
    conditions = "".join(f" AND {name} = :{name}" for name in columns)
    return [KnownFile(*row) for row in db.execute(f"{_SELECT} WHERE path != '{STDIN}'{conditions}", columns)]


class StepRange(NamedTuple):
    first: int | None
    last: int | None


def step_range_of(db: Connection, file: KnownFile) -> StepRange:
    sql = "SELECT min(step), max(step) FROM steps WHERE ref IN (SELECT step FROM entries WHERE file = ?)"
    return StepRange._make(db.execute(sql, [file.ref]).fetchone())


def first_steps_of_run(db: Connection, run: str, count: int) -> list[int]:
    return db.column("SELECT DISTINCT step FROM steps WHERE run = ? AND step NOTNULL ORDER BY 1 LIMIT ?", run, count)


def reader_versions(db: Connection) -> list[tuple[str, int]]:
    """Each reader and version by which a current file was read."""
    return db.execute("SELECT DISTINCT reader, reader_version FROM files WHERE attempt = 0 AND reader != ''").fetchall()


def save_file(db: Connection, file: KnownFile) -> int:
    file.ref = db.execute(_SAVE, [getattr(file, column) for column in _COLUMNS]).lastrowid
    assert file.ref is not None
    return file.ref


def change_path(db: Connection, file: KnownFile, path: str) -> None:
    """Record that a file has moved, and its earlier attempts with it."""
    db.execute("UPDATE files SET path = ? WHERE ref = ? OR (path = ? AND attempt)", [path, file.ref, file.path])


def save_problems(db: Connection, file: KnownFile, problems: Iterable[tuple[str, int, str]]) -> None:
    db.executemany("INSERT INTO problems VALUES (?, ?, ?, ?)", [(file.ref, *problem) for problem in problems])


def first_files_of_runs(db: Connection) -> list[KnownFile]:
    """The first file of each run, split and folder, oldest first. Exports, which name their own runs, are left out."""
    firsts = (
        "SELECT min(ref) FROM files WHERE attempt = 0 AND run != '' AND reader != ?"
        " GROUP BY run, split, root, home, reader_version"
    )
    return [KnownFile(*row) for row in db.execute(f"{_SELECT} WHERE ref IN ({firsts}) ORDER BY ref", [EXPORT_READER])]


def runs_under(db: Connection, path: str) -> set[tuple[str, str]]:
    """The runs and splits that were read from a file or folder. One file's entries may be in several runs."""
    files = f"FROM files WHERE attempt = 0 AND {is_under('path', ':path')}"
    mixed = (
        f"SELECT step FROM entries WHERE file IN (SELECT ref {files} AND json_extract(cursor, '$.folder_run') = run)"
    )
    sql = f"SELECT run, split {files} UNION SELECT run, split FROM steps WHERE ref IN ({mixed})"
    return set(db.execute(sql, {"path": path}))


def runs_of_files(db: Connection) -> list[tuple[str, str]]:
    """The runs and splits that files were given, even without rollouts. Both are empty while a format is unknown."""
    return db.execute("SELECT DISTINCT run, split FROM files ORDER BY 1, 2").fetchall()


class Origin(NamedTuple):
    """A number of files that one reader read, with the same notes."""

    reader: str
    notes: list[str]
    files: int


def origins(db: Connection, steps: Iterable[int]) -> list[Origin]:
    files = f"SELECT file FROM entries WHERE step {in_refs(steps)}"
    rows = db.execute(f"SELECT reader, notes, count(*) FROM files WHERE ref IN ({files}) GROUP BY 1, 2")
    return [Origin(reader, orjson.loads(notes), count) for reader, notes, count in rows]


class Problems(NamedTuple):
    """The problems of one kind in one file."""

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


class FileFacts(NamedTuple):
    path: str
    written_at: float | None  # When it was last read, in seconds
    holds_whole_steps: bool  # So a second file for a step is no shard


def facts_of_file(db: Connection, ref: int) -> FileFacts:
    path, signature, cursor = db.execute("SELECT path, signature, cursor FROM files WHERE ref = ?", [ref]).fetchone()
    written_at = int(signature.split(":")[1]) / 1e9 if signature and path != STDIN else None
    return FileFacts(path, written_at, orjson.loads(cursor).get("holds_whole_steps", False))


def files_of_step(db: Connection, step: int) -> list[str]:
    sql = "SELECT path FROM files WHERE ref IN (SELECT file FROM entries WHERE step = ?)"
    return sorted(db.column(sql, step), key=natural_key)


def folder_of_steps(db: Connection, steps: list[int]) -> str:
    """The deepest path that holds all their files."""
    sql = f"SELECT path FROM files WHERE ref IN (SELECT file FROM entries WHERE step {in_refs(steps)})"
    paths = db.column(sql)
    return STDIN if STDIN in paths else os.path.commonpath(paths)


def unreviewed_after(db: Connection) -> int | None:
    """The ref of the last entry that ingest has reviewed, or None if there are no later ones."""
    after: int | None = db.value("SELECT last_reviewed FROM state WHERE last_reviewed < last_entry")
    return after


def mark_reviewed(db: Connection) -> None:
    db.execute("UPDATE state SET last_reviewed = last_entry")


def homes_with_entries_after(db: Connection, after: int) -> list[str]:
    has_some = "EXISTS (SELECT 1 FROM entries WHERE file = files.ref AND ref > ?)"
    return db.column(f"SELECT DISTINCT home FROM files WHERE attempt = 0 AND {has_some}", after)


def files_in_home(db: Connection, home: str) -> Iterator[KnownFile]:
    rows = db.execute(f"{_SELECT} WHERE home = ? AND attempt = 0 AND reader != '' ORDER BY ref", [home])
    return (KnownFile(*row) for row in rows)


def entries_of_file(db: Connection, file: KnownFile) -> list[int]:
    return db.column("SELECT ref FROM entries WHERE file = ?", file.ref)


def first_id_of_file(db: Connection, file: KnownFile) -> str:
    return str(db.value("SELECT id FROM entries WHERE file = ? ORDER BY ref", file.ref))


def rows_of_file(db: Connection, file: KnownFile) -> dict[int, tuple[object, ...]]:
    """Return what makes each of a file's entries the rollout that it is, by their refs."""
    sql = (
        "SELECT e.ref, p.input, e.position, s.step, e.output_hash, e.score FROM entries AS e"
        " JOIN steps AS s ON s.ref = e.step JOIN prompts AS p ON p.ref = e.prompt WHERE e.file = ?"
    )
    return {ref: (hash(text), *facts) for ref, text, *facts in db.execute(sql, [file.ref])}


def extras_of_file(db: Connection, file: KnownFile, after: int) -> Iterator[tuple[int, str]]:
    """Yield the ref and the narrow `extra` of a file's entries after a ref."""
    return db.execute("SELECT ref, extra FROM entries WHERE file = ? AND ref > ?", [file.ref, after])


def steps_of_files(db: Connection, files: list[KnownFile], after: int) -> list[int]:
    """The steps in which these files have entries after a ref."""
    refs = as_list([file.ref or 0 for file in files])
    return db.column(f"SELECT DISTINCT +step FROM entries WHERE file {IN_LIST} AND ref > ? ORDER BY 1", refs, after)


def has_twins(db: Connection, file: KnownFile) -> bool:
    return bool(db.value("SELECT twin NOTNULL FROM entries WHERE file = ? LIMIT 1", file.ref))


def prompts_by_file(db: Connection, step: int) -> Iterator[tuple[int, str, str | None]]:
    """Yield the file, the prompt id and the ground truth of each entry of a step, in file order."""
    return db.execute(
        "SELECT e.file, substr(p.id, 1, 16), p.ground_truth FROM entries AS e JOIN prompts AS p ON p.ref = e.prompt"
        " WHERE e.step = ? AND (p.has_input OR p.ground_truth NOTNULL) ORDER BY +e.ref",
        [step],
    )


def remember_ids(db: Connection, file: KnownFile) -> None:
    """Note the ids of a file's entries, before they are removed so that the file can be read again."""
    db.execute("CREATE TEMP TABLE IF NOT EXISTS old_ids (position INTEGER PRIMARY KEY, id TEXT)")
    db.execute("DELETE FROM old_ids")
    db.execute("INSERT OR IGNORE INTO old_ids SELECT position, id FROM entries WHERE file = ?", [file.ref])


def remembered_ids(db: Connection, positions: list[int]) -> dict[int, str]:
    return dict(db.execute(f"SELECT position, id FROM old_ids WHERE position {IN_LIST}", [as_list(positions)]))


def runs_read_from(db: Connection, path: str) -> list[str]:
    """The current runs that have rollouts from this file, or from files in this folder."""
    files = f"SELECT ref FROM files WHERE NOT attempt AND {is_under('path', '?1')}"
    steps = f"SELECT step FROM entries WHERE file IN ({files})"
    return db.column(f"SELECT DISTINCT run FROM steps WHERE ref IN ({steps})", path)


def folders_of_runs(db: Connection) -> dict[str, list[str]]:
    """For each current run, the folders that it is named after, or those of its files if it was named by hand."""
    runs = db.column("SELECT DISTINCT run FROM steps WHERE instr(run, '~') = 0")
    folders: dict[str, list[str]] = {run: [] for run in runs}
    for run, folder in db.execute("SELECT DISTINCT run, ifnull(root, home) FROM files WHERE NOT attempt"):
        folders.get(run, []).append(folder)
    return folders
