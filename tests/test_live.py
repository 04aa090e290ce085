"""Files that grow, are rewritten, move or vanish."""

import gzip
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from support import Project, dying, jsonl, record

pytestmark = pytest.mark.folders

NAMES = st.sampled_from(["1.jsonl", "2.jsonl"])


class Dumps(RuleBasedStateMachine):
    """The model knows a file as its list of words, each of which is used once."""

    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.project = Project(Path(self.scratch.name) / "work")
        self.project.load([{"output": "anchor"}], "anchor/0.jsonl")
        self.folder, self.run, self.words_used = "exp", None, 0
        self.on_disk, self.unwritten = {}, {}  # Name -> whole records; and the rest of a cut one
        self.stored, self.rewrites = {}, {}
        self.labelled, self.readings = set(), 0  # A label holds its rollout's word

    def teardown(self):
        self.ingest(no_index=False)
        self.project.assert_intact()
        self.scratch.cleanup()

    def lines(self, name, words):
        return jsonl(
            [
                record(output=word, input=f"p{int(word[1:]) % 2}", score=int(word[1:]) % 3, step=int(name[0]))
                for word in words
            ]
        )

    def fresh(self, count):
        self.words_used += count
        return [f"w{number}" for number in range(self.words_used - count, self.words_used)]

    def save(self, name, words, cut=None):
        self.on_disk[name], self.unwritten[name] = words, self.fresh(1) if cut else []
        self.project.write(
            f"{self.folder}/{name}", self.lines(name, words) + self.lines(name, self.unwritten[name])[:cut]
        )

    @rule(name=NAMES, count=st.integers(0, 3), cut=st.none() | st.integers(1, 40))
    def append(self, name, count, cut):
        self.save(name, self.on_disk.get(name, []) + self.unwritten.get(name, []) + self.fresh(count), cut)

    @rule(name=NAMES, kept=st.integers(0, 2), count=st.integers(0, 4))
    def rewrite(self, name, kept, count):
        self.save(name, self.on_disk.get(name, [])[:kept] + self.fresh(count))

    @rule(name=NAMES, count=st.integers(1, 3), draft=st.sampled_from([".{}.Ab3xYz", "{}.tmp", "{}.4242.tmp"]))
    def append_through_a_draft(self, name, count, draft):
        words = self.on_disk.get(name, []) + self.fresh(count)
        path = self.project.write(f"{self.folder}/{draft.format(name)}", self.lines(name, words))
        self.ingest(no_index=True)
        path.rename(path.with_name(name))
        self.on_disk[name], self.unwritten[name] = words, []

    @precondition(lambda self: self.on_disk)
    @rule(pick=st.sampled_from([min, max]))
    def link_latest(self, pick):
        link = self.project.folder / self.folder / "0-latest.jsonl"
        link.unlink(missing_ok=True)
        link.symlink_to(pick(self.on_disk))

    @precondition(lambda self: any(self.stored.values()))
    @rule()
    def export_into_the_folder(self):
        self.ingest(no_index=True)
        exported = self.project.write(f"{self.folder}/0.jsonl", [r.as_dict() for r in self.project.db.find(score=0)])
        self.ingest(no_index=True)
        exported.unlink()

    @precondition(lambda self: self.on_disk)
    @rule(no_index=st.booleans(), by_copying=st.booleans())
    def move(self, no_index, by_copying):
        self.ingest(no_index)  # A folder whose every file is both moved and rewritten can't be known again
        old, new = self.project.folder / self.folder, self.project.folder / f"{self.folder}x"
        if by_copying:
            shutil.copytree(old, new, symlinks=True, copy_function=shutil.copyfile)
            shutil.rmtree(old)
        else:
            old.rename(new)
        self.folder = new.name
        self.ingest(no_index)

    @precondition(lambda self: any(self.stored.values()))
    @rule()
    def forget(self):
        self.project.db.forget(self.run)
        self.labelled -= {word for words in self.stored.values() for word in words}
        self.stored, self.run = {}, None
        self.compare()

    @rule(no_index=st.booleans())
    def ingest(self, no_index):
        if not self.on_disk:
            return
        summary = self.project.ingest("anchor", self.folder, no_index=no_index)
        added = 0
        for name, words in self.on_disk.items():
            before = self.stored.get(name, [])
            if words[: len(before)] != before:
                self.rewrites[name] = self.rewrites.get(name, []) + before
                before = []
            added += len(words) - len(before)
            self.stored[name] = words
        assert (summary["rollouts"], summary["rejected"]) == (added, 0)
        runs = set(self.project.values("run")) - {"anchor"}
        assert len(runs) <= 1
        self.run = next(iter(runs), None)
        self.compare()

    @rule(score=st.integers(0, 2))
    def label(self, score):
        self.project.db.label("word", lambda rollout: rollout.output, score=score, regex="^w")
        self.labelled |= set(self.project.values("output", score=score, regex="^w"))

    @precondition(lambda self: self.on_disk)
    @rule(dies_at=st.integers(1, 8))
    def read_again(self, dies_at):
        """With options that change every id, and with a commit after each row until it is cut off."""
        self.ingest(no_index=True)
        self.readings += 1
        mapping = {"request_id": ("input", "output")[self.readings % 2]}
        with dying(dies_at):
            self.project.ingest(self.folder, map=mapping, no_index=True)
        self.project.ingest(self.folder, map=mapping, no_index=True)
        self.compare()

    def compare(self):
        project = self.project
        labels = project.db.sql("select output, value from labels join all_rollouts using (id)")
        assert sorted(tuple(row.values()) for row in labels) == sorted((word, word) for word in self.labelled)
        current = ["anchor"] + [word for name in sorted(self.stored) for word in self.stored[name]]
        assert project.values("output") == current
        assert project.values("output", search="w* OR anchor") == current
        earlier = sorted(word for words in self.rewrites.values() for word in words)
        if earlier:
            assert sorted(project.values("output", run="*~*", search="w*")) == earlier
        assert project.db.sql("select count(*) as n from all_rollouts") == [{"n": len(current) + len(earlier)}]
        assert sum(row["rollouts"] for row in project.db.steps()) == len(current)
        assert sum(row["rollouts"] for row in project.db.groups()) == len(current)
        assert project.db.steps() == project.db.steps(where="1")


