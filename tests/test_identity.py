"""Which file is this? Experiments that move, vanish and take each other's place are never doubled or merged."""

import gzip
import shutil
import sqlite3
import tempfile
from contextlib import closing
from itertools import count
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from support import Project, fresh_project, jsonl, record

import rq

pytestmark = pytest.mark.folders

PICK = st.integers(0, 9)


def batch(tag, step):
    return [record(input=f"q{n // 2}", output=f"{tag} {step} {n}", score=n % 2, step=step) for n in range(4)]


def runs_by_tag(project):
    found = {}
    for row in project.db.sql("select run, output from all_rollouts"):
        found.setdefault(row["output"].split()[0], []).append(row["run"])
    return {tag: (*sorted(set(runs)), len(runs)) for tag, runs in found.items()}


class Experiments(RuleBasedStateMachine):
    """Every experiment starts with the same validation, and has its number in each training output."""

    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.project = Project(Path(self.scratch.name) / "work")
        self.names, self.folders, self.steps, self.ingested = count(), {}, {}, set()
        self.labelled = 0
        self.start()

    def teardown(self):
        self.ingest()
        self.project.assert_intact()
        self.scratch.cleanup()

    def pick(self, number):
        return sorted(self.folders)[number % len(self.folders)]

    def fresh_folder(self):
        return self.project.folder / f"runs/exp{next(self.names)}"

    def begin_in(self, folder):
        tag = f"e{next(self.names)}"
        self.folders[tag], self.steps[tag] = folder, 0
        self.project.write(folder / "validation_data/0.jsonl", batch("untrained", 0))
        for _ in range(2):
            self.write_step(tag)

    def write_step(self, tag):
        self.steps[tag] += 1
        self.project.write(self.folders[tag] / f"rollout_data/{self.steps[tag]}.jsonl", batch(tag, self.steps[tag]))

    @rule()
    def start(self):
        self.begin_in(self.fresh_folder())

    @rule(number=PICK)
    def train(self, number):
        self.write_step(self.pick(number))

    @rule(number=PICK, by_copying=st.booleans(), restart=st.booleans())
    def move(self, number, by_copying, restart):
        tag = self.pick(number)
        old, self.folders[tag] = self.folders[tag], self.fresh_folder()
        if by_copying:
            shutil.copytree(old, self.folders[tag], copy_function=shutil.copyfile)
            shutil.rmtree(old)
        else:
            old.rename(self.folders[tag])
        if restart:
            self.begin_in(old)

    @rule(number=PICK, keep=st.booleans())
    def compress(self, number, keep):
        for path in self.folders[self.pick(number)].rglob("1.jsonl"):
            path.with_suffix(".jsonl.gz").write_bytes(gzip.compress(path.read_bytes()))
            if not keep:
                path.unlink()

    @precondition(lambda self: len(self.folders) > 1)
    @rule(number=PICK)
    def delete(self, number):
        self.ingest()  # Moved and deleted unseen, its run could not be told from one that was resumed
        shutil.rmtree(self.folders.pop(self.pick(number)))

    @rule()
    def ingest(self):
        self.project.ingest("runs")
        self.ingested |= self.folders.keys()
        found = runs_by_tag(self.project)
        *_, validations = found.pop("untrained")
        assert {tag: facts[1:] for tag, facts in found.items()} == {t: (4 * self.steps[t],) for t in self.ingested}
        assert len({run for run, _ in found.values()}) == len(found)
        assert not any("~" in found[tag][0] for tag in self.folders)
        assert validations == 4 * len(self.ingested)
        assert {row["rollouts"] for row in self.project.db.steps()} == {4}
        labels = self.project.db.sql("select output, value from labels join all_rollouts using (id)")
        assert len(labels) == self.labelled and all(row["output"] == row["value"] for row in labels)
        self.labelled += self.project.db.label("text", lambda rollout: rollout.output, split="train")[0]["labelled"]


