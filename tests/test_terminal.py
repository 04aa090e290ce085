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
    assert "First seen at step 11." in shown and "The reward favours it" in shown
    match, other = map(demo.db.get, re.findall(r"rq show (\w+)", shown))
    assert ("sys.exit" in match.output, "sys.exit" in other.output) == (True, False)
    assert match.group_id == other.group_id and match.score > other.score


def test_show_pages_only_what_is_taller_than_the_screen(demo):
    rollout = next(demo.db.find())
    pager = {"PAGER": "sed s/^/paged:/"}
    assert "paged:" not in on_terminal(demo, "show", rollout.id, **pager)
    assert "paged:" in on_terminal(demo, "show", rollout.group_id, **pager)
