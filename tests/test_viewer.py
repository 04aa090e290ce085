import asyncio
import re
from contextlib import asynccontextmanager
from functools import wraps

import pytest
from chats import Call, Said, flattened
from support import on_terminal, record

import rq
from rq.cli.view import parse_filter_bar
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
    app = Viewer(rq.connect(project.db.path), parse_filter_bar(typed), parse_filter_bar, typed, **options)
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


@pytest.mark.folders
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


@pytest.mark.folders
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


@pytest.fixture
def agents(project):
    def episode(run, step, prompt):
        turns = [
            Said(f"{run}{step}{prompt} says {n}", [Call("cat", {"n": f'"{n}"'}, "row\n" * 30 + "deep\n" + "row\n" * 9)])
            for n in range(1, 21)
        ]
        asked = "system\n" + "policy\n" * 50 + f"user\nquestion {prompt}\nassistant\n"
        return record(step=step, input=asked, output=flattened(turns), request_id=f"{run}{step}{prompt}")

    for run, prompts in (("exp", "pq"), ("new", "qp")):
        project.write(f"{run}/all.jsonl", [episode(run, step, prompt) for step in (1, 2) for prompt in prompts])
    project.ingest("exp", "new")
    return project


@in_a_loop
async def test_the_input_and_long_results_are_folded_until_they_are_wanted(agents):
    async with viewing(agents, "--tool cat", size=(100, 40)) as viewer:
        assert "--tool cat" in viewer.screen and "question p" in viewer.screen
        assert "policy" not in viewer.screen and "more lines" in viewer.screen
        await viewer.press("i")
        assert "policy" in viewer.screen
        await viewer.press("i", "z")
        assert "more lines" not in viewer.screen
        await viewer.press("z")
        await viewer.answer("f", "deep")
        assert "deep\n" in viewer.screen.replace(" ", "").replace("│", "") and "1/20 here" in viewer.screen
        await viewer.answer("f", '"7"')
        assert "in 8 rollouts" in viewer.screen


@in_a_loop
async def test_the_place_is_kept_from_rollout_to_rollout_and_run_to_run(agents):
    async with viewing(agents) as viewer:
        await viewer.press("J", "J", "J", "J", "K")
        assert "exp1p says 3" in viewer.screen and "says 2" not in viewer.screen
        await viewer.press("N", "n")
        assert "exp2q says 3" in viewer.screen
        await viewer.answer("u", "new")
        assert "new2q says 3" in viewer.screen
        await viewer.answer("O", "12")
        assert "new2q says 12" in viewer.screen
        await viewer.press("e", "n")
        assert "new2p says 20" in viewer.screen


@in_a_loop
async def test_side_by_side_and_the_same_prompt_elsewhere(agents):
    async with viewing(agents, size=(100, 40), first_id="exp2p") as viewer:
        await viewer.press("x", "a")
        assert [f"{run}{step}p says 1" in viewer.screen for run in ("exp", "new") for step in (1, 2)] == [True] * 4
        await viewer.press("down", "enter")
        await viewer.press("J", "J")
        assert any("exp2p says 2" in line and "new1p says 2" in line for line in viewer.screen.splitlines())
        assert "first part in turn 1" in viewer.screen
        await viewer.press("x", "l")
        assert "exp2p" not in viewer.screen and "question q" in viewer.screen


def test_what_is_neither_a_path_nor_an_id(agents):
    assert "no file or folder ffff0000, and no rollout" in on_terminal(agents, "view", "ffff0000")


@in_a_loop
async def test_a_label_is_set_and_taken_off(run):
    async with viewing(run) as viewer:
        await viewer.answer("L", "verdict 'a hack' it's odd")
        assert "labels verdict a hack  it's odd" in viewer.screen
        await viewer.press("n", "L", "enter")
        assert run.values("request_id", where="verdict = 'a hack'") == ["id-0-0", "id-0-1"]
        await viewer.answer("L", "verdict --remove")
        await viewer.answer("L", "score 1")
        assert "a key of every rollout" in viewer.screen and run.db.label()[0]["rollouts"] == 1


@in_a_loop
async def test_a_blind_sample_and_labels_on_one_line(run):
    for name in ("first", "second"):
        run.db.label(name, "secret", note="a\nnote")
    sample = rq.api.Order(sample=2, seed=1)
    async with viewing(run, sample=sample, is_blind=True) as viewer:
        assert not re.search(r"secret|latecomer|score -?\d|mean", viewer.screen)
        seen = [viewer.app.view.record["id"]]
        await viewer.press("n", "n", "b")
        assert {*seen, viewer.app.view.record["id"]} == set(run.values("id", sample=2, seed=1))
        assert "labels first secret  second secret" in viewer.screen and re.search(r"score -?\d", viewer.screen)
