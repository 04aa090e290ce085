"""The viewer's screen: keys become moves of the browser, which run in a thread, and each new view is drawn."""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option

from rq.api import LABELS, RECORD_KEYS, Database, Filter, Keywords, Order, parse_mask
from rq.api.browser import Move, View
from rq.core.errors import Error, QueryError
from rq.core.jsontext import typed_value
from rq.output.detail import Detail
from rq.output.tables import one_line
from rq.viewer import dialogs, keys, panels
from rq.viewer.dialogs import Bar
from rq.viewer.finder import Finder
from rq.viewer.menus import MENUS
from rq.viewer.pane import PaneStyle, RolloutPane

_SECONDS_BETWEEN_LOOKS = 1.0
# A name, a value that may be in quotes, and any note
_TYPED_LABEL = re.compile(r"""\s*(\S+)\s+(?:"([^"]+)"|'([^']+)'|(\S+))\s*(?:--note\s+)?(.*?)\s*""")
_ALWAYS_SHOWN = ("id", "run", "split", "step", "position", "extra")


class Viewer(App[None]):
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None
    BINDINGS: ClassVar[list[BindingType]] = [
        *keys.BINDINGS,
        Binding("escape", "cancel"),
        Binding("enter", "next_match"),
    ]
    CSS_PATH = "app.tcss"

    def __init__(
        self,
        database: Database,
        chosen: Filter,
        parse_filter: Callable[[str], Filter],
        filter_text: str = "",
        start_at: str | None = None,
        first_id: str | None = None,
        sample: Order | None = None,
        is_blind: bool = False,
    ) -> None:
        super().__init__()
        self._database, self._browser, self._parse_filter = database, database.browse(chosen, sample), parse_filter
        self.view = self._browser.open(start_at, is_blind)  # Before the screen opens, so that an error is plain
        if first_id:
            self.view = self._browser.jump(first_id)
        self.moves: asyncio.Queue[Move] = asyncio.Queue()
        self._pane_style = PaneStyle()
        self.page, self.pinned = RolloutPane(self._pane_style), RolloutPane(self._pane_style)
        self.pinned.display = self.pinned.can_focus = False
        self._finder = Finder(self._browser, self.page, self._move, lambda error: self._say(str(error), "bold red"))
        self._answers = {"filter": filter_text, "mask": database.mask.regex, "label": ""}
        self._fields = dict.fromkeys(key for key in RECORD_KEYS if key not in _ALWAYS_SHOWN)
        self.hidden_fields: set[str] = set()

    def compose(self) -> ComposeResult:
        self._heading, self._strip, self._status = (Static(id=name) for name in ("heading", "strip", "status"))
        self._group, self._bar = OptionList(id="group"), Bar(self._finder)
        self._group.can_focus = False
        middle = Horizontal(self.pinned, self.page, self._group, id="middle")
        yield from (self._heading, self._strip, middle, self._bar, self._status)

    def on_mount(self) -> None:
        self.page.focus()
        self._draw(self.view)
        self.run_worker(self._make_moves())
        self.set_interval(_SECONDS_BETWEEN_LOOKS, self._look_for_news)

    def _look_for_news(self) -> None:
        if self.moves.empty():
            self.moves.put_nowait(self._browser.refresh)

    def on_resize(self) -> None:
        self.call_after_refresh(lambda: self._strip.update(panels.score_strip(self.view, self.size.width - 2)))

    def _move(self, move: Move) -> None:
        self._finder.stay_here()
        self.moves.put_nowait(move)

    async def _make_moves(self) -> None:
        """Make the queued moves one at a time and in order, off the thread that draws."""
        while True:
            move = await self.moves.get()
            try:
                if view := await asyncio.to_thread(move):
                    self._draw(view)
            except Error as error:
                self._say(str(error), "bold red")
            self.moves.task_done()

    def _draw(self, view: View) -> None:
        self.view, record = view, view.record
        self._fields |= dict.fromkeys(record["extra"] if record else ())
        self._heading.update(panels.heading(view, self._browser.mask.text(self._answers["filter"])))
        self._strip.update(panels.score_strip(view, self.size.width - 2))
        self._strip.display = view.is_blind or not (view.step and view.step.number is None)
        detail = Detail(80, view.id_length, view.chosen, self.hidden_fields)
        self.page.display_record(record, detail)
        self.pinned.display_record(self.pinned.record, detail)
        self._say(view.message or panels.first_difference(self.pinned.record, record, detail), "yellow")
        ids = [member["id"] for member in view.group]
        self._group.styles.width = view.id_length + 16
        self._group.border_title = "group: score, adv" if ids else "no group"
        self._group.set_options([Option(panels.member_line(member, view.id_length)) for member in view.group])
        self._group.highlighted = ids.index(record["id"]) if record and record["id"] in ids else None
        self._finder.show_count()

    def _say(self, message: str, style: str = "") -> None:
        self._status.styles.height = "auto" if message else 1
        self._status.styles.text_wrap = "wrap" if message else "nowrap"
        self._status.update(Text(one_line(message), style) if message else Text(keys.HINT, "dim"))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return len(self.screen_stack) == 1 or action in ("quit", "focus_next")

    def action_move(self, direction: int) -> None:
        self._move(partial(self._browser.move, direction))

    def action_move_step(self, direction: int) -> None:
        self._move(partial(self._browser.move_step, direction))

    def action_move_in_group(self, direction: int) -> None:
        self._move(partial(self._browser.move_in_group, direction))

    def action_sort(self) -> None:
        self._move(self._browser.next_sort)

    def action_blind(self) -> None:
        def switch() -> View:
            view = self._browser.switch_blindness()
            self.pinned.record = self.pinned.record and self._browser.record(self.pinned.record["id"])
            return view

        self._move(switch)

    def action_scroll(self, where: str) -> None:
        for page in (self.page, self.pinned):
            page.move(where)

    def action_move_turn(self, direction: int) -> None:
        self._go_to_turn(self.page.next_turn(direction))

    def _go_to_turn(self, turn: int) -> None:
        for page in (self.page, self.pinned):
            page.go_to(turn)

    def action_switch_style(self) -> None:
        self._pane_style.as_table = not self._pane_style.as_table
        self._draw(self.view)

    def action_fold(self, what: str) -> None:
        self._pane_style.folded ^= {what}
        self._draw(self.view)
        if what == "input":
            self.action_scroll("home")

    def action_pin(self) -> None:
        self.pinned.record = None if self.pinned.record else self.view.record
        self.pinned.display = self.pinned.record is not None
        self._group.display = not self.pinned.display
        self._draw(self.view)
        self.pinned.go_to(*self.page.place)

    def action_toggle_group(self) -> None:
        self._group.display = not self._group.display

    def action_copy_id(self) -> None:
        if self.view.record:
            self.copy_to_clipboard(self.view.record["id"])
            self._say(f"Copied {self.view.record['id']}")

    def action_help(self) -> None:
        self.push_screen(dialogs.Help(keys.HELP))

    def action_pick(self, name: str) -> None:
        try:
            title, lines, current, go = MENUS[name](self._browser, self.view)
        except Error as error:
            return self._say(str(error), "bold red")
        if lines:
            picker = dialogs.Picker(title, lines, current)
            self.push_screen(picker, lambda at: None if at is None else self._move(partial(go, at)))

    def action_pick_turn(self) -> None:
        outline, (here, _) = self.page.outline(self.size.width - 6), self.page.place
        current = next((at for at, (turn, _) in enumerate(outline) if turn >= here), len(outline) - 1)
        if outline:
            picker = dialogs.Picker("Outline", [line for _, line in outline], current)
            self.push_screen(picker, lambda at: None if at is None else self._go_to_turn(outline[at][0]))

    def action_pick_fields(self) -> None:
        def hide(names: set[str] | None) -> None:
            self.hidden_fields = names or set()
            self._draw(self.view)

        self.push_screen(dialogs.FieldPicker(list(self._fields), self.hidden_fields), hide)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option_list is self._group:
            self._move(partial(self._browser.jump, self.view.group[event.option_index]["id"]))

    def action_ask(self, question: str) -> None:
        self._bar.ask(question, self.page.wanted if question == "find" else self._answers.get(question, ""))

    def action_next_match(self) -> None:
        self._finder.next_match()

    def action_cancel(self) -> None:
        self._bar.display, self.page.wanted = False, ""
        self.page.lay_out()
        self.page.focus()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        question, answer = self._bar.question, event.value
        if question == "find" and answer:
            self.page.focus()  # Enter goes on from here, and the other keys work too
            self._finder.next_match() if answer == self.page.wanted else self._finder.start(answer)
            return
        self.action_cancel()
        if question == "id" and answer.strip():
            self._move(partial(self._browser.jump, answer))
        elif question in self._answers:
            self._move(partial(self._apply, question, answer))

    def _apply(self, question: str, answer: str) -> View:
        """Act on what was typed in the bar. The answer is remembered only once it has worked."""
        view = self._browser.view
        if question == "mask":
            view = self._browser.set_mask(parse_mask([answer] if answer else []))
            self.pinned.record = self.pinned.record and self._browser.record(self.pinned.record["id"])
        elif question == "filter":
            view = self._browser.set_filter(self._parse_filter(answer))
        elif answer.strip():
            view = self._browser.reload(self._label(answer))
        self._answers[question] = answer
        return view

    def _label(self, typed: str) -> str:
        """Set a label on the current rollout, or take it off. Returns what to tell the reader."""
        step, record, found = self._browser.view.step, self._browser.view.record, _TYPED_LABEL.fullmatch(typed)
        if not (found and step and record):
            raise QueryError("Type NAME VALUE and any note, or NAME --remove." if record else "There is no rollout.")
        name, value = found[1].removeprefix("labels."), found[2] or found[3] or found[4]
        only_this: Keywords = {"run": step.run, "id": record["id"]}
        if value != "--remove":
            self._database.label(found[1], typed_value(value), note=found[5] or None, **only_this)
            return f"Set {name} to {value}."
        if not self.view.is_blind and not any(f"{own}.".startswith(f"{name}.") for own, *_ in record[LABELS]):
            return f"It has no {name}."
        self._database.label(name, remove=True, **only_this)
        return f"Took {name} off."
