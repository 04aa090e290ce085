"""verl, Absolute Zero, and plain JSON with common keys or chat messages."""

import json

import pytest
from support import record
from writers import assistant, user


def test_v1_uids_give_groups_episodes_and_filler(project):
    uids = ["p_q_0_0", "p_q_0_1", "pad" + "0" * 32 + "_0_0", "p_q_1_0", "opaque"]
    summary = project.load([{"uid": uid, "input": uid[0], "score": n} for n, uid in enumerate(uids)])
    assert (summary["rollouts"], summary["filler"]) == (4, 1)
    assert project.values("request_id position extra") == [(uids[n], n + 1, {}) for n in (0, 1, 3, 4)]
    assert [(row["rollouts"], row["score_mean"]) for row in project.db.groups()] == [(2, 2), (1, 4)]


@pytest.mark.parametrize(
    "uid",
    ["aime_2024_{prompt}", "set_0_{prompt}", "prompt_{prompt}_{sample}", "math_{sample}_{prompt}", "shard_0_{row}"],
)
def test_a_uid_that_only_looks_like_a_turn_is_none(project, uid):
    places = [{"prompt": row // 4, "sample": row % 4, "row": row} for row in range(12)]
    rows = [{"uid": uid.format(**at), "input": f"p{at['prompt']}", "score": at["sample"] % 2} for at in places]
    if uid.startswith("math"):
        rows = [row | {"gts": row["input"]} for row in rows]
    for count in (2, 12):  # The first rows alone can't tell
        project.load(rows[:count])
    assert [(row["rollouts"], row["groups"], row["score_mean"]) for row in project.db.steps()] == [(12, 3, 0.5)]


def test_verls_own_uids_are_turns_whatever_their_inputs(project):
    uids = [f"0b9c1f3e-5d1a-4c57-9a55-1f2e3d4c5b6a_{sample}_{turn}" for sample in (0, 1) for turn in (0, 1)]
    project.load([{"uid": uid, "input": uid} for uid in uids])
    assert [(row["rollouts"], row["groups"]) for row in project.db.steps()] == [(2, 1)]


def test_a_reward_functions_answer_is_not_the_ground_truth(project):
    project.load([{"answer": "3", "request_id": "r", "uid": "p_0_0"}])
    assert project.values("ground_truth request_id extra") == [(None, "r", {"answer": "3", "uid": "p_0_0"})]


def test_common_spellings(project):
    row = {"query": "q", "completion": "a", "reward": "0.5", "global_step": "7", "label": 4, "finish_reason": "length"}
    project.write("exp/log.jsonl", [row | {"response_length": 9, "advantage": -1, "group_id": "g"}])
    project.ingest()
    assert project.values("input output score step ground_truth stop_reason tokens advantage extra") == [
        ("q", "a", 0.5, 7, 4, "length", 9, -1, {"group_id": "g"})
    ]
    assert project.db.count(group="g") == 1


def test_a_conversation_is_split_at_the_models_first_turn(project):
    call = {"id": "c", "function": {"name": "add", "arguments": '{"a": 2}'}}
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 999}}
    messages = [
        {"role": "system", "content": "be brief"},
        user([{"type": "text", "text": "2+3?"}, picture]),
        assistant(None, reasoning_content="hm", tool_calls=[call]),
        {"role": "tool", "content": "five é"},
        assistant("5"),
        user("thanks"),
    ]
    project.write("exp/log.jsonl", [{"messages": messages, "reward": 1}])
    project.ingest()
    [rollout] = project.db.find()
    assert rollout.input == "system\nbe brief\nuser\n2+3?\n<image>"
    assert rollout.output == (
        '<think>\nhm\n</think>\n<tool_call>\n{"name": "add", "arguments": {"a":2}}\n</tool_call>'
        "\ntool\nfive é\nassistant\n5\nuser\nthanks"
    )
    assert rollout.extra == {"messages": messages}
    assert [text for text in ("add", "five", "5", "thanks", "assistant") if project.db.count(text, in_="model")] == [
        "add",
        "5",
    ]


@pytest.mark.parametrize(
    "output",
    [
        "mine<tool_response>theirs</tool_response>too",
        "mine\nuser\n<tool_response>\ntheirs\n</tool_response>\nassistant\ntoo",
        "mine too\nuser\n<tool_response>\ntheirs, cut off",
        "mine\nuser\ntheirs\nassistant\ntoo",
        "mine<|im_end|>\n<|im_start|>user\ntheirs<|im_end|>\n<|im_start|>assistant\ntoo",
        "mine\nuser\ntoo",
    ],
)
def test_the_models_own_text(project, output):
    project.load([{"output": output}])
    assert project.db.count(contains=["mine", "too"], without=["theirs", "minetoo"], in_="model") == 1


def test_map_reads_any_layout(project):
    rows = [{"said": ["x", "a"], "info": {"r/a": 1, "b": 0.5}, "ep": n // 2, "team": "t"} for n in range(4)]
    project.write("exp/log.jsonl", rows)
    project.ingest(
        map=["output=said.1", "score=info.r/a - 2*info.b + 0.5 * info.absent", "episode=ep", "group_id=team"]
    )
    assert project.values("input output score") == [(None, "a", 0)] * 4
    assert [row["rollouts"] for row in project.db.groups()] == [2]


def test_look_alikes_are_skipped(project):
    project.write("exp/metrics.jsonl", [{"step": 1, "reward": 0.5, "response_length": 300}])
    project.write("exp/config.json", {"output": "checkpoints/", "lr": 1e-6})
    project.write("exp/vocab.json", {"input": 1, "output": 2, "score": 3})
    project.write("exp/dataset.jsonl", [{"prompt": [user("q")], "answer": "4"}])
    project.write("exp/README.md", f"A record:\n{json.dumps(record())}\n")
    project.write("exp/model.safetensors", b"\x08" + bytes(99))
    summary = project.load([{}])
    assert (summary["skipped"], summary["logs"], project.db.count()) == (5, 1, 1)


def unscored(outputs, separator="\\n"):
    return "".join(
        json.dumps(record(step=7, output=text, score=0.0, saved_at="after_rollout")) + separator for text in outputs
    )


@pytest.mark.parametrize("separator", ["\\n", "\n"])
def test_absolute_zero_has_no_scores(project, separator):
    project.write("exp/7_rollout.jsonl", unscored(["a\nb", "}\n{"], separator))
    project.ingest()
    assert project.values("step output score") == [(7, "a\nb", None), (7, "}\n{", None)]
    assert project.values("extra")[0] == {"saved_at": "after_rollout", "score": 0.0}


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
@pytest.mark.parametrize("one_at_a_time", [True, False])
def test_absolute_zero_beside_the_scored_file_counts_once(project, order, one_at_a_time):
    files = [
        ("exp/7_rollout.jsonl", unscored("aaab")),
        ("exp/7.jsonl", [record(step=7, output=text, gts="4") for text in "baa"]),
    ]
    for index in order:
        project.write(*files[index])
        if one_at_a_time:
            project.ingest()
    project.ingest()
    assert project.values("output score") == [("b", 1), ("a", 1), ("a", 1), ("a", None)]
    project.assert_intact()


def test_absolute_zero_evaluations(project):
    for name in ("azr", "base"):
        project.write(
            f"exp/{name}_generations_20.json", {"inputs": ["p", "q"], "outputs": ["4", "7"], "scores": [1.0, 0.0]}
        )
    project.ingest()
    assert project.values("run split step input score") == [
        (run, "val", 20, *pair) for run in ("exp", "exp/base") for pair in (("p", 1), ("q", 0))
    ]