TestExperiments = Experiments.TestCase
TestExperiments.settings = settings(max_examples=settings().max_examples // 2, stateful_step_count=12)


def three_steps(project, folder="runs/exp", tag="old"):
    for step in (1, 2, 3):
        project.write(f"{folder}/rollout_data/{step}.jsonl", batch(tag, step))


def test_a_folder_moved_aside_gives_up_its_name_and_keeps_its_ids(project):
    three_steps(project)
    project.ingest("runs")
    ids = project.values("id")
    (project.folder / "runs/exp").rename(project.folder / "runs/exp_old")
    project.write("runs/exp/rollout_data/1.jsonl", batch("new", 1))
    assert "a run of its own" in project.run("ingest", "runs").err
    assert runs_by_tag(project) == {"old": ("exp_old", 12), "new": ("exp", 4)}
    assert project.values("id", run="exp_old") == ids


def test_a_folder_moved_out_of_sight_is_an_earlier_attempt_until_it_is_seen(project):
    three_steps(project)
    project.ingest("runs")
    (project.folder / "runs/exp").rename(project.folder / "archived")
    project.write("runs/exp/rollout_data/1.jsonl", batch("new", 1))
    project.ingest("runs")
    assert runs_by_tag(project) == {"old": ("exp~1", 12), "new": ("exp", 4)}
    project.ingest("archived")
    assert runs_by_tag(project) == {"old": ("archived", 12), "new": ("exp", 4)}


def test_a_folder_that_was_moved_and_then_resumed(project):
    three_steps(project)
    project.ingest("runs")
    (project.folder / "runs/exp").rename(project.folder / "runs/moved")
    project.write("runs/moved/rollout_data/3.jsonl", batch("new", 3))
    project.ingest("runs")
    assert runs_by_tag(project) == {"old": ("exp", "exp~1", 12), "new": ("exp", 4)}


def test_a_step_kept_as_a_backup_is_its_earlier_attempt(project):
    three_steps(project)
    project.ingest("runs")
    last = project.folder / "runs/exp/rollout_data/3.jsonl"
    last.rename(last.with_suffix(".jsonl.bak"))
    project.write(last, batch("new", 3))
    for _ in range(2):
        project.ingest("runs")
        assert runs_by_tag(project) == {"old": ("exp", "exp~1", 12), "new": ("exp", 4)}


def test_a_rotated_log_stays_in_its_run(project):
    for step in (1, 2, 3):
        for number in range(step - 1, 0, -1):
            log = project.folder / ("exp/log.jsonl" if number == 1 else f"exp/log.jsonl.{number - 1}")
            log.rename(project.folder / f"exp/log.jsonl.{number}")
        project.write("exp/log.jsonl", batch("a", step))
        project.ingest()
    assert runs_by_tag(project) == {"a": ("exp", 12)}


@pytest.mark.parametrize("is_known", [False, True])
def test_a_draft_of_any_name_ends_as_a_clean_ingest_would(project, is_known):
    rows = [{"prompt": "q", "response": f"a{n}"} for n in range(4)]
    if is_known:
        project.write("exp/7.jsonl", rows[:2])
    draft = project.write("exp/tmpx9_a", rows)
    project.ingest()
    draft.rename(draft.with_name("7.jsonl"))
    project.ingest()
    clean = rq.connect(project.folder / "clean.db")
    clean.ingest(project.folder / "exp")
    assert project.db.sql("select * from all_rollouts") == clean.sql("select * from all_rollouts")


@pytest.mark.parametrize("shared_steps", [["validation_data/0"], ["validation_data/0", "rollout_data/1"]])
@pytest.mark.parametrize("old_steps", [0, 3])
def test_a_new_experiment_is_not_handed_to_a_deleted_one_that_began_alike(project, shared_steps, old_steps):
    shared = shared_steps if old_steps else shared_steps[:1]
    for name in ("old", "new"):
        for step in shared:
            project.write(f"{name}/{step}.jsonl", batch("untrained", int(step[-1])))
        for step in range(2, 2 + old_steps) if name == "old" else ():
            project.write(f"old/rollout_data/{step}.jsonl", batch("old", step))
        project.ingest(name)
        shutil.rmtree(project.folder / name)
    assert runs_by_tag(project)["untrained"] == ("new", "old", 8 * len(shared))


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_a_latest_link_takes_no_step_away(project, link):
    latest = project.folder / "exp/latest.jsonl"
    for step in (1, 2):
        latest.unlink(missing_ok=True)
        link(latest, project.write(f"exp/step_{step}.jsonl", [{"prompt": "q", "response": f"a{step}"}]))
        project.ingest()
    assert project.db.sql("select run, step from all_rollouts") == [{"run": "exp", "step": n} for n in (1, 2)]


@pytest.mark.parametrize("export", ["exp/bad.jsonl", "exp/rollout_data/0.json", "exp/rollout_data/z.parquet"])
def test_an_export_among_the_dumps_adds_nothing_in_any_order(project, export):
    three_steps(project, "exp")
    project.ingest()
    before = project.db.sql("select * from all_rollouts order by id")
    project.run("find", "--score", "0", "-o", export)
    assert project.ingest()["copies"] == 6
    assert project.db.sql("select * from all_rollouts order by id") == before
    project.delete_database()
    project.ingest()
    assert project.db.sql("select * from all_rollouts order by id") == before


def test_an_export_of_some_fields_adds_nothing_either(project):
    project.load(batch("a", 1))
    project.run("find", "--fields", "id,input,output,score,step", "-o", "exp/some.jsonl")
    assert (project.ingest()["copies"], project.db.count()) == (4, 4)


def test_overlapping_exports_count_once_and_a_forgotten_run_comes_back(project):
    for name in "ab":
        project.load(batch(name, 1), f"{name}/1.jsonl")
    rows = [rollout.as_dict() for rollout in project.db.find()]
    project.delete_database()
    project.write("exports/all.jsonl", rows)
    project.write("exports/bad.jsonl", jsonl(rows[::2]))
    project.ingest("exports")
    project.db.forget("a")
    assert runs_by_tag(project) == {"b": ("b", 4)}
    project.ingest("exports")
    assert runs_by_tag(project) == {"a": ("a", 4), "b": ("b", 4)}


@pytest.mark.parametrize("name", ["1.jsonl.bak", "1.jsonl.orig", "1_backup.jsonl", "1 copy.jsonl", "1 (1).jsonl"])
def test_a_backup_does_not_double_its_step(project, name):
    project.load([{}, {}])
    project.write(f"exp/{name}", (project.folder / "exp/1.jsonl").read_bytes())
    assert (project.ingest()["skipped"], project.db.count()) == (1, 2)
    assert project.ingest(f"exp/{name}")["rollouts"] == 2


def as_an_earlier_release_left_it(project):
    with closing(sqlite3.connect(project.main_file)) as db, db:
        db.execute("UPDATE files SET reader_version = 2")


def test_a_backup_that_an_earlier_release_read_gives_its_labels_to_the_original(project):
    project.load([{"output": "a"}, {"output": "b"}])
    project.ingest(project.write("exp/1.jsonl.bak", (project.folder / "exp/1.jsonl").read_bytes()))
    project.db.label("mark", 1, where="source like '%.bak' and output = 'b'")
    as_an_earlier_release_left_it(project)
    project.ingest()
    assert [tuple(row.values()) for row in project.db.find(fields="output,mark")] == [("a", None), ("b", 1)]


def test_a_corrected_reading_keeps_its_ids(project, monkeypatch):
    project.write("exp/log_17_ab.table.json", {"columns": ["query", "response", "reward"], "data": [["q", "a", 1]]})
    with monkeypatch.context() as patch:
        patch.setattr("rq.formats.frameworks.wandb._file_number", lambda _: 0)
        project.ingest()
    [(old_id, old_step)] = project.values("id step")
    as_an_earlier_release_left_it(project)
    project.ingest()
    assert (old_step, project.values("id step")) == (0, [(old_id, 17)])


@given(st.lists(st.integers(1, 6), min_size=1, max_size=3), st.data())
def test_an_edit_anywhere_in_a_large_file_is_noticed(growths, data):
    sizes = {"_HEAD": 50, "_BLOCK": 64, "_SAMPLES": 1, "_SAMPLE_SIZE": 8}
    rows = []
    with fresh_project() as project, mock.patch.multiple("rq.ingest.file_identity", **sizes):
        for growth in growths:
            rows += [{"output": str(len(rows) + n), "score": 0.0} for n in range(growth)]
            assert not project.load(rows)["rewritten"]
        data.draw(st.sampled_from(rows))["score"] = 1.0
        project.load(rows)
        assert project.values("score") == [row["score"] for row in rows]
