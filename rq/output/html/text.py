"""Styled text as HTML. All text goes through `escaped`, so that what a dump says stays text."""

from functools import cache
from html import escape

from rich.console import Console
from rich.style import Style
from rich.text import Text

from rq.output.tables import MATCH_STYLE
from rq.output.text import inert

_SHOWN_CHARS, _CONTEXT = 1500, 400
_CONSOLE = Console(color_system=None)


def escaped(text: str) -> str:
    return escape(inert(text)).replace("␍\n", "\n")  # Text from Windows would have that symbol on every line


def matches_in(text: Text) -> list[tuple[int, int]]:
    return sorted((span.start, span.end) for span in text.spans if span.style == MATCH_STYLE)


def folded(text: Text, shown_chars: int = _SHOWN_CHARS) -> str:
    """Draw a text. A long one shows its end, and its first match or else its start. It is folded between lines."""
    plain, spans = text.plain, matches_in(text)
    start = _line_start(plain, spans[0][0] - _CONTEXT) if spans and spans[0][0] > shown_chars - _CONTEXT // 2 else 0
    end = _line_start(plain, max(start + shown_chars, spans[0][0] + _CONTEXT if spans else 0))
    tail = _line_start(plain, len(plain) - _CONTEXT // 2)
    if tail - end < _CONTEXT:
        end = tail = len(plain)
    before, shown, middle, last = text.divide([start, end, tail]) if plain else [text] * 4
    return _hidden(before, "before") + _styled(shown) + _hidden(middle, "more") + _styled(last)


def _line_start(text: str, place: int) -> int:
    """The start of the line that a place is in, or the place itself if that is far off."""
    place = max(0, min(place, len(text)))
    return text.rfind("\n", max(0, place - _CONTEXT // 2), place) + 1 or place


def _hidden(text: Text, where: str) -> str:
    matches = ", with matches" if matches_in(text) else ""
    summary = f"<summary>{len(text):,} characters {where}{matches}</summary>"
    return f"<details>{summary}{_styled(text)}</details>" if text else ""


def _styled(text: Text) -> str:
    pieces = (_element(own.style).format(escaped(own.text)) for own in Text.assemble(text).render(_CONSOLE))
    return f"<pre>\n{''.join(pieces)}</pre>" if text else ""  # A browser drops the first line break


@cache
def _element(style: Style | None) -> str:
    """The terminal's colours are the page's classes."""
    if not style:
        return "{}"
    if style.bgcolor:
        return "<mark>{}</mark>"
    classes = [name for name in ("bold", "dim", "italic") if getattr(style, name)]
    return f'<span class="{" ".join([*classes, style.color.name] if style.color else classes)}">{{}}</span>'
