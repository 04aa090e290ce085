"""Phrases in which any number may stand, such as “N or N”."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

_NUMBER = re.compile(rb"[0-9]+(?:[.,][0-9]+)*")
_TO_ZEROS, _SEVERAL_ZEROS = bytes.maketrans(b"123456789", b"0" * 9), re.compile(rb"0(?:[.,]?0)++")
_TEXTS_LOOKED_AT, _MOSTLY = 100, 0.8


class Phrase(NamedTuple):
    name: str
    regex: str | None = None  # None if the name is the exact text

    @property
    def arguments(self) -> tuple[str, ...]:
        """How a command looks for it."""
        if self.regex:
            return "-e", self.regex
        return ("--contains", self.name) if self.name.startswith("-") else (self.name,)

    @property
    def as_regex(self) -> str:
        return self.regex or _escaped(self.name)

    @property
    def in_python(self) -> re.Pattern[str]:
        return re.compile(self.as_regex, re.ASCII)


def with_numbers_masked(text: bytes) -> bytes:
    return _SEVERAL_ZEROS.sub(b"0", text.translate(_TO_ZEROS))  # Twice as fast as replacing each _NUMBER


def unmasked(masked: str, texts: Iterable[bytes]) -> Phrase:
    """Turn a phrase of masked texts into one to look for. It keeps its numbers if most of these texts agree on them."""
    if "0" not in masked:
        return Phrase(masked)
    pieces = [_escaped(piece) for piece in masked.split("0")]
    whole = re.compile(f"(?<![0-9]){_NUMBER.pattern.decode().join(pieces)}".encode())
    found = list(islice(filter(None, map(whole.findall, texts)), _TEXTS_LOOKED_AT))
    for spelling, count in Counter(own for spellings in found for own in set(spellings)).most_common(1):
        if count >= _MOSTLY * len(found):
            return Phrase(spelling.decode())
    regex = r"\d[\d.,]*".join(pieces).removesuffix(r"[\d.,]*")
    return Phrase(masked.replace("0", "N"), regex.replace(r"[\d.,]*", "", 1) if masked.startswith("0") else regex)


def _escaped(text: str) -> str:
    """Like `re.escape`, but it leaves spaces alone, since people will read this in a command."""
    return re.sub(r"[][\\^$.|?*+(){}]", r"\\\g<0>", text)
