"""The trainer's metrics: reading and following logs, joining them to the dumps, and what `why` makes of them."""

import gzip
import json
import math
import os
import random
import shlex
import signal
from itertools import islice

import logs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from support import ROOT, fresh_project, on_terminal, plain

from rq.analysis.diagnosis.alerts import Alerts

STEPS = [
    (step, {"actor/entropy": 1 / 2**step, "actor/grad_norm": math.nan if step == 3 else step / 4}) for step in range(6)
]
ROWS = [
    {"run": "exp", "step": step, "entropy": 1 / 2**step, "grad_norm": "NaN" if step == 3 else step / 4}
    for step in range(6)
]
APPENDED = [name for name in logs.FORMATS if "trainer_state" not in name]


@pytest.mark.parametrize("name", logs.FORMATS)
def test_each_format_gives_its_numbers_and_nothing_else(project, name):
    project.write(f"exp/{name}", logs.FORMATS[name](STEPS))
    [summary] = project.rows("ingest", "exp")
    assert (summary["logs"], summary["scalars"], summary["skipped"]) == (1, 12, 0)
    assert project.rows("metrics", "entropy", "grad_norm") == ROWS
    assert b"secret" not in project.stored_bytes()
    assert project.ingest()["unchanged"] == 1


@given(st.sampled_from(APPENDED), st.lists(st.floats(0, 1), max_size=3))
def test_a_log_that_is_cut_anywhere_and_grows_never_shows_a_wrong_value(name, cuts):
    whole = logs.FORMATS[name](STEPS)
    start = len(whole) - 600 if name.endswith(".wandb") else 0
    with fresh_project() as project:
        for cut in [*sorted(cuts), 1]:
            project.write(f"exp/{name}", whole[: start + round(cut * (len(whole) - start))])
            project.run("ingest", "exp", exit=None)
            stored = project.db.sql("select step, name, value from metrics where value notnull")
            assert all(row["value"] == STEPS[row["step"]][1][row["name"]] for row in stored)
        assert project.db.metrics("entropy", "grad_norm") == ROWS


def test_a_last_line_without_its_end_is_read_once_the_file_is_still(project):
    path = project.write("exp/train.log", logs.verl_console(STEPS).rstrip())
    assert project.ingest()["unfinished"] == 1 and len(project.db.metrics("entropy")) == 5
    os.utime(path, (0, 0))
    assert project.ingest()["unfinished"] == 0 and len(project.db.metrics("entropy")) == 6


def test_damage_is_reported_and_what_came_before_is_kept(project):
    whole = logs.tensorboard(STEPS)
    project.write("exp/events.out.tfevents.1.host", logs.tensorboard(STEPS[:2]) + b"garbage" + whole[-99:])
    assert "it is damaged at byte" in project.run("ingest", "exp", exit=1).err
    assert len(project.db.metrics("entropy")) == 2


def entropies(first, last, value):
    return [(step, {"actor/entropy": value + step}) for step in range(first, last + 1)]


def by_run(project, **filters):
    found = {}
    for row in project.db.metrics("entropy", **filters):
        found.setdefault(row["run"], []).append(row["entropy"] - row["step"])
    return found


def test_a_resume_that_empties_the_log_loses_nothing_and_a_fresh_start_is_another_attempt(project):
    for first, last, value in [(1, 4, 10), (3, 5, 20)]:
        project.write("exp/metrics.jsonl", b"")
        project.run("ingest", "exp", exit=None)
        project.write("exp/metrics.jsonl", logs.verl_file(entropies(first, last, value)))
        project.ingest()
    assert by_run(project) == {"exp": [10, 10, 20, 20, 20]}
    project.write("exp/metrics.jsonl", logs.verl_file(entropies(1, 2, 30)))
    project.ingest()
    assert by_run(project, run=["exp", "exp~1"]) == {"exp": [30, 30], "exp~1": [10, 10, 20, 20, 20]}
    assert {row["run"] for row in project.db.sql("select run from metrics")} == {"exp"}


def test_the_logs_of_several_experiments_in_one_folder_are_several_runs(project):
    project.write("proj/a.jsonl", logs.verl_file(entropies(1, 2, 10)))
    project.write("proj/b.jsonl.gz", gzip.compress(logs.verl_file(entropies(1, 2, 20))))
    project.ingest("proj")
    assert by_run(project) == {"proj/a": [10, 10], "proj/b": [20, 20]}


