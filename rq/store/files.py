"""What the database remembers about each dump. The columns are described in the schema."""

from dataclasses import dataclass, fields

from rq.store.connection import Connection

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


def current_files(db: Connection, condition: str, *parameters: object) -> list[KnownFile]:
    rows = db.execute(f"{_SELECT} WHERE attempt = 0 AND path != '{STDIN}' AND {condition}", parameters)
    return [KnownFile(*row) for row in rows]


def save_file(db: Connection, file: KnownFile) -> int:
    file.ref = db.execute(_SAVE, [getattr(file, column) for column in _COLUMNS]).lastrowid
    assert file.ref is not None
    return file.ref
