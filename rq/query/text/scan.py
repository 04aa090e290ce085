"""Read texts as bytes, a chunk at a time and on all cores, and do some work on each chunk."""

from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache, partial
from itertools import chain, islice
from typing import Generic, NamedTuple, TypeVar

from rq.core.errors import DatabaseError
from rq.core.values import Texts
from rq.query.text.matching import blaming, can_run_away, matcher, start_clock, stop_clock
from rq.query.text.patterns import Pattern
from rq.store.connection import Connection, explained, explaining_sql_errors
from rq.store.opening import open_reader
from rq.store.outputs import Outputs, SelectOutputs
from rq.store.sql import CHUNK_ROWS, chunked
from rq.store.texts import needs_prompts, read_masked_texts, read_texts, texts_of_outputs

Result = TypeVar("Result")
PatternTest = tuple[Pattern, bool]  # And whether it is wanted

_CHUNKS_IN_A_TASK_FOR_RAY = 16  # It takes a millisecond or two to hand one out
_CHUNKS_BEFORE_WORKERS = 4  # Starting them takes as long as scanning this many


class Chunk(NamedTuple, Generic[Result]):
    """Some refs, and the work to do on their texts.

    That is a partial of an importable function, so a worker can run it.
    """

    refs: list[int]
    work: Callable[[Texts], Result]

    def worked(self, texts: Texts, is_risky: bool) -> Result:
        return self.work(_on_the_clock(texts) if is_risky else texts)


def scan(
    db: Connection, scope: str, chunks: Iterable[Chunk[Result]], rows: int | None, risky: Sequence[Pattern] = ()
) -> Generator[Result, None, None]:
    """A result per chunk, in order. Closing this stops the workers.

    `rows` is how many there are in all, or None for work that is heavy however few. `risky` patterns can run away.
    """
    remaining = iter(chunks)
    if rows is not None and not risky:
        is_small = rows <= _CHUNKS_BEFORE_WORKERS * CHUNK_ROWS
        for chunk in remaining if is_small else islice(remaining, 1):  # A limit may be met at once
            yield chunk.worked(read_texts(db, scope, chunk.refs), is_risky=False)
        if is_small:
            return
    with blaming(risky):
        if needs_prompts(scope):
            tasks = ((db.path, scope, chunk, bool(risky)) for chunk in remaining)
            yield from db.workers.here().run(_scan_in_database, tasks)
        else:
            yield from _scan_outputs(db.outputs, scope, remaining, bool(risky))


def scan_masked(
    db: Connection, scope: str, chunks: Iterable[Chunk[Result]], risky: Sequence[Pattern]
) -> Iterator[Result]:
    """Like `scan`, for work whose results quote the texts. This process masks those, and sends them to the workers."""
    tasks = ((chunk, list(read_masked_texts(db, scope, chunk.refs))) for chunk in chunks)
    with blaming(risky):
        yield from db.workers.here(most=1).run(_work_on_texts, tasks)


def _work_on_texts(task: tuple[Chunk[Result], list[tuple[int, bytes | None]]]) -> list[Result]:
    chunk, texts = task
    return [chunk.worked(iter(texts), is_risky=True)]


_connection = cache(open_reader)


def _scan_in_database(task: tuple[str, str, Chunk[Result], bool]) -> Iterator[Result]:
    path, scope, chunk, is_risky = task
    with explained(path), explaining_sql_errors(_connection(path), "the query failed"):
        result = chunk.worked(read_texts(_connection(path), scope, chunk.refs), is_risky)
    yield result


class _OutputsTask(NamedTuple, Generic[Result]):
    scope: str
    chunks: list[tuple[Chunk[Result], SelectOutputs]]
    is_risky: bool


def _scan_outputs(outputs: Outputs, scope: str, chunks: Iterator[Chunk[Result]], is_risky: bool) -> Iterator[Result]:
    sent: deque[list[Chunk[Result]]] = deque()

    def tasks() -> Iterator[_OutputsTask[Result]]:
        while some := list(islice(chunks, _CHUNKS_IN_A_TASK_FOR_RAY if outputs.uses_cluster else 1)):
            sent.append(some)
            yield _OutputsTask(scope, [(chunk, outputs.selector_for_worker(chunk.refs)) for chunk in some], is_risky)

    with closing(outputs.pool().run(_scan_in_worker, tasks(), may_die=is_risky)) as answers:
        for answer in answers:
            some = sent.popleft()
            if isinstance(answer, DatabaseError):
                outputs.reload_if_replaced(answer)
                yield from _scan_outputs(outputs, scope, iter(some), is_risky)
            else:
                yield from answer


def _scan_in_worker(task: _OutputsTask[Result]) -> Iterator[list[Result] | DatabaseError]:
    """An error from reading is an answer too, since the parent may be able to say where the text has moved."""
    try:
        texts = ((chunk, texts_of_outputs(task.scope, chunk.refs, select)) for chunk, select in task.chunks)
        yield [chunk.worked(own, task.is_risky) for chunk, own in texts]
    except DatabaseError as error:
        yield error


def _on_the_clock(texts: Texts) -> Texts:
    for ref, text in texts:
        start_clock(text)
        yield ref, text
    stop_clock()


def passing(
    scope: str, refs: list[int], tests: Sequence[PatternTest], found_elsewhere: Sequence[Collection[int]], texts: Texts
) -> list[int]:
    """The refs, in their order, where each pattern is found or not as wanted.

    `found_elsewhere` may hold, for each test, the refs where it has already been found.
    """
    checks = [
        (matcher(pattern), is_wanted, set(found_elsewhere[index] if found_elsewhere else ()))
        for index, (pattern, is_wanted) in enumerate(tests)
    ]
    if len(checks) == 1:  # The usual case, in which the loop below would take a tenth of the time
        [(matches, _, found)] = checks
        found.update([ref for ref, text in texts if text is not None and ref not in found and matches(text)])
    else:
        has_one_text = scope != "model"
        for ref, text in texts:
            for matches, is_wanted, found in checks:
                if text is not None and ref not in found and matches(text):
                    found.add(ref)
                if has_one_text and (ref in found) is not is_wanted:
                    break
    for _, is_wanted, found in checks:
        refs = [ref for ref in refs if (ref in found) is is_wanted]
    return refs


def risky_patterns(tests: Sequence[PatternTest]) -> list[Pattern]:
    return [pattern for pattern, _ in tests if can_run_away(pattern)]


def refs_that_pass(db: Connection, tests: Sequence[PatternTest], scope: str, refs: list[int]) -> list[int]:
    chunks = (Chunk(some, partial(passing, scope, some, tests, ())) for some in chunked(refs))
    return list(chain.from_iterable(scan(db, scope, chunks, len(refs), risky_patterns(tests))))
