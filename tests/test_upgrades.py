"""A database from an earlier release answers as it did: before it is upgraded, and after."""

import gzip
import json
import resource
import shlex
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from support import ROOT, record, without_privileges

import rq
from rq.formats.registry import LAYOUTS
from rq.store.connection import FORMAT

FIXTURES = ROOT / "tests/fixtures/released"


@pytest.fixture(params=range(1, FORMAT))
def answers(request, project):
    """Puts the released database in the project. Its dumps are gone."""
    if project.is_folder:
        pytest.skip("format 1 had no folders")
    project.write("rq.db", gzip.decompress((FIXTURES / f"format-{request.param}.db.gz").read_bytes()))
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


def test_it_answers_unwritten_from_a_read_only_folder(project, answers):
    path = Path(project.db.path)
    before = path.read_bytes()
    path.chmod(0o444)
    project.folder.chmod(0o555)
    try:
        assert changed(project, answers, through=without_privileges()) == []
    finally:
        project.folder.chmod(0o755)
    assert path.read_bytes() == before


def test_what_needs_a_newer_table_says_how_to_upgrade(project, answers):
    assert "'rq ingest' upgrades it" in project.run("sql", "select * from given", exit=2).err


def test_ingest_alone_upgrades_it_without_its_dumps(project, answers):
    assert "Upgraded" in project.run("ingest").err
    assert execute(project, "PRAGMA user_version") == [(FORMAT,)]
    assert changed(project, answers) == []
    project.assert_intact()


def test_the_word_index_is_mended_by_the_upgrade(project, answers):
    assert "upgrades it" in project.run("search", "try").err
    project.load([{"output": "wait🤔"}], "later/1.jsonl")
    assert (project.run("search", "wait", "-c").out, project.run("search", "try").err) == ("1\n", "")


def test_an_upgraded_database_has_the_schema_of_a_new_one(project, answers):
    project.db.forget("turns")
    upgraded = execute(project, "SELECT name, sql FROM sqlite_master ORDER BY name")
    assert project.db.count() == 14
    project.delete_database()
    project.load([{}])
    assert upgraded == execute(project, "SELECT name, sql FROM sqlite_master ORDER BY name")


def test_an_upgrade_that_fails_half_way_changes_nothing(project, answers):
    execute(project, "CREATE TABLE given (in_the_way)")
    before = execute(project, "SELECT * FROM sqlite_master")
    project.run("ingest", exit=2)
    assert execute(project, "SELECT * FROM sqlite_master") == before
    assert changed(project, answers) == []


def test_an_upgrade_on_a_full_disk_loses_nothing(project, answers):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    assert "disk" in project.run("ingest", exit=2, preexec_fn=limit).err
    assert changed(project, answers) == []


def test_summaries_of_another_version_are_not_believed(project):
    project.load([{"acc": 1}, {"acc": 0}])
    right = project.db.info()
    execute(project, "UPDATE summaries SET fields = '[2]'")
    execute(project, "UPDATE state SET summary_version = 1")
    assert project.db.info() == right
    project.db.ingest()
    assert execute(project, "SELECT fields = '[2]' FROM summaries") == [(0,)]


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


def test_conversations_are_known_before_and_after_an_upgrade(project, answers):
    def conversations():
        fields = ["find", "--fields", "id,turns,tool_calls,tool_errors,repeated_calls"]
        return project.rows(*fields), project.rows("tally", "--extract", r"(\w+)$", "--in", "final")

    before = conversations()
    assert {row["turns"] for row in before[0]} >= {1, 2}
    project.run("ingest")
    assert conversations() == before


def test_a_label_upgrades_it_but_a_bad_one_does_not(project, answers):
    before = Path(project.db.path).read_bytes()
    project.run("label", exit=1)
    project.run("label", "no good", "1", "--yes", exit=2)
    assert Path(project.db.path).read_bytes() == before
    assert "Upgraded" in project.run("label", "seen", "1", "-n", "3").err
    assert project.db.count(where="seen") == 3
