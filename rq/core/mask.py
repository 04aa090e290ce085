"""Replace the matches of --mask with *, in a text or in any JSON data."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

from rq.core import jsontext

Span = tuple[int, int]

_ESCAPE = r'\\(?:["\\/bfnrt]|u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4})'
_LEVELS_OF_ESCAPES = 2  # A call's arguments may be JSON text within JSON
_TOKENS_KEY = re.compile(r"(?:tokens|(?:token|input|prompt|response|completion|output)_ids|(?:query|response)_tensor)$")
_SHORT_TEXT = 100


class Mask:
    """Hides the matches of a regex, which `find` finds. A mask without one is false, and changes nothing."""

    def __init__(self, regex: str = "", find: Callable[[str], list[Span]] | None = None) -> None:
        self.regex, self._find = regex, find
        self._short_text = lru_cache(maxsize=4096)(self._masked)  # Keys and names come again in every record

    def __bool__(self) -> bool:
        return self._find is not None

    def text(self, text: str) -> str:
        if not self:
            return text
        return self._short_text(text) if len(text) <= _SHORT_TEXT else self._masked(text)

    def value(self, value: Any) -> Any:
        """Mask every text and every key within JSON data."""
        if not self:
            return value
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, bytes):  # From SQL, which can cast a text to a blob
            return self.text(value.decode(errors="replace")).encode()
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return self._object(value) if isinstance(value, dict) else value

    def pieces(self, pieces: Sequence[str]) -> list[str]:
        """Mask consecutive pieces of one text. A match that spans several leaves its * in the first of them."""
        text = "".join(pieces)
        spans = self._spans(text)
        masked: list[str] = []
        upcoming = 0
        for start, end in pairwise(accumulate(map(len, pieces), initial=0)):
            kept, at = [], start
            while upcoming < len(spans) and spans[upcoming][0] < end:
                first, last = spans[upcoming]
                kept += [text[at:first], "*"] if first >= start else []
                at = min(last, end)
                if last > end:
                    break
                upcoming += 1
            masked.append("".join([*kept, text[at:end]]))
        return masked

    def _masked(self, text: str) -> str:
        return self.pieces([text])[0]

    def _object(self, members: dict[str, Any]) -> dict[str, Any]:
        masked: dict[str, Any] = {}
        for key, item in members.items():
            name = self.text(key)
            if name != key and (name in masked or name in members):
                name = f"{name} ({len(masked) + 1})"
            is_tokens = isinstance(item, list) and _TOKENS_KEY.search(key)
            masked[name] = self._tokens(item) if is_tokens else self.value(item)
        return masked

    def _tokens(self, tokens: list[Any]) -> Any:
        """Mask a text that is given in pieces. Token ids are hidden whole, since no regex can see what they spell."""
        if all(type(token) is str for token in tokens):
            return self.value(self.pieces(tokens))
        flat = tokens[0] if isinstance(tokens[0], list) else tokens
        return "*" if all(type(token) is int for token in flat) else self.value(tokens)

    def _spans(self, text: str) -> list[Span]:
        """Return the ranges to hide, in order and without overlaps."""
        merged: list[Span] = []
        for start, end in sorted(self._matches(text, _LEVELS_OF_ESCAPES)):
            if merged and start < merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            elif start < end:
                merged.append((start, end))
        return merged

    def _matches(self, text: str, levels: int) -> list[Span]:
        """Find the matches in a text, and also those that JSON escapes hide, as in a tool call."""
        if self._find is None:
            return []
        found = self._find(text)
        if not (levels and "\\" in text and re.search(_ESCAPE, text)):
            return found
        decoded, place_in_text = _unescaped(text)
        return found + [(place_in_text(start), place_in_text(end)) for start, end in self._matches(decoded, levels - 1)]


NO_MASK = Mask()


def _unescaped(text: str) -> tuple[str, Callable[[int], int]]:
    """Decode JSON escapes. Also return a function from a place in the result to that place in the text."""
    ends, shortened_by = [0], [0]  # After each escape: the place in the result, and how much shorter that is by then

    def decode(escape: re.Match[str]) -> str:
        shortened_by.append(shortened_by[-1] + len(escape[0]) - 1)
        ends.append(escape.end() - shortened_by[-1])
        return str(jsontext.loads(f'"{escape[0]}"'))

    return re.sub(_ESCAPE, decode, text), lambda place: place + shortened_by[bisect_right(ends, place) - 1]
