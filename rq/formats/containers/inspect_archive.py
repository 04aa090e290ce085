"""Read an Inspect AI .eval file, a zip with a member for each sample, as logs of one sample each."""

import copy
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import zstandard

from rq.core import jsontext
from rq.formats.records import Rejected
from rq.formats.source import Container, FileChange, Source, Value

_FIRST_MEMBERS = (b"_journal/", b"samples/", b"header.json", b"summaries.json", b"reductions.json")
_HEADERS = ("header.json", "_journal/start.json")  # The first is written when the evaluation ends
_NAME_AT, _ZSTANDARD = 30, 93
_DAMAGE = (zipfile.BadZipFile, zlib.error, zstandard.ZstdError, EOFError, NotImplementedError, RuntimeError, ValueError)


def _values(source: Source, _: bytes) -> Iterator[Value]:
    if not zipfile.is_zipfile(source.path):  # Its directory is written last
        source.unfinished = True
        return
    with _opened(source) as archive:
        cursor, spec = source.cursor, _spec(archive, source)
        cursor["log"], done = _identity(spec), cursor.get("row", 0)
        for number, member in enumerate(_samples(archive)[done:], done + 1):
            cursor["row"], cursor["checksum"] = number, _checksum([member], cursor.get("checksum", 0))
            try:
                sample, replaced = jsontext.parse(_read(archive, member, source))
                yield Value(number, {"eval": spec, "samples": [sample]}, replaced)
            except _DAMAGE as error:
                yield Value(number, Rejected(f"{member.filename}: {error}", isinstance(error, jsontext.LimitError)))
        source.unfinished = not _samples(archive) and _HEADERS[0] not in archive.namelist()


def _check_change(source: Source) -> FileChange:
    """Tell what has become of the samples that were read.

    Inspect rewrites the archive to add samples or to score them anew.
    """
    cursor = source.cursor
    with suppress(OSError), _opened(source) as archive:
        if "log" in cursor and _identity(_spec(archive, source)) != cursor["log"]:
            return FileChange.REWRITTEN
        if _checksum(_samples(archive)[: cursor.get("row", 0)]) != cursor.get("checksum", 0):
            return FileChange.OUTDATED
    return FileChange.CONTINUED


@contextmanager
def _opened(source: Source) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(source.path) as archive:
            yield archive
    except _DAMAGE as error:
        raise OSError(f"damaged archive ({error})") from error


def _spec(archive: zipfile.ZipFile, source: Source) -> dict[str, Any]:
    name = next((name for name in _HEADERS if name in archive.namelist()), None)
    spec = name and jsontext.member(jsontext.loads(_read(archive, archive.getinfo(name), source)), ["eval"])
    return spec if isinstance(spec, dict) else {}


def _identity(spec: dict[str, Any]) -> list[Any]:
    return [spec.get("run_id"), spec.get("task_id")]


def _samples(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """List the samples' members.

    A sample that was run again is written under the same name, and the later one counts.
    """
    by_name = {member.filename: member for member in archive.infolist()}
    return [member for name, member in by_name.items() if name.startswith("samples/") and name.endswith(".json")]


def _checksum(members: list[zipfile.ZipInfo], checksum: int = 0) -> int:
    return zlib.crc32(b"".join(member.CRC.to_bytes(4) for member in members), checksum)


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo, source: Source) -> bytes:
    if member.file_size > source.max_record_size:
        raise jsontext.LimitError(source.too_large().reason)
    if member.compress_type != _ZSTANDARD:
        return archive.read(member)
    # Before Python 3.14 zipfile can't unpack it, but it hands over the bytes of a member that it takes for stored
    packed = copy.copy(member)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
    del packed.CRC
    with archive.open(packed) as raw:
        data = zstandard.ZstdDecompressor().stream_reader(raw, read_across_frames=True).read(member.file_size)
    if zlib.crc32(data) != member.CRC:
        raise ValueError("damaged (its checksum is wrong)")
    return data


INSPECT_ARCHIVE = Container(
    "an Inspect log",
    lambda head: head.startswith(b"PK\x03\x04") and head.startswith(_FIRST_MEMBERS, _NAME_AT),
    _values,
    changes_in_place=True,
    check_change=_check_change,
    reader="inspect",
)
