"""Small synthetic logs of Inspect AI, Harbor, tau-bench, SWE-agent and NeMo Gym, and what rq must make of them."""

import io
import json
import struct
import zipfile
import zlib

import pytest
import zstandard
from chats import Call, Said, inspect, openai
from writers import assistant, user

TURNS = [Said("look", [Call("bash", {"cmd": "ls"}, "Error: no")]), Said("done")]
SPEC = {"task": "suite/math", "model": "hub/small", "run_id": "r", "task_id": "t"}


def counts(project, *options):
    rows = project.rows("find", "--fields", "turns,tool_calls,tool_errors", *options)
    return [tuple(row.values()) for row in rows]


def sample(id, epoch, value="C", **more):
    scores = {"match": {"value": value}}
    return {"id": id, "epoch": epoch, "uuid": f"u{id}{epoch}", "messages": inspect(TURNS), "scores": scores} | more


def eval_file(samples, spec=SPEC, is_zstandard=False):
    members = {"_journal/start.json": {"eval": spec}}
    members |= {f"samples/{own['id']}_epoch_{own['epoch']}.json": own for own in samples}
    buffer, real = io.BytesIO(), {}
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_STORED if is_zstandard else zipfile.ZIP_DEFLATED) as archive:
        for name, value in members.items():
            data = real[name] = json.dumps(value).encode()
            archive.writestr(
                name, zstandard.compress(data[:9]) + zstandard.compress(data[9:]) if is_zstandard else data
            )
    whole = bytearray(buffer.getvalue())
    for name, data in real.items() if is_zstandard else ():
        entry = whole.rindex(name.encode()) - 46  # In the directory: the method, the checksum and the full size
        for offset, layout, value in ((10, "<H", 93), (16, "<I", zlib.crc32(data)), (24, "<I", len(data))):
            struct.pack_into(layout, whole, entry + offset, value)
    return bytes(whole)


SAMPLES = [sample(1, 1), sample(1, 2, "I"), sample(2, 1, "P", target="4"), sample(2, 2, 0.25, target="4")]
LOGS = {
    "log.json": json.dumps({"version": 2, "eval": SPEC, "samples": SAMPLES}, indent=2),
    "deflated.eval": eval_file(SAMPLES),
    "zstandard.eval": eval_file(SAMPLES, is_zstandard=True),
}


@pytest.mark.parametrize("name", LOGS)
def test_inspect(project, name):
    project.write(f"exp/{name}", LOGS[name])
    project.ingest()
    assert project.values("run split score ground_truth") == [
        ("exp", "val", score, truth) for score, truth in ((1, None), (0, None), (0.5, "4"), (0.25, "4"))
    ]
    assert [row["rollouts"] for row in project.db.groups()] == [2, 2]
    assert counts(project) == [(2, 1, 1)] * 4


def test_inspect_logs_side_by_side_are_runs_of_their_own(project):
    for model in ("small", "large"):
        project.write(f"logs/{model}.eval", eval_file(SAMPLES, SPEC | {"model": model, "run_id": model}))
    project.ingest("logs")
    assert project.db.compare("math/small", "math/large")[0]["paired"] == 2


def test_an_inspect_log_that_grows_or_is_scored_again(project):
    for samples, spec, scores in (
        ([], SPEC, []),
        (SAMPLES[:1], SPEC, [1]),
        (SAMPLES[:2], SPEC, [1, 0]),
        ([sample(1, 1, "I"), SAMPLES[1]], SPEC, [0, 0]),
        (SAMPLES[2:3], SPEC | {"run_id": "another"}, [0.5]),
    ):
        project.write("exp/log.eval", eval_file(samples, spec))
        project.ingest()
        assert project.values("score") == scores
    assert project.values("score", run="exp~1") == [0, 0]


def test_inspect_examples_failures_and_several_scorers(project):
    examples = [user("1+1") | {"source": "input"}, assistant("2") | {"source": "input"}, user("2+2"), assistant("4")]
    scored = sample(1, 1, messages=examples, scores={"match": {"value": "C"}, "judge": {"value": {"style": "no"}}})
    failed = sample(2, 1, messages=[], input="3+3", scores=None, error={"message": "boom"})
    project.write("exp/log.eval", eval_file([scored, failed]))
    assert "the score is scorers.match" in project.ingest()["notes"][0]
    assert project.values("output score stop_reason") == [("4", 1, None), (None, None, "error")]
    project.ingest(map={"score": "scorers.judge.style"})
    assert project.values("score") == [0, None]


def test_a_damaged_member_costs_only_itself(project):
    whole = bytearray(LOGS["zstandard.eval"])
    whole[whole.index(b"samples/1_epoch_2.json") + 60] ^= 0xFF
    project.write("exp/log.eval", bytes(whole))
    project.write("exp/later.eval", bytes(whole[:300]))
    summary = project.ingest()
    assert (summary["rollouts"], summary["rejected"], summary["unfinished"]) == (3, 1, 1)


def atif(*steps, **more):
    return {"schema_version": "ATIF-v1.6", "agent": {"name": "a"}, "steps": list(steps)} | more


ASKS, ENDS = {"source": "user", "message": "fix it"}, {"source": "agent", "message": "done"}
ACTS = {"source": "agent", "message": "", "reasoning_content": "hm"}
ACTS["tool_calls"] = [{"tool_call_id": "1", "function_name": "bash", "arguments": {"cmd": "ls"}}]
ACTS["observation"] = {"results": [{"source_call_id": "1", "content": "Error: no"}]}


