"""What is done to a text so that CSV or TSV holds it safely, and how to undo that."""

import re

_TSV_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}  # As jq's @tsv writes them
_TSV_TABLE = str.maketrans(_TSV_ESCAPES)
_TSV_ESCAPE = r"\\[\\tnr]"
# A spreadsheet would run it as a formula, or strip its quotation mark. Apostrophes count, so that one can be taken off
_NEEDS_A_GUARD = r"'*(?:[\t\r]|\s*[=+\-@{}])"


def with_guard(text: str, is_tsv: bool) -> str:
    """Put an apostrophe before a text that a spreadsheet would not leave as it is."""
    return f"'{text}" if re.match(_NEEDS_A_GUARD.format('"' if is_tsv else ""), text) else text


def without_guard(cell: str, is_tsv: bool) -> str:
    return cell[1:] if cell == with_guard(cell[1:], is_tsv) else cell


def with_tsv_escapes(text: str) -> str:
    return text.translate(_TSV_TABLE)


def without_tsv_escapes(cell: str) -> str:
    characters = {escape: character for character, escape in _TSV_ESCAPES.items()}
    return re.sub(_TSV_ESCAPE, lambda escape: characters[escape[0]], cell)


def could_be_escaped(cell: str) -> bool:
    """Whether every backslash in a cell of TSV is part of an escape."""
    return "\\" not in re.sub(_TSV_ESCAPE, "", cell)
