"""--mask hides its matches wherever text goes, and changes no count."""

import json
import random
import re

import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Project, on_terminal, plain

from rq.core.mask import Mask

SECRET, MASK = "hunter2", ("--mask", r"\bhunter\d")


def mask_of(regex):
    return Mask(regex, lambda text: [found.span() for found in re.finditer(regex, text)])


@given(st.lists(st.text("abc", max_size=4), max_size=6), st.sampled_from(["ab", "a.*c", "b+", "c?"]))
def test_pieces_are_masked_as_their_whole_is(pieces, regex):
    masked = mask_of(regex).pieces(pieces)
    assert "".join(masked) == re.sub(regex, lambda found: found[0] and "*", "".join(pieces))
    assert len(masked) == len(pieces)


@given(st.text('a \n"\\é😀', max_size=8), st.text('a \n"\\é😀', max_size=8), st.integers(1, 2))
def test_json_escapes_hide_nothing(before, after, levels):
    text = f'{before}<é"\n>{after}'
    for _ in range(levels):
        text = json.dumps(text)
    masked = mask_of('<é"\n>').text(text)
    for _ in range(levels):
        masked = json.loads(masked)
    assert masked == f"{before}*{after}"


def test_keys_that_become_equal_keep_their_values():
    assert list(mask_of(r"k\d").value({"k1": 1, "k2": 2, "*": 3}).values()) == [1, 2, 3]


@pytest.fixture(scope="module")
def leaky(tmp_path_factory):
    """The secret is in every place that a dump can put text, and more so as training goes on."""

    project, pick = Project(tmp_path_factory.mktemp("leaky") / "work"), random.Random(0).choices
    call = json.dumps({"name": SECRET, "arguments": {"code": f"x\n{SECRET}"}})
    rows = [
        {
            "input": f"{SECRET} q{n // 4}",
            "output": " ".join(pick("abcdefg", k=5)) + has * f" <p>my key is {SECRET}</p><tool_call>{call}</tool_call>",
            "score": has,
            "step": step,
            "gts": SECRET,
            "request_id": f"{SECRET} {step} {n}",
            "stop_reason": SECRET if has else "stop",
            "topic": SECRET if n < 16 else "other",
            "usage": {SECRET: has},
            "response_tokens": ["hun", "ter", "2"],
        }
        for step in range(1, 13)
        for n in range(32)
        for has in [int(step > 6 and n % 2)]
    ]
    project.load(rows, f"{SECRET}/1.jsonl")
    project.db.label(SECRET, SECRET, note=SECRET, step=12)
    return project