def write_trial(project, name, reward, files):
    project.write(f"job/{name}/config.json", {"trial_name": name})
    verdict = None if reward is None else {"rewards": {"reward": reward}}
    result = {"task_name": name.partition("__")[0], "trial_name": name, "verifier_result": verdict}
    for path, content in ({"result.json": result} | files).items():
        project.write(f"job/{name}/{path}", content)


def test_a_harbor_job(project):
    copy = {"messages": openai(TURNS)}
    first = atif(ASKS, ACTS, continued_trajectory_ref="trajectory.cont-1.json")
    rest = atif(ACTS | {"is_copied_context": True}, ENDS)
    write_trial(project, "step-2__a", 1, {"agent/trajectory.json": first, "agent/trajectory.cont-1.json": rest})
    write_trial(project, "step-2__b", 0, {"agent/mini-swe-agent.trajectory.json": copy})
    write_trial(project, "val__a", 0, {"agent/trajectory.json": atif(ASKS, ENDS), "agent/copy.json": copy})
    write_trial(project, "val__b", None, {})
    project.ingest("job")
    assert project.values("run split step score") == [("job", "val", None, score) for score in (1, 0, 0, None)]
    assert counts(project) == [(2, 1, 1), (2, 1, 1), (1, 0, 0), (None, None, None)]
    assert [row["rollouts"] for row in project.db.groups()] == [2, 2]
    assert project.values("extra")[0]["trajectories"] == [first, rest]


def test_a_harbor_trial_counts_once_whichever_file_comes_first(project):
    project.write("job/a__1/config.json", {"trial_name": "a__1"})
    project.write("job/a__1/agent/trajectory.json", atif(ASKS, ENDS))
    write_trial(project, "b__1", 0, {})
    assert "a Harbor trial that has no result yet" in project.ingest("job")["skipped_reasons"]
    write_trial(project, "a__1", 1, {})
    project.write("job/b__1/agent/trajectory.json", atif(ASKS, ENDS))
    project.ingest("job")
    assert project.values("score output", run="*") == [(1, "done"), (0, "done")]


def test_atif_alone_goes_on_only_within_its_folder(project):
    project.write("secret.json", atif({"source": "agent", "message": "secret"}))
    project.write("exp/a.json", atif(ASKS, ACTS, continued_trajectory_ref="a.cont-1.json"))
    project.write("exp/a.cont-1.json", atif(ENDS, continued_trajectory_ref="../secret.json"))
    assert "secret.json, which is missing" in project.ingest()["notes"][0]
    assert (counts(project), project.db.count("secret"), project.db.count("hm", in_="reasoning")) == ([(2, 1, 1)], 0, 1)


def test_tau_bench(project):
    episodes = [{"task_id": n, "trial": 0, "reward": 1.0, "traj": openai(TURNS)} for n in (0, 1)]
    for name in ("airline", "retail"):
        project.write(
            f"exp/{name}.json", json.dumps([*episodes, episodes[0] | {"trial": 1, "reward": 0.0, "traj": []}])
        )
    project.ingest()
    groups = [(row["run"], row["rollouts"], row["score_mean"]) for row in project.db.groups()]
    assert groups == [(name, *figures) for name in ("airline", "retail") for figures in ((2, 0.5), (1, 1))]


def test_tau2(project):
    def exchange(role, error):
        yield {"role": role, "content": None, "tool_calls": [{"id": role, "name": f"{role}s", "arguments": {}}]}
        yield {"role": "tool", "id": role, "content": "no", "error": error, "requestor": role}

    messages = [assistant("Hi!"), user("help"), *exchange("assistant", True), *exchange("user", True), assistant("bye")]
    simulations = [
        {"id": f"s{n}", "task_id": "7", "reward_info": {"reward": n}, "messages": messages, "termination_reason": "x"}
        for n in (0, 1)
    ]
    project.write("exp/results.json", {"info": {}, "tasks": [{"id": "7", "goal": "g"}], "simulations": simulations})
    project.ingest()
    assert project.values("input score", where="task.goal = 'g'") == [("assistant\nHi!\nuser\nhelp", n) for n in (0, 1)]
    assert [(row["tool"], row["errors"]) for row in project.db.tools()] == [("assistants", 2)]
    assert counts(project) == [(2, 1, 1)] * 2 and len(project.db.groups()) == 1


def test_swe_agent(project):
    acts = assistant("look\n```\nls -l\n```") | {"thought": "look", "action": "ls -l\n"}
    older = [user("demo"), acts | {"is_demo": True}, user("q"), acts, user("Traceback"), assistant("done")]
    for path, history in (("a__b-1.traj", older), ("a__b-2/a__b-2.traj", openai(TURNS))):
        project.write(f"exp/{path}", {"trajectory": [], "history": history, "info": {"exit_status": "submitted"}})
    project.ingest()
    assert project.values("run stop_reason") == [("exp", "submitted")] * 2
    assert counts(project) == [(2, 1, 1)] * 2
    assert [extra["instance_id"] for extra in project.values("extra", tool="ls")] == ["a__b-1"]


def test_nemo_gyms_software_tasks(project):
    asked = {"input": [], "metadata": {"instance_id": "a-1", "problem_statement": "fix it"}}
    line = {"responses_create_params": asked, "response": {"id": "anyswe-a-1", "output": [assistant("done")]}}
    project.write("exp/rollouts.jsonl", [line | {"reward": n} for n in (0, 1)])
    project.ingest()
    assert project.values("input request_id") == [("user\nfix it", None)] * 2
    assert [row["rollouts"] for row in project.db.prompts()] == [2]