def test_a_moved_log_and_the_next_checkpoint_are_the_same_log(project):
    project.write("exp/train.log", logs.verl_console([(1, {"loss": 1})]))
    for last in (2, 10, 3):
        project.write(f"exp/checkpoint-{last}/trainer_state.json", logs.trainer_state(entropies(1, last, 10)))
        project.ingest()
    (project.folder / "exp/train.log").rename(project.folder / "exp/train.log.1")
    project.ingest()
    assert by_run(project) == {"exp": [10] * 10} and len(project.db.sql("select path from logs")) == 2


def test_slimes_updates_go_to_their_batch_of_rollouts(project):
    text = "".join(
        f"[t] a.py:1 - rollout {n}: {{'rollout/raw_reward': 0.5}}\n"
        + "".join(f"[t] b.py:2 - step {s}: {{'train/grad_norm': {s}, 'train/step': {s}}}\n" for s in (2 * n, 2 * n + 1))
        for n in range(3)
    )
    project.write("exp/train.log", text)
    project.ingest()
    assert [(row["step"], row["grad_norm"]) for row in project.db.metrics("grad_norm")] == [(0, 1), (1, 3), (2, 5)]


def test_other_files_are_no_logs(project):
    project.load([{}])
    project.write("exp/notes.log", "step:1 - think it over\n" * 9)
    project.write("exp/odd.jsonl", [{"step": 1, "gain": n, "cost": n} for n in range(9)])
    assert (project.ingest()["skipped"], project.db.metrics()) == (2, [])


def write_run(project, steps, trouble=lambda step, metrics: {}, offset=0, name="exp/train.log", scale=1):
    """Dumps, and a log whose steps are lower than theirs by the offset."""
    logged = []
    for step in steps:
        rng = random.Random(step)
        rows = [
            {"step": step, "input": f"q{step}.{n // 4}", "output": f"Try {n}.", "score": rng.randrange(2)}
            for n in range(48)
        ]
        if not (project.folder / f"exp/rollout_data/{step}.jsonl").exists():
            project.write(f"exp/rollout_data/{step}.jsonl", rows)
        metrics = {
            "actor/entropy": rng.gauss(0.5, 0.01),
            "actor/grad_norm": rng.lognormvariate(-1, 0.15),
            "rollout_corr/kl": rng.lognormvariate(-6, 0.1),
            "critic/score/mean": scale * sum(row["score"] for row in rows) / 48,
        }
        logged.append((step - offset, metrics | trouble(step, metrics)))
    project.write(name, logs.verl_console(logged))


@pytest.mark.folders
@pytest.mark.parametrize("offset, scale", [(0, 1), (1, 1), (-1, 3)])
def test_the_rewards_settle_the_offset_and_a_metric_is_a_field_of_its_steps_rollouts(project, offset, scale):
    spikes = {7: {"actor/grad_norm": 45.0}, 8: {"actor/grad_norm": math.inf}, 9: {"actor/grad_norm": math.nan}}
    write_run(project, range(1, 31), lambda step, _: spikes.get(step, {}), offset, scale=scale)
    project.ingest()
    assert set(project.values("step", where="trainer.grad_norm > 10")) == {7, 8}
    shown = project.db.find(step="7..9", fields="step,trainer.actor/grad_norm")
    assert {tuple(row.values()) for row in shown} == {(7, 45), (8, "Infinity"), (9, "NaN")}
    assert [row["step"] for row in project.db.metrics("entropy", where="trainer.grad_norm = 45")] == [7]


def test_a_log_that_does_not_fit_is_left_out_and_can_be_a_run_of_its_own(project):
    write_run(project, range(1, 21))
    write_run(project, range(1, 21), lambda step, _: {"critic/score/mean": step % 3 / 7 + 0.3}, name="exp/z.log")
    assert "the log exp/z.log is not attached" in project.run("ingest", "exp").err
    assert project.db.metrics("reward")[0]["reward"] == approx(project.db.steps()[0]["score_mean"])
    project.ingest("exp/z.log", run="first")
    assert list(by_run(project)) == ["exp", "first"]


def test_a_log_elsewhere_finds_its_dumps_by_its_rewards_whichever_comes_first(project):
    write_run(project, range(1, 6), name="tensorboard_log/proj/abc/train.log")
    project.ingest("tensorboard_log")
    assert list(by_run(project)) == ["abc"]
    project.ingest("exp")
    assert list(by_run(project)) == ["exp"]
    project.run("metrics", "-o", "tensorboard_log/proj/abc/train.log", "--format", "csv", exit=2)


