import asyncio
from contextlib import asynccontextmanager
from functools import wraps

import pytest
from support import record

from rq.cli.view import parse_filter_bar
from rq.query.runner import QueryRunner
from rq.viewer.app import Viewer


def in_a_loop(test):
    return wraps(test)(lambda **fixtures: asyncio.run(asyncio.wait_for(test(**fixtures), 120)))


@pytest.fixture
def run(project):
    for step in (0, 20, 100):
        rows = [
            record(step=step, score=score, output=f"[/b] s{step}r{n}", request_id=f"id-{step}-{n}")
            for n, score in enumerate((9, 10, -1))
        ]
        rows[2]["output"] += "\n" * 100 + "needle and Needle" * (step > 0)
        project.write(f"exp/{step}.jsonl", [row | ({"late": "latecomer"} if step == 100 else {}) for row in rows])
    project.write("other/1.jsonl", [record(output="elsewhere")])
    project.ingest("exp", "other")
    return project


class Driver:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
        await self.settle()

    async def answer(self, key, text):
        await self.press(key, "ctrl+u", *text, "enter")

    async def settle(self):
        await self.pilot.pause()
        await asyncio.gather(*(worker.wait() for worker in self.app.workers if worker.group == "find"))
        await self.app.moves.join()
        await self.pilot.pause()

    @property
    def at(self):
        return self.app.view.record["request_id"]

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())


@asynccontextmanager
async def viewing(project, typed="", size=(80, 24), **options):
    app = Viewer(QueryRunner(project.db.path), parse_filter_bar(typed), parse_filter_bar, typed, **options)
    async with app.run_test(size=size) as pilot:
        driver = Driver(app, pilot)
        await driver.settle()
        yield driver


@in_a_loop
async def test_moving_through_rollouts_steps_and_groups(run):
    async with viewing(run) as viewer:
        assert "step 0 (1/3)" in viewer.screen and "[/b] s0r0" in viewer.screen
        for keys, place in [
            ("p", "0-0"),
            ("nnn", "20-0"),
            ("p", "0-2"),
            ("NN", "100-0"),
            ("P", "20-0"),
            ("[", "20-1"),
            ("[", "20-2"),
        ]:
            await viewer.press(*keys)
            assert viewer.at == f"id-{place}"
        assert [member["score"] for member in viewer.app.view.group] == [10, 9, -1]
        await viewer.press("o")
        assert (viewer.at, "best first" in viewer.screen) == ("id-20-1", True)


@in_a_loop
async def test_scrolling_and_the_two_styles(run):
    async with viewing(run, "--reqid id-20-2") as viewer:
        for key, shows_end in (("G", True), ("k", False), ("j", True), ("g", False)):
            await viewer.press(key)
            assert ("needle" in viewer.screen) == shows_end
        await viewer.press("s")
        assert "request_id    │ id-20-2" in viewer.screen


@in_a_loop
async def test_find_goes_through_the_whole_run_with_a_counter(run):
    async with viewing(run) as viewer:
        await viewer.answer("f", "needle")
        assert viewer.at == "id-20-2" and "needle and" in viewer.screen and "1/2 here · in 2 rollouts" in viewer.screen
        for place, counter in (("20-2", "2/2"), ("100-2", "1/2"), ("100-2", "2/2"), ("20-2", "1/2")):
            await viewer.press("enter")
            assert viewer.at == f"id-{place}" and f"{counter} here" in viewer.screen
        await viewer.press("escape")
        assert "here ·" not in viewer.screen


@in_a_loop
async def test_jumping_filtering_and_mistakes(run):
    async with viewing(run) as viewer:
        await viewer.answer("r", "ID1001")
        assert viewer.at == "id-100-1"
        await viewer.answer("/", "needle --step ..50")
        assert (viewer.at, len(viewer.app.view.refs)) == ("id-20-2", 1)
        await viewer.answer("/", "-e (")
        assert viewer.at == "id-20-2" and "bad regex" in viewer.screen
        await viewer.answer("r", run.values("id")[0][:8])
        assert viewer.at == "id-0-0" and "outside the filter" in viewer.screen
        await viewer.answer("/", "absent")
        await viewer.press(*"nNotlu]cs", "escape")
        assert viewer.app.view.record is None


@in_a_loop
async def test_pickers_fields_and_masks(run):
    async with viewing(run, size=(200, 50)) as viewer:
        await viewer.press("t", "1", "enter")
        await viewer.press("l", "down", "enter")
        assert viewer.at == "id-100-1" and "latecomer" in viewer.screen
        await viewer.press("v", "end", "space", "escape")
        assert "latecomer" not in viewer.screen
        await viewer.answer("m", r"s\d+r")
        assert "[/b] *1" in viewer.screen
        await viewer.press("u", "down", "enter")
        assert "elsewhere" in viewer.screen


@in_a_loop
async def test_new_and_rewritten_steps_appear(run):
    async with viewing(run) as viewer:
        await viewer.press("n")
        run.write("exp/120.jsonl", [record(step=120)])
        run.ingest()
        while "(1/4)" not in viewer.screen:
            await asyncio.sleep(0.1)
        assert viewer.at == "id-0-1"
        run.write("exp/0.jsonl", [record(step=0, output="second attempt")])
        run.ingest()
        while "second attempt" not in viewer.screen:
            await asyncio.sleep(0.1)


@in_a_loop
async def test_it_opens_on_the_run_that_was_named_and_copies_helps_and_quits(run):
    async with viewing(run, start_at=str(run.folder / "other")) as viewer:
        await viewer.press("c", "?")
        assert viewer.app.clipboard == run.values("id", run="other")[0]
        assert "Next, previous step" in viewer.screen
        await viewer.press("escape")
        await viewer.pilot.press("q")
    assert viewer.app.return_code == 0
