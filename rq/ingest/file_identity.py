"""Tell which known file a file on disk is: the same one, grown, rewritten or moved."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from xxhash import xxh3_64, xxh3_64_intdigest

from rq.core.attempts import run_behind
from rq.formats.cursor import load_cursor
from rq.formats.reading import container_of
from rq.formats.registry import LAYOUTS
from rq.formats.source import FileChange, Source, plain_name
from rq.ingest.discovery import has_number, inode_of, is_compressed_copy, locate, original_of, preferred_file
from rq.ingest.options import IngestOptions
from rq.ingest.run_names import location_of_file
from rq.ingest.summary import Summary
from rq.store.connection import Connection
from rq.store.files import (
    KnownFile,
    change_path,
    current_files,
    every_file,
    first_steps_of_run,
    reader_versions,
    save_file,
    step_range_of,
)
from rq.store.metrics import all_logs
from rq.store.orphaned_labels import NewSource, redirect
from rq.store.training_sets import all_training_sets
from rq.store.writer import Writer

_FIRST_TO_SKIP_BACKUPS = 3  # Of the readers' versions. Since then, a backup is read only if the user names it
_HEAD = 128 << 20
# A larger file that has grown is checked by its head and by samples, or following it would read it all at every step
_LARGEST_CHECKED_WHOLE = 1 << 30
_SAMPLES, _SAMPLE_SIZE, _BLOCK = 512, 1 << 16, 1 << 20


class _Fingerprint(NamedTuple):
    length: int  # Of the content that `head` covers. Content is decompressed, so gzip makes no new file of it
    head: int
    is_compressed: int
    size_on_disk: int
    samples: int
    blocks: int = 0  # Of all the bytes on disk. Like `samples`, it is 0 unless the file is longer than its head


def folder_inode_of(path: str) -> str:
    """Return the inode of a file's folder, without the device, which changes when a network disk is remounted."""
    return str(os.stat(os.path.dirname(path)).st_ino)


def is_unchanged(known: KnownFile) -> bool:
    return known.signature == signature_of(known.path, known.reader)


def has_same_size_and_mtime(known: KnownFile, path: str) -> bool:
    """Whether a file has the size and the time of a known one, both of which a move or a careful copy keeps."""
    status = os.stat(path)
    return (known.signature or "").startswith(f"{status.st_size}:{status.st_mtime_ns}:")


def is_ingested(db: Connection, path: str) -> bool:
    """Whether a file has been ingested, under this name or another, by itself or along with another file."""
    for name in {locate(path), os.path.realpath(path), preferred_file(locate(path))}:
        moved = every_file(db, inode=inode_of(os.stat(name)))
        if every_file(db, path=name) or any(has_same_size_and_mtime(known, name) for known in moved):
            return True
    others = [*(log.path for log in all_logs(db)), *(own.path for own in all_training_sets(db))]
    return any(os.path.exists(other) and os.path.samefile(other, path) for other in others)


def signature_of(path: str, reader: str) -> str:
    """Return a text that changes whenever the file or its companion does."""
    companion = LAYOUTS[reader].companion if reader else None
    paths = [path] + ([companion(path)] if companion and os.path.isfile(companion(path)) else [])
    return " ".join(f"{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}:{s.st_ino}" for s in map(os.stat, paths))


def take_fingerprint(path: str, content_length: int | None = None, grown_from: str = "") -> str:
    """Hash a file's content, or only its first bytes.

    A file that changes in place gets none, and is known by its rows. `grown_from` is a fingerprint that still holds.
    """
    if container_of(path).changes_in_place:
        return ""
    length, head = _hash_head(path, _HEAD if content_length is None else min(content_length, _HEAD))
    is_compressed = Source(path).is_compressed()
    size = os.path.getsize(path) if content_length is None or is_compressed else content_length
    fingerprint = _Fingerprint(length, head, int(is_compressed), size, 0)
    if length == _HEAD:
        before = _parsed(grown_from) if grown_from and not is_compressed else None
        blocks = _hash_blocks(path, size, before if before and before.blocks and not before.is_compressed else None)
        fingerprint = fingerprint._replace(samples=_hash_samples(path, size), blocks=blocks)
    return " ".join(map(str, fingerprint))


