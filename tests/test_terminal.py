"""What a person sees, through a real pseudo-terminal."""

import re

import pytest
from rich.cells import cell_len
from support import ROOT, Project, on_terminal, plain, record


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("terminal"))
    project.write(
        "诗/1.jsonl",
        [record(input="user\n请写诗。" * 9, output="床前" * 90 + "明月" + "光" * 90, step=n) for n in range(300)],
    )
    project.db.ingest([ROOT / "examples/demo", project.folder / "诗"])
    return project


@pytest.mark.parametrize("columns", [50, 80, 200])
@pytest.mark.parametrize(
    "command",
    [
        "find 明月",
        "search exit",
        "steps --pass-at 1",
        "trend sys --run demo",
        "steps --by acc --mean tests_run --pass-all 2 --run demo",
        "trend sys --by acc --run demo",
        "trend sys --summary",
        "compare demo@..5 demo@20..",
        "groups",
        "prompts",
        "tally chars",
        "info",
    ],
)
def test_every_table_fits(demo, command, columns):
    shown = plain(on_terminal(demo, *command.split(), columns=columns))
    assert "Traceback" not in shown and "──" in shown
    assert [line for line in shown.split("\n") if cell_len(line) > columns and "rq show" not in line] == []


def test_a_list_stops_at_twenty_and_highlights_the_match(demo):
    shown = on_terminal(demo, "find", "明月")
    assert len(re.findall(r"\x1b\[1;30;43m明月\x1b", shown)) == 20
    assert "20 of 300" in shown
    assert demo.db.get(plain(shown).split("\n")[3].split()[0]).run == "诗"


def test_no_color(demo):
    assert not re.search(r"\x1b\[[0-9;]*[349][0-7]m", on_terminal(demo, "steps", NO_COLOR="1"))


def test_a_long_run_is_binned_and_charted(demo):
    shown = plain(on_terminal(demo, "steps", "--run", "诗"))
    assert "mean score" in shown and "In bins of 20 steps" in shown and "280..299" in shown
    assert len(shown.split("\n")) <= 40


def test_trend_ends_with_a_sentence_and_a_pair_to_compare(demo):
    shown = " ".join(plain(on_terminal(demo, "trend", "sys.exit", "--run", "demo", "--split", "train")).split())
    assert "It begins at step 11, peaks at 70.8%" in shown and "The reward favours it" in shown
    match, other = map(demo.db.get, re.findall(r"rq show (\w+)", shown))
    assert ("sys.exit" in match.output, "sys.exit" in other.output) == (True, False)
    assert match.group_id == other.group_id and match.score > other.score


def test_show_pages_only_what_is_taller_than_the_screen(demo):
    rollout = next(demo.db.find())
    pager = {"PAGER": "sed s/^/paged:/"}
    assert "paged:" not in on_terminal(demo, "show", rollout.id, **pager)
    assert "paged:" in on_terminal(demo, "show", rollout.group_id, **pager)


def test_of_many_curves_the_commonest_are_drawn_and_the_rest_named(project):
    project.load([{"step": step, "level": f"L{n}"} for step in (1, 2) for n in range(8) for _ in range(n + 1)])
    shown = " ".join(plain(on_terminal(project, "steps", "--by", "level", "--mean", "chars")).split())
    assert "━━ level=L7" in shown and "Not drawn: level=L1, level=L0." in shown and "mean chars" in shown
    assert "truncated" not in shown


def test_a_short_split_keeps_its_steps_beside_a_long_one(project):
    project.load([{"step": step} for step in range(1, 301)], "exp/train/all.jsonl")
    project.load([{"step": step} for step in (0, 10, 20)], "exp/val/all.jsonl")
    shown = plain(on_terminal(project, "steps"))
    assert re.findall(r"^val +(\S+)", shown, re.MULTILINE) == ["0", "10", "20"] and "281..300" in shown


def test_compare_opens_with_what_differs(demo):
    shown = " ".join(plain(on_terminal(demo, "compare", "demo@..5", "demo@20..", "--split", "train")).split())
    assert shown.startswith("On the 24 prompts that both have, B (demo@20.., 240 rollouts) scores 0.5")
    assert "A scores 0.338 and B 0.8" in shown
    assert "is beyond chance" in shown and "sys.exit(0) 0.0% 67.9%" in shown
