"""Follow metric logs: read what is new in each, and keep what a log had before it was emptied."""

import os
import re
from collections import defaultdict
from contextlib import suppress

from rq.core import jsontext
from rq.formats.cursor import load_cursor
from rq.formats.logs import LOG_FORMATS, read_log
from rq.formats.source import NotRolloutsError, Source
from rq.ingest.discovery import FoundFile
from rq.ingest.file_identity import signature_of, still_matches, take_fingerprint
from rq.ingest.planning import ReadJob
from rq.ingest.storing import report_unreadable
from rq.ingest.summary import Summary
from rq.store.files import STDIN
from rq.store.metrics import KnownLog, MetricSeries, all_logs, save_log, save_values
from rq.store.session import WriteSession

_SCALARS_PER_COMMIT = 250_000
_CHECKPOINT = re.compile(r"(?<=/checkpoint-)[0-9]+(?=/[^/]*$)")


class LogFollower:
    """Collects the logs of one pass of ingest, and reads them after the dumps."""

    def __init__(self, session: WriteSession, summary: Summary, named_run: str | None) -> None:
        self._session, self._db, self._summary, self._named_run = session, session.db, summary, named_run
        self._known = {log.path: log for log in all_logs(self._db) if not log.is_replaced and log.path != STDIN}
        self._to_read: dict[str, KnownLog] = {}  # By the path to read from
        self.changed: set[int | None] = set()  # The refs of the logs that were read

    def continues(self, found: FoundFile) -> bool:
        """Whether a file is a known log, unchanged or grown. If so it is taken, and otherwise it is like a new file."""
        log = self._known.get(found.path)
        if log is None:
            return False
        self._summary.found_rollouts = True
        if log.signature == signature_of(log.path, "") and self._named_run in (None, log.named_run):
            self._summary.unchanged += 1
        elif LOG_FORMATS[log.reader].is_cumulative or still_matches(log.path, log.fingerprint):
            self._to_read[log.path] = log
        else:
            self._session.begin()
            log.is_replaced = True
            save_log(self._db, self._known.pop(log.path))
            return False
        return True

    def add(self, job: ReadJob, reader: str) -> None:
        """Take a file that has turned out to be a log. It may be a known one that has moved."""
        path, self._summary.found_rollouts = job.file.path, True
        log = self._predecessor(path, reader) or KnownLog(None, path, reader)
        if _checkpoint_of(path) < _checkpoint_of(log.path) and os.path.exists(log.path):
            self._summary.unchanged += 1
            return
        self._to_read.pop(log.path, None)
        self._known.pop(log.path, None)
        log.path, log.named_run = path, job.options.run or log.named_run or self._named_before(path)
        self._known[path] = self._to_read[job.read_from] = log

    def read(self) -> None:
        for path, log in self._to_read.items():
            try:
                self._read(path, log)
            except (OSError, ValueError, NotRolloutsError) as error:
                cause = error.reason if isinstance(error, NotRolloutsError) else getattr(error, "strerror", None)
                report_unreadable(self._summary, log.path, cause or str(error), was_named=False)
        self._to_read.clear()

    def _predecessor(self, path: str, reader: str) -> KnownLog | None:
        """The log of which this is the next checkpoint's copy, or the same file under another name."""
        for log in self._known.values() if path != STDIN else ():
            if log.reader != reader:
                continue
            if LOG_FORMATS[reader].is_cumulative and _CHECKPOINT.sub("", log.path) == _CHECKPOINT.sub("", path):
                return log
            with suppress(OSError):
                if not os.path.exists(log.path) and log.fingerprint and still_matches(path, log.fingerprint):
                    return log
        return None

    def _named_before(self, path: str) -> str | None:
        return next((log.named_run for log in reversed(all_logs(self._db)) if log.path == path != STDIN), None)

    def _read(self, path: str, log: KnownLog) -> None:
        log_format, signature = LOG_FORMATS[log.reader], signature_of(path, "")
        source = Source(path, load_cursor("{}" if log_format.is_cumulative else log.cursor), was_named=True)
        log.named_run, log.signature = self._named_run or log.named_run, None
        values: defaultdict[str, MetricSeries] = defaultdict(dict)
        unsaved = 0
        try:
            for step, scalars in read_log(log_format, source):
                for name, value in scalars.items():
                    values[name][step] = value
                if (unsaved := unsaved + len(scalars)) >= _SCALARS_PER_COMMIT:
                    self._save(log, source, values, unsaved)
                    unsaved = 0
            log.signature = None if source.unfinished else signature
        except ValueError:
            self._save(log, source, values, unsaved)  # What came before the damage is sound
            raise
        self._save(log, source, values, unsaved)
        self._summary.logs += 1
        self._summary.unfinished += source.unfinished

    def _save(self, log: KnownLog, source: Source, values: dict[str, MetricSeries], count: int) -> None:
        """Store values together with the cursor, so that a killed ingest goes on from there."""
        log.cursor = jsontext.dumps(source.cursor)
        log.fingerprint = take_fingerprint(source.path, source.cursor.get("offset"), grown_from=log.fingerprint)
        self._session.begin()
        save_log(self._db, log)
        save_values(self._db, log, values)
        self._session.commit()
        values.clear()
        self._summary.scalars += count
        self.changed.add(log.ref)


def _checkpoint_of(path: str) -> int:
    found = _CHECKPOINT.search(path)
    return int(found[0]) if found else 0
