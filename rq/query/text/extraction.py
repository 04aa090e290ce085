"""The first capture of each match of a regex, over some entries' texts."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

import pcre2

from rq.core.values import Texts
from rq.query.filters.filter import Filter
from rq.query.text.matching import can_run_away, matcher
from rq.query.text.patterns import Pattern, capture_of, compile_pattern, with_pcre2
from rq.query.text.scan import Chunk, scan, scan_masked
from rq.store.connection import Connection


def captures(db: Connection, entries: Iterable[list[int]], regex: str, chosen: Filter) -> Iterator[tuple[int, str]]:
    """Yield an entry's ref with each distinct value that a regex captures in it.

    Without a group that is the whole match.
    """
    pattern = compile_pattern(regex, True, chosen.ignore_case)
    chunks = [Chunk(refs, partial(_extract, pattern)) for refs in entries]
    for scope in ("input", "output") if chosen.scope == "any" else (chosen.scope,):
        results = scan_masked(db, scope, chunks, [pattern]) if db.mask else scan(db, scope, chunks, None, [pattern])
        yield from chain.from_iterable(results)


def _extract(pattern: Pattern, texts: Texts) -> list[tuple[int, str]]:
    may_match = None if can_run_away(pattern) else matcher(pattern)
    found: list[tuple[int, str]] = []
    for ref, text in texts:
        is_done = found and found[-1][0] == ref  # Its decoded calls would give the same values, spelled otherwise
        if text is not None and not is_done and (may_match is None or may_match(text)):
            values = with_pcre2(pattern, partial(_first_captures, text.decode()))
            found += [(ref, value) for value in values]
    return found


def _first_captures(text: str, regex: pcre2.Pattern) -> list[str]:
    firsts = map(capture_of, regex.finditer(text))
    return [value for value in dict.fromkeys(firsts) if value is not None]
