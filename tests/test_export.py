"""Data sets for the next run."""

import pyarrow.parquet
import pytest
from chats import Call, Said, anthropic, flattened, openai
from hypothesis import given, settings
from hypothesis import strategies as st
from support import fresh_project

from rq.conversation.unflattening import prompt_messages

pytestmark = pytest.mark.folders

ROLLOUTS = st.fixed_dictionaries(
    {
        "input": st.sampled_from("pq"),
        "output": st.sampled_from("abc"),
        "score": st.sampled_from([0, 0.5, 1, None]),
        "step": st.integers(1, 2),
    }
)


@settings(max_examples=30)
@given(st.lists(ROLLOUTS, min_size=4, max_size=14), st.sampled_from([None, 1]))
def test_data_sets_agree_with_a_loop(rows, margin):
    rows.sort(key=lambda row: row["step"])
    scored = [row for row in rows if row["score"] is not None]
    right = {(row["input"], row["output"]) for row in scored if row["score"] == 1}
    with fresh_project() as project:
        project.load(rows, no_index=True)
        export = project.db.export
        assert sorted(tuple(row.values()) for row in export("sft", correct="score = 1")) == sorted(right)
        assert sorted(row["prompt"] for row in export("sft", correct="score = 1", per_prompt=1)) == sorted(dict(right))
        for row in export("prompts", correct="score = 1"):
            scores = [own["score"] for own in scored if own["input"] == row["prompt"]]
            assert row["solve_rate"] == (scores.count(1) / len(scores) if scores else None)
            assert row["rollouts"] == sum(own["input"] == row["prompt"] for own in rows)
        pairs = {}
        for key in {(row["step"], row["input"]) for row in scored}:
            group = [row for row in scored if (row["step"], row["input"]) == key]
            best = max(group, key=lambda row: row["score"])
            worst = min(
                (row for row in group if row["output"] != best["output"]), key=lambda row: row["score"], default=best
            )
            if best["score"] - worst["score"] >= (margin or 0.1):
                pairs[key] = best["output"], worst["output"]
        found = export("pairs", margin=margin, fields="step")
        assert {(row["step"], row["prompt"]): (row["chosen"], row["rejected"]) for row in found} == pairs


def test_a_label_can_be_the_reward_and_a_column(project):
    project.load([{"output": "a" * n, "score": n % 2} for n in (1, 2, 3)])
    project.db.label("v2", lambda rollout: int(rollout.chars == 2))
    assert project.rows("export", "pairs", "--reward", "v2", "--fields", "v2") == [
        {"prompt": "q", "chosen": "aa", "rejected": "a", "v2": 1}
    ]
    assert [row["completion"] for row in project.rows("export", "sft", "--sort", "-chars", "-n", "1")] == ["aaa"]
    assert project.run("export", "sft", "--count").out == "2\n"


def test_what_is_left_out_or_risky_is_said(project):
    rows = [{"input": text, "group_id": "g", "score": n} for n, text in enumerate(["hi", "hello"])]
    project.load([*rows, {"input": None, "group_id": "h"}], "exp/val/1.jsonl", map={"group_id": "group_id"})
    assert "Left out 1 mixed group" in project.run("export", "pairs", exit=1).err
    notes = " ".join(project.db.export("sft").notes)
    assert "validation" in notes and "Left out 1 right rollout" in notes
    assert "--margin is for export pairs" in project.run("export", "sft", "--margin", "1", exit=2).err


SYSTEM, USER = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "2+2?\nThanks"}
PROMPTS = {
    "system\nBe brief.\nuser\n2+2?\nThanks\nassistant\n": "",
    "system\nBe brief.\nuser\n2+2?\nThanks": "",
    "<|im_start|>system\nBe brief.<|im_end|>\n"
    "<|im_start|>user\n2+2?\nThanks<|im_end|>\n<|im_start|>assistant\n<think>\n": "<think>\n",
    "<|begin_of_text|><|start_header_id|>system<|end_header_id|>\n\nBe brief.<|eot_id|><|start_header_id|>user"
    "<|end_header_id|>\n\n2+2?\nThanks<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n": "",
    "<｜begin▁of▁sentence｜>Be brief.<｜User｜>2+2?\nThanks<｜Assistant｜><think>": "<think>",
}


@pytest.mark.parametrize("text", PROMPTS)
def test_a_templated_prompt_becomes_messages(text):
    assert prompt_messages(text) == ([SYSTEM, USER], PROMPTS[text])


def test_a_plain_prompt_is_the_users():
    assert prompt_messages("Who is the\nuser\nhere? ") == (
        [{"role": "user", "content": "Who is the\nuser\nhere? "}],
        "",
    )


TURNS = [Said("look", [Call("ls", {"a": "é\n"}, "x")], "hm"), Said("so?"), Said("done")]
COMPLETION = [
    {
        "role": "assistant",
        "content": "<think>\nhm\n</think>\nlook",
        "tool_calls": [{"id": "call_0", "type": "function", "function": {"name": "ls", "arguments": '{"a":"é\\n"}'}}],
    },
    {"role": "tool", "content": "x", "tool_call_id": "call_0"},
    {"role": "assistant", "content": "so?"},
    {"role": "user", "content": "go on"},
    {"role": "assistant", "content": "done"},
]


@pytest.mark.parametrize(
    "row", [{"messages": openai(TURNS)}, {"messages": anthropic(TURNS)}, {"input": "q", "output": flattened(TURNS)}]
)
def test_an_episode_becomes_the_same_messages_whatever_it_came_from(project, row):
    project.write("exp/1.jsonl", [row | {"score": 1}])
    project.ingest()
    assert project.rows("export", "sft", "--messages") == [
        {"prompt": [{"role": "user", "content": "q"}], "completion": COMPLETION}
    ]
    project.run("export", "sft", "--messages", "-o", "sft.parquet")
    [stored] = pyarrow.parquet.read_table(project.folder / "sft.parquet").to_pylist()
    assert [{key: value for key, value in own.items() if value} for own in stored["completion"]] == COMPLETION
