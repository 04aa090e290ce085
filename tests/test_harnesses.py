"""The results of evaluation harnesses, in the shapes that their source code writes."""

import json

import pyarrow as pa
import pytest
from writers import assistant, parquet_file, user


def lm_eval(doc, response, **more):
    arguments = {"gen_args_0": {"arg_1": {"until": ["Q"]}, "arg_0": f"Q{doc}"}}
    sample = {"doc_id": doc, "doc": {}, "target": "7", "arguments": arguments, "resps": [[response]]}
    return sample | {"filtered_resps": ["7"], "filter": "none", "metrics": ["exact_match"]} | more


def test_lm_eval_responses_count_once_and_keep_every_filters_grade(project):
    grades = {"strict": [0.0, 1.0], "loose": [1.0, 1.0]}
    rows = [lm_eval(n, f"a{n}", filter=name, exact_match=own[n]) for name, own in grades.items() for n in range(2)]
    project.write("exp/small/samples_sums_2026-01-05T10-00-00.000000.jsonl", rows)
    project.ingest()
    found = project.db.find(fields="run,split,input,output,ground_truth,score,filters.loose.exact_match,data_source")
    assert [tuple(row.values()) for row in found] == [
        ("small", "val", f"Q{n}", f"a{n}", "7", n, 1, "sums") for n in range(2)
    ]


def test_lm_eval_multiple_choice_gives_the_likeliest_choice(project):
    arguments = {f"gen_args_{n}": {"arg_0": "Q", "arg_1": choice} for n, choice in enumerate([" no", " yes"])}
    answers = {"resps": [[["-2.5", "False"]], [["-0.1", "True"]]], "metrics": ["acc", "acc_norm"]}
    project.write(
        "exp/samples_x.jsonl", [lm_eval(0, "", arguments=arguments, target="1", acc=1.0, acc_norm=0.0, **answers)]
    )
    project.ingest()
    assert project.values("output ground_truth score") == [(" yes", " yes", 1)]


@pytest.mark.parametrize(
    "response, expected",
    [
        ({"text": ["Four."]}, [("Four.", 0.5)]),
        ({"text": ["Four.", "Five."]}, [("Four.", None), ("Five.", None)]),
        ({"logprobs": [-3.0, -1.0]}, [("5", 0.5)]),
    ],
)
def test_lighteval_has_a_run_for_each_model(project, response, expected):
    doc = {"query": "2+2?", "choices": ["4", "5"], "gold_index": 0}
    detail = {"doc": [doc], "metric": [{"match": 0.5}], "model_response": [response]}
    for model, time in [("base", "2026-01-05T10-00-00.000000"), ("tuned", "2026-01-06T10-00-00.000000")]:
        project.write(f"exp/details/acme/{model}/{time}/details_sums|0_{time}.parquet", parquet_file(detail))
    project.ingest()
    assert project.values("output score", run="tuned") == expected
    assert set(project.values("run split input ground_truth")) == {
        (run, "val", "2+2?", "4") for run in ("base", "tuned")
    }


def test_an_evalplus_solution_must_pass_every_set_of_tests_that_ran(project):
    statuses = [("pass", "pass"), ("pass", "fail"), ("timeout", "pass"), ("pass", None)]
    solutions = [{"task_id": "T/0", "solution": "x", "base_status": a, "plus_status": b} for a, b in statuses]
    project.write("exp/samples_eval_results.json", {"date": "", "eval": {"T/0": solutions}})
    project.ingest()
    assert (project.values("score"), len(project.db.groups())) == ([1, 0, 0, 1], 1)


def test_ifevals_strict_grade_is_the_score(project):
    for name, followed in [("loose", True), ("strict", False)]:
        result = {"follow_all_instructions": followed, "prompt": "q", "response": "a"}
        project.write(f"exp/eval_results_{name}.jsonl", [result])
    project.ingest()
    assert project.values("score split") == [(0, "val")]


def calls_and_errors(project):
    return {row["tool"]: (row["calls"], row["errors"]) for row in project.db.tools()}


def test_mini_swe_agent(project):
    messages = [
        user("Mend it."),
        assistant("Look.\n```bash\nls\n```"),
        user("<returncode>2</returncode>"),
        assistant("```bash\nls\n```\n```bash\npwd\n```"),
        user("Give exactly one action."),
        assistant("```mswea_bash_command\necho done\n```"),
        {"role": "exit", "content": "the patch"},
    ]
    for task in ("a-1", "b-2"):
        episode = {"info": {"exit_status": "Submitted"}, "messages": messages, "instance_id": task}
        project.write(f"exp/{task}/{task}.traj.json", episode | {"trajectory_format": "mini-swe-agent-1.1"})
    project.ingest()
    assert project.values("run stop_reason") == [("exp", "Submitted")] * 2
    assert (calls_and_errors(project), project.db.count("the patch")) == ({"bash": (4, 2)}, 0)


EVENTS = [
    {"id": 0, "source": "user", "action": "message", "message": "Mend it.", "args": {"content": "Mend it."}},
    {"id": 1, "source": "user", "action": "recall", "args": {}},
    {"id": 2, "source": "agent", "action": "run", "args": {"command": "ls", "thought": "Look."}},
    {"id": 3, "source": "agent", "observation": "run", "cause": 2, "content": "no such file", "success": False},
    {"id": 4, "source": "agent", "action": "finish", "message": "Done.", "args": {}},
]
SDK_EVENTS = [
    {"kind": "MessageEvent", "llm_message": {"role": "user", "content": [{"type": "text", "text": "Mend it."}]}},
    {"kind": "ActionEvent", "thought": [], "tool_call": {"id": "c", "name": "run", "arguments": '{"command": "ls"}'}},
    {"kind": "ObservationEvent", "tool_call_id": "c", "observation": {"content": "no such file", "exit_code": 2}},
    {"kind": "ConversationStateUpdateEvent"},
    {"kind": "MessageEvent", "llm_message": assistant("Done.")},
]


