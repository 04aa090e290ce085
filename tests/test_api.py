import subprocess
import sys

import click
import pytest
from support import ROOT, record

import rq
from rq.cli import cli
from rq.query.filters.keywords import FLAGS


@pytest.mark.folders
@pytest.mark.parametrize(
    "command, call",
    [
        ("steps --bin 5 --pass-at 1,4 --mean acc", lambda db: db.steps(bin=5, pass_at=[1, 4], mean="acc")),
        ("groups --mixed --sort -score_std -n 3", lambda db: db.groups(mixed=True, sort="-score_std", limit=3)),
        ("trend sys.exit --summary", lambda db: db.trend("sys.exit", summary=True)),
        ("tally acc --by step", lambda db: db.tally("acc", by="step")),
        ("diff 1 20..", lambda db: db.diff(1, "20..")),
        ("prompts --improved", lambda db: db.prompts(improved=True)),
        ("info", lambda db: db.info()),
        (
            "find --step 2,3 --score <0.5 --in any -i WRITE",
            lambda db: [r.as_dict() for r in db.find("WRITE", step=[2, 3], score="<0.5", in_="any", ignore_case=True)],
        ),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_methods_give_what_the_commands_print(project, capfd, command, call):
    project.db.ingest(ROOT / "examples/demo")
    rows = call(project.db)
    assert capfd.readouterr() == ("", "")
    assert rows == project.rows(*command.split()) != []


def test_get(project):
    project.load([{"request_id": "abc-1"}, {"request_id": "twice"}, {"request_id": "twice"}])
    first = next(project.db.find())
    assert project.db.get("ABC1") == project.db.get(first.id[:8]) == first
    for typed, error in (("zzz", rq.NotFoundError), ("twice", rq.QueryError), (first.group_id, rq.QueryError)):
        with pytest.raises(error):
            project.db.get(typed)


def test_errors_are_rqs_own_and_come_at_once(project):
    with pytest.raises(rq.DatabaseError):
        project.db.find()
    with pytest.raises(rq.IngestError):
        project.ingest("nowhere")
    project.load([{}])
    with pytest.raises(rq.QueryError):
        project.db.find(regex="(")


def test_a_script_without_a_main_guard_can_use_workers(project):
    project.write("exp/1.jsonl", [record(output="word " * 100 + str(n)) for n in range(12_000)])
    script = "import rq\nprint('start')\ndb = rq.connect()\ndb.ingest('exp')\nprint(db.count(regex='99$'))\n"
    done = subprocess.run([sys.executable, project.write("script.py", script)], cwd=project.folder, capture_output=True)
    assert (done.stdout, done.stderr) == (b"start\n120\n", b"")


def test_the_public_names():
    assert [getattr(rq, name).__name__ for name in rq.__all__] == rq.__all__
    page = (ROOT / "docs/python.md").read_text()
    commands = set(cli.list_commands(click.Context(cli))) - {"show", "view"}
    assert [name for name in rq.__all__ if name not in page] == []
    assert [
        name for name in (*commands, "count", "get") if not (hasattr(rq.Database, name) and f"`{name}(" in page)
    ] == []


@pytest.mark.parametrize(
    "command, call",
    [
        ("tally --bins -1", lambda db: db.tally(bins=-1)),
        ("steps --bin 0", lambda db: db.steps(bin=0)),
        ("trend a --bin -2", lambda db: db.trend("a", bin=-2)),
        ("steps --pass-at 0", lambda db: db.steps(pass_at=0)),
        ("groups --uniform --mixed", lambda db: db.groups(uniform=True, mixed=True)),
        ("prompts -n -1", lambda db: db.prompts(limit=-1)),
        ("info --sample 0", lambda db: db.info(sample=0)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_methods_refuse_what_the_commands_refuse(project, command, call):
    project.load([{}])
    with pytest.raises(rq.QueryError) as refusal:
        call(project.db)
    assert project.run(*command.split(), exit=2).err == f"rq: {refusal.value}\n"


def test_methods_explain_an_empty_result(project):
    project.load([{}])
    assert project.db.steps(score=7).notes == ["Nothing found; scores run from 1 to 1."]


def test_both_expand_the_home_folder(project, monkeypatch):
    project.load([{}])
    home = {"HOME": str(project.folder), "RQ_DB": "~/rq.db"}
    for name, value in home.items():
        monkeypatch.setenv(name, value)
    assert (rq.connect().count(), project.run("find", "-c", env=home).out) == (1, "1\n")


@pytest.mark.parametrize(
    "keyword", [name for name in FLAGS if name not in ("run", "split", "step", "in_", "ignore_case")]
)
def test_no_filter_on_rows_gets_the_cached_figures_of_whole_steps(project, keyword):
    project.load([{"output": "a"}])
    nothing_has = {"score": "7", "where": "0", "without": "a", "not_regex": "a"}.get(keyword, "zzz")
    assert project.db.steps(**{keyword: nothing_has}) == []


def test_a_notebook_gives_dicts_and_gets_html(project):
    import numpy as np

    records = [{"input": "q", "output": "<script>$x$", "score": np.float32(n), "step": np.int64(1)} for n in range(2)]
    assert project.db.ingest(records, run="live")["rollouts"] == 2 and project.values("run score")[1] == ("live", 1)
    for shown in (next(project.db.find()), project.db.tally("output")):
        assert "&lt;script&gt;$x$" in shown._repr_html_() and "<script" not in shown._repr_html_()
    with pytest.raises(rq.IngestError, match="plain data"):
        project.db.ingest([{"output": object()}])
