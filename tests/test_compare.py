"""`compare` against a naive computation, and against chance."""

import random
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from support import fresh_project

import rq

ROLLOUTS = st.lists(
    st.tuples(st.sampled_from("pqrstu"), st.sampled_from([None, 0.0, 0.25, 1.0, -3.5]), st.sampled_from("xy")),
    min_size=1,
    max_size=16,
)
FIGURES = ("a", "b", "difference", "se", "paired", "paired_difference", "paired_se")


def scores_by_prompt(side):
    found = {}
    for prompt, score, _ in side:
        if score is not None:
            found.setdefault(prompt, []).append(score)
    return found


def naive(side_a, side_b):
    sides = scores_by_prompt(side_a), scores_by_prompt(side_b)
    everything = [[score for scores in side.values() for score in scores] for side in sides]
    a, b = (statistics.mean(scores) if scores else None for scores in everything)
    gaps = [statistics.mean(sides[1][p]) - statistics.mean(sides[0][p]) for p in sides[0] if p in sides[1]]
    error = None
    if min(map(len, sides)) > 1:
        pulls = [
            sum(score - b for score in sides[1].get(prompt, [])) / len(everything[1])
            - sum(score - a for score in sides[0].get(prompt, [])) / len(everything[0])
            for prompt in {*sides[0], *sides[1]}
        ]
        error = (sum(pull**2 for pull in pulls) * len(pulls) / (len(pulls) - 1)) ** 0.5
    paired = statistics.mean(gaps) if gaps else None, statistics.stdev(gaps) / len(gaps) ** 0.5 if gaps[1:] else None
    return [a, b, None if None in (a, b) else b - a, error, len(gaps), *paired]


def of_kind(rows, kind):
    return [row for row in rows if row["kind"] == kind]


@given(ROLLOUTS, ROLLOUTS)
def test_the_figures_are_those_of_a_naive_computation(side_a, side_b):
    side_a, side_b = [*side_a, ("y", None, "x")], [*side_b, ("z", None, "x")]
    with fresh_project() as project:
        for run, side in (("a", side_a), ("b", side_b)):
            project.load([{"input": p, "score": score, "task": task} for p, score, task in side], f"{run}/1.jsonl")
        rows, prompts = project.db.compare("a", "b", by="task"), project.db.compare("a", "b", prompts=True)
        examples = [project.db.get(row["example_id"]) for row in prompts]
    assert (rows[0]["subject"], [rows[0][key] for key in FIGURES]) == ("score", approx(naive(side_a, side_b)))
    assert {row["slice"]: [row[key] for key in FIGURES] for row in of_kind(rows, "slice")} == {
        f"task={task}": approx(naive(*([r for r in side if r[2] == task] for side in (side_a, side_b))))
        for task in {task for _, _, task in side_a + side_b}
    }
    a, b = scores_by_prompt(side_a), scores_by_prompt(side_b)
    assert {example.input: row["difference"] for row, example in zip(prompts, examples, strict=True)} == {
        prompt: approx(statistics.mean(b[prompt]) - statistics.mean(a[prompt])) for prompt in a if prompt in b
    }
    assert [(example.run, example.prompt_id) for example in examples] == [("b", row["subject"]) for row in prompts]
    sizes = [abs(row["difference"]) for row in prompts]
    assert sizes == approx(sorted(sizes, reverse=True))
    if a and b:
        _, mix, within = rows.splits[0].attribution
        assert mix + within == approx(rows[0]["difference"])


def groups(rng, step, shares, ease, prompts=150):
    """The samples of a prompt share its topic, its length and its luck."""
    for number in range(prompts):
        source = rng.choices(list(shares), list(shares.values()))[0]
        topic = [f"t{rng.randrange(200)}x" for _ in range(6)]
        length, luck, level = int(rng.lognormvariate(2.5, 0.7)), rng.gauss(0, 0.25), rng.randrange(5)
        for _ in range(8):
            words = rng.choices([*topic, "so", "then", "we", "get"], k=length + rng.randrange(5))
            score = float(ease[source] > 0 and rng.random() < ease[source] + luck)
            facts = {"source_name": source, "level": level, "acc": score == 1, "stop_reason": rng.choice("ssssl")}
            yield {"step": step, "input": f"q{step}-{number}", "output": " ".join(words), "score": score, **facts}


