"""Bring the step summaries and the word indexes up to date with the rows. Until then queries are slower, not wrong."""

from collections.abc import Iterator

from rq.store.session import WriteSession
from rq.store.summaries.cache import SummaryCache
from rq.store.word_index import WordIndex

_INDEXED_WHILE_SUMMARISING = 1 / 10  # Of the text. The two take about as long


def summarise_and_index(session: WriteSession, index: bool) -> None:
    """Catch up. Indexing keeps only one core busy, so workers summarise the steps while it makes a start."""
    summaries, indexing = SummaryCache(session.db), _index_words(session) if index else iter(())
    if steps := summaries.missing_steps():
        session.begin()
        with summaries.measuring(steps) as rows:
            for share in indexing:
                if share >= _INDEXED_WHILE_SUMMARISING:
                    break
            session.begin()
            summaries.save(rows)
        session.commit()
    for _ in indexing:
        pass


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
