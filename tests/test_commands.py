"""The command line's own behaviour: the database, exit codes, errors, show, sql, help and completion."""

import json
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing

import click
import pytest
from support import ENV, ROOT

from rq.cli import cli
from rq.query.raw_sql import named_queries
from rq.store.record import RECORD_KEYS


def test_where_the_database_is(project):
    assert "rq ingest" in project.run("find", exit=2).err
    assert list(project.folder.iterdir()) == []
    project.write("exp/1.jsonl", [{"input": "q", "output": "a"}])
    project.run("--db", "a b?#%.db", "ingest", "exp")
    assert project.run("find", "-c", "--db", "a b?#%.db", env={"RQ_DB": "other.db"}).out == "1\n"
    assert project.run("find", "-c", env={"RQ_DB": "a b?#%.db"}).out == "1\n"


@pytest.mark.parametrize(
    "arguments, hint",
    [
        ("find --reqid abc", "no request ids"),
        ("find q", "try --in input"),
        ("find --step 5", "the steps are 1"),
        ("find --split val", "no val split"),
        ("steps --score 7", "scores run from 1 to 1"),
        ("groups --uniform", "No uniform groups"),
        ("show zzz", "no rollout"),
    ],
)
def test_nothing_found_exits_with_one_and_a_hint(project, arguments, hint):
    project.load([{}])
    done = project.run(*arguments.split(), exit=1)
    assert (done.out, hint in done.err) == ("", True)


@pytest.mark.parametrize(
    "arguments",
    [
        "fnd",
        "find --nope",
        "find -n -1",
        "find -e (",
        "trend",
        "ingest nowhere",
        "ingest exp --map a",
        "ingest exp --reader verll",
        "tally x",
        "view",
        "sql nope",
    ],
)
def test_an_error_is_a_line_or_two(project, arguments):
    project.load([{}])
    done = project.run(*arguments.split(), exit=2)
    assert done.out == "" and done.err.startswith("rq: ") and done.err.count("\n") <= 2


def test_repeated_filters_must_all_hold(project):
    project.load([{"score": score} for score in (0, 0.5, 1)])
    assert [row["score"] for row in project.rows("find", "--score", ">0", "--score", "<1")] == [0.5]


@pytest.mark.folders
def test_show_a_rollout_a_group_and_a_prompt(project):
    project.load(
        [{"step": s, "score": n, "output": f"out{s}{n}", "request_id": f"r-{s}{n}"} for s in (2, 1, 3) for n in (0, 1)]
    )
    first = next(project.db.find())

    def outputs(*arguments):
        return [row["output"] for row in project.rows("show", *arguments, "--json")]

    assert outputs(first.id[:7]) == outputs("R10") == ["out10"]
    assert outputs(first.group_id[:8]) == ["out11", "out10"]
    assert outputs(first.prompt_id[:8], "--step", "1,3") == ["out10", "out11", "out30", "out31"]
    assert "Type more" in project.run("show", "r1", exit=2).err
    text = project.run("show", first.prompt_id).out
    assert text.count("── input") == 1 and text.index("out11") < text.index("out20")
    assert "out10" in project.run("show", first.id, "--contains", "absent").out


@pytest.mark.folders
@pytest.mark.parametrize(
    "query",
    [
        "drop view rollouts",
        "delete from entries",
        "attach 'x.db' as x",
        "vacuum into 'x.db'",
        "pragma user_version = 9",
        "create temp table t (a)",
        'select "scor" from rollouts',
        "select 1; select 2",
        "select :unbound",
    ],
)
def test_sql_only_reads_and_never_guesses(project, query):
    project.load([{}])
    project.run("sql", query, exit=2)
    assert (project.db.count(), sorted(path.name for path in project.folder.iterdir())) == (1, ["exp", "rq.db"])