def still_matches(path: str, fingerprint: str) -> bool:
    if not fingerprint:
        return container_of(path).changes_in_place
    known = _parsed(fingerprint)
    if _hash_head(path, known.length) != (known.length, known.head):
        return False
    if known.length < _HEAD or known.is_compressed != Source(path).is_compressed():
        return True
    if not known.blocks or os.path.getsize(path) > known.size_on_disk > _LARGEST_CHECKED_WHOLE:
        return _hash_samples(path, known.size_on_disk) == known.samples
    return _hash_blocks(path, known.size_on_disk) == known.blocks


def files_continued_by(path: str, records: list[KnownFile]) -> list[KnownFile]:
    """Return the known files whose content this file begins with. One pass over it rules out all the others."""
    fingerprints = {known.ref: _parsed(known.fingerprint) for known in records if known.fingerprint}
    heads = set(_hash_heads(path, sorted({known.length for known in fingerprints.values()})))
    likely = [
        k
        for k in records
        if k.ref not in fingerprints or (fingerprints[k.ref].length, fingerprints[k.ref].head) in heads
    ]
    return [known for known in likely if change_since(known, path) is not FileChange.REWRITTEN]


def change_since(known: KnownFile, path: str) -> FileChange:
    if not still_matches(path, known.fingerprint):
        return FileChange.REWRITTEN
    if not known.reader:
        return FileChange.CONTINUED
    source = Source(path, load_cursor(known.cursor), container=container_of(path))
    check_change = (source.container and source.container.check_change) or LAYOUTS[known.reader].check_change
    return check_change(source) if check_change else FileChange.CONTINUED


def _parsed(fingerprint: str) -> _Fingerprint:
    return _Fingerprint(*map(int, fingerprint.split()))


def _hash_head(path: str, most: int) -> tuple[int, int]:
    [head] = _hash_heads(path, [most])
    return head


def _hash_heads(path: str, lengths: list[int]) -> Iterator[tuple[int, int]]:
    """For each of these rising lengths, yield how much of it the file's content has, and the hash of that much."""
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


def _hash_blocks(path: str, size: int, before: _Fingerprint | None = None) -> int:
    """Hash a file's first bytes block by block. Given its hash at another size, only the blocks between are read."""
    if before is None:
        return _hash_range(path, 0, size)
    start = min(size, before.size_on_disk) // _BLOCK * _BLOCK
    return before.blocks ^ _hash_range(path, start, before.size_on_disk) ^ _hash_range(path, start, size)


def _hash_range(path: str, start: int, end: int) -> int:
    digest = 0
    with open(path, "rb") as file:
        file.seek(start)
        for at in range(start, end, _BLOCK):
            digest ^= xxh3_64_intdigest(file.read(min(_BLOCK, end - at)), seed=at)
    return digest


class Relocation(NamedTuple):
    """The files of a run that went from one folder to another, or were renamed within one."""

    run: str
    old_folder: str
    new_folder: str


class Move(NamedTuple):
    known: KnownFile
    path: str
    is_certain: bool = False


