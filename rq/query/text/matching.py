"""Test texts against patterns with the quickest engine that is right for them, and stop one that runs away."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from rq.core.values import Texts
from rq.query.text import hyperscan_engine
from rq.query.text.patterns import Pattern, capture_of, compile_pattern, runaway, with_pcre2

if TYPE_CHECKING:
    from rq.workers.process import Worker

Matcher = Callable[[bytes], bool]  # Of valid UTF-8
_SECONDS_PER_TEXT = 5


def matcher(pattern: Pattern) -> Matcher:
    """Make a function that tells whether a text holds a pattern. Each thread needs its own."""
    if scanner := hyperscan_engine.scanner(pattern):
        return scanner.matcher()
    if (literal := pattern.literal) is not None:
        return lambda text: literal in text
    return lambda text: with_pcre2(pattern, lambda regex: regex.search(text.decode()) is not None)


def flags_of_each(patterns: Sequence[Pattern], refs: Sequence[int], texts: Texts) -> bytearray:
    """For each ref in turn, a byte for each pattern: 1 if its text holds that."""
    flags = bytearray(len(refs) * len(patterns))
    offsets = {ref: place * len(patterns) for place, ref in enumerate(refs)}
    placed = ((offsets[ref], text) for ref, text in texts if text)
    if scanner := hyperscan_engine.scanner(*patterns):
        scanner.flag_each(placed, flags)
        return flags
    matchers = [matcher(pattern) for pattern in patterns]
    for offset, text in placed:
        flags[offset : offset + len(matchers)] = [matches(text) for matches in matchers]
    return flags


def can_run_away(pattern: Pattern) -> bool:
    """Whether a pattern runs on pcre2, which may backtrack for ever. Only a whole process can be stopped from that."""
    return pattern.literal is None and not hyperscan_engine.can_take(pattern)


def start_clock(text: bytes | None) -> None:
    """Set an alarm in a worker. Its default action ends the process, even from inside pcre2."""
    signal.setitimer(signal.ITIMER_REAL, _SECONDS_PER_TEXT + len(text or b"") / 1e6)


def stop_clock() -> None:
    signal.setitimer(signal.ITIMER_REAL, 0)


@contextmanager
def blaming(patterns: Sequence[Pattern]) -> Iterator[None]:
    """Explain the death of a worker whose clock ran out."""
    from rq.workers.process import WorkerDiedError

    try:
        yield
    except WorkerDiedError as error:
        if error.status != -signal.SIGALRM:
            raise
        raise runaway(patterns[0].typed) from None


class GuardedMatching:
    """Matches one text at a time, as SQL functions do. A pattern that can run away is matched in a worker."""

    def __init__(self) -> None:
        self._matcher = lru_cache(maxsize=16)(self._new_matcher)
        self._worker: Worker | None = None

    def matches(self, regex: str, text: bytes) -> bool:
        return self._matcher(regex)(text)

    def first_capture(self, regex: str, text: bytes) -> str | None:
        """What the first match captures. Only pcre2 captures, so a quicker engine can only rule a text out."""
        pattern = compile_pattern(regex, is_regex=True, ignore_case=False)
        if not (can_run_away(pattern) or self.matches(regex, text)):
            return None
        return self._ask_worker(pattern, text).capture

    def close(self) -> None:
        if self._worker:
            self._worker.stop()

    def _new_matcher(self, regex: str) -> Matcher:
        pattern = compile_pattern(regex, is_regex=True, ignore_case=False)
        if can_run_away(pattern):
            return lambda text: self._ask_worker(pattern, text).is_found
        return matcher(pattern)

    def _ask_worker(self, pattern: Pattern, text: bytes) -> "_Answer":
        from rq.workers.process import Worker

        self._worker = self._worker or Worker()
        with blaming([pattern]):
            self._worker.send(_search_on_the_clock, (pattern, text))
            answers: list[_Answer] = list(self._worker.results())
        return answers[0]


class _Answer(NamedTuple):
    is_found: bool
    capture: str | None


def _search_on_the_clock(task: tuple[Pattern, bytes]) -> list[_Answer]:
    pattern, text = task
    start_clock(text)
    try:
        match = with_pcre2(pattern, lambda regex: regex.search(text.decode()))
    finally:
        stop_clock()
    return [_Answer(False, None) if match is None else _Answer(True, capture_of(match))]
