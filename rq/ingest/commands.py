"""The ways to change a database: ingest once, keep watching, or forget a run."""

import os
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager

from rq.core.errors import IngestError, refusing_odd_values
from rq.core.observer import Observer
from rq.core.paths import main_file
from rq.ingest.options import IngestOptions
from rq.ingest.pipeline import Ingest
from rq.ingest.summary import Summary
from rq.store.files import STDIN
from rq.store.ingest_roots import root_paths
from rq.store.session import WriteSession
from rq.store.volume_maintenance import maintaining_volumes
from rq.store.writer import Writer
from rq.workers import Workers

_SECONDS_BETWEEN_POLLS = 1.0


@contextmanager
def _as_ingest_errors() -> Iterator[None]:
    try:
        with refusing_odd_values(IngestError):
            yield
    except MemoryError:
        raise IngestError("ran out of memory. Nothing is lost; a lower --max-record-size needs less") from None
    except OSError as error:
        raise IngestError(
            f"{error.filename or 'ingest stopped'}: {error.strerror or error}. Nothing is lost"
        ) from error


def ingest(
    database: str,
    workers: Workers,
    names: Sequence[str] | None,
    options: IngestOptions,
    datasets: Sequence[str],
    index: bool,
    observer: Observer,
) -> Summary:
    """Ingest the named paths, or else those that were named before.

    What can be read is stored even if the summary has errors.
    """
    _check(database, names, options)
    for name in names or ():
        if name != STDIN and not os.path.exists(name):
            raise IngestError(f"no such file or folder: {name}")
    with _as_ingest_errors(), WriteSession(database, observer, workers, keep_if_empty=False).opened() as session:
        _check_cluster(session)
        summary = Ingest(session, _given_before(session) if names is None else names, options, datasets).run(index)
    if names is None:
        summary.found_rollouts = True  # The dumps may be gone, and that is no fault
    elif not (summary.found_rollouts or summary.errors):
        skipped = "; ".join(f"{count:,} × {reason}" for reason, count in summary.skipped.most_common())
        advice = f"Skipped {skipped}." if skipped else ""
        if refused := summary.likeliest_skipped:
            advice += f" {refused.detail}{options.advice(names, refused.options, database)}"
        summary.errors.append(f"no rollouts in {', '.join(names)}. {advice}".strip())
    return summary


def watch(
    database: str,
    workers: Workers,
    names: Sequence[str] | None,
    options: IngestOptions,
    datasets: Sequence[str],
    index: bool,
    observer: Observer,
) -> Generator[Summary, None, None]:
    """Ingest again and again, and yield each pass's summary. This polls, because network disks send no events."""
    _check(database, names, options)
    if STDIN in (names or ()):
        raise IngestError("--watch follows files and folders, not stdin")
    with _as_ingest_errors(), WriteSession(database, observer, workers).opened() as session:
        _check_cluster(session)
        follower = Ingest(session, _given_before(session) if names is None else names, options, datasets)
        while True:
            started = time.process_time()
            summary = follower.run(index, remember_skipped=True)
            cost = 0 if summary.files else time.process_time() - started
            with session.releasing_lock():
                yield summary
                time.sleep(max(_SECONDS_BETWEEN_POLLS, 5 * cost))


def forget(database: str, workers: Workers, runs: Sequence[str], observer: Observer) -> int:
    with (
        _as_ingest_errors(),
        WriteSession(database, observer, workers).opened() as session,
        maintaining_volumes(session, False),
    ):
        writer = Writer(session)
        writer.begin()
        removed = sum(map(writer.remove_run, runs))
        writer.commit()
    return removed


def _check(database: str, names: Sequence[str] | None, options: IngestOptions) -> None:
    if names is None and not os.path.exists(main_file(database)):
        raise IngestError(f"name the dumps, as in 'rq ingest ./dumps': there is no database at {database} yet")
    if names is None and options.given():
        raise IngestError("options need a PATH to apply to. Without one, each file keeps those that it was read with")


def _check_cluster(session: WriteSession) -> None:
    if session.db.outputs.volumes_folder:
        session.db.workers.check()
    elif session.db.workers.ray:
        session.db.observer.notify(
            f"Not using Ray: {session.path} is a single file. Only a folder (--db DIR/) can be shared out."
        )


def _given_before(session: WriteSession) -> list[str]:
    return [path for path in root_paths(session.db) if os.path.exists(path)]