def two_steps(project, shares, ease):
    rng, usual = random.Random(0), {"math": 0.6, "code": 0.6, "aime": 0.1}
    project.load([*groups(rng, 1, usual, usual), *groups(rng, 2, usual | shares, usual | ease)])
    return project.db.compare("@1", "@2")


def test_an_outage_is_within_one_slice(project):
    rows = two_steps(project, {}, {"math": 0})
    assert [(row["slice"], row["b"]) for row in of_kind(rows, "slice") if "source" in row["slice"]] == [
        ("source_name=math", 0)
    ]
    field, mix, within = rows.splits[0].attribution
    assert (field, of_kind(rows, "mix"), of_kind(rows, "phrase")) == ("source_name", [], [])
    assert abs(mix) < 0.05 and within < -0.2


def test_a_change_of_mix_is_not_within_slices(project):
    rows = two_steps(project, {"aime": 3}, {})
    assert of_kind(rows, "mix")[0]["slice"] == "source_name=aime"
    assert project.db.get(of_kind(rows, "mix")[0]["example_id"]).extra["source_name"] == "aime"
    _, mix, within = rows.splits[0].attribution
    assert mix < -0.2 and abs(within) < 0.1
    assert "is the mix of source_name" in project.run("compare", "@1", "@2").err


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_random_splits_of_a_steps_prompts_seldom_give_a_finding(project, share):
    rng, ease = random.Random(1), {"math": 0.6, "code": 0.9, "aime": 0.05}
    project.load(groups(rng, 1, ease, ease, prompts=64))
    alarms = 0
    for _ in range(100):
        chosen = ", ".join(f"'q1-{number}'" for number in rng.sample(range(64), round(64 * share)))
        rows = project.db.compare(a=f"input in ({chosen})")
        alarms += rows.splits[0].score.is_clear or len(rows) > 1
    assert alarms <= 5


def test_sides(project):
    for run in ("lr-1", "lr-2", "odd@name"):
        project.load([{"step": step, "score": step, "ok": step > 1} for step in (1, 2, 3)], f"{run}/train/all.jsonl")
    project.load([{"score": 9}], "lr-2/val/1.jsonl")

    def scores(*sides, **keywords):
        return [(row["split"], row["a"], row["b"]) for row in project.db.compare(*sides, **keywords)][:1]

    assert scores("lr-*@1", "odd@name@last") == scores("@1", "@3") == [("train", 1, 3)]
    assert scores("lr-1", "odd@name", step="2..", b="score = 3") == [("train", 2.5, 3)]
    assert scores("lr-1", a="ok") == [("train", 2.5, 1)]
    assert "Only 'lr-2' has a val split" in project.db.compare("lr-1", "lr-2").notes[0]
    assert "on both sides" in project.db.compare("lr-1", "lr-1@2..").notes[0]
    for sides, keywords, named in (
        (("lr-1", "lr-3"), {}, "no run named lr-3"),
        (("1..2", "3"), {}, "write @1..2"),
        (("@1", "@7"), {}, "'@7' has no rollouts; the steps are 1, 2, 3"),
        (("lr-1", "lr-2"), {"run": "lr-1"}, "'lr-2' has no rollouts"),
        (("lr-1", "lr-2"), {"by": "okay"}, "named okay"),
        (("lr-1",), {}, "two sides"),
        ((), {"a": "score = 9"}, "only val"),
    ):
        with pytest.raises(rq.QueryError, match=named):
            project.db.compare(*sides, **keywords)
    assert project.rows("compare", "lr-1", "lr-2", "--prompts", "--where", "1") != []


def test_extreme_scores_and_odd_text(project):
    rows = [{"input": f"q{n}", "score": (-1) ** n * 1e50, "output": None if n else "\x1b[2J"} for n in range(4)]
    project.load([row | {"step": step} for row in rows for step in (1, 2)])
    for by in ("x'61'", "9e999", "extra", "output"):
        done = project.run("compare", "@1", "@2", "--by", by, "--format", "table")
        assert "Warning" not in done.err and "\x1b[2J" not in done.out
