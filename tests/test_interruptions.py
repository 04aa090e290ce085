"""Kills, full disks, other writers and readers, and databases that aren't ours."""

import json
import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
from support import Project, record, wait_for, without_privileges

import rq


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    """Large enough for workers, with the database of an undisturbed ingest."""
    project, rng = Project(tmp_path_factory.mktemp("clean")), random.Random(0)
    words = [f"w{number}" for number in range(2000)]
    for step in range(8):
        rows = [
            record(step=step, input=f"p{n // 8}", score=n % 3, output=" ".join(rng.choices(words, k=200)))
            for n in range(2500)
        ]
        project.write(f"exp/{step}.jsonl", rows)
    project.ingest()
    return project


def assert_finishes_like(project, clean):
    project.run("ingest", clean.folder / "exp")
    assert [path.name for path in project.folder.iterdir()] == ["rq.db"]
    assert project.values("id advantage") == clean.values("id advantage")
    assert project.db.steps() == clean.db.steps()
    project.assert_intact()


def workers_of(process):
    return [int(pid) for pid in subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True).stdout.split()]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


@pytest.mark.folders
@pytest.mark.parametrize("stop, status", [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 130)])
def test_a_stopped_ingest_leaves_no_worker_and_the_next_finishes(project, dumps, stop, status):
    ingest = project.start("ingest", dumps.folder / "exp")
    workers = wait_for(lambda: workers_of(ingest))
    wait_for(Path(f"{project.main_file}-wal").exists)
    ingest.send_signal(stop)
    assert b"Traceback" not in ingest.communicate()[1]
    assert ingest.returncode == status
    wait_for(lambda: not any(map(is_running, workers)))
    assert_finishes_like(project, dumps)


def test_kills_at_many_moments(project, dumps):
    for delay in (0.15, 0.3, 0.6, 1.0, 1.5, 2.2):
        with project.start("ingest", dumps.folder / "exp") as ingest:
            time.sleep(delay)
            ingest.kill()
    assert_finishes_like(project, dumps)


@pytest.mark.folders
def test_a_dying_worker(project, dumps):
    ingest = project.start("ingest", dumps.folder / "exp")
    os.kill(wait_for(lambda: workers_of(ingest))[0], signal.SIGKILL)
    assert b"worker process died" in ingest.communicate()[1]
    assert ingest.returncode == 2
    assert_finishes_like(project, dumps)


@pytest.mark.folders
@pytest.mark.parametrize("room", [50_000, 5_000_000, 33_000_000])
def test_a_full_disk(project, dumps, room):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    assert "disk" in project.run("ingest", dumps.folder / "exp", exit=2, preexec_fn=limit).err
    assert_finishes_like(project, dumps)


@pytest.mark.folders
def test_two_ingests_at_once_and_a_reader_that_sees_whole_groups(project, dumps):
    project.load([{}], "first/1.jsonl")
    ingests = [project.start("ingest", dumps.folder / "exp") for _ in range(2)]
    while any(ingest.poll() is None for ingest in ingests):
        assert {row["rollouts"] for row in project.db.steps()} <= {1, 2500}
        time.sleep(0.1)
    assert sorted(json.loads(ingest.communicate()[0])["rollouts"] for ingest in ingests) == [0, 20_000]


@pytest.mark.folders
def test_a_paused_listing_neither_blocks_an_ingest_nor_sees_it(project):
    project.load([{}] * 300)
    rollouts = project.db.find()
    next(rollouts)
    project.load([{"step": 2}], "exp/2.jsonl")
    assert len(list(rollouts)) == 299


