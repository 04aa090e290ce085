"""JSON as people save it, as trainers leave it half-written, and as it gets damaged."""

import gzip
import json
import re
import resource

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from support import fresh_project, jsonl, record

import rq

SAVES = {
    "lines": jsonl,
    "bom": lambda rows: b"\xef\xbb\xbf" + jsonl(rows),
    "joined files with boms": lambda rows: b"".join(b"\xef\xbb\xbf" + jsonl([row]) for row in rows),
    "crlf": lambda rows: jsonl(rows).replace(b"\n", b"\r\n"),
    "cr": lambda rows: jsonl(rows).replace(b"\n", b"\r"),
    "no final newline": lambda rows: jsonl(rows)[:-1],
    "blank lines": lambda rows: b"\n \n" + jsonl(rows).replace(b"\n", b"\n\t\n"),
    "escaped": lambda rows: "".join(json.dumps(row) + "\n" for row in rows).encode(),
    "backslash n": lambda rows: jsonl(rows).replace(b"\n", b"\\n"),
    "array": lambda rows: json.dumps(rows, ensure_ascii=False).encode(),
    "array of lines": lambda rows: b"[\n" + jsonl(rows)[:-1].replace(b"\n", b",\n") + b"\n]\n",
    "pretty array": lambda rows: json.dumps(rows, indent=4).replace("\n", "\r\n").encode(),
    "pretty": lambda rows: "".join(json.dumps(row, indent=2, ensure_ascii=False) + "\n" for row in rows).encode(),
    "gzip": lambda rows: gzip.compress(jsonl(rows), mtime=0),
    "gzip members": lambda rows: b"".join(gzip.compress(jsonl([row]), mtime=0) for row in rows),
    "zstd frames": lambda rows: b"".join(zstandard.compress(jsonl([row])) for row in rows),
}
TEXT = st.text('a{}[]",\\\n\r\0é答\u2028😀', max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**80), 2**80) | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
RECORDS = st.lists(st.builds(record, output=TEXT, gts=VALUES, other=VALUES), min_size=1, max_size=5)


@pytest.mark.parametrize("save", SAVES.values(), ids=SAVES)
def test_ways_to_save_give_the_same_records_and_ids(project, save):
    rows = [record(output="é}\n{"), record(info=[{"a": [1]}, {}]), record(output="b")]
    project.write("clean/1.jsonl", rows)
    clean = rq.connect(project.folder / "clean.db")
    clean.ingest(project.folder / "clean", run="exp")
    project.write("exp/1.jsonl", save(rows))
    summary = project.ingest()
    assert (summary["rejected"], summary["unfinished"]) == (0, 0)
    assert [r.as_dict() | {"source": ""} for r in project.db.find()] == [
        r.as_dict() | {"source": ""} for r in clean.find()
    ]


@given(RECORDS, st.sampled_from(list(SAVES)), st.lists(st.floats(0, 1), max_size=4))
def test_a_file_cut_anywhere_is_whole_once_it_is_complete(rows, save, cuts):
    data = SAVES[save](rows)
    with fresh_project() as project:
        project.load([{}], "exp/0.jsonl")
        for cut in [*sorted(cuts), 1]:
            project.write("exp/1.jsonl", data[: int(cut * len(data))])
            summary = project.ingest()
            assert (summary["rejected"], summary["rewritten"], summary["unreadable"]) == (0, 0, 0)
        found = project.values("position output ground_truth extra")[1:]
        expected = [(n, row["output"], row["gts"], {"other": row["other"]}) for n, row in enumerate(rows, 1)]
        assert json.dumps(found) == json.dumps(expected)
        assert summary["unfinished"] == 0


BAD_LINES = [
    b'{"input": "q", "outp',
    b'{"input": "q", ',
    b'{"input": "q", "output":',
    b'{"input": [',
    b"{'input': 'q'}",
    b'{"input": "q" "x"} trailing',
    b'put": "a", "score": 1.0}',
    b"Traceback (most recent call last):",
    b"\0\0\0\0",
    b"null",
    b"[INFO] starting",
    b'{"loss": 0.5}',
    b'{"a":' * 300 + b"1" + b"}" * 300,
    b"[" * 100_000,
]


