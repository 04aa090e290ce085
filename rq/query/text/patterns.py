"""A substring or a regex to look for. pcre2 defines what it matches."""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple, TypeVar

import pcre2

from rq.core.errors import QueryError

_PIECE = re.compile(
    r"""\\Q.*?(?:\\E|\Z) | \\x\{[0-9a-fA-F]+\} | \\u[0-9a-fA-F]{4} | \\x[0-9a-fA-F]{2} | \\[pP](?:\{[^}]*\}|.) | \\c?.
      | \[:\^?[a-z]+:\] | \[\^?\]? | \{[\s0-9,]*\} | \(\?P?<\w+> | \(\?[-a-zA-Z^]*[:)]? | \(\* | .""",
    re.VERBOSE | re.DOTALL,
)
_JIT_STACK_LIMIT = -46  # PCRE2_ERROR_JIT_STACKLIMIT
Result = TypeVar("Result")


class Pattern(NamedTuple):
    typed: str
    regex: str  # For pcre2
    ignore_case: bool
    literal: bytes | None = None


def escape(text: str) -> str:
    return "".join(f"\\x{ord(own):02x}" if own.isascii() and not own.isalnum() else own for own in text)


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
        return Pattern(text, escape(text), False, text.encode())
    regex = "".join(_respelled(piece) for piece, _ in pieces(text if is_regex else escape(text)))
    pattern = Pattern(text, regex, ignore_case)
    definition(pattern)  # A bad regex is an error now, not in the middle of a scan
    return pattern


def _respelled(piece: str) -> str:
    """Respell an escaped code point. The pcre2 package and Hyperscan each misread one of the two notations."""
    found = re.fullmatch(r"\\x\{([0-9a-fA-F]+)\}|\\u([0-9a-fA-F]{4})", piece)
    if found is None:
        return piece
    code = int(found[1] or found[2], 16)
    if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF:
        raise QueryError(f"bad regex: {piece} is not a character")
    return chr(code) if code > 0x7F else f"\\x{code:02x}"


@cache
def property_ranges(piece: str) -> str | None:
    """Spell a Unicode property out as the ranges of characters that pcre2 gives it."""
    from array import array

    ranges = []
    for start, end in ((0, 0xD800), (0xE000, 0x110000)):
        characters = array("I", range(start, end)).tobytes().decode("utf-32")
        runs = pcre2.compile(f"{piece}+", pcre2.ASCII).findall(characters)
        ranges += [f"\\x{{{ord(run[0]):x}}}-\\x{{{ord(run[-1]):x}}}" for run in runs]
    return "".join(ranges) or None


@lru_cache(maxsize=64)
def definition(pattern: Pattern, jit: bool = True) -> pcre2.Pattern:
    """Compile a pattern with pcre2, to match against `str`."""
    flags = pcre2.ASCII | (pcre2.IGNORECASE if pattern.ignore_case else 0)
    try:
        interpreted = pcre2.compile(pattern.regex, flags, jit=False)
        # The JIT of PCRE2 10.47 misses matches when it skips ahead to likely starts, so it must try every start.
        # That takes .* quadratic time, so the interpreter, which skips soundly, runs those patterns
        return (
            pcre2.compile(f"(*NO_START_OPT){pattern.regex}", flags)
            if jit and ".*" not in pattern.regex
            else interpreted
        )
    except pcre2.LibraryError as error:
        raise QueryError(f"bad regex '{pattern.typed[:200]}': {error}. For exact text, use --contains") from None


def with_pcre2(pattern: Pattern, use: Callable[[pcre2.Pattern], Result]) -> Result:
    try:
        try:
            return use(definition(pattern))
        except pcre2.LibraryError as error:
            if error.code != _JIT_STACK_LIMIT:
                raise
            return use(definition(pattern, jit=False))  # The JIT's stack is small; the interpreter uses the heap
    except pcre2.LibraryError as error:
        raise runaway(pattern.typed) from error


def capture_of(match: pcre2.Match) -> str | None:
    """The first group that took part, or the whole match of a regex without groups."""
    groups = match.groups() or (match.group(),)
    return next((str(group) for group in groups if group is not None), None)


def runaway(typed: str) -> QueryError:
    return QueryError(
        f"the regex '{typed}' backtracks without end on some rollout. Avoid nested repeats such as (a+)+,"
        " and bound others: .{0,200} for .*"
    )
