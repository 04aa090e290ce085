"""rq overwrites nothing that a user can't make again, and notices when its own files have been changed."""

import os
import shutil
import sqlite3
import stat

import pytest
from support import Project, record


@pytest.fixture
def run(project):
    project.load([{"output": f"a{n}", "score": n % 2} for n in range(4)])
    return project


@pytest.mark.parametrize("name", ["exp/1.jsonl", "exp/../exp/1.jsonl", "link.jsonl", "hard.jsonl"])
def test_an_ingested_dump_is_not_overwritten(run, name):
    dump = run.folder / "exp/1.jsonl"
    before = dump.read_bytes()
    (run.folder / "link.jsonl").symlink_to(dump)
    os.link(dump, run.folder / "hard.jsonl")
    assert "dump" in run.run("export", "sft", "-o", name, exit=2).err
    assert (run.folder / name).read_bytes() == before


def test_nor_one_that_has_moved_or_that_this_command_ingests(run):
    (run.folder / "exp").rename(run.folder / "moved")
    run.run("find", "-o", "moved/1.jsonl", exit=2)
    before = run.write("new/1.jsonl", [record()]).read_bytes()
    run.run("ingest", "new", "-o", "new/1.jsonl", exit=2)
    assert (run.folder / "new/1.jsonl").read_bytes() == before


@pytest.mark.parametrize(
    "command", ["label --from in.json", "label v --with in.json:f", "ingest in.json", "find --db in.json"]
)
def test_nor_an_input_of_the_command(run, command):
    run.write("in.json", "{}")
    assert "would overwrite" in run.run(*command.split(), "-o", "in.json", exit=2).err
    assert "the database" in run.run("find", "--json", "-o", "rq.db-wal", exit=2).err


def test_nor_another_database(run):
    run.run("ingest", "exp", "--db", "other.db")
    assert "would overwrite a database" in run.run("find", "--json", "-o", "other.db", exit=2).err
    assert run.run("find", "--count", "--db", "other.db").out == "4\n"


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet", "txt"])
@pytest.mark.parametrize("command", [["find", "absent"], ["sql", "select * from labels"], ["groups", "--uniform"]])
def test_an_empty_answer_leaves_the_file(run, command, suffix):
    old = run.write(f"old.{suffix}", "kept")
    assert "left as it was" in run.run(*command, "-o", old, exit=1).err
    assert old.read_text() == "kept"


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_keeps_its_permissions(run, mode):
    old = run.write("old.jsonl", "")
    old.chmod(mode)
    run.run("find", "-o", old)
    assert (stat.S_IMODE(old.stat().st_mode), old.read_text().count("\n")) == (mode, 4)
    assert [file.name for file in run.folder.glob("old*")] == ["old.jsonl"]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.parquet"])
@pytest.mark.parametrize("options", [["sft", "--fields", "score,step"], ["sft", "--messages", "--fields", "score"]])
def test_a_data_set_beside_the_dumps_is_not_read_as_more_of_them(run, name, options):
    run.run("export", *options, "-o", name)
    (run.folder / name).rename(run.folder / "exp" / name)
    assert "a data set that rq exported" in run.run("ingest").err
    assert run.db.count() == 4
    run.run("ingest", f"exp/{name}", "--reader", "generic", "--run", "again")
    assert run.db.count(run="again") == 2


@pytest.fixture
def folder(tmp_path):
    project = Project(tmp_path / "work", is_folder=True)
    project.load([{"output": "the answer is 42"}])
    return project


@pytest.mark.parametrize("place", ["rq.db/backup.db", "other/catalogue.db"])
@pytest.mark.parametrize("volumes_are_elsewhere", [False, True])
def test_a_copy_of_the_catalogue_changes_no_volume(folder, place, volumes_are_elsewhere):
    volumes = folder.folder / "rq.db/volumes"
    if volumes_are_elsewhere:
        volumes.symlink_to(volumes.rename(folder.folder / "disk"))
    (folder.folder / "other").mkdir()
    (folder.folder / "other/volumes").symlink_to(volumes)
    shutil.copy(folder.main_file, folder.folder / place)
    folder.load([{"output": "later"}], "more/1.jsonl")
    for command in (["ingest"], ["forget", "exp", "--yes"]):
        assert "is a copy of" in folder.run(*command, "--db", place, exit=2).err
    assert folder.values("output") == ["the answer is 42", "later"]


def test_a_volume_that_was_changed_is_refused_and_one_that_was_copied_is_read(folder):
    [volume] = folder.volumes()
    os.utime(volume, (1, 1))
    assert folder.values("output") == ["the answer is 42"]
    volume.write_bytes(volume.read_bytes().replace(b"is 42", b"is 43"))
    for command in (["find"], ["find", "-e", r"4\d", "--count"], ["search", "answer"]):
        assert "checksum" in folder.run(*command, exit=2).err
    folder.ingest()
    assert folder.values("output") == ["the answer is 42"]


def test_a_sqlite_that_takes_few_parameters(project, monkeypatch):
    def connect(*arguments, newer=sqlite3.connect, **options):
        db = newer(*arguments, **options)
        db.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return db

    monkeypatch.setattr(sqlite3, "connect", connect)
    assert project.load([{"output": str(n)} for n in range(200)])["rollouts"] == 200
