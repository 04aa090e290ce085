"""One pass of ingest: plan, read in workers, store, then bring the summaries and the word index up to date."""

import os
import time
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from itertools import chain

from rq.core.jsontext import valid_text
from rq.core.paths import SIDE_FILES, main_file
from rq.core.wording import listing, plural
from rq.ingest import dispatch
from rq.ingest.algebra import checking_answers
from rq.ingest.discovery import FoundFiles, discover, locate
from rq.ingest.dispatch import BatchGroup, JobQueue
from rq.ingest.file_identity import MoveApplier, MoveDetector, retire_backups, signature_of
from rq.ingest.log_runs import LogPlacer
from rq.ingest.logs import LogFollower
from rq.ingest.options import IngestOptions
from rq.ingest.parsing import Batch
from rq.ingest.planning import Planner, ReadJob
from rq.ingest.review import review
from rq.ingest.storing import BatchStore, report_unreadable
from rq.ingest.summary import Summary
from rq.ingest.training_sets import TrainingSetJoiner
from rq.store import ingest_roots, word_index
from rq.store.catch_up import indexing_while_idle, summarise_and_index
from rq.store.connection import Connection
from rq.store.entries import last_ref
from rq.store.files import STDIN, runs_read_from
from rq.store.session import WriteSession
from rq.store.volume_maintenance import Lost, files_to_read_again, maintaining_volumes
from rq.store.volumes import inventory
from rq.store.volumes.writing import VolumeSettings
from rq.store.writer import Writer
from rq.workers.pool import StartedOverError

_SECONDS_PER_COMMIT, _MOST_SECONDS_PER_COMMIT, _BYTES_PER_COMMIT = 2.0, 15.0, 256 << 20
_FOLDER_FROM_BYTES, _FOLDER_FROM_CORES = 1 << 30, 4


