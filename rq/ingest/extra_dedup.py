"""Store a chat once: where `extra` repeats a stretch of the output or the input, it points there instead.

The result is a JSON array. A text in it is a piece of `extra` as it stands; [side, start, size, is_escaped] is a
range of bytes, escaped already or still to be. The view `all_rollouts` puts them together again.
"""

import re

import orjson

_SHORTEST = 48  # Pointing takes half as many bytes
_NEAR = 2048
_MOST_WORK = 1 << 30  # Looking for a text, and reading it back, each cost up to the length of the output
_NEXT_LONG_TEXT = re.compile(rb'(?:[^"]++|"[^"\\]{0,%d}+")*+(?:"([^"\\]*+(?:\\.[^"\\]*+)*+)")?' % _SHORTEST)
_VALUE = re.compile(rb'(?:[^"\\]++|\\[^u])++')

TextRef = tuple[int, int, int, int]


def deduplicate(extra: bytes, output: bytes | None, prompt: bytes | None) -> bytes:
    """Return `extra` with pointers in place of the text that it repeats, or unchanged if it repeats none."""
    locator = _TextLocator([output or b"", prompt or b""])
    pieces: list[str | TextRef] = []
    kept = bytearray()
    at = 0
    for start, end in _long_texts(extra, _MOST_WORK // (len(output or b"") + len(prompt or b"") + 1)):
        kept += extra[at:start]
        for piece in locator.pieces_of(extra[start:end]):
            if isinstance(piece, bytes):
                kept += piece
            else:
                pieces += [kept.decode(), piece]
                kept.clear()
        at = end
    return orjson.dumps([*pieces, (kept + extra[at:]).decode()]) if pieces else extra


def _long_texts(extra: bytes, most: int) -> list[tuple[int, int]]:
    """Return the ranges of the longest strings in `extra`, without their quotes, in order."""
    spans = [found.span(1) for found in _NEXT_LONG_TEXT.finditer(extra) if found.end(1) - found.start(1) > _SHORTEST]
    return sorted(sorted(spans, key=lambda span: span[0] - span[1])[:most])


class _TextLocator:
    def __init__(self, sides: list[bytes]) -> None:
        self._sides = sides
        self._places = [0] * len(sides)
        self._cache: dict[bytes, list[bytes | TextRef]] = {}

    def pieces_of(self, escaped: bytes) -> list[bytes | TextRef]:
        """Return a string as pointers and the text between them.

        Messages come in the order of the output, so this first looks just ahead, which saves a pass over all of it.
        """
        if escaped not in self._cache:
            text = orjson.loads(b'"%b"' % escaped).encode()
            self._cache[escaped] = self._pieces(text, escaped, True) or self._pieces(text, escaped, False) or [escaped]
        return self._cache[escaped]

    def _pieces(self, text: bytes, escaped: bytes, is_near: bool) -> list[bytes | TextRef]:
        if ref := self._find(text, False, is_near) or (text != escaped and self._find(escaped, True, is_near)):
            return [ref]
        pieces: list[bytes | TextRef] = []
        at = 0
        # A call's arguments were written again with other spacing, but their values are the same
        for value in _VALUE.finditer(text) if text.startswith(b"{") else ():
            if len(value[0]) > _SHORTEST and (ref := self._find(value[0], False, is_near and not pieces)):
                pieces += [_escaped(text[at : value.start()]), ref]
                at = value.end()
        return pieces and [*pieces, _escaped(text[at:])]

    def _find(self, text: bytes, is_escaped: bool, is_near: bool) -> TextRef | None:
        for side, whole in enumerate(self._sides):
            place = self._places[side]
            start = whole.find(text, place, place + len(text) + _NEAR if is_near else len(whole))
            if start < 0 and not is_near:
                start = whole.find(text, 0, place + len(text))
            if start >= 0:
                self._places[side] = start + len(text)
                return side, start + 1, len(text), int(is_escaped)
        return None


def _escaped(text: bytes) -> bytes:
    return orjson.dumps(text.decode())[1:-1]
