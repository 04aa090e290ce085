"""Read texts as bytes, a chunk at a time and on all cores, and do some work on each chunk."""

import signal
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache
from itertools import chain, islice
from typing import Any, Generic, NamedTuple, TypeVar

import orjson

from rq.conversation.turns import model_text
from rq.query.text.patterns import Pattern, can_run_away, matcher, runaway
from rq.store.connection import IN_LIST, Connection, as_list, explained, open_reader
from rq.store.record import CHUNK_ROWS, chunked

Result = TypeVar("Result")
Texts = Iterator[tuple[int, bytes | None]]

_CHUNKS_BEFORE_WORKERS = 4  # Starting them takes as long as scanning this many
_SECONDS_PER_TEXT = 5
_READS = {
    "output": "SELECT ref, CAST(output AS BLOB) FROM outputs WHERE ref",
    "model": "SELECT ref, CAST(output AS BLOB), foreign_spans FROM outputs WHERE ref",
    "input": "SELECT ref, CAST(input AS BLOB) FROM prompts WHERE ref",
    "entry_input": "SELECT ref, (SELECT CAST(input AS BLOB) FROM prompts WHERE ref = e.prompt)"
    " FROM entries AS e WHERE ref",
    "any": "SELECT ref, CAST(coalesce((SELECT input FROM prompts WHERE ref = e.prompt), '') || char(10)"
    " || coalesce((SELECT output FROM outputs WHERE ref = e.ref), '') AS BLOB) FROM entries AS e WHERE ref",
}


class Chunk(NamedTuple):
    refs: list[int]
    detail: Any = None  # For the work


class Work(NamedTuple, Generic[Result]):
    """`function` must be importable, so that a worker can run it."""

    function: Callable[[Texts, Chunk, Any], Result]
    argument: Any
    scope: str
    risky: Sequence[Pattern] = ()  # These may backtrack for ever, and only a process can be stopped from that
    is_heavy: bool = False


def read_texts(db: Connection, scope: str, refs: list[int]) -> Texts:
    """In the order of their refs, which are a prompt's for the scope `input` and an entry's otherwise."""
    first, last = min(refs, default=0), max(refs, default=0)
    if last - first + 1 == len(refs):
        rows = db.execute(f"{_READS[scope]} BETWEEN ? AND ?", [first, last])
    else:
        rows = db.execute(f"{_READS[scope]} {IN_LIST}", [as_list(refs)])
    if scope != "model":
        return rows
    return ((ref, text and model_text(text, spans and orjson.loads(spans))) for ref, text, spans in rows)


def scan(db: Connection, work: Work[Result], chunks: Iterable[Chunk], rows: int) -> Generator[Result, None, None]:
    """A result per chunk, in order. `rows` is how many there are in all. Closing this stops the workers."""
    remaining = iter(chunks)
    if not work.risky:
        is_small = rows <= _CHUNKS_BEFORE_WORKERS * CHUNK_ROWS and not work.is_heavy
        for chunk in remaining if is_small else islice(remaining, not work.is_heavy):  # A limit may be met at once
            yield work.function(read_texts(db, work.scope, chunk.refs), chunk, work.argument)
        if is_small:
            return
    from rq.core.workers import WorkerDiedError, core_count, in_workers

    tasks = ((db.path, work, chunk) for chunk in remaining)
    try:
        with closing(in_workers(_in_worker, tasks, core_count())) as results:
            yield from results
    except WorkerDiedError as error:
        if error.status != -signal.SIGALRM:
            raise
        raise runaway(work.risky[0].typed) from None


_connection = cache(open_reader)


def _in_worker(task: tuple[str, Work[Result], Chunk]) -> Iterator[Result]:
    path, work, chunk = task
    with explained(path):
        texts = read_texts(_connection(path), work.scope, chunk.refs)
        result = work.function(_on_the_clock(texts) if work.risky else texts, chunk, work.argument)
    yield result


def _on_the_clock(texts: Texts) -> Texts:
    """The alarm's default action ends the process, even from inside pcre2."""
    for ref, text in texts:
        signal.setitimer(signal.ITIMER_REAL, _SECONDS_PER_TEXT + len(text or b"") / 1e6)
        yield ref, text
    signal.setitimer(signal.ITIMER_REAL, 0)


def passing(texts: Texts, chunk: Chunk, tests: Sequence[tuple[Pattern, bool]]) -> list[int]:
    """The refs, in the chunk's order, where each pattern is found or not as wanted.

    `chunk.detail` may hold, for each test, the refs where it has already been found elsewhere.
    """
    checks = [
        (matcher(pattern), is_wanted, found)
        for (pattern, is_wanted), found in zip(tests, chunk.detail or [()] * len(tests), strict=True)
    ]
    passed = set()
    for ref, text in texts:
        for matches, is_wanted, found in checks:
            if (ref in found or (text is not None and matches(text))) is not is_wanted:
                break
        else:
            passed.add(ref)
    return [ref for ref in chunk.refs if ref in passed]


def testing(tests: Sequence[tuple[Pattern, bool]], scope: str) -> Work[list[int]]:
    return Work(passing, tests, scope, [pattern for pattern, _ in tests if can_run_away(pattern)])


def keep_passing(db: Connection, tests: Sequence[tuple[Pattern, bool]], scope: str, refs: list[int]) -> list[int]:
    return list(chain.from_iterable(scan(db, testing(tests, scope), map(Chunk, chunked(refs)), len(refs))))