class Ingest:
    def __init__(
        self, session: WriteSession, names: Sequence[str], options: IngestOptions, datasets: Sequence[str]
    ) -> None:
        self._session, self._db = session, session.db
        self._joiner = TrainingSetJoiner(session, datasets)
        session.commit()
        self._names, self._options, self._observer = names, options, session.db.observer
        self._skipped: dict[str, str] = {}  # So that a watch looks at a file without rollouts only once

    def run(self, index: bool, remember_skipped: bool = False) -> Summary:
        summary = Summary()
        with maintaining_volumes(self._session, index) as lost_volumes:
            writer, lost = Writer(self._session), files_to_read_again(self._db, lost_volumes)
            self._logs = LogFollower(self._session, summary, self._options.run)
            with ExitStack() as cleanup:
                jobs = self._plan(writer, summary, lost, cleanup)
                while jobs.count:
                    with suppress(StartedOverError):
                        self._read(jobs, writer, summary, index, remember_skipped)
                        break
                    jobs = self._plan(writer, Summary(), lost, cleanup)  # Each file goes on from what has been stored
                self._remember_names(summary)
                writer.commit()
                self._logs.read()
            review(writer, summary)
            summary.copies += writer.superseded.total()
            summary.steps.subtract(writer.superseded)
            self._joiner.join(self._named_runs(summary), summary)
            is_idle_watch = remember_skipped and not summary.rollouts
            with nullcontext() if is_idle_watch else checking_answers(self._session):
                summarise_and_index(self._session, index)
            LogPlacer(self._session, summary).place(self._logs.changed)
        _report_losses(self._db, lost_volumes, summary)
        return summary

    def _named_runs(self, summary: Summary) -> Iterator[str]:
        yield from (run for run, _, _ in summary.steps)
        for name in self._names:
            yield from runs_read_from(self._db, locate(name)) if name != STDIN else ()

    def _plan(self, writer: Writer, summary: Summary, lost: Collection[int], cleanup: ExitStack) -> JobQueue:
        found_files, mover = self._find_files(summary, cleanup), MoveApplier(writer, summary)
        retire_backups(writer, summary)
        mover.follow(list(MoveDetector(self._db).moves(found_files.unrecognised())))
        planner, jobs = (
            Planner(self._db, self._options, mover.options, lost),
            cleanup.enter_context(closing(JobQueue())),
        )
        for found in found_files:
            try:
                if self._logs.continues(found):
                    continue
                job = planner.plan(found) if found.path not in mover.backups else None
            except OSError as error:
                report_unreadable(summary, found.path, error.strerror, found.was_named)
                continue
            if isinstance(job, ReadJob):
                jobs.add(job)
            else:
                summary.unchanged += 1
                summary.unfinished += bool(job and job.unfinished)
                summary.found_rollouts |= not job or bool(job.reader or job.unfinished)
        for job in planner.corrections(found_files):
            jobs.add(job)
        return jobs

    def _read(self, jobs: JobQueue, writer: Writer, summary: Summary, index: bool, remember_skipped: bool) -> None:
        store = BatchStore(writer, summary)
        with closing(self._batch_groups(jobs, index)) as groups:
            self._observer.start("Reading", jobs.size)
            writer_indexes = index and not self._db.outputs.volumes_folder
            arrivals = indexing_while_idle(self._session, groups) if writer_indexes else groups
            for batch in self._with_commits(arrivals, writer):
                store.store(batch)
                if batch.log_format:
                    self._logs.add(batch.job, batch.log_format)
                elif remember_skipped and not batch.file:
                    self._remember_skipped(batch.job)

    def _batch_groups(self, jobs: JobQueue, index: bool) -> Generator[BatchGroup, None, None]:
        db, workers = self._db, self._db.workers
        if db.outputs.volumes_folder:
            settings = VolumeSettings(db.outputs.volumes_folder, word_index.tokenizer_clause(db) if index else None)
            return dispatch.read_for_folder(jobs, workers, settings)
        if jobs.size >= _FOLDER_FROM_BYTES and workers.local_count >= _FOLDER_FROM_CORES and not last_ref(db):
            self._observer.notify(
                f"A single file keeps few of the {workers.local_count} cores busy with these {jobs.size / 1e9:,.1f} GB."
                f" A folder would be faster.\nFor that, press Ctrl-C, delete {db.name}, and run this with --db rq-db/"
            )
        return dispatch.read_for_single_file(jobs, workers)

    def _find_files(self, summary: Summary, cleanup: ExitStack) -> FoundFiles:
        found_files, database = FoundFiles(self._db), os.path.realpath(main_file(self._session.path))
        own_files, own_status = {database + suffix for suffix in SIDE_FILES}, os.stat(database)
        own_folder = self._db.outputs.volumes_folder
        for found in chain.from_iterable(discover(name, cleanup) for name in self._names):
            if found.path in own_files or os.path.dirname(found.path) == own_folder:
                continue
            if self._joiner.paths and os.path.realpath(found.path) in self._joiner.paths:
                continue
            try:
                if found.error or valid_text(found.path) != found.path:
                    raise OSError(found.error or "its path is not valid UTF-8; rename it")
                status = os.stat(found.path)
                is_database = os.path.samestat(status, own_status)  # Never opened: closing it would drop SQLite's locks
                if reason := "rq's own database" if is_database else found.skip_reason:
                    summary.skipped[reason] += 1
                elif found.path not in self._skipped or self._skipped[found.path] != signature_of(found.path, ""):
                    found_files.add(found, status)
            except OSError as error:
                report_unreadable(summary, found.path, error.strerror or str(error), found.was_named)
        return found_files

    def _remember_skipped(self, job: ReadJob) -> None:
        if os.path.exists(job.read_from) and os.path.getsize(job.read_from) == job.size:
            self._skipped[job.read_from] = signature_of(job.read_from, "")

    def _with_commits(self, groups: Iterator[BatchGroup], writer: Writer) -> Iterator[Batch]:
        """Yield the batches, and commit between them: soon at first, so that rows show up, and then ever more rarely.

        Each commit rewrites most pages of the id indexes.
        """
        committed_at, interval, uncommitted, shown = time.monotonic(), _SECONDS_PER_COMMIT, 0, 0
        for volume, batches in groups:
            if volume:
                writer.adopt(volume)
            for batch in batches:
                yield batch
                read = batch.job.size if batch.is_last else min(max(shown, batch.bytes_read), batch.job.size)
                self._observer.advance(read - shown)
                uncommitted += 0 if volume else read - shown  # Only text makes the log long
                shown = 0 if batch.is_last else read
            if uncommitted >= _BYTES_PER_COMMIT or time.monotonic() - committed_at >= interval:
                writer.commit()
                committed_at, uncommitted = time.monotonic(), 0
                interval = min(1.5 * interval, _MOST_SECONDS_PER_COMMIT)

    def _remember_names(self, summary: Summary) -> None:
        paths = [locate(name) for name in self._names if os.path.isdir(name) or os.path.isfile(name)]
        for path in paths if summary.found_rollouts else ():
            if valid_text(path) != path:
                continue
            if not ingest_roots.is_under_a_root(self._db, path):
                self._session.begin()
                ingest_roots.add_root(self._db, path)
            if self._options.given() and os.path.isdir(path):
                before = ingest_roots.folder_options(self._db).get(path)
                options = self._options.over(IngestOptions.load(before)).stored()
                if options != before:
                    self._session.begin()
                    ingest_roots.save_folder_options(self._db, path, options)


def _report_losses(db: Connection, lost: Lost, summary: Summary) -> None:
    """Once their files have been read again, say which lost volumes were rebuilt, and which could not be."""
    for volume, error in lost.items():
        if runs := inventory.rows_by_run(db, volume):
            summary.unreadable += 1
            summary.report_problem(
                f"the volume {error.path} is {error.fault}, and the dumps of {plural(sum(runs.values()), 'rollout')}"
                f" of {listing(runs)} are no longer as they were. Put either back, or use 'rq forget'"
            )
        else:
            db.observer.notify(f"The volume {error.path} was {error.fault}, and has been rebuilt from the dumps.")
