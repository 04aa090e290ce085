"""Read Trinity-RFT's SQLite buffers, of all four generations, in short read-only batches that never block a trainer."""

import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_hexdigest

from rq.core import jsontext
from rq.core.paths import SQLITE_MAGIC
from rq.core.report import Row
from rq.formats.containers.to_json import ToJson, budget_for
from rq.formats.containers.unpickle import PickledObject, unpickle
from rq.formats.cursor import TableCursor
from rq.formats.records import Rejected
from rq.formats.source import Container, FileChange, NotRolloutsError, Source, Value
from rq.store.sql import identifier

_BLOB_COLUMNS = {"experience_bytes", "serialized_exp"}
_ROWS_AT_ONCE, _BYTES_AT_ONCE = 200, 8 << 20
_TENSOR_CODES = {
    "I8": "b", "I16": "h", "I32": "i", "I64": "q", "U8": "B", "BOOL": "?",
    "F16": "e", "F32": "f", "F64": "d", "BF16": "bfloat",
}  # fmt: skip
_EID_COLUMNS = {"task_id": "task", "run_id": "run", "msg_id": "suffix"}


@contextmanager
def _opened(source: Source) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{Path(source.path).as_uri()}?mode=ro", uri=True, timeout=30)) as db:
            db.text_factory = lambda text: text.decode(errors="replace")
            db.row_factory = sqlite3.Row
            yield db
    except sqlite3.Error as error:
        raise OSError(str(error)) from error


def _buffers(db: sqlite3.Connection, limit: int) -> dict[str, str]:
    """Return a SELECT for each table of rollouts. Tables are known by their columns, since users choose their names."""
    names = [
        row[0] for row in db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage ORDER BY 1")
    ]
    columns = {name: [row[1] for row in db.execute(f"PRAGMA table_info({identifier(name)})")] for name in names}
    selects = {}
    for name, own in columns.items():
        holder = name if _BLOB_COLUMNS & set(own) else f"{name}_blob"
        blob = _BLOB_COLUMNS.intersection(columns.get(holder, ()))
        if blob and {"id", "reward"} <= set(own):
            data = f"b.{blob.pop()}"
            others = ", ".join(f"t.{identifier(column)}" for column in own if column not in _BLOB_COLUMNS)
            selects[name] = (
                f"SELECT {others}, length({data}) AS blob_size, CASE WHEN length({data}) <= {limit} THEN {data} END"
                f" AS blob FROM {identifier(name)} AS t LEFT JOIN {identifier(holder)} AS b ON b.id = t.id"
            )
    return selects


def _row_identity(row: sqlite3.Row) -> list[Any]:
    """Return what tells this row from one that took its id after the buffer was made anew."""
    blob = row["blob"]
    return [row["id"], xxh3_64_hexdigest(blob if isinstance(blob, bytes) else b"")]


def _check_change(source: Source) -> FileChange:
    """Tell from a buffer's rows what has happened to it. Its bytes change whenever the trainer reads it."""
    change = FileChange.CONTINUED
    with _opened(source) as db:
        selects = _buffers(db, source.max_record_size)
        for name, read in source.cursor.get("tables", {}).items():
            for identity in (read["first"], read["last"]):
                rows = db.execute(f"{selects[name]} WHERE t.id = ?", identity[:1]).fetchall() if name in selects else []
                if [_row_identity(row) for row in rows] != [identity]:
                    return FileChange.REWRITTEN
            for first, last in read["unscored"]:  # The serving proxy fills rewards in later
                for start in range(first, last + 1, _ROWS_AT_ONCE):
                    scored = f"SELECT 1 FROM {identifier(name)} WHERE id BETWEEN ? AND ? AND reward IS NOT NULL"
                    if db.execute(scored, [start, min(last, start + _ROWS_AT_ONCE)]).fetchall():
                        change = FileChange.OUTDATED
    return change


def _values(source: Source, _: bytes) -> Iterator[Value]:
    with _opened(source) as db:
        selects = _buffers(db, source.max_record_size)
        if not selects:
            raise NotRolloutsError("a SQLite database with no table of rollouts")
        tables = source.cursor.setdefault("tables", {})
        for name, select in selects.items():
            while rows := _next_rows(db, select, tables[name]["last"][0] if name in tables else -1):
                for row in rows:
                    identity = _row_identity(row)
                    read = tables.setdefault(name, TableCursor(first=identity, last=identity, unscored=[]))
                    read["last"] = identity
                    if row["reward"] is None:
                        _extend_ranges(read["unscored"], row["id"])
                    yield _value(dict(row) | ({"table": name} if len(selects) > 1 else {}), source)


