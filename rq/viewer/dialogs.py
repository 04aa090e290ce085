"""The pickers, the help screen, and the bar in which the reader types."""

from collections.abc import Collection, Sequence
from typing import ClassVar, TypeVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, SelectionList, Static
from textual.widgets.option_list import Option

from rq.output.tables import one_line
from rq.viewer.finder import Finder

Result = TypeVar("Result")
MOST_OPTIONS = 2000


class _Dialog(ModalScreen[Result]):
    AUTO_FOCUS = "*"
    DEFAULT_CSS = """
    _Dialog { align: center middle; }
    _Dialog #box { width: 76; max-width: 100%; height: auto; max-height: 95%; }
    _Dialog #box { border: round $primary; background: $surface; }
    _Dialog OptionList { border: none; max-height: 70vh; text-wrap: nowrap; text-overflow: ellipsis; }
    _Dialog OptionList:focus { border: none; }
    """


class Picker(_Dialog[int | None]):
    """Lets the reader choose a line, and gives its index.

    Typing narrows the lines to those with a word that starts so.
    """

    DEFAULT_CSS = "Picker.wide #box { width: 100%; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss"),
        *(Binding(key, f"list('{action}')") for key, action in {"down": "cursor_down", "up": "cursor_up"}.items()),
        *(Binding(key, f"list('{action}')") for key, action in {"pagedown": "page_down", "pageup": "page_up"}.items()),
    ]

    def __init__(self, title: str, lines: Sequence[Text], current: int) -> None:
        super().__init__(classes="wide" if any(len(line) > 72 for line in lines) else "")
        self._title, self._lines, self._current = title, lines, current

    def compose(self) -> ComposeResult:
        with Vertical(id="box") as box:
            box.border_title = self._title
            yield Input(placeholder="type to narrow, Enter to choose", compact=True)
            yield OptionList()

    def on_mount(self) -> None:
        self._list("")

    def _list(self, typed: str) -> None:
        words = [line.plain.split() for line in self._lines]
        places = [at for at, line in enumerate(words) if any(word.startswith(typed) for word in line)]
        places.sort(key=lambda at: (words[at][0].rstrip("*") != typed, not words[at][0].startswith(typed)))
        start = 0 if typed else max(0, self._current - MOST_OPTIONS // 2)
        options = self.query_one(OptionList).clear_options()
        options.add_options([Option(self._lines[at], str(at)) for at in places[start : start + MOST_OPTIONS]])
        options.highlighted = 0 if typed else self._current - start
        self.call_after_refresh(options.scroll_to_highlight)

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._list(event.value.strip())

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.action_list("select")

    def action_list(self, action: str) -> None:
        getattr(self.query_one(OptionList), f"action_{action}")()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self.dismiss(int(event.option_id or 0))


class FieldPicker(_Dialog[set[str]]):
    """Lets the reader choose fields, and gives the names of those to hide."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,v,q", "close")]

    def __init__(self, names: Sequence[str], hidden: Collection[str]) -> None:
        super().__init__()
        self._names, self._hidden = names, hidden

    def compose(self) -> ComposeResult:
        with Vertical(id="box") as box:
            box.border_title = "Fields: Space toggles, Esc closes"
            yield SelectionList[str](*((Text(one_line(name)), name, name not in self._hidden) for name in self._names))

    def action_close(self) -> None:
        self.dismiss(set(self._names) - set(self.query_one(SelectionList).selected))


class Help(_Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark", "dismiss")]

    def __init__(self, keys: Sequence[tuple[str, str]]) -> None:
        super().__init__()
        self._keys = keys

    def compose(self) -> ComposeResult:
        table = Table.grid(padding=(0, 2), pad_edge=True)
        for keys, meaning in self._keys:
            table.add_row(Text(keys, "bold cyan"), Text(meaning))
        with VerticalScroll(id="box") as box:
            box.border_title = "Keys"
            yield Static(table)


class Bar(Horizontal):
    def __init__(self, finder: Finder) -> None:
        self._label, self._typed, self._finder = Static(id="label"), Input(id="typed", compact=True), finder
        super().__init__(self._label, self._typed, finder, id="bar")
        self.question = ""

    def ask(self, question: str, last_answer: str) -> None:
        self.question, self.display = question, True
        self._label.update(question)
        self._typed.value = last_answer
        self._typed.placeholder = "NAME VALUE and any note, or NAME --remove" if question == "label" else ""
        self._typed.focus()
        self._finder.display = question == "find"
        self._finder.show_count()
