"""Reading a long episode with `rq show`, and where matches are marked."""

import re

import pytest
from chats import Call, Said, flattened, openai
from support import on_terminal, plain

pytestmark = pytest.mark.folders

LONG = "\n".join(f"line {n}" for n in range(100))
CODE = 'import sys\nprint("needle")'
TURNS = [
    Said("a needle first", [Call("write", {"path": "a.py", "text": CODE}, f"{LONG}\nneedle")], "needle?"),
    Said(calls=[Call("run", {}, "Error: no"), Call("read", {}, LONG.replace("line", "row"))]),
    Said("the needle at last"),
]
POLICY = {"role": "system", "content": "Be careful.\n" * 40}


@pytest.fixture
def ids(project):
    chats = [openai(TURNS), openai([*TURNS[:2], Said("the end")])]
    chats[1][0]["content"] = "another wording"
    project.write("exp/1.jsonl", [{"messages": [POLICY, *chat], "score": n, "t": 1} for n, chat in enumerate(chats)])
    project.ingest(map={"task": "t"})
    return project.values("id")


def test_code_is_shown_as_code_and_a_pipe_has_everything(project, ids):
    shown = project.run("show", ids[0]).out
    assert '    import sys\n    print("needle")\n' in shown
    assert LONG in shown and '<tool_call>\n{"name": "run", "arguments": {}}\n</tool_call>' in shown


def test_a_terminal_folds_long_results_unless_they_are_asked_for(project, ids):
    def rows(*options):
        return plain(on_terminal(project, "show", ids[0], *options)).count("row ")

    assert [rows(), rows("--turn", "2"), rows("-e", "row 50"), rows("--turn", "1")] == [7, 100, 100, 0]


def test_the_outline(project, ids):
    lines = project.run("show", ids[0], "--outline", "-e", "Error").out.partition("─\n")[2].splitlines()
    assert [line[:20].rstrip() for line in lines] == [
        "  1  a needle first",
        "     → write a.py, i",
        "  2* → run   ✗ Error",
        "     → read   ← row",
        "  3  the needle at l",
    ]


def test_turns_as_rows(project, ids):
    rows = project.rows("show", ids[0], "--turn", "2..", "--json")
    assert [(row["turn"], row["part"], row["tool"]) for row in rows] == [
        (2, "call", "run"),
        (2, "call", "read"),
        (2, "error", "run"),
        (2, "result", "read"),
        (3, "text", None),
    ]
    assert project.run("show", ids[0], "--turn", "last").out.endswith("─\nthe needle at last\n")
    assert "it has 3 turns" in project.run("show", ids[0], "--turn", "9").out
    assert "--turn takes" in project.run("show", ids[0], "--turn", "x", exit=2).err


def test_two_rollouts(project, ids):
    shared = project.values("output")[0].index("needle at last")
    shown = project.run("show", ids[1], ids[0]).out
    assert shown.startswith(
        f"They make the same calls.\nThe outputs first part in turn 3, after {shared:,} characters. Their inputs"
    )
    assert shown.index("the end\n", shown.index("── output")) < shown.rindex("the needle at last")
    assert "the same" in project.run("show", ids[0], ids[0]).out
    assert "has several" in project.run("show", ids[0], project.values("group_id")[0], exit=2).err


def test_a_system_prompt_is_printed_once(project, ids):
    for arguments in (ids, project.values("group_id")[:1]):
        shown = project.run("show", *arguments).out
        assert shown.count("Be careful.") == 40 and "another wording" in shown


AROUND = {"reasoning": ["?"], "calls": ['")'], "results": [""], "final": [" at last"]}
AROUND["model"] = ["?", " first", '")', " at last"]


@pytest.mark.parametrize("scope", AROUND)
def test_marks_and_snippets_respect_the_scope(project, ids, scope):
    page = project.run("show", ids[0], "--contains", "needle", "--in", scope, "--format", "html").out
    assert [text.replace("&quot;", '"') for text in re.findall(r"</mark>(?:<span[^>]*>)?([^<\n]*)", page)] == AROUND[
        scope
    ]
    [row] = project.rows("search", "needle", "--in", scope, "--id", ids[0])
    assert f"needle{AROUND[scope][0]}" in row["snippet"]


def test_a_mask_holds_across_parts_and_in_decoded_calls(project):
    project.load([{"output": flattened(TURNS)}])
    [id] = project.values("id")
    assert "line 7" not in project.run("show", id, "--mask", "(?s)first.*line 99").out
    assert 'print("needle")' not in project.run("show", id, "--mask", r'print\("needle"\)').out