def _next_rows(db: sqlite3.Connection, select: str, after: int) -> list[sqlite3.Row]:
    rows, size = [], 0
    with closing(db.execute(f"{select} WHERE t.id > ? ORDER BY t.id LIMIT {_ROWS_AT_ONCE}", [after])) as cursor:
        while size < _BYTES_AT_ONCE and (row := cursor.fetchone()):
            rows.append(row)
            size += row["blob_size"] or 0
    return rows


def _extend_ranges(ranges: list[list[int]], number: int) -> None:
    if ranges and ranges[-1][1] == number - 1:
        ranges[-1][1] = number
    else:
        ranges.append([number, number])


def _value(columns: Row, source: Source) -> Value:
    number, blob, size = columns.pop("id"), columns.pop("blob"), columns.pop("blob_size")
    if not isinstance(blob, bytes):
        too_large = (size or 0) > source.max_record_size
        return Value(number, source.too_large() if too_large else Rejected("the row has no experience blob"))
    try:
        experience, replaced = read_blob(blob)
        return Value(number, _with_columns(experience, ToJson()(columns)), replaced)
    except ValueError as error:
        return Value(number, Rejected.because_of(error))


def _with_columns(experience: Row, columns: Row) -> Row:
    """Lay a row's columns over its blob, as Trinity's own loader does."""
    experience = {key: value for key, value in experience.items() if value is not None}
    eid, info = experience.get("eid"), experience.get("info")
    for column, value in columns.items():
        if column in ("consumed", "message_list") or value is None:  # A read counter; a copy of `messages`
            continue
        if column in _EID_COLUMNS and isinstance(eid, dict):
            if str(value) != str(eid.get(_EID_COLUMNS[column])):
                eid[_EID_COLUMNS[column]] = value
        elif column == "model_version" and isinstance(info, dict):
            info[column] = value
        elif column in ("prompt", "response"):
            experience.setdefault(f"{column}_text", value)
        else:
            experience[column] = value
    return experience


def read_blob(blob: bytes) -> tuple[Row, bool]:
    """Return an experience's attributes, and whether a character was replaced. Raises ValueError."""
    to_json = ToJson(budget_for(len(blob)), wrappers=("trinity.",))
    if blob.startswith(b"TRXP"):
        try:
            return _read_container(blob, to_json), to_json.replaced
        except (LookupError, TypeError, AttributeError, OverflowError, struct.error) as error:
            raise ValueError(f"not a readable TRXP container ({str(error)[:80]})") from None
    built = unpickle(blob)[0]
    if not (isinstance(built, PickledObject) and built.name.endswith(".Experience") and isinstance(built.state, dict)):
        raise ValueError("not a Trinity experience")
    return to_json(built.state), to_json.replaced


def _read_container(blob: bytes, to_json: ToJson) -> Row:
    """Read a TRXP blob: a header, a pickle of everything but the tensors, then the tensors in safetensors format."""
    version, pickled, tensor_size = struct.unpack_from("<BQQ", blob, 4)
    if version != 1 or 21 + pickled + tensor_size > len(blob):
        raise ValueError(f"a TRXP container that is cut short or of an unknown version ({version})")
    [item] = to_json(unpickle(blob[21 : 21 + pickled])[0])["items"]
    experience: Row = {**item}
    tensors = blob[21 + pickled : 21 + pickled + tensor_size]
    if tensors:
        data_start = 8 + struct.unpack_from("<Q", tensors)[0]
        for name, tensor in jsontext.loads(tensors[8:data_start]).items():
            if name.startswith("0:"):
                start, end = (data_start + offset for offset in tensor["data_offsets"])
                data, code = memoryview(tensors)[start:end], _TENSOR_CODES[tensor["dtype"]]
                experience[name[2:]] = to_json(to_json.elements(data, "<", code, tensor["shape"]))
    return experience


TRINITY_BUFFER = Container(
    "SQLite",
    lambda head: head.startswith(SQLITE_MAGIC),
    _values,
    changes_in_place=True,
    check_change=_check_change,
    reader="trinity",
)
