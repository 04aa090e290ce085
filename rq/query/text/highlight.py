"""Where in a text a filter matched, and the stretch of it that is worth showing."""

import re
from bisect import bisect_right
from contextlib import suppress
from itertools import accumulate, chain, islice, pairwise

import pcre2

from rq.conversation.turns import last_user_turn, model_spans
from rq.core.errors import QueryError
from rq.core.report import Row
from rq.query.filters.filter import Filter
from rq.query.text.patterns import Pattern, compile_pattern, escape, with_pcre2
from rq.query.text.search_syntax import Term, parse_search, wanted_terms

Span = tuple[int, int]
_MOST_SPANS = 2000
_SNIPPET_CHARS = 160
_IN_A_WORD = r"\p{L}\p{N}\p{Mn}\p{Mc}"


class Highlighter:
    def __init__(self, chosen: Filter) -> None:
        self.scope = chosen.scope
        terms = [term for query in chosen.searches for term in wanted_terms(parse_search(query))]
        self._patterns = [compile_pattern(t.text, t.is_regex, chosen.ignore_case) for t in chosen.texts if t.is_wanted]
        self._patterns += map(_term_pattern, terms)

    def spans(self, text: str, side: str, most: int = _MOST_SPANS) -> list[Span]:
        """`side` is input or output."""
        if not self._patterns or self.scope not in (side, "any", "model" if side == "output" else side):
            return []
        found = [
            span
            for pattern in self._patterns
            for span in _spans(pattern, text, _MOST_SPANS if self.scope == "model" else most)
        ]
        if self.scope == "model":
            edges = _edges_of_models_text(text)
            found = [span for span in found if bisect_right(edges, span[0]) % 2]
        return sorted(found)[:most]

    def excerpt(self, record: Row, width: int) -> tuple[str, str, Span | None]:
        """The side to show, a stretch of it that starts shortly before the first match, and the match within that."""
        for side in ("output", "input"):
            text = record.get(side) or ""
            if spans := self.spans(text, side, 1):
                start, end = spans[0]
                fits = width - 1 if text[-width:].isascii() else width // 2  # Chinese takes two cells
                first = max(0, min(start - max(6, (width - (end - start)) // 3), len(text) - fits))
                ellipsis = "…" if first > 0 else ""
                shift = len(ellipsis) - first
                return side, ellipsis + text[first : start + 8 * width], (start + shift, end + shift)
        if self.scope == "input":
            return "input", last_user_turn(record.get("input") or ""), None
        return "output", record.get("output") or "", None

    def snippet(self, record: Row) -> str:
        line = " ".join(self.excerpt(record, _SNIPPET_CHARS)[1][: 8 * _SNIPPET_CHARS].split())
        return line if len(line) <= _SNIPPET_CHARS else line[: _SNIPPET_CHARS - 1] + "…"


def _edges_of_models_text(text: str) -> list[int]:
    """Where each of its parts starts and ends, in characters."""
    data = text.encode()
    in_bytes = [0, *chain.from_iterable(model_spans(data, None))]
    return list(accumulate(len(data[start:end].decode()) for start, end in pairwise(in_bytes)))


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