@pytest.mark.folders
def test_sql_has_parameters_and_regexp(project):
    project.load([{"output": "ab"}, {"output": "cd", "score": 0}])
    query = "select position, position, x'ff' as b from rollouts where output regexp :re and score + 0 >= :least"
    assert project.rows("sql", query, "-p", "re", "^.[bd]", "-p", "least", "0.5") == [
        {"position": 1, "position_2": 1, "b": "ff"}
    ]


def test_sql_reaches_the_word_index(project):
    project.load([{"output": "ab"}, {"output": "cd"}])
    assert project.db.sql("select count(*) as n from output_words('cd')") == [{"n": 1}]


@pytest.mark.folders
@pytest.mark.parametrize("name", named_queries())
def test_named_queries(project, name):
    project.load([{"output": "!" * 3000}, {"score": 0}])
    project.load([{}], "other/1.jsonl")
    assert {row["run"] for row in project.db.sql(name, run="exp")} == {"exp"}


def test_plain_sqlite_reads_the_views(project):
    project.load([{"gts": "4", "acc": True}])
    with closing(sqlite3.connect(project.main_file)) as db:
        assert tuple(column[0] for column in db.execute("SELECT * FROM rollouts").description) == RECORD_KEYS
        assert db.execute("SELECT ground_truth, json_extract(extra, '$.acc') FROM rollouts").fetchall() == [("4", 1)]


@pytest.mark.parametrize("name", cli.list_commands(click.Context(cli)))
def test_help_has_examples_that_parse(name):
    command = cli.get_command(click.Context(cli), name)
    examples = [
        line.partition(f"rq {name}")[2] for line in command.help.partition("Examples:")[2].split("\n") if "rq " in line
    ]
    assert len(examples) >= 2
    for example in examples:
        command.make_context(name, shlex.split(example.partition(" | ")[0]))
    assert all(option.help for option in command.params if isinstance(option, click.Option))


def test_help_explains_the_shared_options_once_and_names_them_elsewhere(project):
    of_find, of_steps = (project.run(name, "--help").out for name in ("find", "steps"))
    assert "A run, or a glob" in of_find and "Ray cluster" in of_find
    own, _, shared = of_steps.partition("Shared options")
    assert "--pass-at" in own and "--ray" not in own
    assert "--ray" in shared and "--not-regex" in shared and shared.count("\n") < 10


@pytest.mark.parametrize(
    "typed, offered",
    [
        ("rq tr", "trend"),
        ("rq find --run d", "demo"),
        ("rq find --fields id,te", "id,tests_run"),
        ("rq sql lon", "longest"),
    ],
)
def test_shell_completion(project, typed, offered):
    project.db.ingest(ROOT / "examples/demo")
    env = {"_RQ_COMPLETE": "bash_complete", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert project.run(env=env).out == f"plain,{offered}\n"


def test_a_look_up_imports_nothing_heavy(project):
    project.load([{"request_id": "r"}])
    command = [sys.executable, "-X", "importtime", "-m", "rq", "find", "--reqid", "r"]
    imports = subprocess.run(command, cwd=project.folder, env=ENV, capture_output=True, text=True, check=True).stderr
    assert [
        name for name in ("rich", "tabulate", "sqlite_utils", "hyperscan", "zstandard", "rq.formats") if name in imports
    ] == []


@pytest.mark.parametrize("command, exit", [("trend bad", 0), ("trend o", 0), ("check", 1)])
def test_a_suggested_show_opens_the_same_database(project, command, exit):
    rows = [{"input": "q", "output": text, "score": score} for text, score in (("good", 1), ("bad o", 0), ("o", None))]
    project.write("exp/1.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    project.run("ingest", "exp", "--db", "my runs/")
    shown = project.run(*command.split(), "--db", "my runs", "--format", "table", exit=exit).out
    suggested = [shlex.split(line, comments=True) for line in shown.splitlines() if "rq show" in line]
    assert suggested and all(words[2] in project.run(*words[1:]).out for words in suggested)
