"""Bring the step summaries and the indexes up to date with the rows. Until then queries are slower, not wrong."""

import time
from collections.abc import Iterator
from typing import TypeVar

from rq.store import request_index
from rq.store.session import WriteSession
from rq.store.summaries.cache import SummaryCache
from rq.store.word_index import WordIndex

_INDEXED_WHILE_SUMMARISING = 1 / 10  # Of the text. The two take about as long
_IDLE_SECONDS = 0.1
Arrival = TypeVar("Arrival")


def summarise_and_index(session: WriteSession, index: bool) -> None:
    """Catch up. Indexing keeps only one core busy, so workers summarise the steps while it makes a start."""
    summaries, indexing = SummaryCache(session.db), _index_words(session) if index else iter(())
    if steps := summaries.missing_steps():
        session.begin()
        with summaries.measuring(steps) as rows:
            _index_requests(session)
            for share in indexing:
                if share >= _INDEXED_WHILE_SUMMARISING:
                    break
            session.begin()
            summaries.save(rows)
        session.commit()
    _index_requests(session)
    for _ in indexing:
        pass


def indexing_while_idle(session: WriteSession, arrivals: Iterator[Arrival]) -> Iterator[Arrival]:
    """Pass on what the workers send, and index some outputs whenever the writer has had to wait for that.

    The workers read ahead meanwhile. A writer that is kept busy stores all the rows first.
    """
    index, idle, since = session.db.outputs.word_index, 0.0, _idle_clock()
    for arrival in arrivals:
        idle += _idle_clock() - since
        yield arrival
        if idle >= _IDLE_SECONDS:
            idle = 0.0
            if through := index.next_full_batch():
                session.begin()
                index.extend(through)
        since = _idle_clock()


def _idle_clock() -> float:
    """Seconds that pass only while this thread isn't running."""
    return time.monotonic() - time.thread_time()


def _index_requests(session: WriteSession) -> None:
    if not request_index.exists(session.db):
        session.begin()
        request_index.build(session.db)
        session.commit()


def _index_words(session: WriteSession) -> Iterator[float]:
    """Index a batch at a time, and yield the share of the outputs that is done after each commit."""
    db = session.db
    prompts, outputs = WordIndex.of_prompts(db), db.outputs.word_index
    batches = [(prompts, through, 0) for through, _ in prompts.backlog()]
    batches += [(outputs, through, chars) for through, chars in outputs.backlog()]
    done, total = 0, sum(chars for _, _, chars in batches)
    if total:
        db.observer.start("Indexing words", total)
    for index, through, chars in batches:
        session.begin()
        index.extend(through)
        session.commit()
        db.observer.advance(chars)
        done += chars
        yield done / (total or 1)
