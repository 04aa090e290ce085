"""Odd arguments, closed streams and extreme numbers give an answer or a message. `run` fails on any traceback."""

import os
import subprocess

import pytest
from support import ENV, Project

import rq

NOT_UTF8 = os.fsdecode(b"caf\xe9")
HUGE = "9" * 400


@pytest.fixture(scope="module")
def extreme(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("extreme"))
    steps, scores = (-(2**63), 0, 1, 2, 2**63 - 2, 2**63 - 1), (1e50, -1e50, 5e-324, 1e50)
    project.load(
        [
            {"step": step, "score": score, "output": f"w{n}", "k": score * 1e258, "tokens": 2**63 - 1, "big": 10**400}
            for at, step in enumerate(steps)
            for n, score in enumerate(scores[at % 2 :][: 1 + at % 4])
        ]
    )
    return project


@pytest.mark.parametrize("output", ["table", "jsonl"])
@pytest.mark.parametrize(
    "command",
    [
        "find --sort big",
        "steps --mean k,big,tokens",
        f"steps --bin {HUGE}",
        "trend w0",
        "trend w0 --summary",
        "groups",
        "prompts",
        "tally score --bins 5",
        "tally step --bins 3",
        "tally big",
        "tally k",
        "steps --reward score*1e200",
        "compare @0 @1..",
        "diff 0 1..",
        "info",
    ],
    ids=lambda command: command[:24],
)
def test_extreme_scores_and_steps(extreme, command, output):
    assert extreme.run(*command.split(), "--format", output).out


def test_extreme_values_stay_exact(extreme):
    assert extreme.values("step", step=2**63 - 2) == [2**63 - 2]
    assert set(extreme.values("step", step=f">{2**63 - 2}")) == {2**63 - 1}
    assert extreme.db.steps(step="0..2", bin=9, where="position in (2, 4)")[0]["score_mean"] == 0
    assert "missing_steps" in extreme.run("check", exit=1).out


@pytest.mark.parametrize(
    "arguments",
    [
        ["show", NOT_UTF8],
        ["sql", f"select '{NOT_UTF8}'"],
        ["sql", "select :a", "-p", "a", NOT_UTF8],
        ["trend", "--match", NOT_UTF8],
        ["tally", "--extract", NOT_UTF8],
        ["find", "--mask", NOT_UTF8],
        ["forget", NOT_UTF8],
        ["ingest", "exp", "--map", f"output={NOT_UTF8}"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_an_argument_that_is_not_utf8(extreme, arguments):
    assert "not valid UTF-8" in extreme.run(*arguments, exit=2).err


@pytest.mark.parametrize(
    "call",
    [
        lambda db: db.get(NOT_UTF8),
        lambda db: db.sql("select :a", a=NOT_UTF8),
        lambda db: db.sql("select :a", a=2**70),
        lambda db: db.steps(correct=f"output = '{NOT_UTF8}'"),
        lambda db: db.tally(extract=NOT_UTF8),
        lambda db: db.tally("k", bins=int(HUGE)),
        lambda db: db.ingest(".", map={"output": NOT_UTF8}),
        lambda db: db.ingest(".", max_record_size=HUGE),
        lambda db: list(db.find(limit=int(HUGE))),
    ],
)
def test_the_api_raises_its_own_errors(extreme, call):
    with pytest.raises(rq.Error):
        call(extreme.db)


def test_paths_that_are_not_utf8(project):
    project.write("exp/1.jsonl", [{"input": "q", "output": "a"}])
    project.write(f"{NOT_UTF8}/1.jsonl", [{"input": "q", "output": "a"}])
    assert "rename it" in project.run("ingest", "exp", NOT_UTF8, "--run", "r", "--db", f"{NOT_UTF8}.db", exit=1).err
    project.run("find", "--db", f"{NOT_UTF8}.db", "-o", f"{NOT_UTF8}.jsonl")
    assert (project.folder / f"{NOT_UTF8}.jsonl").read_text().count("\n") == 1


@pytest.mark.parametrize(
    "line, status",
    [
        ("rq find >&-", 2),
        ("rq steps --format table >&-", 2),
        ("rq find -o found.json >&-", 0),
        ("rq find zzz 2>&-", 1),
        ("rq find zzz 2>/dev/full", 1),
        ("rq ingest - <&-", 2),
        ("rq forget exp <&-", 2),
        ("PYTHONIOENCODING=ascii rq search --help", 0),
    ],
)
def test_closed_and_narrow_streams(extreme, line, status):
    done = subprocess.run(line, shell=True, cwd=extreme.folder, env=ENV, capture_output=True, timeout=120)
    assert (done.returncode, b"Traceback" in done.stderr) == (status, False)
