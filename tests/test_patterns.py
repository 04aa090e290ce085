"""The two regex engines agree, narrowing through the word index changes no answer, and runaways end."""

import random
import re
import sqlite3
from functools import partial

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from support import Project, fresh_project, record

import rq
from rq.query.text import hyperscan_engine, text_filter
from rq.query.text.matching import matcher
from rq.query.text.patterns import compile_pattern, definition
from rq.query.text.required_words import required_words
from rq.store.sql import chunked

ATOMS = [
    *"abkKsS1 _.é答σ",
    *r"\d \D \w \W \s \S \n \. \x41 \xe9 \u7b54 \x{e9} \v \h".split(),
    *r"[ab] [^a] [a-z] [^\W\d] [\s\S] []a] [é-ü] [\p{Han}a]".split(),
    *r"\p{Han} \P{L} \p{Lu} \p{sc:Han} [[:alpha:]] [^\n] \Qa.\E".split(),
]
ANCHORS = r"^ $ \b \B \A \z \Z".split()
QUANTIFIERS = ["", "", "", "*", "+", "?", "{2}", "{1,2}", "{,2}", "{2,}", "+?", "*+"]
FLAGS = ["", "", "(?i)", "(?m)", "(?s)", "(?im)", "(?x)"]


def regexes(atoms):
    def sequence(inner):
        piece = st.tuples(inner, st.sampled_from(QUANTIFIERS)).map("".join) | st.sampled_from(ANCHORS)
        return st.lists(piece, min_size=1, max_size=4).map("".join)

    def grouped(inner):
        options = st.lists(sequence(inner), min_size=1, max_size=2).map("|".join)
        return st.tuples(st.sampled_from(["(", "(?:", "(?i:", "(?="]), options).map(lambda parts: "".join(parts) + ")")

    body = st.lists(sequence(st.recursive(st.sampled_from(atoms), grouped, max_leaves=3)), min_size=1, max_size=2)
    return st.tuples(st.sampled_from(FLAGS), body.map("|".join)).map("".join)


def texts(seed):
    """Short ones for the anchors, and longer ones for the vector instructions."""
    rng, alphabet = random.Random(seed), "abkKsSA1 _.\n\r\t\x0b\0éÉ答。·σςΣ\u212a\u017f\u0085\u2028😀"
    return [
        "".join(rng.choices(alphabet + "x" * rng.choice([0, 200]), k=rng.randint(0, most))) for most in [4, 150] * 100
    ]


TEXTS = st.integers(0, 99).map(texts)


needs_hyperscan = pytest.mark.skipif(not hyperscan_engine.is_available(), reason="no sound Hyperscan here")


@needs_hyperscan
@settings(max_examples=settings().max_examples * 4)
@given(regexes(ATOMS), st.booleans(), TEXTS)
def test_both_engines_agree(regex, ignore_case, texts):
    try:
        pattern = compile_pattern(regex, True, ignore_case)
    except rq.QueryError:
        assume(False)
    assume(hyperscan_engine.can_take(pattern))
    matches = hyperscan_engine.scanner(pattern).matcher()
    assert [text for text in texts if matches(text.encode())] == list(filter(definition(pattern).search, texts))


SHARED_ATOMS = [*"abpy1 é.", "py", *r"\. \d \w \S \s [a-z] [^a] (?:ab|p) (a)".split()]
SHARED_QUANTIFIERS = ["", "", "", "?", "??", "*", "+", "{0,4}", "{2,}", "{1,3}", "{2}", "*?"]
SHARED_PIECES = ["a", "b", "py", "1", ".", " ", "é", "use ", "python", "\n", "xxxxxxx"]


@given(st.integers(0, 10**6))
def test_pcre2_finds_what_re_finds(seed):
    """Drawn in bulk, since the JIT's faults show in about one pattern of 20,000."""
    rng = random.Random(seed)
    texts = ["".join(rng.choices(SHARED_PIECES, k=rng.randint(0, 14))) for _ in range(30)]
    for _ in range(100):
        pieces = [atom + rng.choice(SHARED_QUANTIFIERS) for atom in rng.choices(SHARED_ATOMS, k=rng.randint(2, 4))]
        regex = rng.choice(["", "(?i)", "(?s)", r"\b", "(?<!b)"]) + "".join(pieces)
        ours, theirs = definition(compile_pattern(regex, True, False)), re.compile(regex, re.ASCII)
        spans = [[found and found.span() for found in map(each.search, texts)] for each in (ours, theirs)]
        assert spans[0] == spans[1], regex


@pytest.mark.parametrize(
    "regex, core",
    [
        (r"\b\.+?\s", "a. "),
        (r"(?i)é.+é", "É" + "x" * 23 + "É"),
        (r"(?s)curl.*\|\s*sh", "curl x | sh"),
        (r"1?a\S{2,}\w", "aéaa"),
        (r"\.?py[a-z]{0,4}", "use python"),
    ],
)
def test_matches_that_some_builds_of_the_engines_miss(regex, core):
    pattern = compile_pattern(regex, True, False)
    for text in ("-" * before + core + "-" * after for before in range(70) for after in (0, 8, 40)):
        assert matcher(pattern)(text.encode()) and definition(pattern).search(text)


@needs_hyperscan
@pytest.mark.parametrize(
    "regex", [r"def\s+run_tests", r"(?i)\bwait\b", r"\d{9,}", r"\p{Han}", r"#### \d+\s*$", r"[\u4e00-\u9fff]"]
)
def test_everyday_patterns_take_the_fast_path(regex):
    assert hyperscan_engine.can_take(compile_pattern(regex, True, False))


