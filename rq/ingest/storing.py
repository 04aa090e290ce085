"""The writer's side of ingest: put each batch in the store, under its file's run, and count what happened."""

import os

from rq.core import jsontext
from rq.formats.cursor import load_cursor
from rq.formats.registry import LAYOUTS
from rq.formats.source import FileChange, NotRolloutsError
from rq.ingest.file_identity import retire, retire_vanished
from rq.ingest.options import has_blanks
from rq.ingest.parsing import Batch
from rq.ingest.planning import ReadJob
from rq.ingest.run_names import RunNames, folder_run, location_of_file
from rq.ingest.summary import SkippedFile, Summary
from rq.store.files import (
    EXPORT_READER,
    STDIN,
    KnownFile,
    current_files,
    first_id_of_file,
    remember_ids,
    remembered_ids,
    save_file,
    save_problems,
    step_range_of,
)
from rq.store.orphaned_labels import NewSource, reattach, reclaim
from rq.store.writer import Writer

_ABOUT_EXPORTS = "an export adds nothing to the run that it came from. To load it beside that run, give it --run NAME"


class BatchStore:
    def __init__(self, writer: Writer, summary: Summary) -> None:
        self._writer, self._db, self._summary = writer, writer.db, summary
        self._names = RunNames(writer.db)
        self._stored: KnownFile | None = None  # The file whose batches are arriving
        self._keeps_ids = False

    def store(self, batch: Batch) -> None:
        if batch.change or batch.file:
            self._writer.begin()
        if batch.change:
            self._start_file(batch)
        if batch.file:
            self._add(batch, batch.file)
        if batch.is_last:
            self._end_file(batch)

    def _start_file(self, batch: Batch) -> None:
        known = self._stored = batch.job.file
        self._keeps_ids = batch.change is FileChange.OUTDATED and _is_corrected(known, batch.file)
        if self._keeps_ids:
            remember_ids(self._db, known)
        if known.ref is None or batch.change is FileChange.CONTINUED:
            pass
        elif batch.change is FileChange.OUTDATED:
            removed = self._writer.remove_file(known, NewSource.itself(known))
            if batch.job.options.stored() == known.options:  # Nobody asked, so these don't count as added again
                self._summary.steps.subtract(removed)
        else:
            first_step = step_range_of(self._db, known).first
            retire(self._writer, self._summary, known)
            if batch.file and known.folder_inode not in (None, batch.file.folder_inode):
                retire_vanished(self._writer, self._summary, known.run, first_step)
        if batch.file and batch.change is not FileChange.CONTINUED:
            self._name(batch, batch.file)
            self._stored = batch.file

    def _name(self, batch: Batch, file: KnownFile) -> None:
        if not file.reader:
            return  # Its first record is unfinished
        known, options, layout = batch.job.file, batch.job.options, LAYOUTS[file.reader]
        location = location_of_file(file, file.path)
        is_placed = self._names.keeps_run_and_split(known, location)
        location = location._replace(split=options.split or (known.split if is_placed else location.split))
        file.run = options.run or (folder_run(known) if is_placed else self._names.choose(location))
        file.split, file.home, file.root = location.split, location.home, None if options.run else location.root
        if file.reader != EXPORT_READER:
            self._names.claim(file.run, file.split, file.root, file.home)
        if layout.absorbs_companion and layout.companion:
            for companion in current_files(self._db, path=layout.companion(file.path)):
                self._writer.superseded += self._writer.remove_file(companion, NewSource(file.path))

    def _add(self, batch: Batch, file: KnownFile) -> None:
        stored, summary = self._stored, self._summary
        assert stored
        file.ref, file.run, file.split, file.root, file.home = (
            stored.ref,
            stored.run,
            stored.split,
            stored.root,
            stored.home,
        )
        stored.ref = save_file(self._db, file)
        if self._keeps_ids and (entries := batch.rows.entries):
            old_ids = remembered_ids(self._db, entries["position"])
            entries["id"] = list(map(old_ids.get, entries["position"], entries["id"]))
        added = self._writer.add(file, batch.rows)
        save_problems(self._db, file, batch.problems)
        if copies := len(batch.rows.member_of) - added.total():
            summary.copies += copies
            if batch.rows.source_ids:
                summary.notes[_ABOUT_EXPORTS] += 1
        if copies or stored.copies:
            file.copies = stored.copies = stored.copies + copies
            save_file(self._db, file)
        is_guessed = batch.change is FileChange.OUTDATED and added and LAYOUTS[file.reader].is_homemade
        if is_guessed and summary.guessed_id is None:
            summary.guessed_id = first_id_of_file(self._db, file)
        summary.filler += batch.filler
        summary.found_rollouts |= bool(batch.rows.member_of or batch.filler) or batch.change is FileChange.CONTINUED
        summary.steps.update(added)
        for kind, line, detail in batch.problems:
            if kind == "rejected":
                summary.rejected += 1
                summary.report_problem(f"{shown_path(file.path)}:{line}: {detail}")
            elif kind == "replaced":
                summary.replaced += 1

    def _end_file(self, batch: Batch) -> None:
        summary = self._summary
        if batch.file:
            reattach(self._db, batch.file)
            reclaim(self._db, batch.file)
            summary.files += 1
            summary.unfinished += batch.file.unfinished
            summary.found_rollouts |= bool(batch.file.unfinished)
            summary.notes.update(jsontext.loads(batch.file.notes))
            summary.wanted_tokenizer = summary.wanted_tokenizer or load_cursor(batch.file.cursor).get(
                "wanted_tokenizer"
            )
        elif batch.log_format:
            if batch.job.file.ref and not batch.job.file.reader:  # It was empty when it was last seen
                self._writer.begin()
                self._writer.remove_file(batch.job.file, None)
        elif batch.skipped:
            summary.skipped[batch.skipped.reason] += 1
            if batch.change is None:
                self._refuse(batch.job, batch.skipped)
        else:
            report_unreadable(summary, batch.job.file.path, batch.unreadable, batch.job.was_named)

    def _refuse(self, job: ReadJob, refusal: NotRolloutsError) -> None:
        path, summary = shown_path(job.file.path), self._summary
        if job.was_named:
            name = STDIN if job.file.path == STDIN else path
            advice = job.options.advice([name], refusal.options, self._writer.db.name)
            summary.errors.append(f"no rollouts in {path}: {refusal.reason}. {refusal.detail}{advice}".strip())
        elif refusal.options:
            promise = not has_blanks(refusal.options), job.file.name.endswith(".jsonl"), job.size
            if summary.likeliest_skipped is None or promise > summary.likeliest_skipped.promise:
                summary.likeliest_skipped = SkippedFile(promise, f"{path}: {refusal.detail}", refusal.options)


def _is_corrected(known: KnownFile, now: KnownFile | None) -> bool:
    """Whether a file is read again only because a release has corrected its reader, so its rollouts keep their ids."""
    if now is None or not known.reader_version or known.reader_version == LAYOUTS[known.reader].version:
        return False
    lists = [load_cursor(file.cursor).get("records") for file in (known, now)]
    return known.options == now.options and lists[0] == lists[1]


def report_unreadable(summary: Summary, path: str, cause: str | None, was_named: bool) -> None:
    message = f"can't read {shown_path(path)}: {cause}"
    summary.unreadable += 1
    if was_named:
        summary.errors.append(message)
    else:
        summary.report_problem(message)


def shown_path(path: str) -> str:
    if path == STDIN:
        return "stdin"
    return path.removeprefix(os.path.join(os.getcwd(), ""))
