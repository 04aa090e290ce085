"""The scrolling text of one rollout, as plain text or as a table of fields, with the matches of a find."""

import re
from collections.abc import Iterator

from rich.cells import set_cell_size
from rich.style import Style
from rich.text import Text
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from rq.core.report import Row
from rq.output.detail import Detail
from rq.output.tables import MATCH_STYLE, one_line
from rq.store.record import RECORD_KEYS
from rq.store.texts import LONG_OUTPUT

_KEY_WIDTH = 13
_CURRENT_MATCH = Style.parse("bold black on dark_orange")
_MOST_MATCHES = 2000


class Page(ScrollView, can_focus=True):
    DEFAULT_CSS = "Page { overflow-x: hidden; overflow-y: scroll; scrollbar-size-vertical: 1; padding: 0 1; }"

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[Text] = []
        self.as_table = False
        self.wanted = ""  # The text of the find
        self.match = self.match_count = 0
        self._record: Row | None = None
        self._detail = Detail(80)

    def display_record(self, record: Row | None, detail: Detail) -> None:
        is_other = (record and record["id"]) != (self._record and self._record["id"])
        self._record, self._detail = record, detail
        if is_other:
            self.match = 0
            self.scroll_to(y=0, animate=False, immediate=True)
        self.lay_out(follow_match=is_other)

    def on_resize(self) -> None:
        self.lay_out()

    def lay_out(self, follow_match: bool = False) -> None:
        width = self._detail.width = max(20, self.scrollable_content_region.width)
        self.lines, self.match_count = [], 0
        for key, text in self._blocks():
            self._mark_matches(text)
            wrapped = text.wrap(self.app.console, width - (0 if key is None else _KEY_WIDTH + 3), overflow="fold")
            for index, line in enumerate(wrapped):
                label = set_cell_size("" if index or key is None else one_line(key), _KEY_WIDTH)
                self.lines.append(line if key is None else Text.assemble((label, "bold"), (" │ ", "dim"), line))
        self.virtual_size = Size(width, len(self.lines))
        marked = (at for at, line in enumerate(self.lines) if any(span.style is _CURRENT_MATCH for span in line.spans))
        if follow_match and (row := next(marked, None)) is not None:
            self.scroll_to(y=max(0, row - self.size.height // 3), animate=False, force=True)
        self.refresh()

    def _blocks(self) -> Iterator[tuple[str | None, Text]]:
        record, detail = self._record, self._detail
        if record is None:
            return
        if not self.as_table:
            yield from ((None, text) for text in detail.rollout(record))
        else:
            facts = [(key, record[key]) for key in RECORD_KEYS if key not in ("input", "output", "extra")]
            for key, value in (*facts, *record["extra"].items()):
                if key not in detail.hidden and value is not None:
                    yield key, detail.value(value)
            for side in ("input", "output"):
                if side not in detail.hidden:
                    yield None, Text("─" * (_KEY_WIDTH + 1) + "┼" + "─" * (detail.width - _KEY_WIDTH - 2), "dim")
                    yield side, detail.body(record, side)
        if (record["chars"] or 0) > LONG_OUTPUT:
            yield None, Text(f"… 'rq show {record['id']}' has the rest of this very long output.", "yellow")

    def _mark_matches(self, text: Text) -> None:
        flags = re.IGNORECASE if self.wanted.islower() else re.NOFLAG
        for found in re.finditer(re.escape(self.wanted), text.plain, flags) if self.wanted else ():
            if self.match_count < _MOST_MATCHES:
                text.stylize(_CURRENT_MATCH if self.match_count == self.match else MATCH_STYLE, *found.span())
                self.match_count += 1

    def render_line(self, y: int) -> Strip:
        row, width = self.scroll_offset.y + y, self.scrollable_content_region.width
        if row >= len(self.lines):
            return Strip.blank(width, self.rich_style)
        segments = self.lines[row].render(self.app.console)
        styled = [segment._replace(style=self.rich_style + segment.style) for segment in segments]
        return Strip(styled).adjust_cell_length(width, self.rich_style)
