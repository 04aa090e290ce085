"""Find where in a text a filter matched, and the part of it that is worth showing."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import groupby, islice

import pcre2

from rq.conversation import scopes
from rq.conversation.parts import ERROR, MESSAGE, RESULT, ROLE_LINE
from rq.conversation.segments import Segment
from rq.conversation.turns import last_user_turn
from rq.core.errors import QueryError
from rq.core.mask import Span
from rq.core.report import Row
from rq.query.filters.filter import SCOPES_OF_PARTS, Filter
from rq.query.text.patterns import Pattern, compile_pattern, escape, with_pcre2
from rq.query.text.search_syntax import Term, parse_search, wanted_terms
from rq.store.conversations import PARTS

_MOST_SPANS = 2000
_SNIPPET_CHARS = 160
_IN_A_WORD = r"\p{L}\p{N}\p{Mn}\p{Mc}"


class Highlighter:
    def __init__(self, chosen: Filter) -> None:
        self.scope = chosen.scope
        terms = [term for query in chosen.searches for term in wanted_terms(parse_search(query))]
        self._patterns = [compile_pattern(t.text, t.is_regex, chosen.ignore_case) for t in chosen.texts if t.is_wanted]
        self._patterns += map(_term_pattern, terms)

    def spans(self, text: str, most: int = _MOST_SPANS) -> list[Span]:
        """The places of the matches in a text, whatever the filter's scope."""
        return sorted(span for pattern in self._patterns for span in _spans(pattern, text, most))[:most]

    def in_input(self, text: str) -> list[Span]:
        return self.spans(text) if self.scope in ("input", "any") else []

    def in_output(self, segments: list[Segment]) -> list[list[Span]]:
        """The places of the matches within each segment of an output, as it is written."""
        marks: list[list[Span]] = [[] for _ in segments]
        for places in self._searched_together(segments) if self._patterns else ():
            text = "".join(segments[place].text for place in places)
            searched = self._trimmed(text)
            spans, start = self.spans(searched), -text.find(searched)
            for place in places:
                end = start + len(segments[place].text)
                marks[place] = [(max(a, start) - start, min(b, end) - start) for a, b in spans if a < end and b > start]
                start = end
        return marks

    @property
    def decodes_calls(self) -> bool:
        return self.scope in ("calls", "model")

    def _searched_together(self, segments: list[Segment]) -> list[list[int]]:
        places = list(range(len(segments)))
        if self.scope in ("output", "any"):
            return [places]
        if self.scope in ("input", "calls"):  # A call is searched once it is decoded
            return []
        if self.scope == "model":
            own = [place for place in places if segments[place].kind not in (RESULT, ERROR, MESSAGE, ROLE_LINE)]
            return [list(turn) for _, turn in groupby(own, lambda place: segments[place].turn)]
        alone = [[place] for place in places if segments[place].kind in scopes.KINDS[self.scope]]
        return alone[-1:] if self.scope == "final" else alone

    def _trimmed(self, text: str) -> str:
        """Trim a text as the scope does, so that ^ and $ hold in the same places."""
        if self.scope == "final":
            text = scopes.without_ending(text.encode()).decode()
        return text.strip("\n") if self.scope in scopes.KINDS else text

    def excerpt(self, record: Row, width: int, edit: Callable[[str], str] = str) -> tuple[str, str, Span | None]:
        """Return which side has the first match, the text from shortly before it, and the match's place."""
        texts = [(side, edit(text)) for side, text in self._texts(record)]
        for side, text in texts:
            if spans := self.spans(text, 1):
                start, end = spans[0]
                fits = width - 1 if text[-width:].isascii() else width // 2  # Chinese takes two cells
                first = max(0, min(start - max(6, (width - (end - start)) // 3), len(text) - fits))
                ellipsis = "…" if first > 0 else ""
                shift = len(ellipsis) - first
                return side, ellipsis + text[first : start + 8 * width], (start + shift, end + shift)
        side, text = texts[0]
        return side, last_user_turn(text) if side == "input" else text, None

    def _texts(self, record: Row) -> Iterator[tuple[str, str]]:
        if self.scope not in SCOPES_OF_PARTS:
            sides = ("output", "input") if self.scope == "any" else (self.scope,)
            yield from ((side, record[side] or "") for side in sides)
            return
        output = (record["output"] or "").encode()
        for _, text in scopes.texts_in(self.scope, [(0, record[PARTS], output)]):
            yield "output", (text or b"").decode()

    def snippet(self, record: Row) -> str:
        line = " ".join(self.excerpt(record, _SNIPPET_CHARS)[1][: 8 * _SNIPPET_CHARS].split())
        return line if len(line) <= _SNIPPET_CHARS else line[: _SNIPPET_CHARS - 1] + "…"


def _spans(pattern: Pattern, text: str, most: int) -> list[Span]:
    if pattern.literal is not None:
        return [found.span() for found in islice(re.finditer(re.escape(pattern.typed), text), most)]
    with suppress(QueryError):  # Hyperscan found a match that pcre2 can't get to: show the text unmarked
        return list(with_pcre2(pattern, lambda regex: [found.span() for found in islice(regex.finditer(text), most)]))
    return []


def _term_pattern(term: Term) -> Pattern:
    if term.is_exact:
        return Pattern(term.text, escape(term.text), True)
    words = f"[^{_IN_A_WORD}]+".join(map(escape, pcre2.findall(f"[{_IN_A_WORD}]+", term.text)))
    ending = f"[{_IN_A_WORD}]*" if term.is_prefix else f"(?![{_IN_A_WORD}])"
    return Pattern(term.text, rf"(?<![\p{{L}}\p{{N}}\p{{Mc}}]){words}{ending}", True)