@pytest.mark.parametrize("bad", BAD_LINES, ids=lambda line: line[:24].decode().replace("\0", "0"))
@pytest.mark.parametrize("line", [1, 2, 3])
def test_a_bad_line_costs_only_itself(project, bad, line):
    lines = [jsonl([record()])] * 2
    lines.insert(line - 1, bad + b"\n")
    project.write("exp/1.jsonl", b"".join(lines))
    summary = project.ingest()
    assert (summary["rollouts"], summary["rejected"], summary["unfinished"]) == (2, 1, 0)
    assert f"1.jsonl:{line}: " in summary["problems"][0]
    assert project.values("position") == [n for n in (1, 2, 3) if n != line]


@pytest.mark.parametrize("save", ["pretty", "pretty array", "array of lines", "array", "backslash n"])
@pytest.mark.parametrize("damage", [b"BAD", b'"BAD'])
def test_a_bad_record_costs_only_itself_in_other_layouts(project, save, damage):
    data = SAVES[save]([record(output=output, info=[{"a": 1}, {"b": 2}]) for output in ("one", "two", "three")])
    project.write("exp/1.json", data.replace(b'"two"', damage))
    summary = project.ingest()
    if damage == b'"BAD' and save in ("array", "backslash n"):  # With no line ends there is no telling where it stops
        assert summary["rejected"] + summary["unfinished"] == 1
    else:
        assert (project.values("output"), summary["rejected"]) == (["one", "three"], 1)


@given(
    st.sampled_from([" ", "  ", "    ", "\t"]),
    st.integers(0, 3),
    st.floats(0, 1),
    st.sampled_from(["", *'{}[]",', "\n"]),
)
@settings(max_examples=settings().max_examples * 4)
def test_any_one_slip_in_an_indented_array_costs_at_most_its_record(indent, victim, share, slip):
    rows = [record(output=f"o{n}", info=[{"a": [n]}, {}], n=n) for n in range(4)]
    text = json.dumps(rows, indent=indent)
    start, end = [found.span(1) for found in re.finditer(rf"(?ms)^{indent}(\{{$.*?^{indent}\}})", text)][victim]
    marks = [at for at in range(start, end) if text[at] in '{}[]",']
    at = marks[int(share * (len(marks) - 1))]
    with fresh_project() as project:
        project.write("exp/1.json", text[:at] + slip + text[at + 1 :])
        summary, outputs = project.ingest(), project.values("output")
    assert [output for output in outputs if output != f"o{victim}"] == [f"o{n}" for n in range(4) if n != victim]
    assert f"o{victim}" in outputs or summary["rejected"]
    assert not summary["unfinished"]


def test_a_file_of_only_bad_records_is_reported_and_read_once_it_has_good_ones(project):
    project.write("exp/2.jsonl", b'{"input": "q", "outp\n')
    project.write("exp/3.jsonl", bytes(5000))
    summary = project.load([{}])
    assert (summary["rejected"], summary["unfinished"], summary["skipped"]) == (1, 1, 0)
    assert [row["kind"] for row in project.db.check()] == ["rejected", "unfinished"]
    project.write("exp/2.jsonl", b'{"input": "q", "outp\n' + jsonl([record(step=2)]))
    project.ingest()
    assert project.values("run step position") == [("exp", 1, 1), ("exp", 2, 2)]


def test_numbers_stay_exact_and_output_stays_strict(project):
    digits = "7" * 5000
    line = (
        '{"input": "q", "output": "a", "score": NaN, "gts": %s, "a": [-Infinity, 1e999], "b": [%s18446744073709551617]}'
    )
    project.write("exp/1.jsonl", line % (digits, "1, " * 50))
    project.ingest()
    out = project.run("find").out
    assert f'"ground_truth":{digits},' in out and '"score":null' in out
    assert '"score":"NaN","a":["-Infinity","Infinity"]' in out and "1,18446744073709551617]" in out


