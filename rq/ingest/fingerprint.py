"""Tell whether a file still begins with what was read from it, so that it has at most grown."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from xxhash import xxh3_64

from rq.core.jsontext import loads
from rq.formats.reading import container_of
from rq.formats.registry import LAYOUTS
from rq.formats.source import Change, Source
from rq.store.files import KnownFile

_HASHED_WHOLE = 128 << 20  # The rest is sampled, or following a large file would read all of it at every step
_SAMPLES, _SAMPLE_SIZE = 512, 1 << 16


class _Fingerprint(NamedTuple):
    length: int  # Of the content that `head` covers. Content is decompressed, so gzip makes no new file of it
    head: int
    is_compressed: int
    size_on_disk: int
    samples: int


def inode_of(status: os.stat_result) -> str:
    return f"{status.st_dev}:{status.st_ino}"


def folder_inode_of(path: str) -> str:
    """Without the device, whose number changes when a network disk is mounted again."""
    return str(os.stat(os.path.dirname(path)).st_ino)


def is_unchanged(known: KnownFile) -> bool:
    return known.signature == signature_of(known.path, known.reader)


def has_same_stamp(known: KnownFile, path: str) -> bool:
    """The size and the time of its last write, which a move keeps, and so does a careful copy."""
    status = os.stat(path)
    return (known.signature or "").startswith(f"{status.st_size}:{status.st_mtime_ns}:")


def signature_of(path: str, reader: str) -> str:
    """Changes whenever the file or its companion does."""
    companion = LAYOUTS[reader].companion if reader else None
    paths = [path] + ([companion(path)] if companion and os.path.isfile(companion(path)) else [])
    return " ".join(f"{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}:{s.st_ino}" for s in map(os.stat, paths))


def take_fingerprint(path: str, content_length: int | None = None) -> str:
    """Of the whole file, or of its first bytes. A database changes in place, and is known by its rows instead."""
    if container_of(path).changes_in_place:
        return ""
    length, head = _hash_head(path, _HASHED_WHOLE if content_length is None else min(content_length, _HASHED_WHOLE))
    is_compressed = Source(path).is_compressed()
    size = os.path.getsize(path) if content_length is None or is_compressed else content_length
    samples = _hash_samples(path, size) if length == _HASHED_WHOLE else 0
    return " ".join(map(str, _Fingerprint(length, head, int(is_compressed), size, samples)))


def still_matches(path: str, fingerprint: str) -> bool:
    if not fingerprint:
        return container_of(path).changes_in_place
    known = _parsed(fingerprint)
    if _hash_head(path, known.length) != (known.length, known.head):
        return False
    if known.length < _HASHED_WHOLE or known.is_compressed != Source(path).is_compressed():
        return True
    return _hash_samples(path, known.size_on_disk) == known.samples


def continued_in(path: str, records: list[KnownFile]) -> list[KnownFile]:
    """Those whose content this file begins with. It is read once for all that it does not."""
    prints = {known.ref: _parsed(known.fingerprint) for known in records if known.fingerprint}
    heads = set(_hash_heads(path, sorted({known.length for known in prints.values()})))
    likely = [k for k in records if k.ref not in prints or (prints[k.ref].length, prints[k.ref].head) in heads]
    return [known for known in likely if change_since(known, path) is not Change.REWRITTEN]


def change_since(known: KnownFile, path: str) -> Change:
    if not still_matches(path, known.fingerprint):
        return Change.REWRITTEN
    if not known.reader:
        return Change.CONTINUED
    source = Source(path, loads(known.cursor), container=container_of(path))
    revisit = (source.container and source.container.revisit) or LAYOUTS[known.reader].revisit
    return revisit(source) if revisit else Change.CONTINUED


def _parsed(fingerprint: str) -> _Fingerprint:
    return _Fingerprint._make(map(int, fingerprint.split()))


def _hash_head(path: str, most: int) -> tuple[int, int]:
    [head] = _hash_heads(path, [most])
    return head


def _hash_heads(path: str, lengths: list[int]) -> Iterator[tuple[int, int]]:
    """For each of these rising lengths: how much of it the file's content has, and the hash of that."""
    digest, hashed, rest = xxh3_64(), 0, memoryview(b"")
    chunks = Source(path).chunks()
    for length in lengths:
        with suppress(ValueError):  # Damaged compression: the reader reports it
            while hashed < length and (rest := rest or memoryview(next(chunks, b""))):
                taken, rest = rest[: length - hashed], rest[length - hashed :]
                digest.update(taken)
                hashed += len(taken)
        yield hashed, digest.intdigest()


def _hash_samples(path: str, size: int) -> int:
    digest = xxh3_64()
    with open(path, "rb") as file:
        for number in range(_SAMPLES + 1):
            file.seek(max(0, size - _SAMPLE_SIZE) * number // _SAMPLES)
            digest.update(file.read(min(size, _SAMPLE_SIZE)))
    return digest.intdigest()
