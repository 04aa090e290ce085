"""Machine formats, and text from dumps staying text."""

import csv
import io
import json
import subprocess

import pyarrow.parquet
import pytest
from support import ENV, ROOT, record
from writers import assistant, user

import rq

HOSTILE = "[/INST] [red]x[/red] :smile: \x1b]0;title\x07\x9b31m \u202e a|b\r\nend"


@pytest.mark.parametrize(
    "arguments",
    [
        "find",
        "find --fields output,k",
        "search red",
        "show ID",
        "groups",
        "prompts",
        "tally k",
        "tally output",
        "info",
        "diff 1 2",
    ],
)
@pytest.mark.parametrize("name", ["table", "markdown", "csv", "tsv"])
def test_no_escape_reaches_the_terminal(project, arguments, name):
    project.load(
        [{"input": HOSTILE, "output": HOSTILE, "k": HOSTILE, HOSTILE: 1, "request_id": HOSTILE}, {"step": 2}],
        "e\x1bxp/1.jsonl",
    )
    out = project.run(*arguments.replace("ID", project.values("id")[0]).split(), "--format", name).out
    assert out and not set(out) & set("\x1b\x07\x9b\u202e")


def test_markup_is_shown_as_written_and_json_is_never_altered(project):
    project.load([{"output": HOSTILE + "<|image_pad|>" * 256}])
    shown = project.run("show", project.values("id")[0], "--mask", "en.").out
    assert "[/INST] [red]x[/red] :smile: ␛]0;title␇" in shown and "\n*<|image_pad|>×256" in shown
    assert project.rows("find")[0]["output"] == HOSTILE + "<|image_pad|>" * 256


def test_spreadsheet_cells_cannot_become_formulas(project):
    outputs = ["=1+1", " @SUM(A1)", "-2+3", "\tx", '"=1"', 'a,"b"\r\nc\\']
    project.load([{"output": output, "score": -1} for output in outputs])
    rows = list(
        csv.reader(
            io.StringIO(project.run("find", "--format", "csv", "--fields", "score,output,tokens").out, newline="")
        )
    )
    assert rows == [
        ["score", "output", "tokens"],
        *(["-1.0", "'" * (n < 4) + text, ""] for n, text in enumerate(outputs)),
    ]
    assert project.run("find", "--format", "tsv", "--fields", "output").out.split("\n") == [
        "output", "'=1+1", "' @SUM(A1)", "'-2+3", "'\\tx", "'\"=1\"", 'a,"b"\\r\\nc\\\\', "",
    ]  # fmt: skip


def test_markdown_keeps_a_row_on_a_line(project):
    project.load([{"output": "a|b\n<img> `c` snake_case 007"}])
    assert project.run("find", "--format", "markdown", "--fields", "output").out.split("\n")[2:] == [
        r"| a\|b<br>\<img\> \`c\` snake_case 007 |",
        "",
    ]


def test_a_file_is_replaced_only_on_success(project):
    project.load([{"output": "a" * 60 + "!"}])
    project.run("find", "-o", "out.json")
    before = (project.folder / "out.json").read_text()
    assert json.loads(before) == project.rows("find")
    project.run("sql", "select 1 union all select 2 union all select json('x')", "-o", "out.json", exit=2)
    project.run("find", "-o", "rq.db", "--json", exit=2)
    project.run("find", "-o", "out.xyz", exit=2)
    assert (project.folder / "out.json").read_text() == before
    assert sorted(path.name for path in project.folder.iterdir()) == ["exp", "out.json", "rq.db"]


def test_a_closed_pipe_ends_quietly(project):
    project.load([{"output": "x" * 1000}] * 2000)
    done = subprocess.run(
        "set -o pipefail; rq find | head -1",
        shell=True,
        executable="bash",
        cwd=project.folder,
        env=ENV,
        capture_output=True,
    )
    assert (done.returncode, done.stderr, json.loads(done.stdout)["position"]) == (0, b"", 1)


def test_output_options_on_a_report(project):
    project.load([{"step": step, "score": score} for step, score in ((1, 9), (2, 10), (3, None), (4, -1))])
    assert project.rows("steps", "--sort", "-score_mean", "--fields", "step") == [{"step": n} for n in (2, 1, 4, 3)]
    assert project.run("steps", "--count").out == "4\n"
    assert len(project.rows("steps", "--sample", "2")) == len(project.rows("steps", "-n", "2")) == 2
    assert "score_mean" in project.run("steps", "--sort", "score_men", exit=2).err


@pytest.mark.folders
@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet"])
def test_an_export_ingests_back_to_the_same_records(project, suffix):
    project.load([{"uid": f"p_{n // 2}_{n % 2}", "score": n, "gts": 2**70, "kl": float("nan")} for n in range(4)])
    project.load(
        [{"step": None, "input": None, "score": None, "gts": "4", "id": 7, "output": "答\0"}], "other/val/x.jsonl"
    )
    project.write(
        "chat/1.jsonl", [{"messages": [user("q"), assistant("a"), user("theirs")], "reward": 1, "group_id": 3}]
    )
    project.ingest("chat")
    project.run("find", "-o", f"all.{suffix}")
    copy = rq.connect(project.folder / "copy.db")
    copy.ingest(project.folder / f"all.{suffix}")
    place = {"source": None, "position": None}
    assert [r.as_dict() | place for r in copy.find()] == [r.as_dict() | place for r in project.db.find()]
    assert copy.steps() == project.db.steps()
    assert copy.count("theirs", in_="model") == 0


def test_parquet_columns_are_typed(project):
    project.load([{"acc": True, "kl": 1, "mixed": 1, "big": 2**70}, {"kl": float("nan"), "mixed": "one"}])
    project.run("find", "--fields", "id,step,score,tokens,acc,kl,mixed,big,extra", "-o", "out.parquet")
    types = [str(field.type) for field in pyarrow.parquet.read_schema(project.folder / "out.parquet")]
    assert types == ["string", "int64", "double", "int64", "bool", "double"] + ["extension<arrow.json>"] * 3


@pytest.mark.parametrize(
    "command",
    ["steps", "groups", "trend sys", "tally acc", "diff 1 24", "prompts", "info", "search exit", "sql longest"],
)
def test_every_command_writes_parquet(project, command):
    project.db.ingest(ROOT / "examples/demo")
    table = pyarrow.parquet.read_table(
        pyarrow.BufferReader(project.run(*command.split(), "--format", "parquet").stdout)
    )
    rows = project.rows(*command.split())
    plain = [field.name for field in table.schema if "json" not in str(field.type)]
    assert table.column_names == list(rows[0])
    assert table.select(plain).to_pylist() == [{name: row[name] for name in plain} for row in rows]


def test_a_missing_extra_gives_the_install_command(project):
    project.load([{}])
    project.write("blocked/pyarrow.py", "raise ImportError")
    assert "pip install" in project.run("find", "-o", "x.parquet", exit=2, env={"PYTHONPATH": "blocked"}).err


@pytest.mark.folders
def test_a_very_long_rollout_comes_back_whole(project):
    output = "答" * 400_000 + "needle"
    project.write("exp/1.jsonl", [record(output=output)])
    project.ingest()
    assert project.values("output") == [output]
    assert "needle" in project.run("find", "needle", "--format", "table").out
