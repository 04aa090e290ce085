"""Everything that touches Hyperscan, which is optional: it only makes matching faster."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from rq.query.text.patterns import Pattern, pieces, property_ranges

if TYPE_CHECKING:
    import hyperscan

# Pieces that it reads as pcre2 does. Anything else goes to pcre2: {,n} and \v, for two, differ.
_AGREED = re.compile(
    r"""\\[dDwWsSbBAzZnrtf] | \\x[0-9a-fA-F]{2} | \\[^a-zA-Z0-9] | \[\^?\]? | \{[0-9]+(?:,[0-9]*)?\}
      | \(\?P?<\w+> | \(\?[ims]*(?:-[ims]+)?[:)] | .""",
    re.VERBOSE | re.DOTALL,
)
_OLD_CASE_TABLES_END = 0x500  # Its Unicode tables are years behind
_LONGEST_LITERAL = 2000


class Scanner:
    """Runs compiled patterns on texts, which must be valid UTF-8. Each thread needs its own."""

    def __init__(self, database: "hyperscan.Database") -> None:
        import hyperscan

        self._scan, self._scratch = database.scan, hyperscan.Scratch(database)

    def matcher(self) -> Callable[[bytes], bool]:
        """Make a function that tells whether any of the patterns is in a text."""
        scan, scratch = self._scan, self._scratch
        hits: list[int] = []

        def on_match(index: int, start: int, end: int, flags: int, context: object) -> None:
            hits.append(index)

        def matches(text: bytes) -> bool:
            scan(text, on_match, 0, None, scratch)
            if not hits:
                return False
            hits.clear()
            return True

        return matches

    def flag_each(self, texts: Iterable[tuple[int, bytes]], flags: bytearray) -> None:
        """For each offset and text, set the flag at the offset plus the index of every pattern that the text holds."""

        def on_match(index: int, start: int, end: int, _: int, offset: int) -> None:
            flags[offset + index] = 1

        for offset, text in texts:
            self._scan(text, on_match, 0, offset, self._scratch)


def can_take(*patterns: Pattern) -> bool:
    return _database(*patterns) is not None


def scanner(*patterns: Pattern) -> Scanner | None:
    database = _database(*patterns)
    return None if database is None else Scanner(database)


@cache
def is_available() -> bool:
    """Whether a sound Hyperscan is installed.

    Vectorscan 5.4.12, in newer wheels, misses the match that is tried here.
    """
    try:
        probe = _compiled([Pattern("", "", False)], [r"\b\.+?\s"])
    except ImportError:
        return False
    return probe is not None and Scanner(probe).matcher()(b"-" * 14 + b"a. " + b"-" * 20)


@lru_cache(maxsize=64)
def _database(*patterns: Pattern) -> "hyperscan.Database | None":
    if not is_available():
        return None
    expressions = [expression for pattern in patterns if (expression := _translated(pattern))]
    return _compiled(patterns, expressions) if len(expressions) == len(patterns) else None


def _compiled(patterns: Sequence[Pattern], expressions: list[str]) -> "hyperscan.Database | None":
    """Compile patterns so that each is reported once for a text, by its index. None if Hyperscan refuses any."""
    import hyperscan

    flags = [
        hyperscan.HS_FLAG_SINGLEMATCH
        | (0 if pattern.literal else hyperscan.HS_FLAG_UTF8)
        | (hyperscan.HS_FLAG_CASELESS if pattern.ignore_case else 0)
        for pattern in patterns
    ]
    try:
        database = hyperscan.Database()
        database.compile([expression.encode() for expression in expressions], list(range(len(patterns))), flags=flags)
    except hyperscan.error:
        return None
    return database


def _translated(pattern: Pattern) -> str | None:
    if pattern.literal is not None:
        return "".join(f"\\x{byte:02x}" for byte in pattern.literal) if len(pattern.typed) < _LONGEST_LITERAL else None
    parts = list(pieces(pattern.regex))
    folds_case = pattern.ignore_case or any(re.fullmatch(r"\(\?[a-z]*i.*", piece) for piece, _ in parts)
    translated = [_translated_piece(piece, in_class, folds_case) for piece, in_class in parts]
    return None if None in translated else "".join(filter(None, translated))


def _translated_piece(piece: str, in_class: bool, folds_case: bool) -> str | None:
    if piece.startswith(("\\p", "\\P")):
        ranges = None if folds_case else property_ranges(piece)  # The two engines' own tables differ
        return ranges and (ranges if in_class else f"[{ranges}]")
    is_new_letter = ord(piece[-1]) >= _OLD_CASE_TABLES_END and (in_class or piece.lower() != piece.upper())
    if not _AGREED.fullmatch(piece) or (folds_case and is_new_letter) or (in_class and piece == "["):
        return None
    is_character = len(piece) == 1 or (len(piece) == 2 and piece[0] == "\\")
    return f"\\x{{{ord(piece[-1]):x}}}" if is_character and not "\0" < piece[-1] < "\x80" else piece
