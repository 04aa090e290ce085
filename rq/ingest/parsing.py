"""The workers' side of ingest: read files into batches, each of which says where its file can be resumed."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from rq.core import jsontext
from rq.formats import guesses, reading
from rq.formats.cursor import load_cursor
from rq.formats.logs import log_format_of
from rq.formats.records import Filler, Record, Rejected
from rq.formats.run_evidence import NameTracker
from rq.formats.source import MAX_RECORD_SIZE, FileChange, NotRolloutsError, OnlyBadRecordsError, Source
from rq.ingest.discovery import inode_of
from rq.ingest.file_identity import change_since, folder_inode_of, signature_of, still_matches, take_fingerprint
from rq.ingest.packing import Packer
from rq.ingest.planning import ReadJob, was_read_with
from rq.store.files import KnownFile
from rq.store.packed_rows import NO_ROWS, PackedRows

_BATCH_SIZE = 6 << 20
_MOST_PROBLEMS_IN_A_BATCH = 5_000
_OPENING = 1 << 16


@dataclass(slots=True)
class Batch:
    job: ReadJob
    file: KnownFile | None = None  # The file's state once this batch is stored. None if there is nothing to store
    change: FileChange | None = None  # On a file's first batch: what becomes of the rollouts read from it before
    rows: PackedRows = NO_ROWS
    problems: list[tuple[str, int, str]] = field(default_factory=list)  # Kind, line, detail
    filler: int = 0
    bytes_read: int = 0  # Of this file, so far
    is_last: bool = False
    skipped: NotRolloutsError | None = None
    log_format: str | None = None  # If it was skipped because it is a metric log
    unreadable: str | None = None


def read_files(jobs: list[ReadJob]) -> Iterator[Batch]:
    for job in jobs:
        reader = _FileReader(job)
        try:
            yield from reader.batches()
        except NotRolloutsError as skipped:
            change = reader.change if reader.change is FileChange.REWRITTEN else None
            wants_rollouts = job.was_named and (job.options.mapping or job.options.reader or job.options.records)
            log = None if wants_rollouts else log_format_of(job.read_from, job.was_named)
            yield Batch(job, change=change, is_last=True, skipped=skipped, log_format=log.name if log else None)
        except (OSError, ValueError) as error:
            yield Batch(job, is_last=True, unreadable=getattr(error, "strerror", None) or str(error))


class _FileReader:
    def __init__(self, job: ReadJob) -> None:
        self.change: FileChange | None = None
        self._job, self._path = job, job.read_from
        self._twins_cross_steps = False
        self._size_when_guessed: int | None = None

    def batches(self) -> Iterator[Batch]:
        job = self._job
        # Taken before reading: if the file changes meanwhile, the next ingest must see a difference
        signature = signature_of(self._path, job.file.reader)
        self.change = self._change()
        is_resumed = self.change is FileChange.CONTINUED
        file = self._start_file(is_resumed)
        opening = file.fingerprint if is_resumed else take_fingerprint(self._path, _OPENING)
        if opened := self._open(is_resumed):
            file.reader, file.reader_version = opened.layout.name, opened.layout.version
            self._twins_cross_steps = opened.layout.twins_cross_steps
            self._names = NameTracker(opened.layout, self._source.cursor)
            # Only now, so that a file without rollouts costs just its first bytes
            file.fingerprint = take_fingerprint(self._path, grown_from=file.fingerprint)
            if signature_of(self._path, job.file.reader) != signature and not still_matches(self._path, opening):
                raise OSError("it was rewritten while it was being read; ingest again")
            for earlier in opened.first:
                self._take(*earlier)
            for line, contents, replaced in opened.rest:
                self._take(line, contents, replaced)
                if self._packer.size >= _BATCH_SIZE or len(self._batch.problems) >= _MOST_PROBLEMS_IN_A_BATCH:
                    yield self._finish_batch()
            self._trim_fingerprint(signature)
        file.signature, file.unfinished = signature, self._source.unfinished
        self._batch.is_last = True
        yield self._finish_batch()

    def _start_file(self, is_resumed: bool) -> KnownFile:
        job, options = self._job, self._job.options
        file = self._file = replace(job.file) if is_resumed else KnownFile(None, job.file.path, job.file.name)
        file.options, file.inode, file.signature = options.stored(), inode_of(os.stat(self._path)), None
        file.folder_inode = folder_inode_of(self._path)
        self._source = self._source_for(file)
        if is_resumed and self._size_when_guessed:
            self._source.cursor |= {"size_when_guessed": self._size_when_guessed, "sample_is_short": False}
        self._start_batch()
        return file

    def _source_for(self, file: KnownFile) -> Source:
        options = self._job.options
        return Source(
            self._path,
            load_cursor(file.cursor),
            options.mapping or {},
            options.max_record_size or MAX_RECORD_SIZE,
            options.tokenizer,
            options.tokenizer_hint,
            self._job.was_named,
            jsontext.loads(file.notes),
            options.records,
            options.group_size,
            options.step,
            options.split,
        )

    def _open(self, is_resumed: bool) -> reading.OpenedFile | None:
        try:
            return reading.read(self._source, self._file.reader or self._job.options.reader, is_resumed)
        except OnlyBadRecordsError as bad:
            for value in bad.values:
                self._take(value.line, [value.data], replaced=False)
            return None

    def _take(self, line: int, contents: list[Record | Rejected | Filler], replaced: bool) -> None:
        for content in contents:
            self._file.position += 1
            if isinstance(content, Record):
                self._names.add(content)
                self._packer.add(content, self._file.position)
            elif isinstance(content, Rejected):
                self._batch.problems.append(("rejected", line, jsontext.valid_text(content.reason)))
            else:
                self._batch.filler += 1
        if replaced:
            self._batch.problems.append(("replaced", line, ""))

    def _change(self) -> FileChange:
        known = self._job.file
        if not known.reader:
            return FileChange.OUTDATED
        change = change_since(known, self._path)
        if change is not FileChange.CONTINUED:
            return change
        if self._job.is_lost:
            return FileChange.OUTDATED
        still_stands = was_read_with(known, self._job.options) and self._are_verdicts_the_same(known)
        return FileChange.CONTINUED if still_stands else FileChange.OUTDATED

    def _are_verdicts_the_same(self, known: KnownFile) -> bool:
        """Whether the guesses about a file that has grown still hold.

        New records may show what the first few could not.
        """
        before = load_cursor(known.cursor)
        if before.get("last_row_is_open"):  # It had no line end, so it may have gone on
            return False
        if not guesses.may_have_changed(before, self._path):
            return True
        afresh = self._source_for(KnownFile(None, known.path, known.name))
        afresh.was_named = True  # It has been taken for rollouts before
        with suppress(NotRolloutsError, OnlyBadRecordsError):
            reading.read(afresh, self._job.options.reader, is_resumed=False)
        if "size_when_guessed" in afresh.cursor:
            self._size_when_guessed = afresh.cursor["size_when_guessed"]
        return afresh.cursor.get("verdicts") == before.get("verdicts")

    def _trim_fingerprint(self, signature: str) -> None:
        """Make the fingerprint cover only what was read, since a writer may yet replace an unfinished tail."""
        own = signature.split()[0]
        is_still = signature_of(self._path, "") == own
        offset = self._source.cursor.get("offset")
        if is_still and not self._source.unfinished:
            return
        if offset is not None and (is_still or still_matches(self._path, self._file.fingerprint)):
            self._file.fingerprint = take_fingerprint(self._path, offset, grown_from=self._file.fingerprint)

    def _start_batch(self) -> None:
        self._packer = Packer(self._file.name, self._job.options)
        self._batch = Batch(self._job)

    def _finish_batch(self) -> Batch:
        batch, file, source = self._batch, self._file, self._source
        file.cursor, file.notes = jsontext.dumps(source.cursor), jsontext.dumps(source.notes)
        file.filler += batch.filler
        batch.rows = self._packer.rows()._replace(twins_cross_steps=self._twins_cross_steps)
        batch.problems += [(kind, 1, jsontext.valid_text(text)) for kind, text in source.warnings]
        source.warnings.clear()
        file.tokenizer = source.tokenizer or file.tokenizer
        batch.file, batch.change, batch.bytes_read = replace(file), self.change, source.bytes_read()
        self.change = None
        self._start_batch()
        return batch
