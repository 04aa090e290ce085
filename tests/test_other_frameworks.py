"""A small synthetic dump for each variant of each framework, and what rq must make of it."""

import json
import pickle
import re

import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, fresh_project
from writers import assistant, parquet_file, torch_file, user

TALK = [user("q"), assistant("a")]
SLIME = {"index": 3, "group_index": 1, "prompt": "q", "response": "a", "label": "4", "status": "truncated"}
SLIME |= {"reward": {"score": 0.5, "acc": True}, "response_length": 2, "tokens": [1, 2, 3], "rollout_id": 99}
FLAT = {"example_id": 4, "prompt": TALK[:1], "completion": TALK[1:], "reward": 0.5, "answer": "4"}
NODES = [{"message": user("q"), "sampled": False}, {"parent": 0, "message": assistant("a"), "sampled": True}]
TRACE = {"id": "t1", "task": {"data": {"idx": 0, "answer": "4"}}, "nodes": NODES, "stop_condition": "agent_completed"}
TRACE["rewards"] = {"right": {"score": 1.0, "weight": 0.25}, "short": {"score": 0.5, "weight": 0.5}, "broken": None}
ROLL_DATA = {"trajectory_id": "t", "reward_info": {"episode_reward": 0.5}, "env_info": {"mode": "val"}}
JSON_TALK = [pyarrow.array([[json.dumps(message)]]).cast(pyarrow.list_(pyarrow.json_())) for message in TALK]
GYM_OUTPUT = [
    {"type": "function_call", "name": "f", "arguments": "{}", "call_id": "c"},
    {"type": "function_call_output", "call_id": "c", "output": "4"},
    [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "a"}]}],
]
NANOSECONDS = pyarrow.array([1_800_000_000_123_456_789], pyarrow.timestamp("ns"))
TINKER = {"split": "eval/math", "iteration": 12, "group_idx": 0, "traj_idx": 0, "total_reward": 0.5, "final_reward": 0}


def table(**columns):
    return {"columns": list(columns), "data": [list(row) for row in zip(*columns.values(), strict=True)]}


def trl(**columns):
    return parquet_file({"step": [10], "prompt": ["q"], "completion": ["a"], "acc": [0.25], "fmt": [0.25]} | columns)


def art(trajectory):
    columns = {"group_index": [0, 1], "trajectory_index": [0, None], "reward": [0.5, None], "messages": [None, None]}
    return parquet_file(columns | {"trajectory_json": [json.dumps(trajectory), None]})


