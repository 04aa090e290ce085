"""Turn the paths that the user named into the files to look at, in natural order."""

import io
import json
import os
import pickle
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from rq.core.errors import IngestError
from rq.core.values import natural_key
from rq.formats.registry import LAYOUTS
from rq.formats.source import Source, plain_name
from rq.store.connection import Connection
from rq.store.files import STDIN

_NEVER_DUMPS = frozenset(
    {".git", ".venv", "__pycache__", "node_modules", "site-packages", ".ipynb_checkpoints", "__MACOSX"}
)
# As rsync, browsers, editors and atomic writers name a file until it is whole
_TEMPORARY = re.compile(
    r"\..+\.\w+\.(?!ndjson)[0-9A-Za-z]{6}|.+(?:\.(?:tmp[-.0-9a-f]*|temp|part|partial|crdownload|swp)|~)"
)
# As people, editors and file managers name a backup, or a second copy that may instead be a rotated log or a download
_BACKUP = re.compile(
    r"\.(?:bak|orig|backup|save|pre_resume)[-_.\d]*$|(?:[-_.](?:bak|backup|orig)|(?: - |[-_ ])[Cc]opy ?\d*)(?=\.)"
)
_SECOND_COPY = re.compile(r"\.old$| ?\((?:\d+|copy)\)(?=\.)")
_CACHED_BY_DATASETS = re.compile(r"cache-[0-9a-f]{16}.*\.arrow")
_OPENING = 1 << 16
_CONFIGURATIONS = [layout.dumps_named_by for layout in LAYOUTS.values() if layout.dumps_named_by]
_PREFERRED_FILES = [layout.preferred_file for layout in LAYOUTS.values() if layout.preferred_file]


class FoundFile(NamedTuple):
    path: str
    was_named: bool = False
    tokenizer_hint: str | None = None
    is_stream: bool = False  # `path` is a temporary copy of stdin or of a pipe
    error: str | None = None
    skip_reason: str | None = None  # Why it is not to be read


def locate(name: str) -> str:
    """Return an absolute path with links to folders resolved.

    A link to a file keeps its own name, which may hold the step.
    """
    if os.path.isdir(name):
        return os.path.realpath(name)
    folder, file = os.path.split(os.path.abspath(name))
    return os.path.join(os.path.realpath(folder), file)


def discover(name: str, cleanup: ExitStack) -> Iterator[FoundFile]:
    if name == STDIN or (os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name))):
        yield FoundFile(spooled(name, cleanup), was_named=True, is_stream=True)
        return
    path = locate(name)
    if os.path.isdir(path):
        yield from _walk(path, {path})
    elif os.path.isfile(path) and (named := next(filter(None, (follow(path) for follow in _CONFIGURATIONS)), None)):
        yield from (FoundFile(locate(dump), len(named.paths) == 1, named.tokenizer) for dump in named.paths)
    else:
        yield FoundFile(preferred_file(path), was_named=True)


def inode_of(status: os.stat_result) -> str:
    return f"{status.st_dev}:{status.st_ino}"


def has_number(path: str) -> bool:
    """Whether a file's name has a digit in it, and so may hold its step."""
    return any(character.isdigit() for character in plain_name(path))


def is_compressed_copy(path: str) -> bool:
    """Whether a file is the compressed form of one beside it, as during gzip or after gzip -k."""
    plain = os.path.join(os.path.dirname(path), plain_name(path))
    return plain != path and os.path.isfile(plain) and _open_alike(path, plain)


def original_of(path: str) -> str | None:
    """Return the file beside this one of which this is a backup, if there is one."""
    folder, name = os.path.split(path)
    for naming in (_BACKUP, _SECOND_COPY):
        original = os.path.join(folder, naming.sub("", name))
        if original != path and os.path.isfile(original) and (naming is _BACKUP or _open_alike(path, original)):
            return original
    return None


def _open_alike(*paths: str) -> bool:
    with suppress(OSError, ValueError):
        own, other = (next(Source(path).chunks(size=_OPENING), b"") for path in paths)
        return bool(other) and (other.startswith(own) or own.startswith(other))
    return False


def _skip_reason(path: str) -> str | None:
    if _TEMPORARY.fullmatch(os.path.basename(path)):
        return "a temporary name; name the file to read it all the same"
    if original_of(path):
        return "a backup of another; name the file to read it all the same"
    if _CACHED_BY_DATASETS.fullmatch(os.path.basename(path)):
        return "a cache of the datasets library"
    if "/llm_completions/" in path:
        return "one model call of an OpenHands episode"
    return "a compressed copy of another" if is_compressed_copy(path) else None


