"""Work out which of the files that were found are known ones that have moved.

A path's own record comes last: a file is first known by its inode or its content. Equal content alone proves little,
since two experiments share what the untrained model wrote, so a move is judged for a run's folder as a whole.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from rq.core.attempts import run_behind
from rq.formats.source import plain_name
from rq.ingest.discovery import is_compressed_copy
from rq.ingest.fingerprint import continued_in, has_same_stamp, inode_of, is_unchanged, still_matches
from rq.store.connection import Connection
from rq.store.files import KnownFile, current_files, every_file, first_steps_of_run, step_range_of


class Relocation(NamedTuple):
    """The files of a run that went from one folder to another, or were renamed within one."""

    run: str
    old_folder: str
    new_folder: str


class Move(NamedTuple):
    known: KnownFile
    path: str
    is_certain: bool = False


class Identities:
    """For one pass."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._absent = lru_cache(maxsize=256)(self._find_absent)

    def moves(self, found: Iterable[tuple[str, str]]) -> Iterator[tuple[Relocation, list[Move]]]:
        """From the paths and inodes of files that aren't where a record has them."""
        candidates: defaultdict[Relocation, list[Move]] = defaultdict(list)
        for path, inode in found:
            with suppress(OSError):  # Reading it will report that
                for move in self._candidates(path, inode):
                    candidates[_relocation(move)].append(move)
        taken: set[str | int | None] = set()  # Paths and refs
        for relocation in sorted(candidates, key=lambda key: _strength(candidates[key]), reverse=True):
            if self._is_same_run(relocation, candidates[relocation]):
                moves = []
                for move in (*candidates[relocation], *self._changed_on_the_way(relocation)):
                    if not taken & {move.path, move.known.ref}:
                        taken |= {move.path, move.known.ref}
                        moves.append(move)
                yield relocation, moves

    def _candidates(self, path: str, inode: str) -> list[Move]:
        """Current files before earlier attempts."""
        name = plain_name(path)
        records = {known.ref: known for known in self._absent(name)}
        for known in every_file(self._db, inode=inode):
            if known.reader and not _is_in_place(known):
                if known.path != path and has_same_stamp(known, path):
                    return [Move(known, path, is_certain=True)]
                if known.name == name or _has_grown(known, path):  # Or else it is a new file on a freed inode
                    records[known.ref] = known
        same_content = continued_in(path, [known for known in records.values() if known.path != path])
        return [
            Move(known, path, has_same_stamp(known, path) or os.path.dirname(known.path) == os.path.dirname(path))
            for known in sorted(same_content, key=lambda known: known.attempt)
        ]

    def _find_absent(self, name: str) -> list[KnownFile]:
        return [known for known in every_file(self._db, name=name) if known.reader and not _is_in_place(known)]

    def _is_same_run(self, relocation: Relocation, moves: list[Move]) -> bool:
        if any(move.is_certain for move in moves):
            return True
        opening = first_steps_of_run(self._db, relocation.run, 2)
        last_steps = [step_range_of(self._db, move.known).last for move in moves]
        if opening and any(step is not None and step > opening[-1] for step in last_steps):
            return True
        is_first_validation = set(last_steps) == {0} and all(move.known.split == "val" for move in moves)
        whole_run = {file.ref for file in current_files(self._db, run=relocation.run) if file.position > file.copies}
        return bool(whole_run) and whole_run <= {move.known.ref for move in moves} and not is_first_validation

    def _changed_on_the_way(self, relocation: Relocation) -> Iterator[Move]:
        """The run's other files that went along, and were rewritten before rq saw them there."""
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