# The path, the content, and how the one rollout differs from: run exp, train, input q, output a, score 0.5
CASES = {
    "trl": ("completions/completions_00010.parquet", trl(advantage=[0.7], solution=["4"]), {"step": 10, "advantage": 0.7, "ground_truth": "4"}),
    "trl with missing rewards": ("completions/c.parquet", trl(acc=[float("nan")], fmt=[None]), {"step": 10, "score": None}),
    "trl messages": ("c.parquet", trl(prompt=[TALK[:1]], completion=[TALK[1:]]), {"step": 10, "input": "user\nq"}),
    "trl json messages": ("c.parquet", trl(prompt=JSON_TALK[0], completion=JSON_TALK[1]), {"step": 10, "input": "user\nq"}),
    "trl in w&b": ("media/table/completions_2821_ab.table.json", table(step=["100"], prompt=["q"], completion=["a"], fmt=[0.5], advantage=[1.0]), {"step": 100, "advantage": 1}),
    "openrlhf in w&b": ("media/table/train/samples_5_ab.table.json", table(global_step=[2], text=["a"], reward=[0.5]), {"step": 2, "input": None}),
    "easyr1 in w&b": ("media/table/val/generations_5_ab.table.json", table(step=[2], input_1=["q"], output_1=["a"], label_1=["4"], score_1=[0.5]), {"step": 2, "split": "val", "ground_truth": "4"}),
    "w&b without steps": ("log_17_ab.table.json", table(query=["q"], response=["a"], reward=[0.5]), {"step": 17}),
    "ms-swift": ("completions.jsonl", [{"step": ["5"], "prompt": ["q"], "completion": ["a"], "Math": [0.5], "num_turns": [3], "entropy": [2.0], "advantages": [0.7]}], {"step": 5, "advantage": 0.7}),
    "ms-swift 3.1": ("completions.jsonl", [{"step": ["5"], "messages": [TALK[:1]], "completion": ["a"], "reward": [0.5]}], {"step": 5, "input": "user\nq"}),
    "ms-swift megatron": ("completions.jsonl", [{"gen_step": [5], "prompt": ["q"], "completion": ["a"], "Math": [0.5]}], {"step": 5}),
    "ms-swift ray": ("completions.jsonl", [{"gen_step": 5, "prompt": "q", "completion": "a", "reward": 0.5}], {"step": 5}),
    "roll": ("rollout_dump_data.step_3.jsonl", [{"global_step": [3], "id": [8], "messages": [json.dumps(TALK[:1])], "responses": ["a"], "scores": [0.5], "ground_truth": ["4"]}], {"step": 3, "input": "user\nq", "ground_truth": "4"}),
    "roll agentic": ("rollout_dump_data.step_3.jsonl", [{"global_step": [3], "messages": [json.dumps(TALK)], "trajectory_data": [json.dumps(ROLL_DATA)]}], {"step": 3, "split": "val", "input": "user\nq", "request_id": "t"}),
    "atropos": ("data/env_2.jsonl", [{"tokens": [[1, 2, 3]], "masks": [[-100, 2, 3]], "scores": [0.5], "messages": [TALK], "advantages": [[0, 0.7, 0.7]]}], {"input": "user\nq", "tokens": 2, "advantage": 0.7}),
    "atropos joined": ("env.jsonl", [{"tokens": [[1]], "masks": [[1]], "scores": [0.5], "messages": [[user("q[/INST]a")]]}], {"input": "q[/INST]", "tokens": 1}),
    "slime": ("rollout_data/eval_3.pt", torch_file({"rollout_id": 3, "samples": [SLIME]}), {"step": 3, "split": "val", "request_id": "3", "ground_truth": "4", "stop_reason": "truncated", "tokens": 2}),
    "slime as a plain pickle": ("3.pt", pickle.dumps([SLIME | {"session_id": "s"}]), {"step": 3, "request_id": "s", "ground_truth": "4", "stop_reason": "truncated", "tokens": 2}),
    "verifiers": ("results.jsonl", [FLAT | {"stop_condition": "done", "token_usage": {"output_tokens": 2.0}}], {"split": "val", "input": "user\nq", "ground_truth": "4", "stop_reason": "done", "tokens": 2}),
    "prime-rl 0.6": ("rollouts/step_6/eval_rollouts_math.jsonl", [FLAT | {"rollout_id": "r", "eval_step": 5, "advantage": 1.0}], {"step": 6, "split": "val", "input": "user\nq", "ground_truth": "4", "request_id": "r", "advantage": 1}),
    "verifiers trace": ("traces.jsonl", [TRACE | {"rewards": {"a": 0.25, "b": 0.25}, "calls": [{"usage": {"completion_tokens": 2}}]}], {"input": "user\nq", "request_id": "t1", "ground_truth": "4", "stop_reason": "agent_completed", "tokens": 2}),
    "prime-rl episode": ("rollouts/step_6/eval/all/traces.jsonl", [{"id": "e0", "traces": []}, {"id": "e1", "run": {"type": "train", "work": {"step": 4}}, "traces": [TRACE]}], {"step": 6, "split": "val", "input": "user\nq", "request_id": "t1", "ground_truth": "4", "stop_reason": "agent_completed"}),
    "areal": ("eval-rollout/7/812.jsonl", [{"task_id": 812, "sample_idx": 0, "seqlen": 40, "prompt_len": 31, "tail_version": 6, "reward": 0.5, "prompt": "q", "completion": "a"}], {"step": 7, "split": "val", "tokens": 9}),
    "skyrl": ("dumped_evals/global_step_30_evals/gsm8k.jsonl", [{"input_prompt": "q", "output_response": "a", "score": [0, 0.5], "env_extras": {"reward_spec": {"ground_truth": "4"}}}], {"step": 30, "split": "val", "tokens": 2, "ground_truth": "4"}),
    "skyrl without a step": ("dumped_evals/eval_only/gsm8k.jsonl", [{"input_prompt": "q", "output_response": "a", "score": 0.5}], {"split": "val"}),
    "nemo-rl": ("train_data_step12.jsonl", [{"content": [["q", "a", "right"]], "rewards": [0.0], "filtered_rewards": [0.5], "token_loss_mask": [[0, 1, 1, 0]], "advantages": [[0.7] * 4], "idx": 0}], {"step": 12, "output": "a\nenvironment\nright", "tokens": 2, "advantage": 0.7}),
    "nemo-rl validation": ("val_data_step12.jsonl", [{"content": [TALK], "rewards": [0.5], "idx": 0}], {"step": 12, "split": "val", "input": "user\nq"}),
    "nemo-rl evaluation": ("evaluation_data.json", {"evaluation_data": [{"prompt": "q", "response": "a", "reward": 0.5}]}, {"split": "val"}),
    "nemo gym": ("rollouts.jsonl", [{"responses_create_params": {"input": "q"}, "response": {"id": "r", "output": GYM_OUTPUT, "usage": {"output_tokens": 2}, "incomplete_details": {"reason": "max_output_tokens"}}, "reward": 0.5, "expected_answer": "4"}], {"output": '<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>\ntool\n4\nassistant\na', "request_id": "r", "tokens": 2, "stop_reason": "max_output_tokens", "ground_truth": "4"}),
    "art": ("trajectories/val/0007.parquet", parquet_file({"group_index": [0], "reward": [0.5], "metrics": ['{"x": 1}'], "messages": [[assistant("shot", trainable=False), user("q"), assistant("a", trainable=True)]]}), {"step": 7, "split": "val", "input": "assistant\nshot\nuser\nq"}),
    "art as json lines": ("trajectories/train/0007.jsonl", [{"trajectories": [{"reward": 0.5, "messages_and_choices": [user("q"), {"finish_reason": "stop", "message": assistant("a")}]}]}], {"step": 7, "input": "user\nq", "stop_reason": "stop"}),
    "prime-rl in w&b": ("media/table/samples_1_ab.table.json", table(step=[2], messages=["q[/INST]a"], reward=[0.5]), {"step": 2, "input": "q[/INST]"}),
    "trl with a function named reward": ("completions_00010.parquet", trl(fmt=[0.125], reward=[0.125], advantage=[0.7]), {"step": 10, "advantage": 0.7}),
    "trl with a function named score": ("completions_1_ab.table.json", table(step=[1], prompt=["q"], completion=["a"], score=[0.125], fmt=[0.375], advantage=[1.0]), {"step": 1, "advantage": 1}),
    "a table with a total": ("completions_1_ab.table.json", table(step=[1], prompt=["q"], completion=["a"], reward=[0.5], a=[0.25], b=[0.25], advantage=[1.0]), {"step": 1, "advantage": 1}),
    "trl with a logged count": ("c.parquet", trl(words=[30], advantage=[0.7]), {"step": 10, "advantage": 0.7}),
    "parquet with nanoseconds": ("c.parquet", trl(at=NANOSECONDS, info=pyarrow.StructArray.from_arrays([NANOSECONDS], ["at"])), {"step": 10}),
    "verifiers evaluation": ("traces.jsonl", [{"run": {"type": "eval"}, "traces": [TRACE, TRACE | {"agent": {"trainable": False}}]}], {"split": "val", "input": "user\nq", "request_id": "t1", "ground_truth": "4", "stop_reason": "agent_completed"}),
    "verifiers failure": ("traces.jsonl", [{"id": "e", "ok": False, "errors": [{}], "traces": []}], {"input": None, "output": None, "score": None, "request_id": "e", "stop_reason": "error"}),
    "areal normalised": ("rollout/7/8.jsonl", [{"task_id": 8, "sample_idx": 0, "reward": -1.0, "original_reward": 0.5, "prompt": "q", "completion": "a", "segments": [{"role": "context", "len": 9, "text": ""}, {"role": "gen", "len": 2, "text": "a"}]}], {"step": 7, "tokens": 2}),
    "nemo-rl with a system prompt": ("train_data_step1.jsonl", [{"content": [["Be brief", "q[/INST]", "a"]], "rewards": [0.5], "idx": 0}], {"step": 1, "input": "Be brief\nq[/INST]"}),
    "nemo-rl with an image": ("train_data_step1.jsonl", [{"content": [[[{"type": "image"}, {"type": "text", "text": "q"}], "a"]], "rewards": [0.5], "idx": 0}], {"step": 1, "input": "<image>\nq"}),
    "art with choices": ("train/0007.parquet", art({"messages_and_choices": [user("q"), {"finish_reason": "length", "message": assistant("a")}]}), {"step": 7, "input": "user\nq", "stop_reason": "length"}),
    "art with a chat exchange": ("train/0007.parquet", art({"exchanges": {"chat_completions": [{"request": {"messages": TALK[:1]}, "response": {"choices": [{"finish_reason": "stop", "message": assistant("a")}]}}]}}), {"step": 7, "input": "user\nq", "stop_reason": "stop"}),
    "art with an anthropic exchange": ("train/0007.parquet", art({"exchanges": {"messages": [{"request": {"messages": TALK[:1]}, "response": {"content": [{"type": "text", "text": "a"}], "stop_reason": "end_turn"}}]}}), {"step": 7, "input": "user\nq", "stop_reason": "end_turn"}),
    "art with a responses exchange": ("train/0007.parquet", art({"exchanges": {"responses": [{"request": {"input": "q"}, "response": {"output": GYM_OUTPUT[2]}}]}}), {"step": 7, "input": "user\nq"}),
    "tinker": ("iteration_000012/eval_math_rollout_summaries.jsonl", [TINKER | {"steps": [{"ac_len": 2, "logs": {"tool_call_0": "f()", "tool_result_0": "4"}}, {"ac_len": 1, "logs": {"assistant_content": "a"}, "metrics": {"stop/max_tokens": 1}}]}], {"step": 12, "split": "val", "input": None, "output": "<tool_call>\nf()\n</tool_call>\ntool\n4\nassistant\na", "tokens": 3, "stop_reason": "max_tokens"}),
    "tinker without text": ("iteration_000012/eval_math_rollout_summaries.jsonl", [TINKER], {"step": 12, "split": "val", "input": None, "output": None}),
    "tinker benchmark": ("trajectories.jsonl", [{"benchmark": "b", "reward": 0.5, "turns": [user("q"), assistant("a", token_count=2)]}], {"split": "val", "input": "user\nq", "tokens": 2}),
    "rllm": ("episodes/val_step_3_epoch_0/episode_hashab_idt0.json", {"training_step": 3, "episode_id": "t:0", "task": {"ground_truth": "4"}, "task_hash": "ab", "termination_reason": "env_done", "trajectories": [{"name": "solver", "uid": "u", "reward": 0.5, "steps": [{"chat_completions": TALK}, {"chat_completions": [*TALK, user("more"), assistant("b")]}]}]}, {"step": 3, "split": "val", "input": "user\nq", "output": "a\nuser\nmore\nassistant\nb", "request_id": "u", "ground_truth": "4", "stop_reason": "env_done"}),
    "rlloggingboard": ("data.jsonl", [{"prompt": "q", "response": "a", "reward": 0.5, "step": "3", "ref_reward": 1.0, "response_tokens": ["a"]}], {"step": 3, "tokens": 1}),
}  # fmt: skip
USUAL = {"run": "exp", "split": "train", "input": "q", "output": "a", "score": 0.5}
USUAL |= dict.fromkeys(("step", "request_id", "advantage", "ground_truth", "stop_reason", "tokens"))


