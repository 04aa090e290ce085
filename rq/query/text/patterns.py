"""Match text against a substring or a regex. pcre2 defines a match; Hyperscan runs the patterns on which they agree."""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

import pcre2

from rq.core.errors import QueryError

_PIECE = re.compile(
    r"""\\Q.*?(?:\\E|\Z) | \\x\{[0-9a-fA-F]+\} | \\u[0-9a-fA-F]{4} | \\x[0-9a-fA-F]{2} | \\[pP](?:\{[^}]*\}|.) | \\c?.
      | \[:\^?[a-z]+:\] | \[\^?\]? | \{[\s0-9,]*\} | \(\?P?<\w+> | \(\?[-a-zA-Z^]*[:)]? | \(\* | .""",
    re.VERBOSE | re.DOTALL,
)
# Pieces that both engines read alike. Anything else goes to pcre2: {,n} and \v, for two, differ.
_AGREED = re.compile(
    r"""\\[dDwWsSbBAzZnrtf] | \\x[0-9a-fA-F]{2} | \\[^a-zA-Z0-9] | \[\^?\]? | \{[0-9]+(?:,[0-9]*)?\}
      | \(\?P?<\w+> | \(\?[ims]*(?:-[ims]+)?[:)] | .""",
    re.VERBOSE | re.DOTALL,
)
_OLD_CASE_TABLES_END = 0x500  # Hyperscan's Unicode tables are years behind
_LONGEST_FAST_LITERAL = 2000


class Pattern(NamedTuple):
    typed: str
    regex: str  # For pcre2
    ignore_case: bool
    fast: bytes | None  # For Hyperscan, which may yet refuse it
    literal: bytes | None = None


def escape(text: str) -> str:
    return re.sub(r"[^0-9A-Za-z\x80-\U0010ffff]", lambda found: f"\\x{ord(found[0]):02x}", text)


def pieces(regex: str) -> Iterator[tuple[str, bool]]:
    """The regex cut into escapes, brackets and characters, each with whether it stands in a character class."""
    at, in_class = 0, False
    while found := _PIECE.match(regex, at):
        piece = found[0]
        if in_class and not piece.startswith(("\\", "[:")):
            piece = piece[0]
        yield piece, in_class
        in_class = piece != "]" if in_class else piece.startswith("[")
        at += len(piece)


@lru_cache(maxsize=64)
def compile_pattern(text: str, is_regex: bool, ignore_case: bool) -> Pattern:
    if not is_regex and not ignore_case:
        fast = "".join(f"\\x{byte:02x}" for byte in text.encode()) if 0 < len(text) < _LONGEST_FAST_LITERAL else ""
        return Pattern(text, escape(text), False, fast.encode() or None, text.encode())
    parts = [(_respelled(piece), in_class) for piece, in_class in pieces(text if is_regex else escape(text))]
    pattern = Pattern(text, "".join(piece for piece, _ in parts), ignore_case, None)
    definition(pattern)
    folds_case = ignore_case or any(re.fullmatch(r"\(\?[a-z]*i.*", piece) for piece, _ in parts)
    fast_parts = [_for_hyperscan(piece, in_class, folds_case) for piece, in_class in parts]
    if None in fast_parts or not parts:
        return pattern
    return pattern._replace(fast="".join(filter(None, fast_parts)).encode())


def _respelled(piece: str) -> str:
    """The pcre2 package would read \\x{4e00} as the letter x, and Hyperscan doesn't know \\u4e00."""
    found = re.fullmatch(r"\\x\{([0-9a-fA-F]+)\}|\\u([0-9a-fA-F]{4})", piece)
    if found is None:
        return piece
    code = int(found[1] or found[2], 16)
    if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF:
        raise QueryError(f"bad regex: {piece} is not a character")
    return chr(code) if code > 0x7F else f"\\x{code:02x}"


