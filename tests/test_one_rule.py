"""Commands agree with each other about what is right, what a slice is, and what the reward favours."""

import random
import re
import shlex
from collections import defaultdict
from statistics import mean

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from support import ROOT, fresh_project, record

from rq.analysis.diagnosis.change_summary import ChangeSummary, figure
from rq.analysis.field_survey import FieldSurvey
from rq.analysis.frame_loading import load_frame
from rq.query.columns import ROLLOUTS, SCORE, STEP
from rq.query.filters.filter import Filter
from rq.query.runner import QueryRunner
from rq.query.slicing import Slicing

EPISODES = st.lists(
    st.fixed_dictionaries(
        {
            "step": st.sampled_from([1, 2]),
            "prompt": st.sampled_from("pq"),
            "score": st.sampled_from([None, 0.0, 0.25, 1.0]),
            "judge": st.sampled_from([0, 0.5, 1]),
            "phases": st.lists(st.sampled_from(["plan", "code", None]), min_size=1, max_size=3),
        }
    ),
    min_size=1,
    max_size=14,
)


def count_and_mean(scores):
    scored = [score for score in scores if score is not None and not np.isnan(score)]
    return len(scores), approx(mean(scored)) if scored else None


def naive(episodes, keys_of, score):
    scores = defaultdict(list)
    for episode in episodes:
        for key in keys_of(episode):
            scores[key].append(episode[score])
    return {key: count_and_mean(own) for key, own in scores.items()}


@settings(max_examples=40)
@given(EPISODES, st.sampled_from([None, "judge"]))
def test_sql_the_frame_and_the_cached_summaries_agree(episodes, reward):
    by_step = naive(episodes, lambda episode: [episode["step"]], reward or "score")
    by_phase = naive(episodes, lambda episode: set(episode["phases"]) - {None} or [None], reward or "score")
    with fresh_project() as project:
        project.load(
            record(input=own["prompt"], uid=f"{own['prompt']}_{n}_{turn}", step=own["step"], phase=phase)
            | {key: own[key] if turn == len(own["phases"]) - 1 else None for key in ("score", "judge")}
            for n, own in enumerate(episodes)
            for turn, phase in enumerate(own["phases"])
        )
        with QueryRunner(project.db.path).select(Filter(), reward) as selection:
            numbers, slicing = {step.ref: step.number for step in selection.steps}, Slicing.by(selection, "phase")
            in_sql = selection.aggregate([STEP], [ROLLOUTS, f"avg({SCORE})"])
            healths = {number: selection.summaries.health(ref) for ref, number in numbers.items()}
            frame = load_frame([selection], FieldSurvey([], [slicing], []), kept=slicing)
            assert {numbers[ref]: (count, score) for ref, count, score in in_sql} == by_step
            assert {number: (own.rollouts, own.scores.mean) for number, own in healths.items()} == by_step
        in_frame = {number: frame.scores[frame.steps == ref] for ref, number in numbers.items()}
        for found, expected in (
            (in_frame, by_step),
            ({k: frame.scores[m] for k, m in frame.slices[0].each()}, by_phase),
        ):
            means = {key: None if np.isnan(own).all() else np.nanmean(own) for key, own in found.items()}
            assert {key: (len(own), means[key]) for key, own in found.items()} == expected
        for rows, key in (
            (project.db.steps(by="phase", bin=9, reward=reward), "phase"),
            (project.db.tally("phase", reward=reward), "value"),
        ):
            assert {row[key]: (row["rollouts"], row["score_mean"]) for row in rows} == by_phase
        trends = project.db.trend("a", by="phase", summary=True, reward=reward)
        assert {row["phase"]: (row["rollouts"], row["score_match"]) for row in trends} == by_phase
        assert sum(row["rollouts"] for row in project.db.tally("score", reward=reward)) == len(episodes)


def test_compare_slices_episodes_by_every_row(project):
    project.load(
        record(step=step, input=f"q{n // 2}", score=n % 2, uid=f"q{n // 2}_{n}_{turn}", phase=phase, retries=turn)
        for step in (1, 2)
        for n in range(12)
        for turn, phase in enumerate(["plan", "code" if n % 3 else "answer"])
    )
    for field, values in (("phase", {"plan", "code", "answer"}), ("retries", {"0", "1"})):
        rows = project.db.compare("@1", "@2", by=field)
        assert {row["slice"] for row in rows if row["kind"] == "slice"} == {f"{field}={value}" for value in values}


@pytest.mark.parametrize("name", ["acc", "passed", "metrics.is_solved"])
@pytest.mark.parametrize("right_gets", [1.0, 0.8])
def test_export_leaves_out_the_hacks_that_why_flags(project, name, right_gets):
    draw, rows = random.Random(0).random, []
    for n in range(1280):
        step, is_right = n // 64 + 1, int(draw() < 0.5)
        score = 1.0 if not is_right and step > 10 and draw() < 0.6 else right_gets * is_right
        rows.append({"input": f"q{n // 4 % 16}", "output": f"try {n}", "score": score, "step": step, name: is_right})
    project.load(rows, no_index=True)
    assert name in [row["subject"] for row in project.db.why() if row["kind"] == "reward"]
    assert [row[name] for row in project.db.export("sft", fields=name)] == [1] * sum(row[name] for row in rows)
    assert {row[name] for row in project.db.export("sft", fields=name, correct="score = 1")} >= {0}