class MoveDetector:
    """Finds the known files that have moved, in one pass of ingest."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._absent = lru_cache(maxsize=256)(self._find_absent)

    def moves(self, found: Iterable[tuple[str, str]]) -> Iterator[tuple[Relocation, list[Move]]]:
        """Yield the moves that explain why the database doesn't know these paths and inodes."""
        candidates: defaultdict[Relocation, list[Move]] = defaultdict(list)
        for path, inode in found:
            with suppress(OSError):  # Reading it will report that
                for move in self._candidates(path, inode):
                    candidates[_relocation(move)].append(move)
        taken: set[str | int | None] = set()  # Paths and refs
        for relocation in sorted(candidates, key=lambda key: _strength(candidates[key]), reverse=True):
            if self._is_same_run(relocation, candidates[relocation]):
                moves = []
                for move in (*candidates[relocation], *self._moved_and_rewritten(relocation)):
                    if not taken & {move.path, move.known.ref}:
                        taken |= {move.path, move.known.ref}
                        moves.append(move)
                yield relocation, moves

    def _candidates(self, path: str, inode: str) -> list[Move]:
        """List the known files that this one could be, with current files before earlier attempts."""
        name = plain_name(path)
        records = {known.ref: known for known in self._absent(name)}
        for known in every_file(self._db, inode=inode):
            if known.reader and not _is_in_place(known):
                if known.path != path and has_same_size_and_mtime(known, path):
                    return [Move(known, path, is_certain=True)]
                if known.name == name or _has_grown(known, path):  # Or else it is a new file on a freed inode
                    records[known.ref] = known
        same_content = files_continued_by(path, [known for known in records.values() if known.path != path])
        return [
            Move(
                known,
                path,
                has_same_size_and_mtime(known, path) or os.path.dirname(known.path) == os.path.dirname(path),
            )
            for known in sorted(same_content, key=lambda known: known.attempt)
        ]

    def _find_absent(self, name: str) -> list[KnownFile]:
        return [known for known in every_file(self._db, name=name) if known.reader and not _is_in_place(known)]

    def _is_same_run(self, relocation: Relocation, moves: list[Move]) -> bool:
        """Whether files with the same content as a run's are that run, moved.

        Two experiments that start from one model write identical first files. So the match must go on past the first
        two steps, or cover a whole run that is more than its step-0 validation.
        """
        if any(move.is_certain for move in moves):
            return True
        opening = first_steps_of_run(self._db, relocation.run, 2)
        last_steps = [step_range_of(self._db, move.known).last for move in moves]
        if opening and any(step is not None and step > opening[-1] for step in last_steps):
            return True
        is_first_validation = set(last_steps) == {0} and all(move.known.split == "val" for move in moves)
        whole_run = {file.ref for file in current_files(self._db, run=relocation.run) if file.position > file.copies}
        return bool(whole_run) and whole_run <= {move.known.ref for move in moves} and not is_first_validation

    def _moved_and_rewritten(self, relocation: Relocation) -> Iterator[Move]:
        """Yield the run's other files that moved with it, and were rewritten before rq saw them there."""
        run, old, new = relocation
        for known in current_files(self._db, run=run) if old != new else ():
            path = new + known.path.removeprefix(old)
            has_gone = known.path.startswith(old + os.sep) and os.path.isfile(path) and not _is_in_place(known)
            if has_gone and not current_files(self._db, path=path, inode=inode_of(os.stat(path))):
                yield Move(known, path)


def _is_in_place(known: KnownFile) -> bool:
    if known.attempt or not os.path.exists(known.path) or is_compressed_copy(known.path):
        return False
    try:
        return is_unchanged(known) or still_matches(known.path, known.fingerprint)
    except OSError:
        return True  # There, and unreadable


def _has_grown(known: KnownFile, path: str) -> bool:
    return known.signature is None or os.path.getsize(path) > int(known.signature.partition(":")[0])


def _relocation(move: Move) -> Relocation:
    old, new = os.path.dirname(move.known.path), os.path.dirname(move.path)
    while old != new and os.path.basename(old) == os.path.basename(new):
        old, new = os.path.dirname(old), os.path.dirname(new)
    return Relocation(run_behind(move.known.run), old.rstrip(os.sep), new.rstrip(os.sep))


def _strength(moves: list[Move]) -> tuple[int, int]:
    return sum(move.is_certain for move in moves), len(moves)