@pytest.mark.folders
@pytest.mark.parametrize("filters", [{}, {"contains": "a"}, {"without": "<"}, {"sort": "-position"}], ids=str)
@pytest.mark.parametrize("change", ["forget", "read again"])
def test_a_listing_whose_rows_are_removed_meanwhile_fails(project, filters, change):
    project.load([{"step": n // 1500} for n in range(4500)])
    rollouts = project.db.find(**filters)
    next(rollouts)
    project.db.forget("exp") if change == "forget" else project.ingest(run="renamed")
    with pytest.raises(rq.DatabaseError, match="not whole"):
        list(rollouts)


@pytest.mark.folders
def test_a_listing_outlives_the_removal_of_other_rows(project):
    project.load([{}] * 300)
    project.load([{}], "other/1.jsonl")
    rollouts = project.db.find("a", run="exp")
    project.db.forget("other")
    assert len(list(rollouts)) == 300


def test_ctrl_c_stops_a_regex_in_sql(project):
    project.load([{"output": "a" * 90_000}] * 50)
    query = project.start("sql", r"select count(*) from rollouts where output regexp '(\w*)\w*\1(?<!a)[bc]'")
    [worker] = wait_for(lambda: workers_of(query))
    query.send_signal(signal.SIGINT)
    assert (query.communicate()[1], query.returncode) == (b"rq: interrupted\n", 130)
    wait_for(lambda: not is_running(worker))


@pytest.mark.folders
def test_watch_reports_steps_and_lets_others_in(project):
    project.write("exp/1.jsonl", [record(), record(score=0)])
    with project.start("ingest", "exp", "--watch") as watch:
        try:
            assert json.loads(watch.stdout.readline()) == {
                "run": "exp",
                "split": "train",
                "step": 1,
                "rollouts": 2,
                "score_mean": 0.5,
            }
            project.write("exp/2.jsonl", [record(step=2, output="later")])
            assert json.loads(watch.stdout.readline())["step"] == 2
            assert project.db.count(search="later") == 1
            assert project.load([{}], "other/1.jsonl")["rollouts"] == 1
        finally:
            watch.send_signal(signal.SIGINT)
    assert watch.returncode == 0
    assert sorted(path.name for path in project.folder.iterdir()) == ["exp", "other", "rq.db"]


@pytest.mark.folders
@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_read_only_folder_can_be_queried(project, journal):
    project.load([{"output": "word"}], no_index=True)
    with closing(sqlite3.connect(project.main_file)) as db:
        db.execute(f"PRAGMA journal_mode = {journal}")
    project.main_file.chmod(0o444)
    project.main_file.parent.chmod(0o555)
    try:
        assert project.run("search", "word", "--count", through=without_privileges()).out == "1\n"
        assert "can't write" in project.run("ingest", "exp", exit=2, through=without_privileges()).err
    finally:
        project.main_file.parent.chmod(0o755)


def test_an_unreadable_file_costs_only_itself(project):
    project.write("exp/1.jsonl", [record()])
    locked = project.write("exp/2.jsonl", [record(step=2)])
    locked.chmod(0)
    assert "2.jsonl: Permission denied" in project.run("ingest", "exp", exit=1, through=without_privileges()).err
    locked.chmod(0o644)
    project.ingest()
    assert project.values("step") == [1, 2]


def foreign(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE notes (text)")


def newer(path):
    shutil.copy(path.with_name("good.db"), path)
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    "make, cause",
    [
        (foreign, "another program's"),
        (newer, "newer rq"),
        (lambda path: path.write_text("some notes\n" * 50), "not a SQLite database"),
        (lambda path: path.write_bytes(path.with_name("good.db").read_bytes()[:30_000]), "corrupt"),
    ],
)
def test_a_database_that_is_not_ours_is_refused_untouched(project, make, cause):
    rq.connect(project.main_file.with_name("good.db")).ingest(project.write("exp/1.jsonl", [record()]))
    path = project.main_file
    make(path)
    before = path.read_bytes()
    for attempt in (project.ingest, project.db.count, lambda: project.db.forget("exp")):
        with pytest.raises(rq.DatabaseError, match=cause):
            attempt()
    assert path.read_bytes() == before


def test_an_empty_file_is_a_new_database(project):
    project.main_file.touch()
    assert project.load([{}])["rollouts"] == 1


@pytest.mark.folders
def test_labels_outlast_kills_while_their_files_are_read_again(project, dumps):
    project.ingest(dumps.folder / "exp", no_index=True)
    project.db.label("place", lambda rollout: f"{rollout.step}/{rollout.position}")
    for delay, key in ((0.8, "step"), (1.5, "input"), (2.5, "step"), (3.5, "input")):
        with project.start("ingest", dumps.folder / "exp", "--no-index", "--map", f"request_id={key}") as ingest:
            time.sleep(delay)
            ingest.kill()
    project.ingest(dumps.folder / "exp", no_index=True, map={"request_id": "input"})
    assert project.db.count(where="place = step || '/' || position") == project.db.count() == 20_000