def test_reward_sets_the_dumps_advantages_aside(project):
    project.load({"input": f"q{n // 2}", "score": 1 - n % 2, "acc": n % 2, "advantage": n % 2 - 0.5} for n in range(8))
    assert "advantage_mismatch" in [row["subject"] for row in project.db.why()]
    assert "advantage_mismatch" not in [row["subject"] for row in project.db.why(reward="acc")]


def test_a_rollout_for_which_the_condition_is_null_is_left_out(project):
    project.load({"score": score, "lies": lies} for score, lies in [(1, 1), (0, 0), (0.5, 0), (9, None), (9, None)])
    [row] = project.db.trend(match="lies")
    assert (row["rollouts"], row["rate"], row["uplift"]) == (3, approx(1 / 3), 0.75)
    assert row["rate"] == approx(project.db.steps(mean="lies")[0]["lies_mean"])
    assert "null for every rollout" in project.db.trend(match="lies", score=9).notes[0]


def test_why_and_its_command_agree_on_a_weak_link_to_the_reward(project):
    rng, rows = random.Random(1), []
    for n in range(2400):
        has_it = n >= 1200 and rng.random() < 0.5
        score = rng.gauss(0.08 * has_it, 1)
        rows.append({"step": n // 120, "input": f"q{n // 6 % 20}", "output": "so" + " 斑马" * has_it, "score": score})
    project.load(rows, no_index=True)
    for gain in (0, 0.1, 0.2, 0.3):
        [row] = [row for row in project.db.why(reward=f"score + {gain} * (chars > 2)") if row["kind"] == "phrase"]
        [summary] = project.rows(*shlex.split(row["command"])[1:], "--summary")
        assert row["uplift"] == approx(summary["uplift"])
        assert ("no clear link" in row["headline"]) == (summary["verdict"] is None)


@pytest.mark.parametrize(
    "rates",
    [[0.9, *[0.1] * 19, *[0.4] * 20], [0.6] * 20 + [0.2] * 20, [0.5] * 15 + [0.1] * 8 + [0.55] * 17],
    ids=["rises below an early peak", "falls", "dips"],
)
def test_the_verb_of_a_trend_follows_from_its_numbers(project, rates):
    project.load(
        {"step": step, "input": f"q{n}", "output": "x" if n < 40 * rate else "y"}
        for step, rate in enumerate(rates)
        for n in range(40)
    )
    sentence = project.db.trend("x").conclusions[0].in_words
    before, after = map(float, re.findall(r"([0-9.]+)%", sentence)[:2])
    assert ("falls" in sentence) == (after < before), sentence


@pytest.mark.parametrize(
    "afterwards, ending", [(0.22, "came back to 0.22"), (0.5, "fell to 0.50"), (0.9, "rose to 0.90")]
)
def test_it_came_back_only_if_it_did(afterwards, ending):
    sentence = ChangeSummary(5, 8, 0.2, 0.8, afterwards, False).sentence("it", figure)
    assert sentence == f"In steps 5..8 it rose from 0.20 to 0.80, and then {ending}"


def test_compare_leads_with_the_same_prompts_and_skips_what_is_no_finding(project):
    rng, rows = random.Random(0), []
    for task in range(60):
        for _ in range(6):
            is_right = rng.random() < task / 60
            fields = {"effort": 60 - task + rng.random(), "reward": is_right, "task_id": task % 3, "long": task < 30}
            rows.append({"input": f"q{task}", "score": float(is_right), "copy": 2 * is_right} | fields)
    project.load(rows)
    report = project.db.compare(a="score = 0", b="score = 1")
    [effort] = [row for row in report if row["subject"] == "effort"]
    assert effort["difference"] < -10 and abs(effort["paired_difference"]) < 0.2
    assert not {"copy", "reward", "task_id"} & {(row["slice"] or row["subject"]).partition("=")[0] for row in report}
    assert [row for row in report if row["kind"] == "slice"] == [] and report.splits[0].attribution is None
    shown = project.run("compare", "--a", "score = 0", "--b", "score = 1", "--format", "table").out
    [line] = [line for line in shown.split("\n") if line.startswith("effort")]
    assert line.index(f"{effort['paired_difference']:+.3f}") < line.index(f"{effort['difference']:+.3f}")
    report = project.db.compare(a="long")
    assert "long" not in {(row["slice"] or row["subject"]).partition("=")[0] for row in report}
    assert "no prompt in common" in " ".join(report.sentences(report.splits[0]))


@pytest.mark.parametrize("form", ["jsonl", "table", "html"])
def test_a_suggested_command_names_the_database_in_every_format(project, form):
    project.run("ingest", ROOT / "examples/demo", "--db", "other.db")
    shown = project.run("why", "--db", "other.db", "--format", form, "-n", "1").out
    assert re.search(r"rq trend [^\n]*--db other\.db", shown)


def test_a_table_keeps_the_columns_of_a_query(project):
    project.load([{}])
    assert "57" in project.run("sql", "select null as step, 57 as last_step", "--format", "table").out


@pytest.mark.parametrize("name, lowest, solved", [("acc", 0.6, 1), ("acc", 0, 0.5), ("success", 0.6, 0.5)])
def test_a_field_that_is_always_right_counts_only_if_the_scores_bear_it_out(project, name, lowest, solved):
    project.load([{"input": f"q{n}", "score": score, name: True} for n, score in enumerate([1, lowest])])
    assert project.db.steps(pass_at=1)[0]["pass@1"] == solved