def test_a_run_of_only_metrics_can_be_chosen_and_forgotten(project):
    project.load([{}], "other/1.jsonl")
    project.write("exp/train.log", logs.verl_console(STEPS))
    project.ingest()
    [entropy, norm] = project.db.metrics(run="exp")
    assert list(norm.values()) == ["exp", "actor/grad_norm", "grad_norm", 6, 0, 1.25, 0, 1.25, 1]
    assert project.db.metrics("actor/*", step="last") == [
        {"run": "exp", "step": 5, entropy["name"]: 1 / 32, norm["name"]: 1.25}
    ]
    assert "Did you mean entropy" in project.run("metrics", "entorpy", exit=2).err
    assert "only the trainer's metrics" in project.run("steps", "--run", "exp", exit=1).err
    project.db.forget("exp")
    assert project.db.metrics() == [] and project.db.count() == 1


def test_one_story_says_what_moved_first_and_leads_to_its_rollouts(project):
    def trouble(step, metrics):
        mismatch = metrics["rollout_corr/kl"] * 1.5 ** max(0, step - 19)
        return {"rollout_corr/kl": mismatch} | ({"actor/grad_norm": 45} if step == 29 else {})

    write_run(project, range(1, 36), trouble)
    first, second = project.db.why(project.folder / "exp")
    assert [(row["subject"], row["step"]) for row in (first, second)] == [("mismatch", 20), ("grad_norm", 29)]
    assert first["headline"].endswith("That moved first, and then the gradient norm spiked at step 29.")
    assert project.db.get(second["example_id"]).step == 29
    assert max(row["grad_norm"] for row in project.rows(*shlex.split(second["command"])[1:])) == second["after"]


@pytest.mark.parametrize(
    "name, values, said",
    [
        ("reward", lambda step, rng: rng.gauss(0.8 if step < 40 else 0.3, 0.03), "reward fell from step 40"),
        ("reward", lambda step, rng: max(-1, -step / 10), "stuck at -1 from step 10"),
        ("rewards/judge/mean", lambda step, rng: 0, "teaches nothing"),
        ("completions/clipped_ratio", lambda step, rng: rng.uniform(0.6, 0.8), "cut off"),
        (
            "completions/mean_length",
            lambda step, rng: rng.gauss(900 if step < 40 else 50, 5),
            "length fell from step 40",
        ),
        ("kl", lambda step, rng: 0.001 * step * 1.5 ** max(0, step - 40), "KL to the reference rose"),
        ("loss", lambda step, rng: math.inf if step == 9 else 0, "loss is infinite at step 9"),
        ("kl", lambda step, rng: 0.005 * step**1.3, None),
        ("entropy", lambda step, rng: 0.05 + math.exp(-step / 5), None),
        ("learning_rate", lambda step, rng: 1e-6 * min(1, step / 20), None),
        ("grad_norm", lambda step, rng: rng.lognormvariate(0, 1), None),
        ("rewards/format/mean", lambda step, rng: 1, None),
        ("timing_s/step", lambda step, rng: 1000 if step == 30 else 1, None),
    ],
)
def test_trouble_in_a_log_alone_is_told_and_healthy_training_is_not(project, name, values, said):
    rng = random.Random(0)
    project.write("exp/metrics.jsonl", logs.verl_console([(step, {name: values(step, rng)}) for step in range(1, 61)]))
    rows = project.db.why(project.folder / "exp/metrics.jsonl")
    assert [(said in row["headline"], row["example_id"]) for row in rows] == [(True, None)] * bool(said)


def test_alerts_tell_a_finding_once_and_a_later_one_of_its_kind_too(project):
    write_run(
        project, range(1, 41), lambda step, _: {"actor/grad_norm": {15: 45, 30: math.nan, 31: math.nan}.get(step, 1)}
    )
    project.ingest()
    alerts, told = Alerts(lambda _, until: project.db.why(step=f"..{until or now}")), []
    for now in (14, 15, 16, 29, 30, 31, 40):
        told += [(now, row["step"]) for row in alerts.new_findings()]
    assert told == [(15, 15), (30, 30)]


def test_watch_prints_a_line_for_a_script(project):
    write_run(project, range(1, 11))
    watcher = project.start("why", "exp", "--watch")
    write_run(project, range(1, 13), lambda step, _: {"actor/grad_norm": math.nan} if step == 12 else {})
    [line] = islice(watcher.stdout, 1)
    watcher.send_signal(signal.SIGTERM)
    assert (json.loads(line)["step"], watcher.wait(), watcher.stdout.read()) == (12, 0, b"")


def test_a_terminal_and_a_page_chart_them_and_the_page_of_why_opens_with_them(project):
    project.ingest(ROOT / "examples/demo")
    shown = plain(on_terminal(project, "metrics", "entropy", "grad_norm"))
    assert shown.count("┌") == 2 and "5 of 24" in shown
    assert project.run("metrics", "entropy", "--format", "html").out.count("<svg") == 1
    page = project.run("why", "--format", "html").out
    assert page.index("demo: entropy") < page.index("1. ")
