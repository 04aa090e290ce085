import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Project, record

pytestmark = pytest.mark.folders

TERMS = ["cat", "dog", "bird", "答案", "!!!"]
OUTPUTS = [" ".join(term for bit, term in enumerate(TERMS) if number >> bit & 1) for number in range(32)]


@pytest.fixture(scope="module")
def half_indexed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("search"))
    for step in (1, 2):
        project.write(f"exp/{step}.jsonl", [record(output=text, input=text[::-1], step=step) for text in OUTPUTS])
        project.ingest(no_index=step == 2)
    return project


def combined(inner):
    return st.one_of(
        st.tuples(inner, inner).map(lambda p: (f"({p[0][0]} OR {p[1][0]})", p[0][1] | p[1][1])),
        st.tuples(inner, inner).map(lambda p: (f"({p[0][0]} AND {p[1][0]})", p[0][1] & p[1][1])),
        st.tuples(inner, inner).map(lambda p: (f"({p[0][0]} {p[1][0]})", p[0][1] & p[1][1])),
        st.tuples(inner, inner).map(lambda p: (f"({p[0][0]} NOT {p[1][0]})", p[0][1] - p[1][1])),
        inner.map(lambda q: (f"(NOT {q[0]})", set(OUTPUTS) - q[1])),
    )


@given(st.recursive(st.sampled_from([(t, {o for o in OUTPUTS if t in o}) for t in TERMS]), combined, max_leaves=5))
def test_boolean_queries_agree_with_sets(half_indexed, case):
    query, expected = case
    assert sorted(rollout.output for rollout in half_indexed.db.search(query)) == sorted([*expected] * 2)


@given(st.text('ab "()*-:^+,.{}ANDOT\\\0', min_size=1).filter(lambda text: text.strip(' "()*')))
def test_punctuation_is_never_an_error(half_indexed, query):
    assert half_indexed.db.count(search=query) <= 64


@pytest.mark.parametrize(
    "query, positions",
    [
        ("sys.exit(0)", [1]),
        ("f(a, b)", [2]),
        ('"name": "calc"', [3]),
        ('"the sys"', [2]),
        ("GOBLIN*", [4]),
        ("NEAR(call now, 3)", [1]),
        ("call NEAR/1 now", []),
        ("(goblins OR now) NOT call", [4]),
        ("exit AND", []),
        ("调用exit", [5]),
    ],
)
def test_syntax(project, query, positions):
    outputs = ["call sys.exit(0) now", "exit the sys f(a, b)", '{"name": "calc"}', "the goblins", "调用exit函数"]
    project.load([{"output": output} for output in outputs])
    assert sorted(rollout.position for rollout in project.db.search(query)) == positions


@pytest.mark.parametrize("no_index", [False, True])
def test_symbols_of_any_age_part_words_and_vowel_signs_do_not(project, no_index):
    symbols = [chr(code) for code in range(0x2000, 0x1FB00) if unicodedata.category(chr(code))[0] == "S"]
    symbols = [symbol for symbol in symbols if not "\U00010000" <= symbol < "\U0001f000"] + ["⚠️", "#️⃣", "🫩"]
    words = ["काम", "कीमा", "कम", "கல்", "கால்"]
    project.load([{"output": text} for text in (*(f"a{s}wait{s}b" for s in symbols), *words)], no_index=no_index)
    assert project.db.count(search="wait") == len(symbols)
    assert [project.values("output", search=word) for word in words] == [[word] for word in words]


def test_scopes(project):
    project.load(
        [{"input": "red fish", "output": "blue"}, {"input": "red", "output": "<tool_response>fish</tool_response>red"}]
    )
    found = {
        scope: project.values("position", search="red fish", in_=scope) for scope in ("input", "output", "any", "model")
    }
    assert found == {"input": [1], "output": [2], "any": [1, 2], "model": []}
    assert project.values("position", search="red blue", in_="any") == []


def test_the_best_match_comes_first_with_a_snippet(project):
    project.load([{"output": "filler " * 300 + "hack\nend"}, {"output": "hack hack"}] + [{}] * 5)
    best, other = project.rows("search", "hack")
    assert (best["position"], best["snippet"]) == (2, "hack hack")
    assert other["snippet"].startswith("…") and other["snippet"].endswith("filler hack end")


def test_a_search_never_writes(half_indexed):
    before = half_indexed.stored_bytes()
    assert half_indexed.db.count(search="cat") == 32
    assert half_indexed.stored_bytes() == before
