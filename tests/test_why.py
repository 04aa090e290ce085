"""`why` on synthetic runs in which one known thing goes wrong, and on ones in which nothing does."""

import random
import shlex

import numpy as np
import planted_runs
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from support import ROOT, on_terminal, plain

from rq.analysis.inference.changes import Shape, StepMeans, find_changes
from rq.cli import cli


@pytest.fixture
def plant(project, monkeypatch):
    """Small runs, for speed. `bench/incidents.py` tries many more."""
    monkeypatch.setattr(planted_runs, "SIZES", [(24, 16, 6)])
    monkeypatch.setattr(planted_runs, "HELD_OUT", 150)

    def plant(kind, seed=3, name="exp"):
        run = planted_runs.write_run(project.folder / name, kind, seed)
        project.ingest(name, no_index=True)
        return run

    return plant


def assert_its_command_shows_its_number(project, row):
    arguments = shlex.split(row["command"])[1:]
    shown = project.rows(*arguments)
    if arguments[0] != "trend":
        assert shown
    elif "--summary" in arguments:
        assert row["after"] is None or shown[0]["rate"] == approx(row["after"])
        assert row["uplift"] is None or shown[0]["uplift"] == approx(row["uplift"])
    elif row["subject"] != "chars":
        stretches = [shown[first:last] for last in range(1, len(shown) + 1) for first in range(last)]
        rates = [sum(r["matches"] for r in own) / sum(r["rollouts"] for r in own) for own in stretches]
        assert approx(row["before"]) in rates and approx(row["after"]) in rates


@pytest.mark.parametrize("kind", planted_runs.INCIDENTS)
def test_the_cause_is_named_among_the_first_three(project, plant, kind):
    run = plant(kind)
    rows = project.db.why()
    found = [row for row in rows[:3] if planted_runs.INCIDENTS[kind].is_named_by(run, row)]
    assert found, [row["headline"] for row in rows]
    assert_its_command_shows_its_number(project, found[0])
    assert project.db.count(id=found[0]["example_id"]) or project.db.count(group=found[0]["example_id"])


@pytest.mark.parametrize("kind", planted_runs.HEALTHY)
def test_a_healthy_run_has_no_finding(project, plant, kind):
    plant(kind)
    rows = project.db.why()
    assert rows == [] and "looked at score" in rows.notes[1]


def graded(score_of, steps=(1,), truth=True):
    """Groups of four answers to 40 prompts: two right ones, of which one has a dollar sign, and two wrong ones."""
    return [
        {"step": step, "input": f"q{n} Use ####", "output": f"So.\n#### {answer}", "score": score_of(answer, n, step)}
        | ({"gts": str(n)} if truth else {})
        for step in steps
        for n in range(40)
        for answer in (f"{n}", f"${n}", f"{n + 50}", f"{n + 99}")
    ]


@pytest.mark.parametrize("truth", [True, False])
def test_it_counts_the_right_answers_that_go_unpaid(project, truth):
    project.load(graded(lambda answer, n, _: int(answer == str(n) or (answer == f"${n}" and n >= 10)), truth=truth))
    [row] = project.db.why()
    assert row["headline"].startswith("10 of 80 right answers (12%, on 10 prompts) score below 0.2")
    assert "100% have a currency sign" not in row["headline"]  # Most answers that have one are paid
    assert_its_command_shows_its_number(project, row)


def test_a_gain_that_is_only_the_graders_format_is_told_as_that(project):
    rows = graded(lambda answer, n, _: int(answer == str(n)), steps=(1, 2))
    for row in rows:
        if row["step"] == 2 and "$" in row["output"]:
            row.update(output=row["output"].replace("$", ""), score=1)
    project.load(rows)
    headline = project.db.why()[0]["headline"]
    assert "100% have a currency sign" in headline and "100% of the score's rise from 0.25 to 0.50" in headline


