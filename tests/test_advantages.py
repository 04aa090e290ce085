"""The dump's own advantages show the reward's weights, and what went wrong in the trainer."""

import random
import statistics

import pytest
from support import record
from writers import parquet_file


def standardised(scores):
    return [(score - statistics.mean(scores)) / (statistics.stdev(scores) + 1e-4) for score in scores]


def write_step(project, step, tidy, weights=(2.0, 0.5)):
    """Four groups of eight, as TRL writes them. Returns the scores, scaled so that the largest weight is 1."""
    rng = random.Random(step)
    rights = [float(n % 8 == 0 or (n % 8 > 1 and rng.random() < 0.5)) for n in range(32)]
    tidies = [tidy(rng, right) for right in rights]
    scores = [weights[0] * right + weights[1] * own for right, own in zip(rights, tidies, strict=True)]
    columns = {"step": [step] * 32, "prompt": [f"q{n // 8}" for n in range(32)], "right": rights, "tidy": tidies}
    columns["completion"] = [f"{step}.{n}" for n in range(32)]
    columns["advantage"] = [value for at in range(0, 32, 8) for value in standardised(scores[at : at + 8])]
    project.write(f"exp/completions_{step:05}.parquet", parquet_file(columns))
    return [score / max(weights) for score in scores]


@pytest.mark.folders
def test_weights_that_show_only_later_hold_for_the_whole_run(project):
    scores = write_step(project, 1, lambda *_: 1.0)
    project.ingest()
    project.db.label("mark", 1, contains="1.7")
    ids = project.values("id")
    for step in (2, 3):
        scores += write_step(project, step, lambda rng, _: rng.random())
        assert [note.split(",")[0] for note in project.ingest()["notes"]] == ["score is right+0.25*tidy"]
        assert project.values("score") == pytest.approx(scores)
    means = [statistics.mean(scores[at : at + 32]) for at in (0, 32, 64)]
    assert [row["score_mean"] for row in project.db.steps()] == pytest.approx(means)
    assert (project.values("id", step=1), project.values("output", where="mark")) == (ids, ["1.7"])
    assert not project.db.check()


def test_a_score_that_the_user_chose_is_kept(project):
    write_step(project, 1, lambda rng, _: rng.random())
    project.ingest(map="score=right")
    assert set(project.values("score")) == {0, 1}


def test_weights_that_others_fit_as_well_are_not_taken(project):
    write_step(project, 1, lambda _, right: 3 * (1 - right), weights=(4.0, 1.0))
    project.ingest()
    assert set(project.values("score")) == {1, 3}
    assert [row["kind"] for row in project.db.check()] == ["advantage_mismatch"]


@pytest.mark.folders
@pytest.mark.parametrize("advantage", [float("nan"), float("-inf"), "NaN", 1e300])
def test_a_nonfinite_advantage_is_null_and_reported(project, advantage):
    project.load([{"output": str(n), "score": n, "advantage": advantage} for n in range(2)])
    assert project.values("advantage") == [None, None]
    assert project.db.sql("select advantage from rollouts") == [{"advantage": None}] * 2
    assert [(row["kind"], row["count"]) for row in project.db.check()] == [("nonfinite_advantages", 2)]
    assert project.db.groups(reward="-score")[0]["score_mean"] == -0.5


def test_pandas_writes_a_nan_advantage_as_null(project):
    columns = {"step": [1] * 3, "prompt": ["q"] * 3, "completion": list("abc"), "right": [1.0, 0.0, 0.0]}
    project.write("exp/completions_00001.parquet", parquet_file(columns | {"advantage": [1.0, None, -1.0]}))
    project.ingest()
    assert project.values("advantage") == [1, None, -1]


SCORES = [1, 1, 1, 0, 1, 0, 0, 0]


@pytest.mark.parametrize(
    "advantages, kinds",
    [
        (standardised(SCORES[:4]) + standardised(SCORES[4:]), []),
        ([score - (0.75 if n < 4 else 0.25) for n, score in enumerate(SCORES)], []),
        (SCORES, []),
        (standardised(SCORES), ["ungrouped_advantages"]),
        ([0] * 8, ["zero_advantages"]),
    ],
)
def test_advantages_that_ignore_the_groups_or_the_scores(project, advantages, kinds):
    rows = zip(SCORES, advantages, strict=True)
    project.load(
        [{"input": f"q{n // 4}", "output": str(n), "score": s, "advantage": a} for n, (s, a) in enumerate(rows)]
    )
    assert [row["kind"] for row in project.db.check()] == kinds


@pytest.mark.parametrize("later, kinds", [("cba", []), ("abd", ["changed_validation"]), ("ab", ["changed_validation"])])
def test_validation_prompts_that_change(project, later, kinds):
    for step, prompts in enumerate(["abc", "abc", later]):
        project.write(f"exp/val/{step}.jsonl", [record(step=step, input=prompt) for prompt in prompts])
    project.ingest()
    assert [row["kind"] for row in project.db.check()] == kinds
