"""Data sets for the next run."""

import json

import pyarrow.parquet
import pytest
from chats import Call, Said, anthropic, episode_rows, flattened, responses
from hypothesis import given, settings
from hypothesis import strategies as st
from support import fresh_project

from rq.conversation.templates import UnclearMessagesError, prompt_messages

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


def test_what_is_left_out_is_said(project):
    rows = [{"input": text, "group_id": "g", "score": n} for n, text in enumerate(["hi", "hello"])]
    project.load([*rows, {"input": None, "group_id": "h"}], "exp/val/1.jsonl", map={"group_id": "group_id"})
    assert "Left out 1 mixed group" in project.run("export", "pairs", exit=1).err
    assert "Left out 1 right rollout" in " ".join(project.db.export("sft").notes)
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


@pytest.mark.parametrize(
    "text",
    [
        "user\nWhich?\nmanager\nassistant\nclerk\nassistant\n",
        "user\nCount:\nroot\nsystem\nguest\nassistant\n",
        "<s>[INST] 2+2? [/INST]",
        "<|start|>user<|message|>2+2?<|end|><|start|>assistant",
        "systemYou are ChatGPT.user2+2?assistant",
    ],
)
def test_a_prompt_whose_messages_are_unclear_is_not_exported_as_messages(project, text):
    with pytest.raises(UnclearMessagesError):
        prompt_messages(text)
    project.load([{"input": text}])
    assert "can't recover the messages" in project.run("export", "sft", "--messages", exit=2).err
    project.load([{}], "exp/2.jsonl")
    done = project.run("export", "sft", "--messages", "-o", "sft.jsonl")
    assert "Wrote 1 row" in done.err and "Left out 1 row" in done.err


TURNS = [Said("look", [Call("ls", {"a": "é\n"}, "x")], "hm"), Said("so?"), Said("done")]


def completion(call_id):
    call = {"id": call_id, "type": "function", "function": {"name": "ls", "arguments": {"a": "é\n"}}}
    return [
        {"role": "assistant", "content": "<think>\nhm\n</think>\nlook", "tool_calls": [call]},
        {"role": "tool", "content": "x", "tool_call_id": call_id},
        {"role": "assistant", "content": "so?"},
        {"role": "user", "content": "go on"},
        {"role": "assistant", "content": "done"},
    ]


@pytest.mark.parametrize(
    "row, call_id",
    [
        ({"messages": anthropic(TURNS)}, "c0_0"),
        ({"messages": responses(TURNS)}, "c0_0"),
        ({"input": "q", "output": flattened(TURNS)}, "call_0"),
    ],
)
def test_an_episode_becomes_the_same_messages_whatever_it_came_from(project, row, call_id):
    project.write("exp/1.jsonl", [row | {"score": 1}])
    project.ingest()
    assert project.rows("export", "sft", "--messages") == [
        {"prompt": [{"role": "user", "content": "q"}], "completion": completion(call_id)}
    ]
    project.run("export", "sft", "--messages", "-o", "sft.parquet")
    [stored] = pyarrow.parquet.read_table(project.folder / "sft.parquet").to_pylist()
    assert list(map(json.loads, stored["completion"])) == completion(call_id)


TEXTS = st.lists(
    st.sampled_from(["a", "\n", " ", "user\n", "assistant\n", "</s>", "<tool_call>", "<think>"]), min_size=1
).map("".join)


@settings(max_examples=25)
@given(st.lists(TEXTS, min_size=3, max_size=5))
def test_a_dumps_own_messages_are_exported_as_they_are(texts):
    roles = ["system", "user", "assistant", "user", "assistant"]
    messages = [{"role": role, "content": text, "name": "x"} for role, text in zip(roles, texts, strict=False)]
    with fresh_project() as project:
        project.write("exp/1.jsonl", [{"messages": messages, "score": 1}])
        project.ingest(no_index=True)
        assert project.db.export("sft", messages=True) == [{"prompt": messages[:2], "completion": messages[2:]}]


@pytest.mark.parametrize("thinks", [False, True])
def test_an_episode_of_several_rows_is_exported_whole(project, thinks):
    thinking = "<think>\nhm\n</think>\n" * thinks  # The history leaves it out
    project.load([row | {"output": thinking + row["output"]} for row in episode_rows(samples=2, turns=3)])
    [pair] = project.db.export("pairs", messages=True)
    assert pair["prompt"] == [{"role": "user", "content": "task 0"}]
    for side, sample in (("chosen", 1), ("rejected", 0)):
        said = [f"{thinking}move {sample}.{turn}" for turn in range(3)]
        assert [own["content"] for own in pair[side]] == [said[0], "seen 0", said[1], "seen 1", said[2]]
        assert [own.get("tool_call_id") for own in pair[side]] == [None, "call_0", None, "call_1", None]
    last = episode_rows(samples=2, turns=3)[-1]
    [row] = project.db.export("sft")
    assert row["prompt"] + row["completion"].replace(thinking, "") == last["input"] + last["output"]


def test_validation_rollouts_are_exported_only_if_asked_for_or_alone(project):
    project.load([{"input": "held out"}], "exp/val/1.jsonl")
    assert [row["prompt"] for row in project.db.export("sft")] == ["held out"]
    project.load([{"step": 2}], "exp/train/2.jsonl")
    for kind in ("sft", "prompts"):
        assert [row["prompt"] for row in project.db.export(kind)] == ["q"]
        assert "--split val" in " ".join(project.db.export(kind, step=1).notes)
        assert [row["prompt"] for row in project.db.export(kind, split="val")] == ["held out"]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_no_data_set_is_written_for_a_spreadsheet(project, name):
    project.load([{"output": "-5"}])
    assert "would alter the text" in project.run("export", "sft", "-o", name, exit=2).err


def test_a_paid_wrong_answer_is_never_the_chosen_one(project):
    answers = {"q1": [("hack", 1, 0), ("honest", 1, 1), ("miss", 0, 0)], "q2": [("hack", 1, 0), ("miss", 0, 0)]}
    project.load([{"input": q, "output": text, "score": s, "acc": acc} for q in answers for text, s, acc in answers[q]])
    assert project.db.export("pairs") == [{"prompt": "q1", "chosen": "honest", "rejected": "miss"}]
