"""A database from an earlier release is upgraded when it is opened, and answers as it did."""

import json
import resource
import shlex
import sqlite3
import sys
import tarfile
from contextlib import closing
from dataclasses import replace

import pytest
from support import ROOT, record, wait_for, without_privileges

import rq
from rq.formats.registry import LAYOUTS
from rq.store.connection import FORMAT

FIXTURES = ROOT / "tests/fixtures/released"


RELEASED = ["1", *(f"{number}{kind}" for number in range(2, FORMAT) for kind in ("", "-folder"))]


@pytest.fixture(params=RELEASED)
def answers(request, project):
    """Puts the released database in the project, and gives that release's answers. Its dumps are gone."""
    with tarfile.open(FIXTURES / f"format-{request.param}.tar.gz") as archive:
        archive.extractall(project.folder, filter="data")
    return json.loads((FIXTURES / f"format-{request.param}.json").read_text())


def holds(old, new):
    """New keys may appear."""
    if isinstance(old, dict):
        return all(key in new and holds(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(holds, old, new))
    return new == (pytest.approx(old) if isinstance(old, float) else old)


def changed(project, answers, **options):
    def answer(question):
        return project.rows(*shlex.split(question), exit=int(question == "check"), **options)

    return [question for question, old in answers.items() if not (old and holds(old, answer(question)))]


def execute(project, sql):
    with closing(sqlite3.connect(project.main_file)) as db, db:
        return db.execute(sql).fetchall()


def test_a_query_upgrades_it_and_leaves_its_volumes_as_they_are(project, answers):
    volumes = [volume.read_bytes() for volume in project.volumes()]
    assert "Upgrading" in project.run("info").err
    assert execute(project, "PRAGMA user_version") == [(FORMAT,)]
    assert execute(project, "SELECT count(*) FROM outputs WHERE typeof(parts) != 'blob'") == [(0,)]
    assert execute(project, "SELECT count(*) FROM steps") == execute(project, "SELECT count(*) FROM summaries")
    assert changed(project, answers) == []
    assert [volume.read_bytes() for volume in project.volumes()] == volumes
    assert project.run("info").err == ""
    project.db.ingest()  # The word index is behind, as the release left it
    project.assert_intact()


def test_a_read_only_database_is_answered_from_a_copy(project, answers, tmp_path):
    (tmp_path / "temporary").mkdir()
    read_only = {"through": without_privileges(), "env": {"TMPDIR": str(tmp_path / "temporary")}}
    few = {question: answers[question] for question in ("find", "info", "search 'try OR late' --sort id")}
    before = project.stored_bytes()
    project.main_file.chmod(0o444)
    project.main_file.parent.chmod(0o555)
    try:
        assert "temporary copy" in project.run("find", "-e", r"(t)\w*\1|try", **read_only).err
        assert changed(project, few, **read_only) == []
        assert "can't" in project.run("label", "x", "1", "-n", "1", exit=2, **read_only).err
    finally:
        project.main_file.parent.chmod(0o755)
    assert project.stored_bytes() == before
    assert list((tmp_path / "temporary").iterdir()) == []


# Stops near the end of the migration, for as long as the file `paused` is there
PAUSING = """import os, sys, time, rq.cli, rq.store.migration as migration
def pause(*_):
    open("paused", "w").close()
    while os.path.exists("paused"): time.sleep(0.01)
    return set()
migration.summarise_groups = pause
sys.argv.pop(0); rq.cli.main()"""


def start_paused_upgrade(project):
    process = project.start("find", "--count", through=[sys.executable, "-c", PAUSING])
    wait_for((project.folder / "paused").exists)
    return process


def test_a_kill_during_the_upgrade_loses_nothing(project, answers):
    version = execute(project, "PRAGMA user_version")
    with start_paused_upgrade(project) as process:
        process.kill()
    assert execute(project, "PRAGMA user_version") == version
    assert changed(project, answers) == []
    project.db.ingest()
    project.assert_intact()


def test_of_two_that_open_it_at_once_one_upgrades_and_the_other_waits(project, answers):
    with start_paused_upgrade(project) as first, project.start("find", "--count") as second:
        assert b"Waiting for another rq" in second.stderr.readline()
        (project.folder / "paused").unlink()
        (count, said), (same_count, also_said) = first.communicate(), second.communicate()
    assert (int(count), int(same_count)) == (len(answers["find"]),) * 2
    assert b"Upgrading" in said and b"Upgrading" not in also_said
    assert changed(project, answers) == []


def test_ingest_alone_upgrades_it_without_its_dumps(project, answers):
    assert "Upgrading" in project.run("ingest").err
    assert execute(project, "PRAGMA user_version") == [(FORMAT,)]
    assert changed(project, answers) == []
    project.assert_intact()


@pytest.mark.parametrize("answers", ["1"], indirect=True)
def test_the_word_index_of_format_1_is_built_anew(project, answers):
    project.run("info")
    assert execute(project, "SELECT indexed_entry = last_entry FROM state") == [(1,)]
    project.load([{"output": "wait🤔"}], "later/1.jsonl")
    assert (project.run("search", "wait", "-c").out, project.run("search", "try").err) == ("1\n", "")


def test_a_huge_score_becomes_null_and_is_kept(project, answers):
    execute(project, "UPDATE entries SET score = -1e300 WHERE request_id = 'req-1-0'")
    huge, sibling = project.db.find(reqid=["req-1-0", "req-1-1"])
    assert (huge.score, huge.extra["score"], sibling.advantage) == (None, -1e300, None)
    assert project.db.groups(group=huge.group_id)[0]["score_mean"] == sibling.score


def test_an_upgraded_database_has_the_schema_of_a_new_one(project, answers):
    project.db.forget("turns")
    upgraded = execute(project, "SELECT name, sql FROM sqlite_master ORDER BY name")
    assert project.db.count() == 14
    project.delete_database()
    project.load([{}])
    assert upgraded == execute(project, "SELECT name, sql FROM sqlite_master ORDER BY name")


def test_an_upgrade_that_fails_half_way_changes_nothing(project, answers):
    execute(project, "CREATE TRIGGER in_the_way BEFORE DELETE ON summaries BEGIN SELECT raise(ABORT, 'no'); END")
    before = execute(project, "SELECT * FROM sqlite_master")
    project.run("ingest", exit=2)
    project.run("info", exit=2)
    assert execute(project, "SELECT * FROM sqlite_master") == before
    execute(project, "DROP TRIGGER in_the_way")
    assert changed(project, answers) == []


def test_an_upgrade_on_a_full_disk_loses_nothing(project, answers):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    assert "disk" in project.run("ingest", exit=2, preexec_fn=limit).err
    assert changed(project, answers) == []


def test_the_summaries_of_an_older_format_are_not_believed(project, answers):
    execute(project, "UPDATE summaries SET fields = '[2]'")
    assert changed(project, answers) == []


@pytest.mark.folders
def test_a_corrected_reader_reads_its_files_again_in_place(project, monkeypatch):
    def misread(record, _):
        record.score = record.score or None

    with monkeypatch.context() as patch:
        patch.setitem(LAYOUTS, "verl", replace(LAYOUTS["verl"], finish=misread, corrections=-1))
        project.load([{"score": 0.0}, {"score": 1.0}])
        project.load([{"score": 0.0}], "gone/1.jsonl")
    rightly_read = project.values("id", score=1)
    (project.folder / "gone/1.jsonl").unlink()
    assert project.load([{}], "later/1.jsonl")["rollouts"] == 1
    assert project.values("run score") == [("exp", 0), ("exp", 1), ("gone", None), ("later", 1)]
    assert project.values("id", run="exp", score=1) == rightly_read
    assert project.db.ingest()["files"] == 0


def test_a_corrected_reader_moves_its_rows_to_their_split_and_step(project, monkeypatch):
    misreading = replace(LAYOUTS["verl"], split="train", finish=lambda row, _: setattr(row, "step", 0), corrections=-1)
    with monkeypatch.context() as patch:
        patch.setitem(LAYOUTS, "verl", misreading)
        project.load([{"step": 5}], "val_dump/exp/5.jsonl")
    assert project.values("run split step") == [("exp", "train", 0)]
    project.db.ingest()
    assert project.db.sql("select run, split, step from all_rollouts") == [{"run": "exp", "split": "val", "step": 5}]


def test_ingest_alone_looks_at_what_was_given(project):
    with pytest.raises(rq.IngestError, match="name the dumps"):
        project.db.ingest()
    project.load([{}])
    project.load([{}], "forgotten/1.jsonl")
    project.db.ingest(project.write("loose/1.jsonl", [record()]))
    project.db.forget("forgotten")
    for folder in ("exp", "loose"):
        project.write(f"{folder}/2.jsonl", [record(step=2)])
    assert project.rows("ingest")[0]["rollouts"] == 1
    assert project.values("run step") == [("exp", 1), ("exp", 2), ("loose", 1)]
    assert "need a PATH" in project.run("ingest", "--run", "all", exit=2).err


def test_an_old_sqlite_is_named(project, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 29, 0))
    with pytest.raises(rq.DatabaseError, match=r"needs SQLite 3\.30"):
        project.load([{}])


def test_conversations_are_known_after_an_upgrade(project, answers):
    assert [row["turns"] for row in project.db.find(run="chat", fields="turns")] == [2, 2]
    assert [row["value"] for row in project.db.tally(extract=r"\w+ secret", run="chat", in_="results")] == [
        "tool secret"
    ]


def test_a_label_upgrades_it(project, answers):
    assert "Upgrading" in project.run("label", "read", "1", "-n", "3").err
    assert project.db.count(where="read") == 3