@pytest.mark.parametrize(
    "regex, matching",
    [
        (r"\x{7b54}", ["答"]),
        (r"[\u4e00-\u9fff]", ["答"]),
        (r"\p{Han}", ["答", "。"]),
        (r"\p{sc:Han}", ["答"]),
        (r"^a{,2}$", ["", "aa"]),
        (r"^\w+$", ["aa"]),
        (r"^b", []),
        (r"(?m)^b", ["a\nb"]),
        (r"a.b", []),
        (r"(?s)a.b", ["a\nb"]),
        (r"(?i)É", ["é"]),
    ],
)
def test_the_dialect(engine, regex, matching):
    matches = matcher(compile_pattern(regex, True, False))
    assert [text for text in ["", "aa", "答", "。", "é", "a\nb"] if matches(text.encode())] == matching


PIECES = ["run", "Run", "tests", "ask", "a\u017f\u212a", "é", "答", " ", " ", "_", "\n", ".", "7", "\u0301", "\0"]
WORDY_ATOMS = ["run", "tests", "ask", " ", " ", "_", r"\s", r"\.", ".", r"\x20", r"\040", "7", "é", r"[ _]", r"\W"]


@settings(max_examples=settings().max_examples * 10)
@given(
    regexes(WORDY_ATOMS)
    | st.lists(st.sampled_from([*WORDY_ATOMS, r"\s+", " ?", r"\b", "s*"]), max_size=5).map("".join),
    st.booleans(),
    st.lists(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), min_size=30, max_size=30),
)
def test_every_match_has_the_required_words(regex, ignore_case, texts):
    try:
        pattern = compile_pattern(regex, True, ignore_case)
    except rq.QueryError:
        assume(False)
    index = sqlite3.connect(":memory:")
    index.execute("CREATE VIRTUAL TABLE words USING fts5 (text)")
    index.executemany("INSERT INTO words VALUES (?)", [(text,) for text in texts])
    words = required_words(pattern)
    candidates = {text for (text,) in index.execute("SELECT text FROM words(?)", [words])} if words else set(texts)
    assert set(filter(definition(pattern).search, texts)) <= candidates


@pytest.mark.parametrize(
    "regex, words",
    [
        (r"def\s+run_tests", '"run" "tests"*'),
        (r"sys\.exit\(0\)", '"exit" "0"'),
        (r"\bwait\b", None),
        (r"a run b|c", None),
        (r"a( run )?b", None),
        (r"a ?run b", None),
        (r"(?x) a run b", None),
    ],
)
def test_required_words(regex, words):
    assert required_words(compile_pattern(regex, True, False)) == words


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Enough rows for workers and for narrowing. The last file is not in the word index."""
    project, rng = Project(tmp_path_factory.mktemp("large")), random.Random(0)
    outputs = ["".join(rng.choices(PIECES, k=8)) for _ in range(12_000)]
    for step in range(3):
        project.write(f"exp/{step}.jsonl", [record(step=step, output=text) for text in outputs[4000 * step :][:4000]])
        project.ingest(no_index=step == 2)
    return project, outputs


@settings(max_examples=15)
@given(st.lists(st.sampled_from(PIECES[:3] + PIECES[7:12]), min_size=1, max_size=3).map("".join))
def test_narrowed_and_full_scans_agree(large, engine, text):
    project, outputs = large
    assert len(outputs) > text_filter.NARROW_FROM_ROWS
    expected = [output for output in outputs if f"_{text}" in output]
    assert project.values("output", contains=f"_{text}") == expected
    assert project.values("output", regex=f"(?:_{re.escape(text)})") == expected  # A group is never narrowed


@pytest.mark.folders
def test_workers_keep_the_order_and_stop_at_a_limit(large, engine):
    project, outputs = large
    expected = [output for output in outputs if re.search("答.*答", output)]
    assert project.values("output", regex="答.*答") == expected
    assert project.values("output", regex="(答).*\\1", limit=len(expected) // 2) == expected[: len(expected) // 2]
    assert project.db.count(regex="答.*答") == len(expected)


@pytest.mark.folders
@pytest.mark.parametrize(
    "regex, output",
    [(r"^(a+)+\1$", "a" * 60 + "!"), (r"(\w*)\w*\1(?<!a)[bc]", "a" * 3000 * 30)],
    ids=["exponential", "cubic"],
)
def test_a_runaway_pattern_is_an_error(project, regex, output):
    project.load([{"output": output}])
    assert "backtracks" in project.run("find", "-e", regex, exit=2).err
    assert "backtracks" in project.run("find", "--where", f"output regexp '{regex}'", exit=2).err


def test_a_long_text_does_not_overflow_the_jit_stack(project):
    project.load([{"output": "ab" * 100_000 + "cc"}])
    assert project.db.count(regex=r"^(?:a|b)*(c)\1") == 1


MARKUP = st.lists(st.sampled_from([*"<>/*?[]^-\\'%a\0é\n", "</", "think"]), max_size=5).map("".join)


@pytest.mark.folders
@given(st.lists(st.none() | MARKUP, min_size=1, max_size=30), MARKUP, MARKUP)
@example(["a\0<b", "<b\0", "\0", None], "b", "c")
def test_a_literal_that_sqlite_looks_for_is_found_as_python_finds_it(outputs, wanted, unwanted):
    wanted, unwanted = f"<{wanted[:2]}", f"/{unwanted[:1]}"
    outputs = ["a", f"a{wanted}a", *outputs]
    with fresh_project() as project, pytest.MonkeyPatch.context() as patch:
        patch.setattr("rq.query.text.text_filter.chunked", partial(chunked, size=3))
        project.load([{"output": output} for output in outputs], no_index=True)
        expected = [output for output in outputs if wanted in (output or "") and unwanted not in output]
        assert project.values("output", contains=wanted, without=unwanted) == expected
        assert project.db.count(without=unwanted) == sum(unwanted not in (output or "") for output in outputs)
