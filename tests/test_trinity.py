import shutil
import sqlite3
from contextlib import closing

import pytest
from support import ROOT
from writers import assistant, user

import rq

BUFFERS = ROOT / "tests/fixtures/trinity"
VERSIONS = sorted(path.stem for path in BUFFERS.glob("*.sqlite"))


def buffer(project, version, name="exp/buffer/experience_buffer.db"):
    return project.write(name, (BUFFERS / f"{version}.sqlite").read_bytes())


def change(path, sql, *parameters):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(sql, parameters)


def experience(run=0, turn=0, **changes):
    eid = {"batch": 7, "task": 2, "run": run, "step": turn, "suffix": "a1b2c3"}
    return {
        "eid": eid,
        "type": "single_turn",
        "info": {},
        "metrics": {},
        "prompt_text": "q",
        "response_text": "a",
    } | changes


@pytest.mark.parametrize("version", VERSIONS)
def test_buffers_of_each_generation(project, version, tokenizer_file):
    path = buffer(project, version)
    before = path.read_bytes()
    assert "--tokenizer" in " ".join(project.ingest()["notes"])
    step = None if version == "0.1.1" else 7
    assert project.values("run step input output score tokens") == [
        ("exp", step, "2+3?", "5", 1, 4),
        ("exp", step, None, None, 0.5, 4),
    ]
    assert [row["rollouts"] for row in project.db.groups()] == [2]
    project.ingest(tokenizer=tokenizer_file)
    decoded = list(project.db.find())[1]
    assert (decoded.input, decoded.output) == ("what is two plus three", "five tool says")
    assert (decoded.extra["info"]["n"], decoded.extra["metrics"]) == (3, {"accuracy": 0.25})
    assert project.values("position", contains="five", without="tool", in_="model") == [2]
    assert path.read_bytes() == before
    tokens = project.rows("show", decoded.id, "--tokens", "--json")
    assert [(row["token"], row["logprob"], row["special"]) for row in tokens if row["part"] == "output"] == [
        ("five", -0.5, False), ("tool", 0, False), ("says", 0, False), ("<eos>", -0.25, True),
    ]  # fmt: skip


def test_a_buffer_that_is_consumed_grown_scored_and_replaced(project):
    path = buffer(project, "0.4.0")
    change(path, "UPDATE experience_buffer SET reward = NULL WHERE id = 2")
    project.ingest()
    change(path, "UPDATE experience_buffer SET consumed = 1")
    assert project.ingest()["rollouts"] == 0
    change(
        path,
        "INSERT INTO experience_buffer (run_id, reward, experience_bytes)"
        " SELECT 5, 0.25, experience_bytes FROM experience_buffer WHERE id = 1",
    )
    assert project.ingest()["rollouts"] == 1
    change(path, "UPDATE experience_buffer SET reward = -1 WHERE id = 2")
    project.ingest()
    assert project.values("request_id score") == [
        (f"7/2/{run}/0/a1b2c3", score) for run, score in ((0, 1), (1, -1), (5, 0.25))
    ]
    buffer(project, "0.5.2")
    project.ingest()
    assert (project.db.count(), project.db.count(run="exp~1")) == (2, 3)


@pytest.mark.parametrize("blob", [b"\x80\x02cos\nmkdir\nX\x03\x00\x00\x00ran\x85R.", b"TRXP\x01", b"\x80\x04}.", None])
def test_a_bad_blob_is_rejected_and_never_run(project, blob):
    change(buffer(project, "0.4.0"), "UPDATE experience_buffer SET experience_bytes = ? WHERE id = 1", blob)
    assert "experience_buffer.db:1: " in project.run("ingest", "exp", exit=1).err
    assert (project.values("position"), (project.folder / "ran").exists()) == ([2], False)


def test_json_lines_of_old_and_new_versions(project):
    old = {"prompt_text": "q", "info": {"model_version": 6}, "metrics": {}, "response_text": "old", "reward": 0.5}
    project.write("old/buffer/experience_buffer.json", [old])
    talk = experience(1, messages=[user("hi"), assistant("ho")], reward=1.0, response_length=2)
    del talk["prompt_text"], talk["response_text"]
    masked = experience(2, reward=0.0, truncate_status="prompt_truncated")
    project.write("exp/buffer/experience_buffer.jsonl", [experience(), experience(turn=1, reward=0.5), talk, masked])
    project.ingest("exp", "old")
    assert project.values("step output score tokens") == [
        (7, "a", None, None), (7, "a", 0.5, None), (7, "ho", 1, 2), (7, "a", None, None), (None, "old", 0.5, None),
    ]  # fmt: skip
    assert [(row["rollouts"], row["groups"], row["score_mean"]) for row in project.db.steps(run="exp")] == [
        (3, 1, 0.75)
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_explorer_output_and_its_buffer_count_once(project, order):
    explored = ("explorer_output.jsonl", [experience(0, reward=1.0), experience(1, reward=0.0)])
    trained = ("a_buffer.jsonl", [experience(1, reward=9.0), experience(1, reward=9.0), experience(2, reward=0.5)])
    for name, rows in [explored, trained][::order]:
        project.write(f"exp/buffer/{name}", rows)
        project.ingest()
    assert sorted(project.values("score")) == [0, 0.5, 1]


def test_a_configuration_leads_to_the_buffer_and_the_tokenizer(project, tokenizer_file):
    buffer(project, "0.6.0", "checkpoints/p/exp/buffer/explorer_output.db")
    shutil.copy(tokenizer_file, project.write("model/tokenizer.json", b""))
    config = "project: p\nname: exp\ncheckpoint_root_dir: ${oc.env:NO_SUCH_ROOT,./checkpoints}\n"
    config += "model:\n  model_path: ${oc.env:MODEL}\n"
    project.write("configs/run.yaml", config)
    project.run("ingest", "configs/run.yaml", env={"MODEL": str(project.folder / "model")})
    assert project.values("run output") == [("exp", "5"), ("exp", "five tool says")]


@pytest.mark.parametrize(
    "config, message",
    [
        (
            "buffer: {trainer_input: {experience_buffer: {path: 'postgresql://user:secret@db/x'}}}",
            "PostgreSQL.*SQLite file",
        ),
        ("buffer: {trainer_input: {experience_buffer: {path: 'mysql://db/x'}}}", "MySQL"),
        ("buffer: {trainer_input: {experience_buffer: {path: 'sqlite:///gone.db'}}}", "Looked for gone.db"),
        ("checkpoint_root_dir: ${oc.env:NO_SUCH_ROOT}", "Set NO_SUCH_ROOT"),
        ("buffer: {}\nalgorithm: {algorithm_type: dpo}", "no rollouts"),
        ("trainer: {}", "not a Trinity"),
        ("a: [", "not valid YAML"),
    ],
)
def test_a_configuration_that_leads_nowhere_says_why(project, config, message):
    with pytest.raises(rq.IngestError, match=message) as raised:
        project.db.ingest(project.write("run.yaml", config))
    assert "secret" not in str(raised.value)
