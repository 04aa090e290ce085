"""HTML pages stand alone, and keep text from dumps as text."""

from html.parser import HTMLParser

import pytest
from support import ROOT

NASTY = "<script>alert(1)</script><img/src=//localhost:9/x>"


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text, self.marked = [], [], "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href")) and value[0] != "#"]

    def handle_data(self, data):
        self.text += data
        if self.tags[-1:] == ["mark"]:
            self.marked.append(data)
            self.tags.append("/mark")


@pytest.mark.parametrize(
    "command",
    [
        ["why"],
        ["compare", "@..5", "@6.."],
        ["steps", "--by", NASTY],
        ["trend", NASTY],
        ["show", "r239", "--contains", NASTY],
        ["find", NASTY],
    ],
    ids=lambda command: command[0],
)
def test_a_page_stands_alone_and_keeps_text_as_text(project, command):
    rows = [
        {"step": n // 20, "input": f"{NASTY}{n // 2}", "output": f"so {NASTY * (n > 120 and n % 2)}", "score": n % 2}
        | {NASTY: f"{NASTY}{n // 2 % 2}", "request_id": f"r{n}"}
        for n in range(240)
    ]
    project.load(rows, run=NASTY.replace("/", ""))
    project.run(*command, "-o", "page.html")
    page = Parsed((project.folder / "page.html").read_text())
    assert not {"script", "img", "link"} & set(page.tags) and page.links == []
    assert NASTY in page.text and "page.html" not in page.text
    assert ("svg" in page.tags) == (command[0] not in ("show", "find"))
    assert command[0] == "steps" or (page.marked and all(NASTY in marked for marked in page.marked))


def test_a_long_output_is_folded_around_its_match_and_loses_nothing(project):
    output = "start " + "α" * 5000 + " needle " + "β" * 5000 + " end"
    project.load([{"output": output, "request_id": "r"}])
    html = project.run("show", "r", "--contains", "needle", "--format", "html").out
    shown = html.partition("characters before")[2].partition("</details>")[2].partition("<details>")[0]
    assert "<mark>needle</mark>" in shown and len(shown) < 2000
    assert [Parsed(html).text.count(part) for part in ("start ", "α", "β", " end")] == [1, 5000, 5000, 1]


def test_without_the_extra_or_on_another_command(project, tmp_path):
    project.db.ingest(ROOT / "examples/demo")
    (tmp_path / "matplotlib.py").write_text("raise ImportError")
    assert "'plot' extra" in project.run("steps", "-o", "a.html", exit=2, env={"PYTHONPATH": str(tmp_path)}).err
    assert "html is for why" in project.run("groups", "-o", "a.html", exit=2).err
    assert not (project.folder / "a.html").exists()


def test_the_title_does_not_say_where_the_command_ran(project):
    project.load([{"step": 1, "output": "a", "score": 1}])
    page = project.run("steps", "--db=rq.db", "--jobs", "1", "--ray", "", "--step", "1", "--format", "html").out
    assert "<title>rq steps --step 1</title>" in page


@pytest.mark.parametrize("command", [["why"], ["compare", "@..5", "@20.."]], ids=lambda command: command[0])
@pytest.mark.parametrize("form", ["html", "table"])
def test_a_mask_holds_in_sentences_and_commands_too(project, command, form):
    project.db.ingest(ROOT / "examples/demo")
    shown = project.run(*command, "--mask", "exit", "--format", form).out
    assert "import sys" in shown and "exit" not in shown
