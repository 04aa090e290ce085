"""Make the database follow files that have moved, and part a run from one that takes its place."""

import os

from rq.formats.source import plain_name
from rq.ingest.discovery import has_number, is_compressed_copy
from rq.ingest.fingerprint import folder_inode_of, still_matches
from rq.ingest.identity import Move, Relocation
from rq.ingest.naming import location_of_file
from rq.ingest.options import IngestOptions
from rq.ingest.summary import Summary
from rq.store.files import KnownFile, change_path, current_files, save_file, step_range_of
from rq.store.orphaned_labels import NewSource, redirect
from rq.store.writer import Writer


class Mover:
    """For one pass."""

    def __init__(self, writer: Writer, summary: Summary) -> None:
        self._writer, self._db, self._summary = writer, writer.db, summary
        self.backups: set[str] = set()  # Files that hold an earlier attempt, and add nothing
        self.options: dict[str, str] = {}  # For files that are to be read as new ones

    def follow(self, relocations: list[tuple[Relocation, list[Move]]]) -> None:
        destinations = {move.path for _, moves in relocations for move in moves}
        moved = []
        for relocation, moves in relocations:
            ousted = [move for move in moves if move.known.path not in destinations and _is_taken(move.known.path)]
            if ousted and relocation.old_folder != relocation.new_folder:
                self._set_aside(relocation, moves, ousted)
                continue
            for move in moves:
                if move.known.attempt:
                    self.backups.add(move.path)
                elif move in ousted and self._is_one_step(move.known):  # As 5.jsonl.bak. A rotated log is not
                    retire(self._writer, self._summary, move.known)
                    self.backups.add(move.path)
                else:
                    moved.append(self._move(move))
        for file in moved:
            self._clear_place_for(file)

    def _set_aside(self, relocation: Relocation, moves: list[Move], ousted: list[Move]) -> None:
        """A new attempt has the old folder and its name, so the old files are read again, as a run of their own."""
        self._writer.begin()
        steps = [step_range_of(self._db, move.known).first for move in ousted]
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
        """It may have been renamed over another known file."""
        for other in current_files(self._db, path=file.path):
            if other.ref == file.ref:
                continue
            if still_matches(file.path, other.fingerprint):
                self._writer.remove_file(other, NewSource(file.path))
            else:
                retire(self._writer, self._summary, other)


def _is_taken(path: str) -> bool:
    return os.path.exists(path) and not is_compressed_copy(path)


def retire(writer: Writer, summary: Summary, known: KnownFile) -> None:
    """Keep a file's rollouts as an earlier attempt."""
    writer.begin()
    if attempt := writer.retire(known):
        summary.rewritten[attempt] += 1
        summary.found_rollouts = True


def retire_vanished(writer: Writer, summary: Summary, run: str, from_step: int | None) -> None:
    """A new attempt has replaced the run's folder from this step on. The old one's later steps went with the folder."""
    for known in current_files(writer.db, run=run) if from_step is not None else ():
        first = None if os.path.exists(known.path) else step_range_of(writer.db, known).first
        if first is not None and from_step is not None and first >= from_step:
            retire(writer, summary, known)
