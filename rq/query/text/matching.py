"""Test texts against patterns with the quickest engine that is right for them, and stop one that runs away."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from rq.query.text import hyperscan_engine
from rq.query.text.patterns import Pattern, compile_pattern, runaway, with_pcre2
from rq.store.texts import Texts

if TYPE_CHECKING:
    from rq.core.workers import Worker

Matcher = Callable[[bytes], bool]  # Of valid UTF-8
_SECONDS_PER_TEXT = 5


def matcher(pattern: Pattern) -> Matcher:
    """Make one per thread."""
    if scanner := hyperscan_engine.scanner(pattern):
        return scanner.matcher()
    if (literal := pattern.literal) is not None:
        return lambda text: literal in text
    return lambda text: with_pcre2(pattern, lambda regex: regex.search(text.decode()) is not None)


def holders_of_each(patterns: Sequence[Pattern], texts: Texts) -> list[list[int]]:
    """For each pattern, the refs of the texts that hold it."""
    holders: list[list[int]] = [[] for _ in patterns]
    if scanner := hyperscan_engine.scanner(*patterns):
        scanner.find_each(texts, holders)
        return holders
    matchers = [matcher(pattern) for pattern in patterns]
    for ref, text in texts:
        for refs, matches in zip(holders, matchers, strict=True):
            if text and matches(text):
                refs.append(ref)
    return holders


def can_run_away(pattern: Pattern) -> bool:
    """pcre2 may backtrack for ever, and only a process can be stopped from that."""
    return pattern.literal is None and not hyperscan_engine.can_take(pattern)


def start_clock(text: bytes | None) -> None:
    """In a worker. The alarm's default action ends the process, even from inside pcre2."""
    signal.setitimer(signal.ITIMER_REAL, _SECONDS_PER_TEXT + len(text or b"") / 1e6)


def stop_clock() -> None:
    signal.setitimer(signal.ITIMER_REAL, 0)


@contextmanager
def blaming(patterns: Sequence[Pattern]) -> Iterator[None]:
    """Explain the death of a worker whose clock ran out."""
    from rq.core.workers import WorkerDiedError

    try:
        yield
    except WorkerDiedError as error:
        if error.status != -signal.SIGALRM:
            raise
        raise runaway(patterns[0].typed) from None


class GuardedMatching:
    """For SQL, which asks about one text at a time. A worker matches the patterns that can run away."""

    def __init__(self) -> None:
        self._matcher = lru_cache(maxsize=16)(self._new_matcher)
        self._worker: Worker | None = None

    def matches(self, regex: str, text: bytes) -> bool:
        return self._matcher(regex)(text)

    def close(self) -> None:
        if self._worker:
            self._worker.stop()

    def _new_matcher(self, regex: str) -> Matcher:
        pattern = compile_pattern(regex, is_regex=True, ignore_case=False)
        return partial(self._ask_worker, pattern) if can_run_away(pattern) else matcher(pattern)

    def _ask_worker(self, pattern: Pattern, text: bytes) -> bool:
        from rq.core.workers import Worker

        self._worker = self._worker or Worker()
        with blaming([pattern]):
            self._worker.send(_match_on_the_clock, (pattern, text))
            [found] = self._worker.results()
        return bool(found)


def _match_on_the_clock(task: tuple[Pattern, bytes]) -> list[bool]:
    pattern, text = task
    start_clock(text)
    try:
        return [with_pcre2(pattern, lambda regex: regex.search(text.decode()) is not None)]
    finally:
        stop_clock()
