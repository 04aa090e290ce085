"""The blocks that a report is made of. `terminal.py` draws them on a screen, and `html/page.py` on a page.

A command's look is one function that yields blocks. Blocks are plain values, so making them imports nothing slow.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from rq.api import Filter
from rq.core.chart import Chart
from rq.core.report import Kinds, Row

if TYPE_CHECKING:
    from rich.text import Text

    from rq.analysis.diagnosis.finding import Excerpt
    from rq.analysis.step_report import Binnable
    from rq.output.detail import Detail


class Medium(NamedTuple):
    """What the blocks are going to be drawn on."""

    is_page: bool = False
    is_brief: bool = False  # A screen, and no limit was given, so long lists are cut short
    width: int = 110
    charts_in_a_row: int = 2


class Paragraph(NamedTuple):
    text: str
    style: Literal["plain", "heading", "note", "warning"] = "plain"
    indent: int = 0


class Charts(NamedTuple):
    """Charts whose lines share their names, and so one legend."""

    charts: Sequence[Chart]
    undrawn: Sequence[str] = ()  # The names of lines that there was no room for
    is_small: bool = False


@dataclass(frozen=True)
class TableStyle:
    """How a command's own table is best shown."""

    spare: Sequence[str] = ()  # Columns to leave out of a narrow screen, in this order
    stretchy: str | None = None  # The column that takes the room that is left
    wanted_width: int = 30  # Of that column
    wraps: Sequence[str] = ()
    draw: Callable[[Row, int], "Text"] | None = None  # Draws the stretchy column's cell at a given width
    labels: Mapping[str, str] = field(default_factory=dict)


class Table(NamedTuple):
    """Without a style, as for --fields or SQL, every column is shown just as it is."""

    kinds: Kinds
    rows: Sequence[Row]
    style: TableStyle | None = None
    steps: "Binnable | None" = None  # If given, a screen bins these steps so that the table fits
    lines_below: int = 0  # The room to leave then for what follows

    def title_and_columns(self) -> tuple[str, Kinds]:
        """With a style, empty columns are left out, and a run or split that all rows share becomes the title."""
        if self.style is None:
            return "", self.kinds
        shared = [name for name in ("run", "split") if name in self.kinds and self._is_constant(name)]
        empty = [name for name in self.kinds if name != self.style.stretchy and self._is_empty(name)]
        title = " · ".join(self.rows[0][name] for name in shared if self.rows[0][name])
        return title, {name: kind for name, kind in self.kinds.items() if name not in shared + empty}

    @property
    def has_step_ranges(self) -> bool:
        """Whether `step` and `last_step` are drawn as one column, such as 10..19."""
        return self.style is not None and {"step", "last_step"} <= self.kinds.keys()

    def _is_constant(self, name: str) -> bool:
        return len({str(row[name]) for row in self.rows}) == 1

    def _is_empty(self, name: str) -> bool:
        return all(row[name] is None for row in self.rows)


class Command(NamedTuple):
    """A command to copy. Whoever draws it adds `rq`, and --db if that is needed."""

    arguments: Sequence[str]
    indent: int = 0


class Example(NamedTuple):
    """One rollout as evidence. A page shows all of it, and a screen its excerpt and the command that shows it."""

    id: str
    remark: str = ""
    marked_by: Filter = Filter()  # What its text filters match is highlighted
    excerpt: "Excerpt | None" = None
    is_open: bool = True  # On a page
    indent: int = 0


class Rollouts(NamedTuple):
    """Rollouts to read in full."""

    kind: str  # What they are together: a rollout, a request, a group, a prompt, a pair, or just rollouts
    records: list[Row]
    detail: "Detail"


class Lines(NamedTuple):
    """Lines that are laid out already."""

    lines: Iterable["Text"]


class ShadedTokens(NamedTuple):
    """A text whose tokens are coloured by a number. Only a page draws it."""

    title: str
    tokens: Sequence[tuple[str, float | None]]


Block = Paragraph | Charts | Table | Command | Example | Rollouts | Lines | ShadedTokens
Blocks = Callable[[Medium], Iterable[Block]]
