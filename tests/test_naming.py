import pytest
from support import record


@pytest.mark.parametrize(
    "expected",
    [
        {"exp1/rollout_data/3.jsonl": "exp1 train", "exp1/validation_data/0.jsonl": "exp1 val"},
        {"myexp/dumps/1.jsonl": "myexp train", "myexp/dumps/eval_1.jsonl": "myexp val"},
        {"exp-val/trajectories/1.jsonl": "exp-val val", "evals/exp/1.jsonl": "exp val"},
        {"eval/project/exp/1.jsonl": "exp train", "val_dump/project/other/1.jsonl": "other val"},
        {
            "val_dump/exp/5.jsonl": "exp val",
            "rollout_dump/exp/5.jsonl": "exp train",
            "rollout_dump/b/5.jsonl": "b train",
        },
        {
            "1/exp/train/5.jsonl": "exp train",
            "2/exp/val/5.jsonl": "2/exp val",
            "eval/c/rollout_data/5.jsonl": "c train",
        },
        {"a-eval/rollout_data/5.jsonl": "a-eval train", "a-eval/validation_data/5.jsonl": "a-eval val"},
        {"a-eval-every5/5.jsonl": "a-eval-every5 train", "b_val_data/5.jsonl": "b_val_data val"},
        {"exp/checkpoint-1/1.jsonl": "exp train", "from/checkpoint-80/1.jsonl": "checkpoint-80 train"},
        {"a_step500/1.jsonl": "a_step500 train", "a_step900/1.jsonl": "a_step900 train"},
        {"env/0036a836/results.jsonl": "env/0036a836 train"},
        {"exp/step_1/a.jsonl": "exp train", "exp/global_step_2/a.jsonl": "exp train"},
        {"a/exp/train/1.jsonl": "exp train", "b/exp/train/1.jsonl": "b/exp train", "b/exp/val/1.jsonl": "b/exp val"},
        {"exp/1/train/1.jsonl": "exp train", "exp/2/train/1.jsonl": "exp/2 train", "exp/2/val/1.jsonl": "exp/2 val"},
        {"exp/train/1.jsonl": "exp train", "exp/test/1.jsonl": "exp/test train"},
        {"a/x/exp/1.jsonl": "exp train", "b/x/exp/1.jsonl": "b/exp train", "c/b/x/exp/1.jsonl": "c/b/exp train"},
        {"exp~1/1.jsonl": "exp-1 train"},
    ],
    ids=lambda expected: list(expected)[-1],
)
def test_runs_and_splits(project, expected):
    for name in expected:
        project.db.ingest(project.write(name, [record(output=name)]))
    assert {output: f"{run} {split}" for output, run, split in project.values("output run split")} == expected


def test_only_a_writers_own_numbered_folders_share_a_run(project):
    row = {"task_id": 0, "sample_idx": 0, "prompt": "q", "completion": "a"}
    for trial, version in ((1, 0), (1, 1), (2, 0)):
        project.write(f"exp/{trial}/rollout/{version}/0.jsonl", [row])
    project.ingest()
    assert project.values("run step") == [("exp", 0), ("exp", 1), ("exp/2", 0)]


def test_a_split_joins_the_run_that_its_sibling_was_given_by_hand(project):
    project.db.ingest(project.write("exp/rollout_data/1.jsonl", [record()]), run="exp")
    project.db.ingest(project.write("exp/validation_data/1.jsonl", [record()]))
    assert project.values("run split") == [("exp", "train"), ("exp", "val")]


def test_the_record_beats_the_folder_and_a_flag_beats_both(project):
    project.load([{"split": "validation"}, {}])
    assert project.values("split position") == [("train", 2), ("val", 1)]
    project.ingest(split="train", run="mine")
    assert project.values("run split") == [("mine", "train")] * 2


@pytest.mark.parametrize(
    "name, step",
    [
        ("12.jsonl", 12),
        ("1_2.jsonl", None),
        ("step_7/0.jsonl", 7),
        ("out_step30.jsonl", 30),
        ("checkpoint-80/0.jsonl", 80),
        ("iteration_000080/gsm8k/a.jsonl", 80),
        ("ckpt80_results.jsonl", 80),
        ("sft-global_step_80/results/a.jsonl", 80),
        ("from_ckpt_80/5.jsonl", 5),
        ("from_ckpt_80/other/a.jsonl", None),
        ("jupiter_3/a.jsonl", None),
    ],
)
def test_a_missing_step_comes_from_the_path(project, name, step):
    project.write(f"exp/{name}", [{"prompt": "q", "response": "a"}])
    project.ingest()
    assert project.values("step") == [step]


@pytest.mark.parametrize(
    "folder, run",
    [("exp/checkpoint-{}", "exp"), ("exp/iter_{}/math", "math"), ("sft-step_{}", "sft"), ("exp/eval_step_{}", "exp")],
)
def test_a_folder_for_each_step_starts_no_new_run(project, folder, run):
    for step in (80, 160):
        project.db.ingest(project.write(f"{folder.format(step)}/a.jsonl", [{"prompt": "q", "response": "a"}]))
    assert project.values("run step") == [(run, 80), (run, 160)]


def test_artifact_versions_are_one_run(project):
    for version in (0, 1):
        table = {"columns": ["prompt", "response", "reward"], "data": [["q", f"a{version}", 1]]}
        project.write(f"exp/artifacts/run-ab-samples:v{version}/samples.table.json", table)
    project.ingest()
    assert project.values("run step") == [("run-ab-samples", 0), ("run-ab-samples", 1)]


@pytest.mark.parametrize(
    "names, key, steps",
    [
        (["step_10.jsonl", "step_20.jsonl"], 1, [10, 20]),
        (["step_10.jsonl"], 0, [10]),
        (["step_10.jsonl"], 9, [9]),
        (["10.jsonl", "20.jsonl"], 1, [10, 20]),
        (["1.jsonl", "2.jsonl"], 0, [1, 2]),
        (["0.jsonl", "1.jsonl", "2.jsonl"], 5, [5, 5, 5]),
        (["checkpoint-8/0.jsonl", "checkpoint-16/0.jsonl"], 0, [8, 16]),
    ],
)
def test_a_constant_step_key_gives_way_to_names_that_count_up(project, names, key, steps):
    for name in names:
        project.write(f"exp/{name}", [record(step=key, output=name)])
    notes = project.ingest()["notes"]
    assert project.values("run step") == [("exp", step) for step in steps]
    assert bool(notes) == (steps[-1] != key)
    project.ingest(map="step=step")
    assert set(project.values("step")) == {key}


def test_the_step_option_is_for_records_without_one(project):
    project.write("exp/3.jsonl", [{"prompt": "q", "response": "a"}, {"prompt": "q", "response": "b", "step": 1}])
    assert "have their own" in project.ingest(step=80)["notes"][0]
    assert project.values("step output") == [(1, "b"), (80, "a")]
