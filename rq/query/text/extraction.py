"""The first capture of each match of a regex, over a selection's texts."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

from rq.query.selection import Selection
from rq.query.text.patterns import Pattern, can_run_away, compile_pattern, matcher, with_pcre2
from rq.query.text.scan import Chunk, Texts, Work, scan

_SCOPES = {"input": ["entry_input"], "any": ["entry_input", "output"]}


def captures(selection: Selection, regex: str) -> Iterator[tuple[int, str]]:
    """Pairs of an entry's ref and a value. A regex without a group captures its whole match."""
    chosen = selection.filter
    pattern = compile_pattern(regex, True, chosen.ignore_case)
    chunks = [Chunk(refs) for refs in selection.unordered()]
    for scope in _SCOPES.get(chosen.scope, [chosen.scope]):
        yield from chain.from_iterable(scan(selection.db, Work(_extract, pattern, scope, [pattern]), chunks, 0))


def _extract(texts: Texts, _: Chunk, pattern: Pattern) -> list[tuple[int, str]]:
    may_match = None if can_run_away(pattern) else matcher(pattern)
    found = []
    for ref, text in texts:
        if text is not None and (may_match is None or may_match(text)):
            values = with_pcre2(pattern, partial(_first_captures, text.decode()))
            found += [(ref, value) for value in values]
    return found


def _first_captures(text: str, regex: Any) -> list[str]:
    firsts = (
        next((group for group in match.groups() if group is not None), None) if regex.groups else match.group()
        for match in regex.finditer(text)
    )
    return [value for value in dict.fromkeys(firsts) if value is not None]