TestDumps = Dumps.TestCase
TestDumps.settings = settings(max_examples=settings().max_examples // 2, stateful_step_count=15)


def test_each_rewrite_gets_its_own_run(project):
    for outputs in (["one"], ["two", "longer"], ["333", "longer"]):
        project.load([{"output": output} for output in outputs])
    assert [project.values("output", run=run) for run in ("exp", "exp~1", "exp~2")] == [
        ["333", "longer"],
        ["one"],
        ["two", "longer"],
    ]
    assert [row["run"] for row in project.db.info()] == ["exp", "exp~1", "exp~2"]
    assert project.values("output", run="*") == ["333", "longer"]
    assert project.db.get(project.values("id", run="exp~1")[0][:8]).output == "one"


def test_a_rewrite_that_keeps_size_and_time_is_seen(project):
    project.load([{"output": "one"}])
    path = project.folder / "exp/1.jsonl"
    status = path.stat()
    project.write("exp/1.jsonl", [record(output="two")])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert project.ingest()["rewritten"] == 1


def test_an_unchanged_file_is_not_read_and_the_database_not_touched(project):
    project.load([{}])
    before = project.stored_bytes()
    summary = project.ingest()
    assert (summary["files"], summary["unchanged"], project.stored_bytes()) == (0, 1, before)
    (project.folder / "exp/1.jsonl").touch()
    assert (project.ingest()["rollouts"], project.db.count(run="*")) == (0, 1)


def test_links_add_nothing_and_a_copy_is_another_file(project):
    project.load([{}])
    (project.folder / "latest").symlink_to("exp")
    (project.folder / "exp/loop").symlink_to("..")
    (project.folder / "links").mkdir()
    (project.folder / "links/soft.jsonl").symlink_to("../exp/1.jsonl")
    (project.folder / "links/hard.jsonl").hardlink_to(project.folder / "exp/1.jsonl")
    assert project.ingest("links", "latest", "exp", "exp/1.jsonl", ".")["rollouts"] == 0
    shutil.copytree(project.folder / "links", project.folder / "copy", ignore=shutil.ignore_patterns("soft*"))
    (project.folder / "copy/hard.jsonl").rename(project.folder / "copy/1.jsonl")
    project.ingest("copy")
    assert project.values("run") == ["copy", "exp"]
    assert len(set(project.values("id"))) == 2


def test_a_moved_folder_keeps_its_run_for_new_files_too(project):
    project.load([{}])
    shutil.copytree(project.folder / "exp", project.folder / "archive")
    shutil.rmtree(project.folder / "exp")
    project.write("archive/0.jsonl", [record(step=0)])
    project.ingest("archive")
    assert project.values("run step source") == [("exp", n, str(project.folder / f"archive/{n}.jsonl")) for n in (0, 1)]


def test_compressing_a_file_in_place_adds_nothing(project):
    project.load([{}, {}])
    path = project.folder / "exp/1.jsonl"
    project.write("exp/1.jsonl.gz", gzip.compress(path.read_bytes()))
    path.unlink()
    assert (project.ingest()["rollouts"], project.db.count()) == (0, 2)


def test_other_options_read_a_file_again_in_place(project):
    project.load([{"other": 0.5}])
    project.ingest(map={"score": "other"}, run="named")
    project.write("exp/2.jsonl", [record(step=2, other=0.25)])
    project.ingest()
    assert project.values("run score extra") == [("named", 0.5, {"score": 1.0}), ("named", 0.25, {"score": 1.0})]
    assert len(project.db.info()) == 1
    project.assert_intact()


def test_a_mistyped_map_loses_nothing(project):
    project.load([{}])
    assert "--map" in project.run("ingest", "exp/1.jsonl", "--map", "output=outptu", exit=2).err
    assert "scoer" in project.run("ingest", "exp", "--map", "score=scoer").err
    assert project.values("output") == ["a"]


def test_stdin_is_always_new(project):
    for data in (jsonl([record()]), gzip.compress(jsonl([record()]))):
        project.run("ingest", "-", stdin=data)
    assert project.values("run source") == [("stdin", "-")] * 2


def test_forget_asks_first_and_lets_a_run_be_read_again(project):
    project.load([{"output": "gone"}])
    project.load([{}], "kept/1.jsonl")
    assert "--yes" in project.run("forget", "exp", exit=2).err
    project.run("forget", "exp", stdin=b"n\n", exit=1)
    project.run("forget", "exp", stdin=b"y\n")
    assert (project.values("run"), project.db.count(search="gone")) == (["kept"], 0)
    assert project.ingest()["rollouts"] == 1
    project.assert_intact()
