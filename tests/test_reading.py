"""Short answers for scripts, pages of episodes, and lists with a number for each token. All data is synthetic."""

import dataclasses
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import fresh_project, on_terminal, plain
from test_pages import Parsed

SYSTEM = "Policy. " * 100


def chat(*commands, **more):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "Mend the zebra."}]
    for n, command in enumerate(commands):
        call = {"id": f"c{n}", "function": {"name": "bash", "arguments": json.dumps({"command": command})}}
        result = "Error: no zebra" if "fail" in command else f"Output of the command: line {n}"
        messages.append({"role": "assistant", "content": f"Try {n}.", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{n}", "content": result})
    return {"messages": messages, "reward": 1, "instance_id": "zoo-1", "config": {"text": "x" * 200}} | more


@pytest.fixture
def agents(project):
    shared = [f"cd /testbed && {command}" for command in ("ls", 'echo "a zebra"', "pwd")]
    project.write("exp/1.jsonl", [chat(*shared, "fail"), chat(*shared, "true", reward=0)])
    project.ingest()
    return project


def test_matches_say_where_they_are(agents):
    def places(*options):
        rows = agents.rows("find", "--score", 1, "--matches", *options)
        return [(row["turn"], row["part"], row["tool"]) for row in rows]

    assert places("zebra", "--in", "any") == [(None, "input", None), (2, "call", "bash"), (4, "error", "bash")]
    assert places('"a zebra"', "--in", "calls") == [(2, "call", "bash")]
    assert places("-e", r"Try 0\.\s*<tool_call>") == [(1, "text", None)]
    assert places("zebra", "--mask", "zebra") == [(None, None, None)]
    assert agents.run("search", "zebra", "--matches", "--count").out == "3\n"
    assert len(list(agents.db.matches("Try", limit=5))) == 5
    assert "something to look for" in agents.run("find", "--matches", exit=2).err


@given(st.lists(st.text("ab \n", max_size=300), min_size=1, max_size=4))
def test_there_is_a_short_row_for_every_match(outputs):
    with fresh_project() as project:
        project.load([{"output": output, "n": n} for n, output in enumerate(outputs)])
        rows = list(project.db.matches("ab"))
        assert len(rows) == sum(output.count("ab") for output in outputs)
        assert all("ab" in row["snippet"] and len(row["snippet"]) < 110 for row in rows)


@pytest.mark.folders
def test_calls_are_rows_in_sql_and_in_python(agents):
    rollout = next(agents.db.find())
    rows = agents.db.sql("select * from calls where id = :id", id=rollout.id)
    assert [row | {"arguments": json.loads(row["arguments"])} for row in rows] == rollout.calls
    assert list(rollout.calls[3].values())[1:] == [4, "bash", {"command": "fail"}, "Error: no zebra", True]
    assert dataclasses.asdict(rollout) == rollout.as_dict()


def test_an_episode_opens_on_its_task_and_its_outline_repeats_nothing(agents):
    first, second = agents.values("id")
    shown = plain(on_terminal(agents, "show", first))
    assert "task zoo-1" in shown and "Mend the zebra." in shown and not re.search("Policy|xxx", shown)
    assert SYSTEM.strip() in agents.run("show", first).out
    outline = agents.run("show", first, "--outline").out
    assert "→ bash …ls  ← …0" in outline and "testbed" not in outline
    assert re.search(r"differs is call 4\.\n.*turn 4  bash .*fail.*\n.*true", agents.run("show", first, second).out)
    for command in ("find", "groups", "prompts"):
        assert "zoo-1" in plain(on_terminal(agents, command))


def test_a_page_has_a_list_turns_calls_and_labels(agents):
    agents.db.label("verdict", "<b>hack", note="<i>why", score=1)
    html = agents.run("find", "zebra", "--format", "html").out
    page, ids = Parsed(html), agents.values("id")
    assert {*ids, f"{ids[0]}-4"} <= set(re.findall(r'href="#([^"]+)"', html)) <= set(re.findall(r' id="([^"]+)"', html))
    assert 'echo "a zebra"' in page.text and "tool_call" not in page.text and page.marked == ["zebra"] * 3
    assert "verdict <b>hack <i>why" in page.text and not {"b", "i"} & set(page.tags)


def test_a_page_stops_at_200_rollouts_and_says_so(project):
    project.load([{"output": f"a{n}"} for n in range(205)])
    for options, count in (((), 200), (("-n", 0), 205)):
        html = project.run("find", "--format", "html", *options).out
        assert (html.count('class="rollout"'), "200 of 205" in html) == (count, count == 200)


def test_an_image_shows_its_path(project):
    content = [{"type": "text", "text": "See"}, {"type": "image", "source": {"path": "shots/1.png"}}]
    project.write(
        "exp/1.jsonl", [{"messages": [{"role": "user", "content": content}, {"role": "assistant", "content": "Ok"}]}]
    )
    project.ingest()
    assert "<image: shots/1.png>" in Parsed(project.run("find", "--format", "html").out).text


def test_what_a_verifier_prints_later_is_read_and_labels_stay(project):
    steps = [{"source": "user", "message": "Tidy."}, {"source": "agent", "message": "Done."}]
    project.write(
        "exp/t/result.json", {"task_name": "t", "trial_name": "t1", "verifier_result": {"rewards": {"reward": 1}}}
    )
    project.write("exp/t/agent/trajectory.json", {"schema_version": "ATIF-v1.6", "steps": steps})
    project.ingest()
    project.db.label("seen", 1)
    project.write("exp/t/verifier/test-stdout.txt", "early\n" + "line\n" * 50 + "\x1b[33m4 skipped\x1b[0m\n")
    project.ingest()
    assert project.db.count(where="seen and verifier_output like 'early%'") == len(project.db.info()) == 1
    shown = project.run("show", "t1").out
    assert shown.endswith("line\n4 skipped\n") and "early" not in shown


def test_each_run_is_compared_by_itself(project):
    for run, solved in (("a", 4), ("b", 6), ("c", 1)):
        project.load([{"input": f"q{n}", "output": run, "score": int(n < solved)} for n in range(8)], f"{run}/1.jsonl")
    rows = project.db.compare("a", "*", each=True)
    assert [(row["run"], row["paired_difference"]) for row in rows] == [("b", 0.25), ("c", -0.375)]
    assert re.search(r"c +0.5 +0.125 +-0.375", plain(on_terminal(project, "compare", "a", "*", "--each")))


def test_a_lists_summary_leaves_out_masked_tokens(project):
    project.load([{"logprobs": [-1, 0, -3], "loss_mask": [1, 0, 1]}, {"logprobs": [-4, "NaN"]}, {"logprobs": []}])
    rows = project.db.find(fields="logprobs.mean,logprobs.max")
    assert [list(row.values()) for row in rows] == [[-2, -1], [-4, -4], [None, None]]
    assert project.db.count(where="logprobs.min < -3") == 1


def test_values_of_sampled_tokens_sit_on_those_tokens(project):
    nodes = [
        {"message": {"role": "user", "content": "q"}, "token_ids": [1], "mask": [False]},
        {"parent": 0, "message": {"role": "assistant", "content": "a"}, "sampled": True, "token_ids": [2, 3, 4, 5]}
        | {"mask": [False, True, True, False], "logprobs": [-0.1, -0.2], "entropies": [1.0, 2.0]},
    ]
    project.write("exp/traces.jsonl", [{"id": "t1", "task": {}, "nodes": nodes, "rewards": {"r": 1}}])
    project.ingest()
    rows = project.rows("show", "t1", "--tokens", "--json")
    assert [row["logprob"] for row in rows] == [None, None, -0.1, -0.2, None]
    assert [row["entropies"] for row in rows] == [None, None, 1, 2, None]
    assert (
        '<span title="2" style="background: rgb(0 114 178 / 0.70)">4 '
        in project.run("show", "t1", "--tokens", "--format", "html").out
    )