@pytest.mark.parametrize(
    "written, score, extra",
    [
        (True, 1, {}),
        ("0.5", 0.5, {}),
        ("False", 0, {}),
        (None, None, {}),
        ("nan", None, {"score": "nan"}),
        ("1_2", None, {"score": "1_2"}),
    ],
)
def test_scores(project, written, score, extra):
    project.load([{"score": written, "reward": 7}])
    assert project.values("score extra") == [(score, extra | {"reward": 7})]


def test_bad_characters_are_replaced_and_counted(project):
    project.write(
        "exp/1.jsonl",
        b'{"input": "q", "output": "caf\xe9", "score": 1}\n{"input": "q", "output": "\\ud800", "score": 1}\n',
    )
    project.ingest()
    assert project.values("output") == ["caf\ufffd", "\ufffd"]
    assert [(row["kind"], row["count"]) for row in project.db.check()] == [("replaced_characters", 2)]


def test_records_that_straddle_reads_and_batches(project):
    rows = [record(output=f"{number} " + "答" * 300_000) for number in range(12)]
    for name in ("lines", "array", "pretty"):
        project.write(f"exp/{name}.json", SAVES[name](rows))
    project.ingest()
    assert project.values("output") == [row["output"] for row in rows] * 3


def test_the_size_limit_is_named_and_can_be_raised(project):
    project.write("exp/1.jsonl", [record(), record(output="x" * 3_000_000), record()])
    assert "limit of 1 MiB" in project.ingest(max_record_size="1M")["problems"][0]
    assert project.values("position") == [1, 3]
    project.ingest(max_record_size="4M")
    assert (project.values("position"), project.db.check()) == ([1, 2, 3], [])


@pytest.mark.parametrize("start, filling", [(b'{"input": "q", "output": "', b"a"), (b"", b" "), (b"", b"x\n")])
def test_a_decompression_bomb_is_refused_under_a_memory_cap(project, start, filling):
    member = gzip.compress(filling * (16 << 20))
    project.write("exp/1.jsonl.gz", gzip.compress(jsonl([record()]) + start) + member * 1000)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))

    assert "not read" in str(
        project.rows("ingest", "exp", "--max-record-size", "8M", exit=1, preexec_fn=cap)
        + project.rows("sql", "select detail from problems")
    )
    assert project.db.count() == 1


@pytest.mark.parametrize("save", ["gzip members", "zstd frames"])
def test_compression_cut_at_any_byte_is_unfinished(project, save):
    first, data = SAVES[save]([record()]), SAVES[save]([record(), record(output="b")])
    for size in range(len(first) + 1, len(data) + 1):
        project.write("exp/1.jsonl", data[:size])
        summary = project.ingest(no_index=True)
        assert (summary["unfinished"], summary["rejected"]) == (size < len(data), 0)
    assert project.values("output") == ["a", "b"]


def test_damaged_compression_keeps_what_came_before(project):
    project.write("exp/1.jsonl.gz", gzip.compress(jsonl([record()])) + b"not gzip" * 9)
    summary = project.ingest()
    assert (summary["rollouts"], "compressed data is damaged" in summary["problems"][0]) == (1, True)


@pytest.mark.parametrize(
    "content, reason",
    [
        (jsonl([record()]).decode().encode("utf-16"), "UTF-16"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"", "empty"),
        (b"input,output\nq,a\n", "not a format"),
        (jsonl([{"reward": 0.5, "response": 312.5}]), "Its keys: reward, response"),
        (b'{"a":' * 300 + b"1" + b"}" * 300, "limit of 200"),
    ],
    ids=["utf-16", "lfs", "empty", "csv", "numbers", "deep"],
)
def test_a_named_file_without_rollouts_gives_the_cause(project, content, reason):
    with pytest.raises(rq.IngestError, match=reason):
        project.db.ingest(project.write("exp/1.jsonl", content))
    assert [path.name for path in project.folder.rglob("*") if path.is_file()] == ["1.jsonl"]


def test_zstandard_that_opens_with_a_skippable_frame(project):
    frame = zstandard.compress(jsonl([record()]))
    project.write("exp/1.jsonl.zst", b"\x50\x2a\x4d\x18\x04\0\0\0" + len(frame).to_bytes(4, "little") + frame)
    assert (project.ingest()["unfinished"], project.db.count()) == (0, 1)