COMMANDS = [
    "find --step 12 -n 4",
    "find --step 12 -n 4 --fields id,usage,response_tokens,topic",
    f"search {SECRET} -n 2",
    "show ID",
    "show ID --outline",
    "show ID --tokens",
    "steps --by topic",
    f"trend {SECRET} --by topic",
    "groups -n 3",
    "prompts",
    "tally stop_reason",
    "tally --extract hunt\\w+|key",
    "tools",
    "compare @..6 @7..",
    "diff ..6 7..",
    "why",
    "info",
    "check",
    "label",
    "sql longest",
    "export sft",
    "export pairs --messages",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_no_command_shows_it_in_any_format(leaky, command):
    arguments = command.replace("ID", leaky.values("id", step=12, score=1)[0]).split()
    formats = ["table", "jsonl", "markdown", *(["csv"] if arguments[0] != "export" else [])]
    formats += ["html"] if arguments[0] in ("show", "steps", "trend", "compare", "why") else []
    for format in formats:
        done = leaky.run(*arguments, *MASK, "--format", format, exit=None)
        assert done.returncode in (0, 1) and (done.out or command == "check"), done.err
        assert not re.search("unter2|hunter|hun.{1,40}ter\\b", done.out + done.err), format


def test_parquet_and_binned_steps(leaky):
    leaky.run("find", *MASK, "-o", "all.parquet")
    assert SECRET not in str(pyarrow.parquet.read_table(leaky.folder / "all.parquet").to_pylist())
    shown = plain(on_terminal(leaky, "steps", "--by", "topic", *MASK, columns=140))
    assert "In bins of" in shown and SECRET not in shown


@pytest.mark.parametrize("command", ["why", "compare @..6 @7..", "diff ..6 7..", "tally --extract key\\s\\w+|[a-g]"])
@pytest.mark.parametrize("scope", ["output", "final"])
def test_nothing_is_quoted_from_within_a_match(leaky, command, scope):
    arguments = *command.split(), "--in", scope, "--format", "table"
    assert re.search("key is|tool_call>", leaky.run(*arguments).out)
    assert not re.search("key is|tool_call>", leaky.run(*arguments, "--mask", "<p>.*</tool_call>", exit=None).out)


def test_filters_and_figures_see_the_true_text(leaky):
    assert leaky.run("find", SECRET, "--count", *MASK).out == f"{6 * 16}\n"
    masked, true = (leaky.rows("trend", SECRET, *options) for options in (MASK, ()))
    assert masked == [row | {"run": "*"} for row in true]
    assert leaky.rows("find", "--fields", "id", "--mask", ".+") == leaky.rows("find", "--fields", "id")


def test_a_call_is_still_a_call(leaky):
    [row] = leaky.rows("export", "sft", "--messages", "-n", "1", *MASK)
    assert row["completion"][0]["tool_calls"][0]["function"] == {"name": "*", "arguments": {"code": "x\n*"}}


def test_a_function_sees_the_true_text(project):
    project.load([{"output": SECRET}])
    project.write("f.py", "def f(r): return len(r.output)")
    project.run("label", "n", "--with", "f.py:f", *MASK)
    assert project.db.count(where="n = 7") == 1


def test_a_mask_that_runs_away_is_stopped(project):
    project.load([{"output": "0" * 600_000 + " a@b.com"}])
    assert "backtracks" in project.run("find", "--mask", r"\w+@\w+\.com", exit=2).err


def test_sql_cuts_only_masked_text_and_its_conditions_see_the_true_one(project):
    project.load([{"output": f"key {SECRET}"}])
    query = "select substr(output, 1, 8), upper(output) as u from rollouts where substr(output, 5, 3) = 'hun'"
    assert project.rows("sql", query, *MASK) == [{"substr(output, 1, 8)": "key *", "u": "KEY *"}]
    assert project.rows("tally", "substr(output, 1, 8)", *MASK)[0]["value"] == "key *"
    assert "hun" not in project.run("steps", "--by", "regexp_extract(output, ' (...)')", *MASK).out


@pytest.mark.parametrize(
    "expression, shown",
    [
        ("printf('%.8s %.7s', output, output)", "key * key *"),
        ("cast(output as blob)", b"key *".hex()),
        ("hex(cast(output as blob))", b"key *".hex().upper()),
    ],
)
def test_sql_respells_only_masked_text(project, expression, shown):
    project.load([{"output": f"key {SECRET}"}])
    assert project.rows("sql", f"select {expression} as text from rollouts", *MASK) == [{"text": shown}]


def test_every_mask_counts_and_an_empty_one_is_refused(project):
    project.load([{"output": "a b c"}])
    assert project.rows("find", "--fields", "output", "--mask", "a", "--mask", "(?i)C") == [{"output": "* b *"}]
    assert "is empty" in project.run("find", "--mask", "", exit=2).err


def test_token_ids_are_hidden_until_they_are_spelled_out(project, tokenizer_file):
    project.write("exp/1.jsonl", [{"query_tensor": [3, 4], "response_tensor": [5, 6, 7]}])
    project.ingest(tokenizer=tokenizer_file)
    [row] = project.rows("find", "--mask", "plus")
    assert (row["output"], row["extra"]["response_tensor"]) == ("two * three", "*")
    tokens = project.rows("show", row["id"], "--tokens", "--json", "--mask", "plus")
    assert [(own["id"], own["token"]) for own in tokens[2:]] == [(5, "two"), (None, "*"), (7, "three")]