def preferred_file(path: str) -> str:
    """Return the file through which this one is read, such as the result of a Harbor trial, or else the same one."""
    if os.path.islink(path) and not has_number(path):  # latest.jsonl stands for step_7.jsonl
        target = os.path.realpath(path)
        if has_number(target) and target.startswith(os.path.join(os.path.dirname(path), "")):
            path = target
    return next(filter(None, (better(path) for better in _PREFERRED_FILES)), path)


class GivenRecords(str):
    """The name of stdin, for records that a Python program gives in its place."""

    lines: bytes

    @classmethod
    def of(cls, records: Iterable[object]) -> "GivenRecords":
        name = cls(STDIN)
        try:
            name.lines = "".join(f"{json.dumps(record, default=_as_plain_data)}\n" for record in records).encode()
        except (TypeError, ValueError, RecursionError) as error:
            raise IngestError(f"the records must be plain data: {error}") from error
        return name


def _as_plain_data(value: Any) -> Any:
    if hasattr(value, "tolist"):  # From numpy or torch
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"one holds a {type(value).__name__}")


def spooled(name: str, cleanup: ExitStack) -> str:
    """Copy a stream to a temporary file and return its path, since some containers must seek."""
    given = io.BytesIO(name.lines) if isinstance(name, GivenRecords) else None
    if name == STDIN and not given and sys.stdin.isatty():
        raise IngestError("'-' reads stdin, and nothing is piped in")
    path = os.path.join(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rq-")), "stdin")
    with ExitStack() as files:
        stream = given or (sys.stdin.buffer if name == STDIN else files.enter_context(open(name, "rb")))
        shutil.copyfileobj(stream, files.enter_context(open(path, "wb")))
    return path


def _walk(folder: str, entered: set[str]) -> Iterator[FoundFile]:
    """Yield the files under a folder.

    `entered` has the top folder and those reached by links, which could form a circle.
    """
    try:
        names = sorted(os.listdir(folder), key=natural_key)
    except OSError as error:
        yield FoundFile(folder, error=error.strerror)
        return
    for name in names:
        path = os.path.join(folder, name)
        try:
            mode = os.stat(path).st_mode
        except FileNotFoundError:
            if os.path.islink(path):
                yield FoundFile(path, error="a link to nothing")
            continue
        except OSError as error:
            yield FoundFile(path, error=error.strerror)
            continue
        if stat.S_ISREG(mode):
            yield FoundFile(preferred_file(path), skip_reason=_skip_reason(path))
        elif stat.S_ISDIR(mode) and name not in _NEVER_DUMPS:
            if os.path.islink(path):
                path = os.path.realpath(path)
                if path in entered or (folder + os.sep).startswith(os.path.join(path, "")):
                    continue
                entered.add(path)
            yield from _walk(path, entered)


class FoundFiles:
    """The files of one pass, each under its best name.

    They are kept in a temporary table, since there may be millions.
    """

    def __init__(self, db: Connection) -> None:
        self._db = db
        columns = "inode TEXT PRIMARY KEY, path TEXT, rank INTEGER, found BLOB"
        db.execute(f"CREATE TEMP TABLE IF NOT EXISTS found_files ({columns})")
        db.execute("DELETE FROM found_files")

    def add(self, found: FoundFile, status: os.stat_result) -> None:
        """Add a file.

        Of several names for it, one with a number beats `latest.jsonl`, and its own name beats a link.
        """
        rank = 2 * (not has_number(found.path)) + os.path.islink(found.path)
        self._db.execute(
            "INSERT INTO found_files VALUES (?, ?, ?, ?) ON CONFLICT (inode) DO UPDATE"
            " SET path = excluded.path, rank = excluded.rank, found = excluded.found"
            " WHERE excluded.rank < rank",
            [inode_of(status), found.path, rank, pickle.dumps(found)],
        )

    def has(self, status: os.stat_result) -> bool:
        return bool(self._db.value("SELECT 1 FROM found_files WHERE inode = ?", inode_of(status)))

    def unrecognised(self) -> Iterator[tuple[str, str]]:
        """Yield the path and inode of each file that the database doesn't know at that path."""
        recorded = "SELECT 1 FROM files WHERE files.path = s.path AND +files.inode = s.inode AND attempt = 0"
        return self._db.execute(
            f"SELECT path, inode FROM found_files AS s WHERE NOT EXISTS ({recorded}) ORDER BY rowid"
        )

    def __iter__(self) -> Iterator[FoundFile]:
        return (pickle.loads(found) for (found,) in self._db.execute("SELECT found FROM found_files ORDER BY rowid"))