@pytest.mark.parametrize("path, content, differences", CASES.values(), ids=CASES)
def test_a_bare_ingest(project, path, content, differences):
    project.write(f"exp/{path}", content)
    assert project.ingest()["rejected"] == 0
    assert project.values(" ".join(USUAL)) == [tuple((USUAL | differences).values())]
    project.write(f"exp/{path}", content)
    assert project.ingest()["rollouts"] == 0


def places(value):
    """Every container within a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


ODD_VALUES = [
    None,
    True,
    -1,
    2**70,
    1.5,
    "",
    "x",
    "[1]",
    [],
    [None],
    [[]],
    ["x", 1],
    [{}],
    {},
    {"a": None},
    {"role": 1},
]


# Less the one without a score, and the one whose score goes by the other rows
AS_JSON = [case for name, case in CASES.items() if not isinstance(case[1], bytes) and not re.search("fail|total", name)]


@settings(max_examples=settings().max_examples * 4)
@given(
    st.sampled_from(AS_JSON),
    st.randoms(use_true_random=False),
    st.booleans(),
)
def test_a_misshapen_record_is_read_or_rejected_and_costs_only_itself(case, rng, comes_first):
    path, content, _ = case
    good = content[-1] if isinstance(content, list) else content
    odd = json.loads(json.dumps(good))
    container, key = rng.choice(list(places(odd)))
    container[key] = rng.choice(ODD_VALUES)
    with fresh_project() as project:
        project.write(f"exp/{path}", [odd, good] if comes_first else [good, odd])
        project.ingest()
        assert comes_first or 1 in project.values("position", score=0.5)
        assert sum(row["rollouts"] for row in project.db.steps()) <= project.db.count()
        for rollout in project.db.find():
            assert isinstance(rollout.tokens, int | None) and isinstance(rollout.step, int | None)


def test_summed_columns_are_named_and_can_be_weighted(project):
    project.write("exp/c.parquet", trl(length=[300]))
    assert "sum of acc, fmt, length" in project.ingest()["notes"][0]
    assert project.ingest(map="score=acc + 2*fmt")["notes"] == []
    assert project.values("score extra") == [(0.75, {"acc": 0.25, "fmt": 0.25, "length": 300})]


def test_columns_that_do_not_line_up_are_rejected(project):
    line = {"step": ["5", "5"], "prompt": ["q", "q"], "completion": ["a", "b"], "Math": [1.0, 0.0]}
    project.write("exp/completions.jsonl", [line, line | {"Math": [1.0]}])
    assert "Math has 1" in project.ingest()["problems"][0]
    assert project.values("output score") == [("a", 1), ("b", 0)]


def test_cumulative_tables_count_once_but_equal_rows_are_kept(project):
    for count in (2, 3):
        rows = table(global_step=[1, 1, 2][:count], text=["a"] * count, reward=[1] * count)
        project.write(f"exp/media/table/samples_{count}_ab.table.json", rows)
    assert project.ingest()["copies"] == 2
    assert project.values("step") == [1, 1, 2]


def test_effective_traces_count_once_and_bring_their_advantage(project):
    for step in (1, 2):
        project.write(f"exp/rollouts/step_{step}/train/all/traces.jsonl", [TRACE, TRACE | {"id": "t2"}])
        project.write(f"exp/rollouts/step_{step}/train/effective/traces.jsonl", [TRACE | {"info": {"advantage": 0.7}}])
    assert project.ingest()["rollouts"] == 4
    assert project.values("run request_id advantage") == [("exp", "t2", 0), ("exp", "t1", 0.7)] * 2


def test_a_branching_trace_is_one_episode(project):
    project.write(
        "exp/traces.jsonl", [TRACE | {"nodes": [*NODES, {"parent": 0, "message": assistant("b"), "sampled": True}]}]
    )
    project.ingest()
    assert (project.values("output"), project.db.steps()[0]["rollouts"]) == (["a", "b"], 1)


@pytest.mark.parametrize("order", [1, -1])
def test_the_miles_sidecar_adds_messages_and_no_rollouts(project, order):
    sidecar = [
        {"sample_index": 3, "group_index": 1, "status": "completed", "reward": None, "prompt": "q", "messages": TALK}
    ]
    files = [("rollout_data/3.pt", torch_file({"rollout_id": 3, "samples": [SLIME]})), ("trajectory/3.jsonl", sidecar)]
    for name, content in files[::order]:
        project.write(f"exp/{name}", content)
        project.ingest()
    [rollout] = project.db.find()
    assert (rollout.run, rollout.score, rollout.extra["messages"]) == ("exp", 0.5, TALK)


def test_a_file_from_the_real_torch_save(project):
    project.write("exp/rollout_data/5.pt", (ROOT / "tests/fixtures/torch/5.pt").read_bytes())
    project.ingest()
    [rollout] = project.db.find()
    assert (rollout.step, rollout.score, rollout.tokens) == (5, 0.5, 2)
    assert rollout.extra["metadata"] == {
        "matrix": [[0, 3], [1, 4], [2, 5]],
        "half": [1.5],
        "array": [[1, 2], [3, 4]],
        "7": [1],
    }


def test_checkpoints_datasets_and_unfinished_files(project):
    project.write("exp/checkpoint.pt", torch_file({"model": {}, "step": 3}))
    project.write("exp/train.parquet", parquet_file({"prompt": [TALK[:1]], "reward_model": [{"ground_truth": "4"}]}))
    whole = {"exp/3.pt": torch_file({"rollout_id": 3, "samples": [SLIME]}), "exp/c.parquet": trl()}
    for name, data in whole.items():
        project.write(name, data[:-30])
    summary = project.ingest()
    assert (summary["skipped"], summary["unfinished"], summary["rollouts"]) == (2, 2, 0)
    for name, data in whole.items():
        project.write(name, data)
    assert (project.ingest()["rollouts"], len(project.db.info())) == (2, 1)


def test_token_arrays_stay_out_of_the_text_and_the_table_that_filters_read(project):
    sample = SLIME | {"tokens": list(range(70_000, 80_000)), "metadata": {"image": b"\x89PNG" * 500, "width": 3}}
    project.write("exp/3.pt", torch_file({"rollout_id": 3, "samples": [sample]}))
    project.ingest()
    assert project.values("extra", where="metadata.width = 3")[0]["tokens"] == sample["tokens"]
    assert project.db.count(search="70000", in_="any") == 0
    assert project.db.sql("select length(extra) < 300 as is_narrow from entries") == [{"is_narrow": 1}]


@pytest.mark.parametrize("has_index", [True, False])
def test_the_trace_stream_follows_its_annotations(project, has_index):
    folder = "exp/monitors/file/traces"
    info = {"kind": "train", "dispatch": {"step": 1}, "arrival": {"step": 2}}
    project.write(f"{folder}/stream/00007.jsonl", [{"traces": [TRACE | {"id": id, "info": info}]} for id in "ab"])
    project.ingest()
    assert project.values("run step request_id") == [("exp", 2, "a"), ("exp", 2, "b")]
    updates = [{"trace_id": "a", "info": {"ship": {"step": 3}}}, {"trace_id": "a", "info": {"advantage": 0.7}}]
    project.write(f"{folder}/annotations/orchestrator{'.index' if has_index else '/00000'}.jsonl", updates)
    if not has_index:
        (project.folder / folder / "stream/00007.jsonl").touch()
    assert project.ingest()["rollouts"] == 0
    assert project.values("step request_id advantage") == [(2, "b", None), (3, "a", 0.7)]


@pytest.mark.parametrize("order", [1, -1])
def test_a_trace_that_ships_later_and_a_batch_that_is_logged_again_count_once(project, order):
    batch = {"prompt": ["q", "q"], "completion": ["a", "b"], "right": [1.0, 0.0], "advantage": [0.7, -0.7]}
    files = [
        (f"prime/rollouts/step_{n}/train/{name}/traces.jsonl", [TRACE]) for n, name in ((1, "all"), (2, "effective"))
    ]
    files += [(f"trl/completions_0000{n}.parquet", parquet_file(batch | {"step": [n, n]})) for n in (1, 2)]
    files += [(f"wandb/completions_{n}_ab.table.json", table(**batch, step=[n, n])) for n in (1, 2)]
    files += [("swift/completions.jsonl", [batch | {"step": [step, step]} for step in ("1", "1", "2")])]
    for name, content in files[::order]:
        project.db.ingest(project.write(name, content))
    rows = [(row["run"], row["step"], row["rollouts"]) for row in project.db.steps()]
    assert rows == [("prime", 2, 1), ("swift", 1, 2), ("trl", 1, 2), ("wandb", 1, 2)]


@pytest.mark.parametrize("ids, indexes, rollouts", [("0001", "0001", 2), ("3333", "0123", 4), ("0123", "0123", 4)])
def test_slime_siblings_are_one_rollout(project, ids, indexes, rollouts):
    samples = [SLIME | {"rollout_id": int(id), "index": int(index)} for id, index in zip(ids, indexes, strict=True)]
    project.write("exp/rollout_data/3.pt", torch_file({"rollout_id": 3, "samples": samples}))
    talks = [[user("q"), assistant(str(n))] for n in range(4)]
    shared = {"group_index": 1, "status": "completed"}
    lines = [
        shared | {"sample_index": int(index), "messages": talk} for index, talk in zip(indexes, talks, strict=True)
    ]
    project.write("exp/trajectory/3.jsonl", lines)
    project.ingest(max_record_size=400)
    assert [row["rollouts"] for row in project.db.steps()] == [rollouts]
    assert [extra["messages"] for extra in project.values("extra")] == talks


def test_roll_branches_are_one_rollout(project):
    ids = ["paint_0_20260101_b0", "paint_0_20260101_b1", "paint_1_20260101_b0", "paint_1_20260101_b1"]
    data = [
        json.dumps({"trajectory_id": id, "num_branches_or_steps": 2, "branch_or_step_idx": int(id[-1])}) for id in ids
    ]
    project.write(
        "exp/3.jsonl", [{"global_step": [3] * 4, "messages": [json.dumps(TALK)] * 4, "trajectory_data": data}]
    )
    project.ingest()
    assert [row["rollouts"] for row in project.db.steps()] == [2]
