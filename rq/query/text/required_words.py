"""Find words that a pattern can't match without, so that the word index can supply the candidates for a scan.

Every match of `def\\s+run_tests` has a space and then the word "run", and then a word that starts with "tests". So only
the outputs that the index finds for both need to be scanned. The scan still decides, so this can only save time,
provided that no matching output is left out.

For that reason a word counts only where the pattern itself puts an ASCII separator before it: "def" doesn't, since it
may be the end of "undef". Nor is `\\b` a separator: it holds between é and a letter, where the index sees one word.
"""

import re

from rq.query.text.patterns import Pattern, escape, pieces

_SHORTEST_PREFIX = 4  # A short prefix is most of the index
_UNKNOWN = "?"
_WITHIN_A_LINE = r"(?:\(\?i\))?(?:\\[bwd]|\\[^\w\n]|\(\?:|\((?![?*])|[^\\^$(\[\n])*"


def required_words(pattern: Pattern) -> str | None:
    """An FTS5 query that every matching text satisfies, or None."""
    terms = []
    for found in re.finditer(r"(?<= )([0-9A-Za-z]{1,100})( ?)", _outline(pattern.regex)):
        if found[2] or len(found[1]) >= _SHORTEST_PREFIX:
            terms.append(f'"{found[1]}"' + ("" if found[2] else "*"))
    return " ".join(list(dict.fromkeys(terms))[:8]) or None


def stays_within_a_line(pattern: Pattern) -> bool:
    """Whether a pattern plainly can't match a line end, and doesn't ask where one is. In doubt the answer is no."""
    if pattern.regex == escape(pattern.typed):
        return pattern.typed.isprintable()
    return re.fullmatch(_WITHIN_A_LINE, pattern.regex) is not None


def _outline(regex: str) -> str:
    """Sketch what every match looks like: letters and digits as they are, a space for a separator, ? otherwise."""
    outline: list[str] = []
    depth = 0
    for index, (piece, in_class) in enumerate(pieces(regex)):
        if in_class or (index == 0 and re.fullmatch(r"\(\?[ims]+\)", piece)):
            continue
        if piece.startswith(("(*", "\\Q", "\\E")) or (piece.startswith("(?") and not _is_plain_group(piece)):
            return ""
        if piece == "|" and depth == 0:
            return ""
        if piece.startswith("(") or piece == ")" or depth:
            depth += piece.startswith("(") - (piece == ")")
            outline.append(_UNKNOWN)
        elif piece in ("*", "?", "+") or piece.startswith("{"):
            is_still_separator = piece == "+" and outline[-1:] == [" "]
            outline[-1:] = [" " if is_still_separator else _UNKNOWN]
        elif (
            piece.startswith("\\") and piece[1:2].isalnum() and not re.fullmatch(r"\\[sntrdDwWSbBAzZ]|\\[xp]..+", piece)
        ):
            return ""  # It may take the characters after it as its argument
        else:
            outline.append(_symbol(piece))
    return "".join(outline)


def _is_plain_group(piece: str) -> bool:
    return piece == "(?:" or piece.endswith(">")


def _symbol(piece: str) -> str:
    if piece in ("\\s", "\\n", "\\t", "\\r"):
        return " "
    if re.fullmatch(r"\\x[0-9a-fA-F]{2}", piece):
        character = chr(int(piece[2:], 16))
    elif len(piece) == 2 and piece[0] == "\\" and not piece[1].isalnum():
        character = piece[1]
    elif len(piece) == 1 and piece not in ".^$[":
        character = piece
    else:
        return _UNKNOWN
    if not character.isascii() or character == "\0":
        return _UNKNOWN
    return character if character.isalnum() else " "
