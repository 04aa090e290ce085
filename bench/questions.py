"""Time questions against DuckDB and ripgrep over the raw files, and a folder database against a file."""

import json
import math
import shlex
import sys
from itertools import islice

from measure import Run, run, side_by_side, with_volumes_of
from workbench import Bench, agree, lines, warm

# For rq and DuckDB; for ripgrep, with ASCII classes like theirs. PCRE2's bare \p{Han} takes in shared punctuation.
PATTERNS = [
    (r"def\s+run_tests", r"def\s+run_tests", r"(?-u)def\s+run_tests"),
    (r"(?i)\bwait\b", r"(?i)\bwait\b", r"(?i-u)\bwait\b"),
    (r"\d{9,}", r"\d{9,}", r"(?-u)\d{9,}"),
    (r"\p{sc:Han}", r"\p{Han}", r"\p{Han}"),
]


def ask_all(bench: Bench, rows_ingested: Run) -> None:
    for ask in (look_up, search, aggregates, scans, literal, conversations, contrasts, on_a_folder, among_many_volumes):
        ask(bench)
    labelling(bench, rows_ingested)


def look_up(bench: Bench) -> None:
    warm(bench.database, *bench.files)
    request = bench.sample.get("request_id")
    if request is None:
        return
    find, imports = bench.rq("find", "--reqid", request), [sys.executable, "-c", "import click, sqlite3, orjson"]
    ours, floor = side_by_side([find, imports], 10 * bench.rounds)
    sql = f"SELECT output FROM dumps WHERE request_id = '{request}'"
    duck, grep = side_by_side([bench.duckdb(sql), bench.ripgrep("-F", request)], bench.rounds)
    outputs = [row["output"] for row in lines(ours.output)]
    agree("reqid", outputs, [output for (output,) in json.loads(duck.output)])
    agree("reqid", outputs, [row["output"] for row in lines(grep.output)])
    for peer, theirs in (("DuckDB", duck), ("ripgrep", grep), ("importing click, sqlite3, orjson", floor)):
        bench.add("`find --reqid`", ours, peer, theirs)


def search(bench: Bench) -> None:
    commands = [bench.rq("search", '"def run tests"', "-n", "20"), bench.ripgrep("-c", "-F", "def run_tests")]
    ours, grep = side_by_side(commands, 3 * bench.rounds)
    count = int(run(bench.rq("search", '"def run tests"', "--count")).output)
    agree("search", count, sum(map(int, grep.output.split())))
    bench.add("`search '\"def run tests\"' -n 20`", ours, "ripgrep", grep)


def aggregates(bench: Bench) -> None:
    cases = {
        "steps": ("SELECT avg(score) FROM dumps GROUP BY step", "score_mean"),
        "groups": ("SELECT avg(score), stddev(score) FROM dumps GROUP BY step, input", "score_mean"),
        "prompts": ("SELECT count(*), arg_max(score, step) FROM dumps GROUP BY input", "rollouts"),
        "tally score": ("SELECT count(*) FROM dumps GROUP BY score", "rollouts"),
    }
    if "acc" in bench.sample:
        cases["tally acc"] = ("SELECT count(*), avg(score) FROM dumps GROUP BY acc", "rollouts")
        cases["steps --by acc"] = ("SELECT avg(score) FROM dumps GROUP BY step, acc", "score_mean")
        del cases["tally score"]
    for command, (sql, key) in cases.items():
        ours, duck = side_by_side([bench.rq(*command.split()), bench.duckdb(sql)], bench.rounds)
        values = ([row[key] for row in lines(ours.output)], [row[0] for row in json.loads(duck.output)])
        agree(command, *(sorted(round(value, 9) for value in column) for column in values))
        bench.add(f"`{command}`", ours, "DuckDB", duck)


def scans(bench: Bench) -> None:
    for pattern, for_duckdb, for_ripgrep in PATTERNS:
        commands = [bench.rq("find", "--count", "-e", pattern), bench.rq("trend", "-e", pattern)]
        peers = [_duckdb_scan(bench, for_duckdb), bench.ripgrep("-c", for_ripgrep)]
        ours, trend, duck, grep = side_by_side([*commands, *peers], bench.rounds)
        agree(pattern, int(ours.output), json.loads(duck.output)[0][0])
        agree(pattern, int(ours.output), sum(row["matches"] for row in lines(trend.output)))
        bench.add(f"`find --count -e '{pattern}'`", ours, "DuckDB", duck)
        # ripgrep sees whole JSON lines, with prompts, ids and escaped newlines, so its count may differ
        is_equal = int(ours.output) == sum(map(int, grep.output.split()))
        bench.add("", ours._replace(megabytes=0), "ripgrep" + " (other count)" * (not is_equal), grep)
        bench.add(f"`trend -e '{pattern}'`", trend, "that `find --count`", ours)


