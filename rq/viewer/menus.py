"""What each picker lists, and where a choice leads."""

from collections.abc import Callable
from typing import NamedTuple

from rich.text import Text

from rq.api.browser import Browser, View
from rq.core.errors import NotFoundError
from rq.output.tables import one_line
from rq.viewer import panels

_ROLLOUTS_AROUND = 4000


class Menu(NamedTuple):
    title: str
    lines: list[Text]
    current: int
    go: Callable[[int], View]


def steps(browser: Browser, view: View) -> Menu:
    listed = [step for step, _ in view.means]
    lines = [panels.step_line(step.number, mean) for step, mean in view.means]
    current = listed.index(view.step) if view.step in listed else 0
    return Menu("Step", lines, current, lambda at: browser.go_to_steps([listed[at]]))


def runs(browser: Browser, view: View) -> Menu:
    listed = list(dict.fromkeys(step.series for step in view.steps))
    lines = [Text(one_line(f"{browser.mask.text(run)} · {split}")) for run, split in listed]
    current = listed.index(view.step.series) if view.step and view.step.series in listed else 0
    return Menu("Run", lines, current, lambda at: browser.go_to_run(listed[at]))


def rollouts(browser: Browser, view: View) -> Menu:
    start = max(0, view.place - _ROLLOUTS_AROUND)
    rows = browser.listed(view.refs[start : start + 2 * _ROLLOUTS_AROUND])
    lines = [panels.rollout_line(place, row, view.id_length) for place, row in enumerate(rows, start)]
    title = "Rollout: id, score, advantage, characters, question, output"
    return Menu(title, lines, view.place - start, lambda at: browser.jump(rows[at]["id"]))


def visits(browser: Browser, view: View) -> Menu:
    if not (view.record and view.record["prompt_id"]):
        raise NotFoundError("This rollout has no prompt.")
    rows = browser.visits(view.record["prompt_id"])
    lines = [panels.visit_line(row, view.id_length) for row in rows]
    current = next((at for at, row in enumerate(rows) if row["id"] == view.record["id"]), 0)
    title = "This prompt: step, run, id, score, advantage, output"
    return Menu(title, lines, current, lambda at: browser.jump(rows[at]["id"]))


MENUS = {menu.__name__: menu for menu in (steps, runs, rollouts, visits)}
