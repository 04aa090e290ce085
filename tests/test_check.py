import pytest
from support import jsonl, record


def step(number, groups=4, **changes):
    return [
        record(step=number, input=f"p{n // 2}", output=f"o{n}", score=n % 2, acc=1) | changes for n in range(2 * groups)
    ]


def without_acc(rows):
    return [{key: value for key, value in row.items() if key != "acc"} for row in rows]


FILLER = record(step=4, output="", score=0.0, uid="pad" + "0" * 32 + "_0_0")


@pytest.mark.parametrize(
    "kind, count, detail, content",
    [
        ("rejected", 2, "also at line 10", jsonl(step(4)) + b"oops\n{oops}\n"),
        ("unfinished", 1, "mid-record", jsonl(step(4)) + b'{"input'),
        ("unscored", 8, "no score", step(4, score=None)),
        ("filler", 1, "pad", [*step(4), FILLER]),
        ("missing_steps", 2, "4..5", step(6)),
        ("small_step", 1, "step 4 has 2 rollouts", step(4, groups=1)),
        ("field_appears", 3, "kl appears at step 4", step(4, kl=0.1)),
        ("field_vanishes", 1, "acc vanishes at step 4", without_acc(step(4))),
        ("odd_group_size", 1, "groups of 1 where most have 2", step(4)[:-1]),
        ("conflicting_scores", 4, "different scores", step(4, output="same")),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_each_finding_has_a_count_and_an_example_that_opens(project, kind, count, detail, content):
    for number in (1, 2, 3):
        project.write(f"exp/{number}.jsonl", step(number))
    project.ingest()
    assert project.db.check() == []
    path = project.write("exp/4.jsonl", content)
    project.ingest()
    [finding] = project.db.check()
    assert (finding["kind"], finding["count"]) == (kind, count)
    assert detail in finding["detail"]
    assert finding["example"].startswith(str(path)) or project.rows("show", finding["example"], "--json")


def test_rewritten_steps_and_the_exit_code(project):
    project.write("exp/1.jsonl", step(1))
    assert "rq check" not in project.run("ingest", "exp").err
    project.run("check")
    project.write("exp/1.jsonl", step(1, acc=0))
    assert "rq check" in project.run("ingest", "exp").err
    [finding] = project.rows("check", exit=1)
    assert (finding["kind"], project.db.get(finding["example"]).run) == ("rewritten_steps", "exp~1")


@pytest.mark.parametrize(
    "steps, missing", [((0, 20, 40, 50), 0), ((0, 20, 30), 0), ((0, 20, 60, 80), 1), ((64, 200, 777, 900), 0)]
)
def test_validation_steps_are_judged_by_their_own_spacing(project, steps, missing):
    for number in steps:
        project.write(f"exp/val/{number}.jsonl", step(number))
    project.ingest()
    assert sum(row["count"] for row in project.db.check()) == missing