class MoveApplier:
    """Records in the database the moves that were found, in one pass of ingest."""

    def __init__(self, writer: Writer, summary: Summary) -> None:
        self._writer, self._db, self._summary = writer, writer.db, summary
        self.backups: set[str] = set()  # Files that hold an earlier attempt, and add nothing
        self.options: dict[str, str] = {}  # For files that are to be read as new ones

    def follow(self, relocations: list[tuple[Relocation, list[Move]]]) -> None:
        destinations = {move.path for _, moves in relocations for move in moves}
        moved = []
        for relocation, moves in relocations:
            displaced = [move for move in moves if move.known.path not in destinations and _is_taken(move.known.path)]
            if displaced and relocation.old_folder != relocation.new_folder:
                self._split_off_old_run(relocation, moves, displaced)
                continue
            for move in moves:
                if move.known.attempt:
                    self.backups.add(move.path)
                elif move in displaced and self._is_one_step(move.known):  # As 5.jsonl.bak. A rotated log is not
                    retire(self._writer, self._summary, move.known)
                    self.backups.add(move.path)
                else:
                    moved.append(self._move(move))
        for file in moved:
            self._clear_place_for(file)

    def _split_off_old_run(self, relocation: Relocation, moves: list[Move], displaced: list[Move]) -> None:
        """Have moved files read again as a run of their own, because a new attempt has taken their folder."""
        self._writer.begin()
        steps = [step_range_of(self._db, move.known).first for move in displaced]
        for known, path, _ in moves:
            self.options[path] = IngestOptions.load(known.options)._replace(run=None).stored()
            redirect(self._db, known.path, path)
            self._writer.remove_file(known, NewSource(path))
        retire_vanished(
            self._writer, self._summary, relocation.run, min((s for s in steps if s is not None), default=None)
        )
        self._summary.notes[
            f"what was in {relocation.run} has moved to {relocation.new_folder}, and is a run of its own"
        ] += 1

    def _is_one_step(self, known: KnownFile) -> bool:
        first, last = step_range_of(self._db, known)
        return has_number(known.name) and first is not None and first == last

    def _move(self, move: Move) -> KnownFile:
        self._writer.begin()
        known, path, _ = move
        change_path(self._db, known, path)
        redirect(self._db, known.path, path)
        if known.reader:
            location = location_of_file(known, path)
            known.home, known.root = location.home, known.root and location.root
        if known.name != plain_name(path):  # Ids and steps come from the name
            known.name, known.reader_version = plain_name(path), 0
        known.path, known.signature, known.folder_inode = path, None, folder_inode_of(path)
        save_file(self._db, known)
        return known

    def _clear_place_for(self, file: KnownFile) -> None:
        """Remove or retire any other known file that this one was renamed over."""
        for other in current_files(self._db, path=file.path):
            if other.ref == file.ref:
                continue
            if still_matches(file.path, other.fingerprint):
                self._writer.remove_file(other, NewSource(file.path))
            else:
                retire(self._writer, self._summary, other)


def _is_taken(path: str) -> bool:
    return os.path.exists(path) and not is_compressed_copy(path)


def retire_backups(writer: Writer, summary: Summary) -> None:
    """Make the backups that an earlier release read earlier attempts of their originals, which get their labels."""
    for known in outdated_files(writer.db):
        original = original_of(known.path) if 0 < known.reader_version < _FIRST_TO_SKIP_BACKUPS else None
        if original and current_files(writer.db, path=original):
            writer.begin()
            change_path(writer.db, known, original)
            retire(writer, summary, replace(known, path=original))


def outdated_files(db: Connection) -> Iterator[KnownFile]:
    """Yield the files that were read by a version of their reader which has since been corrected."""
    for reader, version in reader_versions(db):
        if version != LAYOUTS[reader].version:
            yield from current_files(db, reader=reader, reader_version=version)


def retire(writer: Writer, summary: Summary, known: KnownFile) -> None:
    """Keep a file's rollouts as an earlier attempt."""
    writer.begin()
    if attempt := writer.retire(known):
        summary.rewritten[attempt] += 1
        summary.found_rollouts = True


def retire_vanished(writer: Writer, summary: Summary, run: str, from_step: int | None) -> None:
    """Retire a run's deleted files from this step on, after a new attempt has replaced the run's folder."""
    for known in current_files(writer.db, run=run) if from_step is not None else ():
        first = None if os.path.exists(known.path) else step_range_of(writer.db, known).first
        if first is not None and from_step is not None and first >= from_step:
            retire(writer, summary, known)
