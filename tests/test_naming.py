import pytest
from support import record


@pytest.mark.parametrize(
    "expected",
    [
        {"exp1/rollout_data/3.jsonl": "exp1 train", "exp1/validation_data/0.jsonl": "exp1 val"},
        {"myexp/dumps/1.jsonl": "myexp train", "myexp/dumps/eval_1.jsonl": "myexp val"},
        {"exp-val/trajectories/1.jsonl": "exp-val val", "evals/exp/1.jsonl": "exp train"},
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
    "name, step", [("12.jsonl", 12), ("1_2.jsonl", None), ("step_7/0.jsonl", 7), ("out_step30.jsonl", 30)]
)
def test_a_missing_step_comes_from_the_path(project, name, step):
    project.write(f"exp/{name}", [{"prompt": "q", "response": "a"}])
    project.ingest()
    assert project.values("step") == [step]