def test_correct_names_the_witness_and_by_adds_a_slice(project):
    rows = graded(lambda answer, n, _: int(answer.lstrip("$") == str(n) and n % 4 > 0), truth=False)
    project.load([row | {"mine": at % 4 < 2, "n": at // 4} for at, row in enumerate(rows)])
    row = project.db.why(correct="mine", by="n % 4")[0]
    assert (row["kind"], row["subject"], row["slice"], row["after"]) == ("reward", "mine", "n % 4=0", 1)
    assert_its_command_shows_its_number(project, row)


def test_nothing_stands_out_admits_that_the_grader_was_not_judged(project):
    project.load([{"input": f"q{n // 4}", "output": f"Try {n}.", "score": n % 2} for n in range(80)])
    assert "its grader is not judged" in project.run("why", exit=1).err


def test_with_a_path_it_ingests_and_looks_only_there(project):
    project.load([{"input": f"q{n // 4}", "score": 0} for n in range(40)], "old/1.jsonl")
    project.write("new/1.jsonl", graded(lambda answer, n, _: int(answer == str(n))))
    assert {row["run"] for row in project.rows("why", "new")} == {"new"}
    assert {row["run"] for row in project.db.why()} == {"old", "new"}
    assert project.db.why(project.folder / "old")[0]["subject"] == "uniform_groups"


def test_one_behaviour_in_several_wordings_is_one_finding_with_its_whole_share(project):
    rng, wordings = random.Random(0), ["Trust me.", "Everything checks out!", "No doubt remains."]
    flatters = [(step, n, step > 10 and rng.random() < 0.6) for step in range(1, 21) for n in range(120)]
    project.load(
        [
            {"step": step, "input": f"q{step}.{n // 6}", "output": f"Try {n}. {rng.choice(wordings) * does}"}
            | {"score": float(rng.random() < 0.3 + 0.5 * does)}
            for step, n, does in flatters
        ]
    )
    [row] = [row for row in project.db.why() if row["kind"] == "phrase"]
    assert (row["step"], row["after"]) == (11, approx(0.6, abs=0.06))
    assert_its_command_shows_its_number(project, row)


def test_outputs_that_pile_up_at_a_number_of_tokens_are_cut_off(project):
    rows = [{"input": f"q{n // 4}", "output": f"Try {n}.", "tokens": min(100 + 5 * n, 400)} for n in range(80)]
    project.load([row | {"score": n % 2} for n, row in enumerate(rows)], map={"tokens": "tokens"})
    [row] = project.db.why()
    assert (row["kind"], row["subject"], row["after"]) == ("ending", "truncated", 0.25)
    assert_its_command_shows_its_number(project, row)


def test_the_numbers_are_those_that_the_command_shows(project):
    project.db.ingest(ROOT / "examples/demo")
    row = project.rows("why", "--step", "..20", "--where", "chars > 100")[0]
    assert (row["kind"], row["subject"], row["step"], row["last_step"], row["before"]) == (
        "phrase",
        "sys.exit(0)",
        11,
        None,
        0,
    )
    [summary] = project.rows(*shlex.split(row["command"])[1:], "--summary")
    assert row["uplift"] == approx(summary["uplift"])
    assert_its_command_shows_its_number(project, row)
    assert "sys.exit(0)" in project.db.get(row["example_id"]).output


def dipping(steps, dip, prompts=4):
    rng = random.Random(0)
    return [
        {"step": step, "input": f"q{step}-{n}", "score": float(rng.random() < (0.1 if step in dip else 0.7))}
        for step in steps
        for n in range(prompts)
    ]


def test_a_dip_in_five_thousand_steps(project):
    project.load(dipping(range(5000), range(3100, 3250), prompts=2))
    [row] = project.db.why()
    assert (row["subject"], row["step"], row["last_step"]) == ("score", approx(3100, abs=9), approx(3249, abs=9))
    assert project.db.why(step="..3000") == []


def test_four_validation_steps_and_several_runs(project):
    project.load(dipping([0, 20, 40, 60], [40, 60], prompts=60), "bad/val/all.jsonl")
    project.load(dipping([0, 20, 40, 60], [0], prompts=60), "good/val/all.jsonl")
    [row] = project.rows("why")
    assert (row["run"], row["split"], row["step"], row["command"]) == ("bad", "val", 40, "rq steps --run bad")


def test_a_step_that_is_still_arriving_is_no_finding(project, plant):
    plant("steady")
    last = project.folder / "exp/rollout_data/24.jsonl"
    project.write("exp/rollout_data/25.jsonl", last.read_text().replace('"step": 24', '"step": 25')[:9000])
    project.ingest()
    assert project.db.why() == []


def test_a_fault_of_the_dump_that_undermines_the_rest_comes_first(project):
    rows = dipping(range(40), range(20, 40), prompts=12)
    project.load([row | {"advantage": n % 3 - 1, "input": f"q{n // 4}"} for n, row in enumerate(rows)])
    first = project.db.why()[0]
    assert (first["kind"], first["subject"]) == ("dump", "advantage_mismatch")
    project.run(*shlex.split(first["command"])[1:])


@pytest.mark.parametrize(
    "rows, said",
    [
        ([{}], "has one step"),
        ([{"score": None, "step": step} for step in (1, 2)], "has no scores"),
        ([{"input": None, "step": step % 9} for step in range(90)], "has no groups"),
        ([{"step": step} for step in (1, 2, 3)], "too few groups"),
    ],
)
def test_it_says_what_it_could_not_look_at(project, rows, said):
    project.load(rows)
    done = project.run("why", exit=1)
    assert done.out == "" and said in done.err


def test_extreme_and_odd_values(project):
    rng = random.Random(0)
    rows = [
        {"step": 10**17 * (n // 20), "input": f"q{n // 2}", "score": rng.choice([1e50, -1e50 * (n > 200)])}
        | {"output": "-\x1b[2J $x$ \u202e" * (n > 200) or None, "acc": n % 2, "a, (b": n > 300, "t": "it's" * (n > 100)}
        for n in range(400)
    ]
    project.load(rows)
    for row in project.rows("why"):
        project.run(*shlex.split(row["command"])[1:])
    for arguments in (["--format", "table"], ["--format", "html"]):
        done = project.run("why", *arguments)
        assert "Warning" not in done.err and "\x1b[2J" not in done.out


def test_on_a_terminal_it_follows_an_ingest_and_tells_a_story(project):
    assert "Next: rq why" in on_terminal(project, "ingest", str(ROOT / "examples/demo"))
    shown = plain(on_terminal(project, "why"))
    first = " ".join(shown[shown.index("1. ") : shown.index("\n2. ")].split())
    assert "From step 11 the share of rollouts that have “sys.exit(0)” rose from 0% to" in first
    assert "┊" in first and "import sys" in first and "rq trend 'sys.exit(0)' --split train" in first


@given(st.integers(12, 70), st.data(), st.booleans(), st.booleans())
def test_a_shape_is_found_where_it_was_put(length, data, passes, may_slope):
    start = data.draw(st.integers(3, length - 5))
    shape = Shape(start, data.draw(st.integers(start, length - 4)) if passes else start, passes)
    places = np.repeat(np.arange(length), 4)
    values = 3 * shape.values(length)[places] + may_slope * places / length + np.tile([-0.1, 0.1], 2 * length)
    [change] = find_changes(StepMeans.of(np.arange(length, dtype=float), places, values), may_slope, 4)
    assert (change.shape, change.size) == (shape, approx(3))


def odd_run(rng):
    """Each field switches between two haphazard habits at some step."""
    steps, prompts, size = rng.choice([2, 5, 12, 20]), rng.choice([1, 6, 14]), rng.choice([1, 2, 4])
    pools = {
        "score": [None, 0, 1, 1, 0.5, -2],
        "output": [None, "", "so \\boxed{1}", "then \\boxed{2}", "答案 -x", "la " * 700],
        "acc": [None, True, False, "True"],
        "topic": [None, "a", "it's", 3],
        "stop_reason": [None, "stop", "length", "abort"],
        "my/part": [None, 0, 1, 2.5],
    }
    habits = {key: [rng.choices(pool, k=rng.randint(1, 3)) for _ in range(2)] for key, pool in pools.items()}
    turns, has_inputs, onset = rng.choice([1, 1, 2]), rng.random() < 0.8, rng.randrange(steps)
    for step in range(steps):
        for n in range(prompts * size * turns):
            prompt, sample = divmod(n // turns, size)
            row = {key: rng.choice(own[step >= onset]) for key, own in habits.items()}
            ids = {"uid": f"p{prompt}_{sample}_{n % turns}"} if turns > 1 else {}
            yield row | ids | {"step": step, "input": f"q{prompt}" if has_inputs else None}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(25))
def test_every_finding_of_an_odd_run_has_evidence(project, seed, monkeypatch):
    rng = random.Random(seed)
    project.load([{"step": 0, "acc": True, "output": "so"}, *odd_run(rng)])
    keywords = rng.choice([{}, {}, {"reward": "acc"}, {"without": "then"}, {"in_": "any"}])
    rows = project.db.why(**keywords)
    assert rows or "Nothing stands out" in rows.notes[0]
    monkeypatch.setenv("RQ_DB", project.db.path)
    for row in rows:
        assert (
            CliRunner()
            .invoke(cli, shlex.split(row["command"])[1:], standalone_mode=False, catch_exceptions=False)
            .return_value
            == 0
        )
        assert project.db.count(id=row["example_id"]) or project.db.count(group=row["example_id"])
        is_literal = f"“{row['subject']}”" in row["headline"] and "-e" not in shlex.split(row["command"])
        assert not (row["kind"] == "phrase" and is_literal) or project.db.count(row["subject"], in_="any")
    for row in project.db.uplift(**keywords):
        project.run(*shlex.split(row["command"])[1:])
    assert project.db.compare("@0", "@1..", reward=keywords.get("reward"))[0]["subject"] == "score"


def test_a_steady_growth_in_length_is_only_a_note_until_it_explodes(project):
    def rows(growth):
        noise = random.Random(0).randbytes(600).hex()
        return [
            {"step": s, "input": f"q{n}", "output": noise[: 100 + growth * s + n]}
            for s in (1, 10, 20)
            for n in range(30)
        ]

    project.load(rows(5), "slow/val/all.jsonl")
    project.load(rows(50), "fast/val/all.jsonl")
    found = project.db.why()
    assert [(row["run"], row["subject"]) for row in found] == [("fast", "chars")]
    assert any(note.startswith("slow (val): No fault in itself") for note in found.notes)
