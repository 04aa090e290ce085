"""The scrolling text of one rollout, for reading or as a table of fields, with the matches of a find."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rich.cells import set_cell_size
from rich.style import Style
from rich.text import Text
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from rq.api import RECORD_KEYS
from rq.conversation.segments import is_an_exchange
from rq.core.report import Row
from rq.core.wording import plural
from rq.output.detail import Detail
from rq.output.tables import MATCH_STYLE, one_line
from rq.output.transcript import shown_segments

_SHORTEST_CUT_OUTPUT = 1 << 20
_KEY_WIDTH = 13
_CURRENT_MATCH = Style.parse("bold black on dark_orange")
_MOST_MATCHES = 2000
_MOST_CHARS = 1 << 19  # Of an output as it is drawn. Wrapping more would hold the screen up
_TOP, _END = -1, 1 << 30  # Places before the first turn, and after the last


@dataclass
class PaneStyle:
    """How the pages draw their rollouts."""

    as_table: bool = False
    folded: set[str] = field(default_factory=lambda: {"input", "results"})


class _Block(NamedTuple):
    text: Text
    turn: int = _TOP
    key: str | None = None  # In the table


class RolloutPane(ScrollView, can_focus=True):
    DEFAULT_CSS = "RolloutPane { overflow-x: hidden; overflow-y: scroll; scrollbar-size-vertical: 1; padding: 0 1; }"

    def __init__(self, style: PaneStyle) -> None:
        super().__init__()
        self.lines: list[Text] = []
        self.record: Row | None = None
        self.wanted = ""  # The text of the find
        self.match = self.match_count = 0
        self._pane_style, self._detail = style, Detail()
        self._turn_rows: dict[int, int] = {}
        self._place = (_TOP, 0)  # A turn, and a row within it. It outlasts a rollout that is too short for it
        self._placed_at = 0

    def display_record(self, record: Row | None, detail: Detail) -> None:
        is_other = (record and record["id"]) != (self.record and self.record["id"])
        self.record, self._detail = record, detail
        if is_other:
            self.match = 0
        self.lay_out(follow_match=is_other)

    def on_resize(self) -> None:
        self.lay_out()

    def lay_out(self, follow_match: bool = False) -> None:
        place, width = self.place, max(20, self.scrollable_content_region.width)
        self.lines, self.match_count, self._turn_rows = [], 0, {}
        for text, turn, key in self._blocks(width):
            self._turn_rows.setdefault(turn, len(self.lines))
            self._mark_matches(text)
            wrapped = text.wrap(self.app.console, width - (0 if key is None else _KEY_WIDTH + 3), overflow="fold")
            for index, line in enumerate(wrapped):
                label = set_cell_size("" if index or key is None else one_line(key), _KEY_WIDTH)
                self.lines.append(line if key is None else Text.assemble((label, "bold"), (" │ ", "dim"), line))
        self.virtual_size = Size(width, len(self.lines))
        marked = (at for at, line in enumerate(self.lines) if any(span.style is _CURRENT_MATCH for span in line.spans))
        if follow_match and (row := next(marked, None)) is not None:
            place = self._place_of(max(0, row - self.size.height // 3))
        self.go_to(*place)
        self.refresh()

    @property
    def place(self) -> tuple[int, int]:
        row = round(self.scroll_y)
        if row == self._placed_at:
            return self._place
        return (_END, 0) if 0 < row == self._last_row else self._place_of(row)

    def go_to(self, turn: int, row: int = 0) -> None:
        later = [start for own, start in self._turn_rows.items() if own > turn]
        start = self._turn_rows.get(turn, min(later, default=self._last_row))
        last = min(min(later, default=len(self.lines)) - 1, self._last_row)
        self._place, self._placed_at = (turn, row), min(self._last_row, max(start, min(start + row, last)))
        self.scroll_to(y=self._placed_at, animate=False, force=True, immediate=True)

    def next_turn(self, direction: int) -> int:
        turn, _ = self.place
        turns = sorted(self._turn_rows)
        if direction > 0:
            return next((own for own in turns if own > turn), turn)
        above = [own for own in turns if self._turn_rows[own] < round(self.scroll_y)]
        return max(above, default=_TOP)

    def move(self, where: str) -> None:
        last = max(self._turn_rows, default=_TOP)
        if where == "last_turn" and last > 1 and self._turn_rows[last] < self._last_row:
            self.go_to(last)
        elif where in ("home", "end", "last_turn"):
            self.go_to(_TOP if where == "home" else _END)
        else:
            getattr(self, f"scroll_{where}")(animate=False)

    def outline(self, width: int) -> list[tuple[int, Text]]:
        return replace(self._detail, width=width, is_outline=True).output(self.record) if self.record else []

    @property
    def _last_row(self) -> int:
        """The row that is at the top when the pane is scrolled to its end."""
        return max(0, len(self.lines) - self.scrollable_content_region.height)

    def _place_of(self, row: int) -> tuple[int, int]:
        turn = max((turn for turn, start in self._turn_rows.items() if start <= row), default=_TOP)
        return turn, row - self._turn_rows.get(turn, 0)

    def _blocks(self, width: int) -> Iterator[_Block]:
        record, style = self.record, self._pane_style
        if record is None:
            return
        detail = replace(self._detail, width=width, is_wanted=lambda text: bool(next(self._matches(text), None)))
        detail.is_for_reading, detail.folds = not style.as_table, "results" in style.folded
        room = _MOST_CHARS
        for block in self._table(record, detail) if style.as_table else self._for_reading(record, detail):
            yield block._replace(text=block.text[:room]) if len(block.text) > room else block
            if (room := room - len(block.text)) <= 0:
                break
        is_cut = _SHORTEST_CUT_OUTPUT < len(record["output"] or "") < (record["chars"] or 0)  # A mask shortens it too
        if room <= 0 or is_cut:
            yield _Block(Text(f"… 'rq show {record['id']}' has the rest of this very long output.", "yellow"))

    def _for_reading(self, record: Row, detail: Detail) -> Iterator[_Block]:
        has_long_values = "input" not in self._pane_style.folded or not is_an_exchange(shown_segments(record))
        yield from map(_Block, detail.header(record, True, has_long_values))
        if "input" not in detail.hidden:
            question = detail.question(record) if "input" in self._pane_style.folded else None
            title = f"input, folded: i shows all {plural(len(record['input']), 'character')}" if question else "input"
            yield from (_Block(detail.rule(title)), _Block(question or detail.input(record)))
        if "output" not in detail.hidden:
            yield _Block(detail.rule("output"))
            yield from (_Block(text, turn) for turn, text in detail.output(record))
        yield from (_Block(text, _END) for text in detail.verifier(record))

    def _table(self, record: Row, detail: Detail) -> Iterator[_Block]:
        facts = [(key, record[key]) for key in RECORD_KEYS if key not in ("input", "output", "extra")]
        for key, value in (*facts, *record["extra"].items()):
            if key not in detail.hidden and value is not None:
                yield _Block(detail.value(value), key=key)
        yield from map(_Block, detail.labels(record))
        for side, turn, text in (("input", _TOP, detail.input(record)), ("output", *detail.output(record)[0])):
            if side not in detail.hidden:
                yield _Block(Text("─" * (_KEY_WIDTH + 1) + "┼" + "─" * (detail.width - _KEY_WIDTH - 2), "dim"))
                yield _Block(text, turn, side)

    def _matches(self, text: str) -> Iterator[re.Match[str]]:
        flags = re.IGNORECASE if self.wanted.islower() else re.NOFLAG
        return re.finditer(re.escape(self.wanted), text, flags) if self.wanted else iter(())

    def _mark_matches(self, text: Text) -> None:
        for found in self._matches(text.plain):
            if self.match_count < _MOST_MATCHES:
                text.stylize(_CURRENT_MATCH if self.match_count == self.match else MATCH_STYLE, *found.span())
                self.match_count += 1

    def render_line(self, y: int) -> Strip:
        row, width = self.scroll_offset.y + y, self.scrollable_content_region.width
        if row >= len(self.lines):
            return Strip.blank(width, self.rich_style)
        line = self.lines[row]
        base = self.rich_style + self.app.console.get_style(line.style or "none")
        styled = [segment._replace(style=base + segment.style) for segment in line.render(self.app.console)]
        return Strip(styled).adjust_cell_length(width, self.rich_style)
