"""What rq infers is held against the dump: mended or left null, and said."""

import os
import random
import re
import shlex
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import fresh_project, jsonl, record
from writers import assistant, parquet_file, user

import rq


def groups_of(project, key="output", **filters):
    groups = {}
    for group, value in project.values(f"group_id {key}", **filters):
        groups.setdefault(group, []).append(value)
    return sorted(groups.values())


def findings(project):
    return {row["kind"]: row for row in project.db.check()}


def follow_advice(project, kind):
    project.run(*shlex.split(re.search(r"rq (ingest .*)$", findings(project)[kind]["detail"])[1]))


def standardised(scores):
    return [(score - statistics.mean(scores)) / (statistics.stdev(scores) + 1e-4) for score in scores]


def test_a_key_that_cuts_across_prompts_is_dropped_and_reported(project):
    rows = [{"group_id": n // 3, "prompt": f"q{n % 3}", "response": str(n), "reward": 1} for n in range(9)]
    project.write("exp/a.jsonl", rows)
    assert "spans different prompts" in project.run("ingest", "exp").err
    assert (groups_of(project), list(findings(project))) == ([list("036"), list("147"), list("258")], ["mixed_group"])
    project.ingest(map="group_id=group_id")
    assert (groups_of(project), findings(project)["mixed_group"]["count"]) == (
        [list("012"), list("345"), list("678")],
        3,
    )
    project.ingest(map="task=prompt")
    assert (groups_of(project), findings(project)) == ([list("036"), list("147"), list("258")], {})


@pytest.mark.parametrize(
    "task, prompt, groups, is_by_task",
    [
        (lambda n: n // 2, lambda n: "Describe the image", ["01", "23", "45", "67"], True),
        (lambda n: n // 2, lambda n: f"Hello {n}", ["01", "23", "45", "67"], True),
        (lambda n: n // 2, lambda n: None, ["01", "23", "45", "67"], True),
        (lambda n: n // 2, lambda n: f"q{n // 2}", ["01", "23", "45", "67"], False),
        (lambda n: n, lambda n: f"q{n // 4}", ["0123", "4567"], False),
        (lambda n: n // 4, lambda n: f"q{n // 2}", ["01", "23", "45", "67"], False),
        (lambda n: "math", lambda n: f"q{n}", list("01234567"), False),
    ],
    ids=["one text", "a simulated user", "no prompt", "one for one", "a row number", "a kind of task", "a constant"],
)
def test_a_task_key_serves_only_where_the_input_does_not(project, task, prompt, groups, is_by_task):
    for name, key in (("exp", "Task ID"), ("plain", "other")):
        for step in (1, 2):
            rows = [{key: task(n), "prompt": prompt(n), "response": str(n), "reward": n % 2} for n in range(8)]
            project.write(f"{name}/{step}.jsonl", rows)
    project.ingest("exp", "plain")
    assert groups_of(project, run="exp", step=1) == list(map(list, groups))
    assert (project.values("prompt_id", run="exp") != project.values("prompt_id", run="plain")) == is_by_task
    prompts = project.db.prompts(run="exp")
    assert [(row["visits"], row["rollouts"]) for row in prompts] == [(2, 2 * len(group)) for group in groups]
    prompt_id = prompts[0]["prompt_id"]
    assert project.values("input", run="exp", prompt=prompt_id, step=1) == [prompt(int(n)) for n in groups[0]]
    assert {row["prompt_id"] for row in project.rows("show", prompt_id[:9], "--run", "exp", "--json")} == {prompt_id}
    in_view = project.db.sql("select distinct prompt_id from rollouts where run = 'exp'")
    assert {row["prompt_id"] for row in in_view} == {row["prompt_id"] for row in project.db.groups(run="exp")}
    project.run("find", "--run", "exp", "-o", "export.jsonl")
    project.ingest("export.jsonl", run="again")
    assert project.values("prompt_id", run="again") == project.values("prompt_id", run="exp")


def test_a_few_tasks_with_one_input_are_told_apart(project):
    project.load([{"item_id": n // 2, "input": f"q{max(n // 2, 1)}"} for n in range(40)])
    assert (len(project.db.groups()), len(project.db.prompts())) == (20, 20)


@pytest.mark.parametrize(
    "opening, scripted",
    [
        (lambda n: [user("Rules"), assistant("Fine")], True),
        (lambda n: [assistant("How can I help?")], True),
        (lambda n: [user("1+1?"), assistant("2"), user("2+2?"), assistant("4")], True),
        (lambda n: [user(f"Rules {n}"), assistant("Ok.")], True),
        (lambda n: [user("Rules"), assistant(f"Move {n % 2}")], False),
    ],
)
def test_a_scripted_opening_belongs_to_the_input(project, opening, scripted):
    talks = [[*opening(n), user(f"task {n // 2}"), assistant(f"try {n}")] for n in range(6)]
    project.write("exp/a.jsonl", [{"messages": talk, "reward": 1} for talk in talks])
    assert bool(project.ingest()["notes"]) == scripted
    assert (project.values("output") == [f"try {n}" for n in range(6)]) == scripted
    assert project.db.count("task", in_="input") == 6 * scripted


@pytest.mark.parametrize(
    "prompt, output",
    [
        ("Be brief", lambda q, a: [user(q), assistant(a)]),
        ("system\nBe brief", lambda q, a: f"user\n{q}\nassistant\n{a}"),
        (None, lambda q, a: f"<|im_start|>user\n{q}<|im_end|>\n<|im_start|>assistant\n{a}"),
        ("Be brief", lambda q, a: f"{q}\n{a}"),
    ],
)
def test_a_question_at_the_head_of_the_output(project, prompt, output):
    rows = [{"prompt": prompt, "completion": output(f"How many in crate {n % 3}?", f"try {n}")} for n in range(6)]
    project.write("exp/a.jsonl", rows)
    assert project.ingest()["notes"]
    assert groups_of(project, "position") == [[1, 4], [2, 5], [3, 6]]
    assert project.db.count("try", in_="model") == 6


@given(st.lists(st.integers(1, 11), max_size=3))
def test_a_file_that_grows_ends_as_a_clean_ingest_would(cuts):
    talks = [[user("Rules"), assistant("Fine"), user(f"Hi {n}"), assistant(f"try {n}")] for n in range(12)]
    rows = [{"messages": talk, "task_id": n // 3, "reward": n % 2} for n, talk in enumerate(talks)]
    with fresh_project() as project:
        for count in (*sorted(cuts), 12):
            project.write("exp/a.jsonl", rows[:count])
            project.ingest()
        clean = rq.connect(project.folder / "clean.db")
        clean.ingest(project.folder / "exp")
        assert project.db.sql("select * from all_rollouts") == clean.sql("select * from all_rollouts")
        assert len(project.db.groups()) == 4


def test_verdicts_hold_beyond_the_first_records_and_across_a_resume(project):
    rows = [{"qid": n // 4, "prompt": "TableStyle", "response": "a"} for n in range(2400)]
    for count in (2200, 2400):
        project.write("exp/a.jsonl", rows[:count])
        project.ingest()
    assert {row["rollouts"] for row in project.db.groups()} == {4}


def vision_step(step):
    groups = [[1.0] * 6, [0.0] * 6, [1.0, 0.0] * 3, [0.0] * 6]
    columns = {
        "Ripe": [score for group in groups for score in group],
        "advantages": [value for group in groups for value in standardised(group)],
    }
    return columns | {"step": [step] * 24, "prompt": ["Ripe?"] * 24, "completion": [f"{step} {n}" for n in range(24)]}


def test_one_prompt_for_a_whole_run_gives_no_groups_until_their_size_is_known(project):
    project.write("exp/completions.jsonl", [vision_step(1)])
    project.ingest()
    project.write("exp/completions.jsonl", [vision_step(1), vision_step(2)])
    assert "--group-size 6" in project.run("ingest", "exp").err
    assert [row["uniform_groups"] for row in project.db.steps()] == [None, None]
    follow_advice(project, "mixed_group")
    assert [(row["groups"], row["uniform_groups"]) for row in project.db.steps()] == [(4, 3), (4, 3)]
    assert (findings(project), len(project.db.prompts())) == ({}, 8)


def test_an_evaluation_among_a_vision_runs_steps_gives_them_no_groups(project):
    for step in range(3):
        project.load([{"step": step, "output": str(n)} for n in range(16)], f"exp/{step}.jsonl")
    project.load([{"step": 3, "input": f"other {n}"} for n in range(16)], "exp/3.jsonl")
    assert set(project.values("group_id", step="..2")) == {None} and "mixed_group" in findings(project)


def test_one_prompt_for_each_step_is_a_group(project):
    for step, prompt in enumerate("aab"):
        project.load([{"step": step, "input": prompt, "output": str(n)} for n in range(16)], f"exp/{step}.jsonl")
    assert [row["groups"] for row in project.db.steps()] == [1, 1, 1]


def test_a_rejected_row_keeps_its_place_in_a_group_and_each_step_counts_afresh(project):
    rows = [record(output=str(n), step=1 + n // 5) for n in range(9)]
    project.write("exp/a.jsonl", jsonl(rows[:1]) + b"{oops}\n" + jsonl(rows[2:]))
    project.ingest(group_size=2)
    assert groups_of(project) == [["0"], ["2", "3"], ["4"], ["5", "6"], ["7", "8"]]


@given(st.integers(0, 999), st.sampled_from([0.5, 0.2, -0.1, 0]))
def test_weights_are_recovered_from_the_advantages(seed, weight):
    rng = random.Random(seed)
    rows = [
        {"right": float(rng.random() < 0.5), "form/tidy": rng.random(), "entropy2": rng.random()} for _ in range(32)
    ]
    scores = [row["right"] + weight * row["form/tidy"] for row in rows]
    columns = {name: [row[name] for row in rows] for name in rows[0]} | {"step": [1] * 32}
    columns |= {"prompt": [f"q{n // 8}" for n in range(32)], "completion": list(map(str, range(32)))}
    columns["advantage"] = [value for at in range(0, 32, 8) for value in standardised(scores[at : at + 8])]
    with fresh_project() as project:
        project.write("exp/completions_00001.parquet", parquet_file(columns))
        project.ingest()
        assert (project.values("score"), findings(project)) == (pytest.approx(scores), {})


def two_rewards_against_their_advantages(project, size):
    columns = {"step": [1] * 4, "prompt": ["q"] * 4, "completion": list("abcd"), "advantage": [1.0, -1.0, 1.0, -1.0]}
    rewards = {"right": [size, 0.0, size, 0.0], "tidy": [0.0, 3 * size, 2 * size, size]}
    project.write("exp/completions_00001.parquet", parquet_file(columns | rewards))


@pytest.mark.parametrize("size", [1e-200, 1e49])
def test_extreme_rewards_are_fitted_without_a_warning(project, size):
    two_rewards_against_their_advantages(project, size)
    said = project.run("ingest", "exp").err
    assert "dump's" in said and "RuntimeWarning" not in said


@pytest.mark.parametrize("command, exit", [("ingest exp --map score=right+tidy", 0), ("check", 1), ("why", 0)])
def test_the_mending_command_names_the_database(project, command, exit):
    two_rewards_against_their_advantages(project, 1.0)
    project.run("ingest", "exp", "--map", "score=tidy", "--db", "other.db")
    done = project.run(*command.split(), "--db", "other.db", "--format", "table", exit=exit)
    assert "--map score=right --db other.db" in " ".join((done.out + done.err).split())


@pytest.mark.parametrize(
    "advantages, is_mismatch",
    [
        ([1.2, -0.6, -0.6], False),
        ([2 / 3, -1 / 3, -1 / 3], False),
        ([1, 0, 0], False),
        ([0, 1, 0], True),
        ([0, 0, 0], False),
    ],
)
def test_any_baseline_and_scale_agree_with_the_scores(project, advantages, is_mismatch):
    project.load([{"output": str(n), "score": float(n == 0), "advantage": a} for n, a in enumerate(advantages)])
    assert ("advantage_mismatch" in findings(project)) == is_mismatch


@pytest.mark.parametrize(
    "folder, extras, score",
    [
        ("validation_data", {"score": 1.0, "reward": 0.25}, 0.25),
        ("rollout_data", {"score": 1.0, "reward": 0.25}, 1),
        ("rollout_data", {"score": -1.0, "acc": 0.0, "pred": "3", "overlong_reward": -1.0}, -2),
        ("rollout_data", {"score": 1.0, "acc": True, "overlong_reward": -0.75}, 0.25),
        ("rollout_data", {"score": 0.25, "acc": 1.0, "overlong_reward": -0.75}, 0.25),
    ],
)
def test_dapos_score_has_its_penalty_once(project, folder, extras, score):
    assert bool(project.load([extras], f"exp/{folder}/1.jsonl")["notes"]) == (score != extras["score"])
    assert project.values("score") == [score]
    project.ingest(map="score=score")
    assert project.values("score") == [extras["score"]]


@pytest.mark.parametrize("own, expected", [({}, [-1, 1, 0, 0]), ({"advantage": 0.3}, [1, 1, 1, 1])])
def test_a_rescored_export_keeps_only_the_dumps_own_advantages(project, own, expected):
    project.load([{"input": f"q{n // 2}", "output": str(n), "score": float(n in (0, 2))} | own for n in range(4)])
    project.write("new.jsonl", [r.as_dict() | {"score": float(r.output == "1")} for r in project.db.find()])
    project.ingest("new.jsonl", run="new")
    assert [(value > 0) - (value < 0) for value in project.values("advantage", run="new")] == expected


def test_groups_of_copies(project):
    project.load([{"input": f"q{n // 2}", "output": "4"} for n in range(4)], "short/1.jsonl")
    project.load(
        [{"input": f"q{n // 2}", "output": f"{n // 2} and a long way of saying it, at that"} for n in range(4)]
    )
    assert [(row["run"], row["kind"], row["count"]) for row in project.db.check()] == [("exp", "identical_samples", 2)]


def test_an_evaluation_table_at_a_training_step(project):
    for number, step in enumerate((1, 1, 2, 2)):
        table = {"columns": ["step", "prompt", "completion", "Right"], "data": [[step, f"q{number}", "a", 1.0]]}
        project.write(f"exp/completions_{number + 9}_ab.table.json", table)
        project.write(f"shards/rank{number}.jsonl", [record(step=step, input=f"q{number}")])
    project.ingest("exp", "shards")
    assert [(row["run"], row["count"]) for row in project.db.check()] == [("exp", 2)]
    for _ in range(2):
        follow_advice(project, "repeated_step")
    assert project.values("run input", split="val") == [("exp", "q1"), ("exp", "q3")]
    assert list(findings(project)) == ["changed_validation"]


def test_a_second_batch_on_a_step_of_one_log(project):
    lines = [{"step": ["1"], "prompt": [prompt], "completion": ["a"], "Right": [1.0]} for prompt in "ab"]
    project.write("exp/completions.jsonl", lines)
    project.ingest()
    assert list(findings(project)) == ["repeated_step"]


@pytest.mark.parametrize(
    "times, stale",
    [([0, 600, 9000, 9600, 2400, 3000], 2), ([0, 600, 1200, 1800, 2400, 3000], 0), ([0, 3, 4, 5, 1, 2], 0)],
    ids=["a resume", "in order", "copied in the order of the names"],
)
def test_stale_steps_by_the_times_of_their_files(project, times, stale):
    for step, time in enumerate(times, 1):
        os.utime(project.write(f"exp/{step}.jsonl", [record(step=step)]), (1e9 + time, 1e9 + time))
    project.ingest()
    assert [row["count"] for row in project.db.check()] == [stale] * bool(stale)


def test_stale_and_repeated_steps_in_one_log(project):
    steps = [1, 2, 3, 4, 5, 6, 2, 3]
    project.load([{"step": step, "input": f"q{at}", "output": str(n)} for at, step in enumerate(steps) for n in (0, 1)])
    assert {kind: row["count"] for kind, row in findings(project).items()} == {"repeated_step": 2, "stale_steps": 3}


def test_nan_is_not_coverage(project):
    project.load([{"sums": 1.0}, {"sums": float("nan")}])
    assert project.db.info()[0]["fields"]["sums"]["coverage"] == 0.5


@pytest.fixture
def short_sample(monkeypatch):
    monkeypatch.setattr("rq.formats.guesses._MOST_RECORDS", 4)


@pytest.mark.parametrize("grows", [False, True])
def test_a_later_step_refutes_that_the_step_is_a_placeholder(project, short_sample, grows):
    rows = [{"step": n // 6, "output": str(n)} for n in range(12)]
    for size in (6, 12) if grows else (12,):
        project.load(rows[:size], "exp/from_step_100.jsonl")
    assert project.values("step") == [0] * 6 + [1] * 6


@pytest.mark.parametrize("key", ["task_id", "gold"])
def test_later_tasks_with_one_input_are_kept_apart(project, short_sample, key):
    tasks = [("a", "1"), ("b", "2"), ("c", "3"), ("same", "4"), ("same", "5")]
    rows = [{"prompt": text, "response": task, "reward": n, key: task} for text, task in tasks for n in range(2)]
    project.write("exp/a.jsonl", rows)
    project.ingest()
    assert groups_of(project) == [[task, task] for _, task in tasks]


@pytest.mark.parametrize("key, steps", [("step", [None]), ("turn", [7])])
def test_the_turns_of_an_episode_are_no_rollouts_or_steps(project, key, steps):
    turns = [("a", 0, 0), ("a", 1, 0), ("a", 2, 1), ("b", 0, 0), ("b", 1, 0)]
    project.load([{"step": 7, "episode_id": name, key: turn, "score": score} for name, turn, score in turns])
    assert [(row["step"], row["rollouts"], row["score_mean"]) for row in project.db.steps()] == [(*steps, 2, 0.5)]


def test_a_samples_number_that_comes_again_at_each_step_is_no_episode(project):
    project.load([{"step": step, "episode_id": n} for step in range(3) for n in range(2)])
    assert [row["rollouts"] for row in project.db.steps()] == [2, 2, 2]


def test_an_environments_loop_has_an_episode_for_each_try_of_a_task(project):
    steps = [
        {"task_id": task, "step": n, "done": n == 1, "score": n * won}
        for task in "ab"
        for won in (0, 1)
        for n in (0, 1)
    ]
    project.load(steps)
    assert [(row["step"], row["rollouts"], row["score_mean"]) for row in project.db.steps()] == [(None, 4, 0.5)]