def literal(bench: Bench) -> None:
    count = bench.rq("find", "--count", "</think>")
    commands = [count, [*count, "--in", "model"], bench.ripgrep("-c", "-F", "</think>")]
    ours, in_model, grep = side_by_side(commands, 3 * bench.rounds)
    agree("</think>", int(ours.output), json.loads(run(_duckdb_scan(bench, "</think>")).output)[0][0])
    bench.add("`find --count '</think>'`", ours, "ripgrep", grep)
    bench.add("The same `--in model`", in_model, "the same in the output", ours)


def conversations(bench: Bench) -> None:
    count = bench.rq("find", "--count", "-e", PATTERNS[1][0])
    scoped = {scope: [*count, "--in", scope] for scope in ("model", "reasoning", "calls", "results", "final")}
    scan = _duckdb_scan(bench, PATTERNS[0][1])
    *ours, plain, tools, duck = side_by_side([*scoped.values(), count, bench.rq("tools"), scan], bench.rounds)
    bench.add("`tools`", tools, "DuckDB, first regex", duck)
    for scope, own in zip(scoped, ours, strict=True):
        bench.add(f"The second regex `--in {scope}`", own, "the same in the output", plain)


def labelling(bench: Bench, rows_ingested: Run) -> None:
    """Last, since it changes the database."""
    (script := bench.scratch / "trivial.py").write_text("def length(rollout):\n    return len(rollout.output)\n")
    ours = run(bench.rq("label", "length", "--with", f"{script}:length"), lambda: None)
    agree("label", run(bench.rq("find", "--count", "--where", "length is not chars")).output, "0\n")
    bench.add("`label --with` a trivial function", ours, "ingest until rows are queryable", rows_ingested)


def contrasts(bench: Bench) -> None:
    steps = [row["step"] for row in lines(run(bench.rq("steps")).output)]
    fifth = math.ceil(len(steps) / 5)
    early, late, half = f"..{steps[fifth - 1]}", f"{steps[-fifth]}..", len(steps) // 2
    questions = {
        "`diff`, first and last fifth": bench.rq("diff", early, late),
        "`compare`, first and last fifth": bench.rq("compare", f"@{early}", f"@{late}"),
        "`compare`, the two halves": bench.rq("compare", f"@..{steps[half - 1]}", f"@{steps[half]}.."),
        "`why`": bench.rq("why"),
        "`uplift`": bench.rq("uplift"),
        "`info`": bench.rq("info"),
    }
    scan = _duckdb_scan(bench, PATTERNS[0][1])
    *ours, duck = side_by_side([*questions.values(), scan], bench.rounds)
    for work, own in zip(questions, ours, strict=True):
        bench.add(work, own, "DuckDB, first regex", duck)


def on_a_folder(bench: Bench) -> None:
    questions = [
        f"find --reqid {bench.sample.get('request_id')}",
        """search '"def run tests"' -n 20""",
        "search wait --count",
        "steps",
        "groups",
        "tools",
        "find --count '</think>'",
        *(f"find --count -e '{pattern}'" for pattern, _, _ in PATTERNS),
    ]
    for question in questions:
        arguments = shlex.split(question)
        folder, file = side_by_side([bench.rq_on_folder(*arguments), bench.rq(*arguments)], 2 * bench.rounds)
        if "-n" not in arguments:  # Each volume ranks its own matches
            agree(question, folder.output, file.output)
        bench.add(f"Folder: `{question}`", folder, "a file", file)


def among_many_volumes(bench: Bench) -> None:
    """The first rollouts of the dumps are cut into 1,000 files, and stored in a volume each, and as usual."""
    pieces, many, few = (bench.scratch / name for name in ("pieces", "many", "few"))
    pieces.mkdir()
    records = (line for file in bench.files for line in file.read_bytes().splitlines(keepends=True))
    for number in range(1000):
        (pieces / f"part-{number}.jsonl").write_bytes(b"".join(islice(records, 50)))
    run([*with_volumes_of(1), "ingest", str(pieces), "--db", f"{many}/"])
    run(["rq", "ingest", str(pieces), "--db", f"{few}/"])
    request = lines((pieces / "part-0.jsonl").read_text())[0].get("request_id")
    finds = [["rq", "--db", str(folder), "find", "--reqid", str(request)] for folder in (many, few)]
    ours, usual = side_by_side(finds, 10 * bench.rounds)
    agree("many volumes", ours.output, usual.output)
    counts = [len(list(folder.glob("volumes/*"))) for folder in (many, few)]
    bench.add(f"Folder: `find --reqid` among {counts[0]:,} volumes", ours, f"{counts[1]:,} volumes", usual)


def _duckdb_scan(bench: Bench, pattern: str) -> list[str]:
    return bench.duckdb(f"SELECT count(*) FROM dumps WHERE regexp_matches(output, '{pattern}')")