def _for_hyperscan(piece: str, in_class: bool, folds_case: bool) -> str | None:
    if piece.startswith(("\\p", "\\P")):
        ranges = None if folds_case else _property_ranges(piece)
        return ranges and (ranges if in_class else f"[{ranges}]")
    is_new_letter = ord(piece[-1]) >= _OLD_CASE_TABLES_END and (in_class or piece.lower() != piece.upper())
    if not _AGREED.fullmatch(piece) or (folds_case and is_new_letter) or (in_class and piece == "["):
        return None
    is_character = len(piece) == 1 or (len(piece) == 2 and piece[0] == "\\")
    return f"\\x{{{ord(piece[-1]):x}}}" if is_character and not "\0" < piece[-1] < "\x80" else piece


@cache
def _property_ranges(piece: str) -> str | None:
    """A Unicode property as pcre2 sees it, spelled out. The two engines' own tables differ."""
    from array import array

    ranges = []
    for start, end in ((0, 0xD800), (0xE000, 0x110000)):
        characters = array("I", range(start, end)).tobytes().decode("utf-32")
        runs = pcre2.compile(f"{piece}+", pcre2.ASCII).findall(characters)
        ranges += [f"\\x{{{ord(run[0]):x}}}-\\x{{{ord(run[-1]):x}}}" for run in runs]
    return "".join(ranges) or None


@lru_cache(maxsize=64)
def definition(pattern: Pattern, jit: bool = True) -> Any:
    """The pcre2 pattern, for `str` subjects."""
    flags = pcre2.ASCII | (pcre2.IGNORECASE if pattern.ignore_case else 0)
    if re.search(r"[?*+].*\{[0-9]+,\}", pattern.regex, re.DOTALL):
        flags |= pcre2.NOOPT  # With its shortcuts, the JIT of PCRE2 10.47 misses 1?a\S{2,}\w in "aéaa"
    try:
        return pcre2.compile(pattern.regex, flags, jit=jit)
    except pcre2.LibraryError as error:
        raise QueryError(f"bad regex '{pattern.typed[:200]}': {error}. For exact text, use --contains") from None


def with_pcre2(pattern: Pattern, use: Callable[[Any], Any]) -> Any:
    try:
        try:
            return use(definition(pattern))
        except pcre2.LibraryError as error:
            if "stack" not in str(error):
                raise
            return use(definition(pattern, jit=False))  # The JIT's stack is small; the interpreter uses the heap
    except pcre2.LibraryError as error:
        raise runaway(pattern.typed) from error


def runaway(typed: str) -> QueryError:
    return QueryError(
        f"the regex '{typed}' backtracks without end on some rollout. Avoid nested repeats such as (a+)+,"
        " and bound others: .{0,200} for .*"
    )


@lru_cache(maxsize=64)
def hyperscan_database(*patterns: Pattern) -> Any:
    """None if Hyperscan can't take one of them. It reports each pattern once per text, by its index."""
    return _compiled(*patterns) if all(pattern.fast for pattern in patterns) and _is_sound() else None


@cache
def _is_sound() -> bool:
    """Vectorscan 5.4.12 misses matches of everyday patterns, such as this one, so it is not used at all."""
    hits = []
    probe = _compiled(Pattern("", "", False, rb"\b\.+?\s"))
    probe.scan(b"-" * 14 + b"a. " + b"-" * 20, lambda *_: hits.append(True))
    return bool(hits)


def _compiled(*patterns: Pattern) -> Any:
    import hyperscan

    flags = [
        hyperscan.HS_FLAG_SINGLEMATCH
        | (0 if pattern.literal else hyperscan.HS_FLAG_UTF8)
        | (hyperscan.HS_FLAG_CASELESS if pattern.ignore_case else 0)
        for pattern in patterns
    ]
    try:
        database = hyperscan.Database()
        database.compile([pattern.fast or b"" for pattern in patterns], list(range(len(patterns))), flags=flags)
    except hyperscan.error:
        return None
    return database


def can_run_away(pattern: Pattern) -> bool:
    return pattern.literal is None and hyperscan_database(pattern) is None


def matcher(pattern: Pattern) -> Callable[[bytes], bool]:
    """A test of valid UTF-8: Hyperscan must never see anything else. Make one per thread."""
    import hyperscan

    database, literal = hyperscan_database(pattern), pattern.literal
    if database is None:
        if literal is not None:
            return lambda text: literal in text
        return lambda text: with_pcre2(pattern, lambda regex: regex.search(text.decode())) is not None
    scan, scratch = database.scan, hyperscan.Scratch(database)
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