@pytest.mark.parametrize("history", [EVENTS, SDK_EVENTS])
def test_openhands(project, history):
    episode = {"instance_id": "a-1", "instruction": "Mend it.", "test_result": {}, "metrics": {"accumulated_cost": 0.4}}
    solved, crashed = {"history": history, "report": {"resolved": True}}, {"history": None, "error": "Timeout"}
    project.write("exp/output.jsonl", [episode | solved, episode | crashed])
    project.write("exp/llm_completions/a-1/call.json", {"messages": [user("Mend it."), assistant("Look.")]})
    project.ingest()
    assert project.values("input score stop_reason") == [("user\nMend it.", 1, None), ("user\nMend it.", None, "error")]
    assert (calls_and_errors(project), project.db.count(regex=r"\ADone\.\z", in_="final")) == ({"run": (1, 1)}, 1)


def arrow_file(new):
    table, sink = pa.table({"prompt": ["q"] * 100, "model_output": list(map(str, range(100)))}), pa.BufferOutputStream()
    with new(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=70)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
def test_an_arrow_folder(project, new):
    for name in ("data-00000-of-00001", "cache-0123456789abcdef"):
        project.write(f"exp/checkpoint-5/{name}.arrow", arrow_file(new))
    project.ingest()
    assert project.values("step output") == [(5, str(n)) for n in range(100)]


def test_a_cut_arrow_file_is_reported(project):
    project.write("exp/data.arrow", arrow_file(pa.ipc.new_stream)[:400])
    assert "can't read exp/data.arrow" in project.run("ingest", "exp", exit=2).err


def inspect_log(numbers, **spec):
    scores = {"tidy": {"value": "C"}, "judge": {"value": {"style": 1, "solved": 0.25}}}
    samples = [{"id": n, "epoch": 1, "uuid": f"u{n}", "messages": [user("q"), assistant("a")]} for n in numbers]
    return {"eval": {"task": "sums", "model": "m"} | spec, "samples": [own | {"scores": scores} for own in samples]}


@pytest.mark.parametrize(
    "headline, score", [(None, 1), ({"scorer": "judge", "score": "solved"}, 0.25), ({"scorer": "gone"}, 1)]
)
def test_inspects_headline_metric(project, headline, score):
    project.write("exp/sums.json", inspect_log([1], headline_metric=headline))
    project.ingest()
    assert project.values("score") == [score]


@pytest.mark.parametrize("merged", [[], [1], [1, 2]])
def test_inspects_shards_are_one_run_with_their_merged_log(project, merged):
    for number in (1, 2):
        project.write(f"exp/sums.shards/{number}/try.json", inspect_log([number]))
    project.write("exp/sums.json", inspect_log(merged))
    project.ingest()
    assert sorted(project.values("run request_id")) == [("exp", "u1"), ("exp", "u2")]


def write_trial(project, folder, model="small", **more):
    result = {"task_name": "t", "trial_name": folder, "verifier_result": {"rewards": {"reward": 1}}}
    result["agent_info"] = {"name": "terminus", "model_info": {"name": model}}
    project.write(f"jobs/{folder}/result.json", result | more)


def test_harbor_runs_are_named_by_job_and_model(project):
    write_trial(project, "2026-01-05__10-00-00/t__a")
    write_trial(project, "2026-01-06__10-00-00/t__b")
    write_trial(project, "2026-01-06__10-00-00/t__c", "large", reward_valid=False)
    steps = [{"source": "user", "message": "Act."}, {"source": "agent", "message": "I am the user."}]
    simulated = {"schema_version": "ATIF-v1.6", "steps": steps}
    project.write("jobs/2026-01-05__10-00-00/t__a/user-agent/trajectory.json", simulated)
    project.ingest("jobs")
    assert project.values("run score") == [
        ("2026-01-05__10-00-00", 1),
        ("2026-01-06__10-00-00/large", None),
        ("2026-01-06__10-00-00/small", 1),
    ]


def test_a_failed_attempt_in_nemo_gym_is_unscored(project):
    attempt = {"responses_create_params": {"input": [user("q")]}, "response": {"output": [assistant("a")]}}
    project.write("exp/rollouts.jsonl", [attempt | {"reward": 1.0}])
    project.write("exp/rollouts_failures.jsonl", [attempt | {"reward": 0.0, "_ng_failure_class": "judge_failed"}])
    project.ingest()
    assert project.values("run score stop_reason") == [("exp", 1, None), ("exp", None, "judge_failed")]


def test_tau2_reads_alike_from_one_file_and_from_a_folder(project):
    about = {"info": {"environment_info": {"domain_name": "shop"}}, "tasks": [{"id": "4", "goal": "Cancel"}]}
    simulations = [
        {"id": f"s{n}", "task_id": "4", "termination_reason": "user_stop", "reward_info": {"reward": n}}
        | {"messages": [assistant("Hello."), user(f"Order {n}."), assistant("Done.")]}
        for n in range(2)
    ]
    project.write("exp/whole/results.json", about | {"simulations": simulations})
    project.write("exp/apart/results.json", about)
    for simulation in simulations:
        project.write(f"exp/apart/simulations/{simulation['id']}.json", json.dumps(simulation))
    project.ingest()
    keys = "split step input output score prompt_id extra"
    assert project.values(keys, run="apart") == project.values(keys, run="whole") != []
