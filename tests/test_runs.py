"""The rollouts of several runs or models are kept apart, though they lie in one folder or file."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import dying, fresh_project, record

pytestmark = pytest.mark.folders


def answers(tag, score=1.0, **more):
    return [{"question": f"q{n}", "response": f"{tag} {n}", "reward": score} | more for n in range(3)]


def means(project):
    return {row["run"]: row["score_mean"] for row in project.db.info()}


@pytest.mark.parametrize(
    "stems, runs",
    [
        ("base tuned", "exp/base exp/tuned"),
        ("qwen2.5-7b qwen2.5-14b", "exp/qwen2.5-7b exp/qwen2.5-14b"),
        ("gpt-4 gpt-5", "exp/gpt-4 exp/gpt-5"),
        ("temp_0.6 temp_1.0", "exp/temp_0.6 exp/temp_1.0"),
        ("base_rank0 tuned_rank1", "exp/base exp/tuned"),
        ("samples_rank0 samples_rank1", "exp exp"),
        ("samples_17 samples_18", "exp exp"),
        ("gen_2026-01-05T10-00-00 gen_20260106_110000", "exp exp"),
        ("correct incorrect", "exp exp"),
    ],
)
def test_files_that_answer_the_same_prompts(project, stems, runs):
    for stem in stems.split():
        project.write(f"exp/{stem}.jsonl", answers(stem))
    summary = project.ingest()
    found = {output.split()[0]: run for output, run in project.values("output run")}
    assert found == dict(zip(stems.split(), runs.split(), strict=True))
    assert {row["run"] for row in summary["runs"]} == set(runs.split()) and summary["rollouts"] == 6


def test_files_of_other_prompts_are_one_run(project):
    for name in ("algebra", "geometry"):
        project.write(f"exp/{name}.jsonl", [record(input=f"{name} {n}") for n in range(3)])
    project.ingest()
    assert list(means(project)) == ["exp"]


def test_models_with_their_own_templates_are_told_by_their_ground_truths(project):
    for name in ("base", "chat"):
        project.write(f"exp/{name}.jsonl", [record(input=f"{name}: {n}?", gts=str(n)) for n in range(6)])
    project.ingest()
    assert list(means(project)) == ["exp/base", "exp/chat"]


def test_a_run_that_is_split_later_keeps_its_ids_and_labels(project):
    project.write("exp/base.jsonl", answers("base", 0.0))
    project.ingest()
    project.db.label("mark", 1, contains="base 1")
    ids = project.values("id")
    for name in ("tuned", "third"):
        project.write(f"exp/{name}.jsonl", answers(name))
        project.ingest()
    assert means(project) == {"exp/base": 0, "exp/third": 1, "exp/tuned": 1}
    assert (project.values("id", run="exp/base"), project.values("output", where="mark")) == (ids, ["base 1"])
    project.write("exp/base.jsonl", answers("base", 0.5))
    project.ingest()
    assert project.values("run score", where="mark") == [("exp/base", 0.5)]
    project.assert_intact()


@settings(max_examples=15)
@given(st.lists(st.lists(st.sampled_from(["a", "b", "c"]), min_size=1, max_size=4), min_size=1, max_size=3))
def test_records_go_to_the_run_that_they_name_however_the_file_grew(appended):
    rows = []
    with fresh_project() as project:
        for models in appended:
            rows += [{"model": model, "output": f"{model}{len(rows) + n}"} for n, model in enumerate(models)]
            project.load(rows)
        is_split = len({row["model"] for row in rows}) > 1
        expected = [(f"exp/{row['model']}" if is_split else "exp", row["output"]) for row in rows]
        assert sorted(project.values("run output")) == sorted(expected)
        assert sum(row["rollouts"] for row in project.db.groups()) == len(rows)


@pytest.mark.parametrize(
    "first, second",
    [
        ({"model": "ckpt/global_step_10"}, {"model": "ckpt/global_step_20"}),
        ({"model": "base", "step": 0}, {"model": "tuned", "step": 50}),
        ({"run": 0}, {"run": 1}),
        ({"model": "a", "episode_id": "e", "agent": "buyer"}, {"model": "b", "episode_id": "e", "agent": "seller"}),
    ],
)
def test_names_that_are_of_one_run(project, first, second):
    project.load([first, second])
    assert list(means(project)) == ["exp"]


def test_the_user_overrules(project):
    project.write("exp/all.jsonl", answers("a", model="m", arm={"n": 1}) + answers("b", model="n", arm={"n": 2}))
    for options, runs in [({"map": "run=arm.n"}, ["exp/1", "exp/2"]), ({"map": "score=reward"}, ["exp/m", "exp/n"])]:
        project.ingest(**options)
        assert list(means(project)) == runs
    project.ingest(run="both")
    assert list(means(project)) == ["both"]


def test_a_pipe_is_split_too(project):
    stream = project.write("all.jsonl", answers("a", run="a") + answers("b", 0.0, run="b")).read_bytes()
    project.run("ingest", "-", stdin=stream)
    assert means(project) == {"stdin/a": 1, "stdin/b": 0}


def test_an_interrupted_ingest_is_split_by_the_next(project):
    project.write("exp/all.jsonl", answers("a", run="a") + answers("b", 0.0, run="b"))
    with dying(6):
        project.ingest()
    project.ingest()
    assert means(project) == {"exp/a": 1, "exp/b": 0}


@pytest.mark.parametrize("name", ["a_export", "z_export"])
def test_an_export_beside_the_dumps_adds_nothing(project, name):
    for stem in ("base", "tuned"):
        project.write(f"exp/{stem}.jsonl", answers(stem))
    project.ingest()
    project.run("find", "-o", f"exp/{name}.jsonl")
    project.delete_database()
    project.ingest()
    assert project.db.count() == 6


def test_a_checkpoint_in_a_models_name_is_the_step(project):
    project.write(
        "exp/all.jsonl", answers("a", 0.0, model="out/checkpoint-50") + answers("b", model="out/checkpoint-99")
    )
    project.ingest()
    assert [(row["run"], row["step"], row["score_mean"]) for row in project.db.steps()] == [
        ("exp", 50, 0),
        ("exp", 99, 1),
    ]


def test_results_that_were_saved_in_two_formats_count_once(project):
    project.write("exp/results.jsonl", answers("a"))
    project.write("exp/results.csv", "question,response,reward\nq0,a 0,1\nq1,a 1,1\nq2,other,1\n")
    assert (project.ingest()["copies"], project.ingest()["rollouts"]) == (2, 0)
    assert sorted(project.values("output")) == ["a 0", "a 1", "a 2", "other"]


def test_shards_with_equal_rows_are_no_copies(project):
    for rank in range(2):
        project.write(f"exp/out.jsonl.{rank}", answers("a"))
    assert project.ingest()["rollouts"] == 6


def test_a_spreadsheets_column_names_the_model_in_any_spelling(project):
    project.write("exp/all.csv", "MODEL NAME,Question,Response,Reward\nbase,q,a,0\ntuned,q,b,1\n")
    project.ingest()
    assert means(project) == {"exp/base": 0, "exp/tuned": 1}


def test_a_file_of_several_models_is_split_beside_files_of_one(project):
    for stem in ("base", "tuned"):
        project.write(f"exp/{stem}.jsonl", answers(stem))
    project.ingest()
    project.write("exp/more.jsonl", answers("a", 0.0, model="a") + answers("b", model="b"))
    project.ingest()
    assert means(project) == {"exp/a": 0, "exp/b": 1, "exp/base": 1, "exp/tuned": 1}


def test_a_table_that_is_logged_again_with_more_rows_is_split_and_counts_once(project):
    rows = []
    for step in (1, 2):
        rows += [[step, model, "q", f"{model} {step}", score] for model, score in (("a", 0), ("b", 1))]
        table = {"columns": ["step", "model", "prompt", "response", "reward"], "data": rows}
        project.write(f"exp/log_{step}_ab.table.json", table)
        assert project.ingest()["rollouts"] == 2
    assert project.values("run output") == [(f"exp/{model}", f"{model} {step}") for model in "ab" for step in (1, 2)]
