"""Test texts against patterns with the quickest engine that is right for them, and stop one that runs away."""

import signal
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import pcre2

from rq.core.errors import QueryError
from rq.core.jsontext import valid_text
from rq.core.mask import Mask, Span
from rq.core.values import Texts
from rq.query.text import hyperscan_engine
from rq.query.text.patterns import Pattern, capture_of, compile_pattern, runaway, with_pcre2

if TYPE_CHECKING:
    from rq.workers.process import Worker

Matcher = Callable[[bytes], bool]  # Of valid UTF-8
Result = TypeVar("Result")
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
        self._lock = threading.Lock()

    def matches(self, regex: str, text: bytes) -> bool:
        return self._matcher(regex)(text)

    def first_capture(self, regex: str, text: bytes) -> str | None:
        """What the first match captures. Only pcre2 captures, so a quicker engine can only rule a text out."""
        pattern = compile_pattern(regex, is_regex=True, ignore_case=False)
        if not (can_run_away(pattern) or self.matches(regex, text)):
            return None
        return self._in_worker(_search_on_the_clock, pattern, text).capture

    def spans(self, regex: str, text: str) -> list[Span]:
        """The places of all matches. Any thread may ask."""
        pattern = compile_pattern(regex, is_regex=True, ignore_case=False)
        with self._lock:
            if not (can_run_away(pattern) or self.matches(regex, text.encode())):
                return []
            return self._in_worker(_spans_on_the_clock, pattern, text.encode())

    def close(self) -> None:
        if self._worker:
            self._worker.stop()
            self._worker = None

    def _new_matcher(self, regex: str) -> Matcher:
        pattern = compile_pattern(regex, is_regex=True, ignore_case=False)
        if can_run_away(pattern):
            return lambda text: self._in_worker(_search_on_the_clock, pattern, text).is_found
        return matcher(pattern)

    def _in_worker(
        self, work: Callable[[tuple[Pattern, bytes]], list[Result]], pattern: Pattern, text: bytes
    ) -> Result:
        from rq.workers.process import Worker, WorkerDiedError

        self._worker = self._worker or Worker()
        with blaming([pattern]):
            try:
                self._worker.send(work, (pattern, text))
                answers: list[Result] = list(self._worker.results())
            except WorkerDiedError:
                self.close()
                raise
        return answers[0]


class _Answer(NamedTuple):
    is_found: bool
    capture: str | None


def _search_on_the_clock(task: tuple[Pattern, bytes]) -> list[_Answer]:
    match = _on_the_clock(*task, lambda regex, text: regex.search(text))
    return [_Answer(False, None) if match is None else _Answer(True, capture_of(match))]


def _spans_on_the_clock(task: tuple[Pattern, bytes]) -> list[list[Span]]:
    return [_on_the_clock(*task, lambda regex, text: [match.span() for match in regex.finditer(text)])]


def _on_the_clock(pattern: Pattern, text: bytes, use: Callable[[pcre2.Pattern, str], Result]) -> Result:
    start_clock(text)
    try:
        return with_pcre2(pattern, lambda regex: use(regex, text.decode()))
    finally:
        stop_clock()


def mask_for(regexes: Sequence[str]) -> Mask:
    """Make the mask for some regexes. It has the time limit of a filter, and its worker ends when it is dropped."""
    for regex in regexes:
        if not regex:
            raise QueryError("--mask is empty, as from a variable that was never set, so it would hide nothing")
        compile_pattern(regex, is_regex=True, ignore_case=False)  # A bad regex is an error now
    matching = GuardedMatching()
    mask = Mask(
        "|".join(regexes), lambda text: [own for regex in regexes for own in matching.spans(regex, valid_text(text))]
    )
    weakref.finalize(mask, matching.close)
    return mask
