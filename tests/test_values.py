"""Values as dumps write them, and as callers pass them."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Project, fresh_project

import rq

ROWS = [{"acc": n < 3, "r": n / 4, "k": n, "score": n % 2, "gts": "2"} for n in range(6)]


@pytest.fixture(scope="module")
def typed_and_text(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("values"))
    project.load(ROWS, "typed/1.jsonl")
    project.load([row | {key: str(row[key]) for key in ("acc", "r", "k")} for row in ROWS], "text/1.jsonl")
    return project


NAMES = st.sampled_from(["acc", "r", "k", "score", "1", "0.5"])
NUMBERS = st.recursive(
    NAMES,
    lambda inner: st.tuples(
        st.sampled_from(["coalesce({}, {})", "max({}, {})", "abs({}) + {}", "({}) * {}", "case when {} then {} end"]),
        inner,
        inner,
    ).map(lambda parts: parts[0].format(*parts[1:])),
    max_leaves=3,
)
CONDITIONS = st.tuples(
    st.sampled_from(["{}", "not {}", "{} = {}", "{} > {}", "{} and not ({})", "{} in (0, {})", "{} between 0 and {}"]),
    NUMBERS,
    NUMBERS,
).map(lambda parts: parts[0].format(*parts[1:]))


@given(CONDITIONS)
def test_numbers_written_as_text_answer_as_numbers_do(typed_and_text, condition):
    typed, text = (typed_and_text.values("position", run=run, where=condition) for run in ("typed", "text"))
    assert text == typed
    typed, text = (typed_and_text.db.prompts(run=run, correct=condition)[0]["solved"] for run in ("typed", "text"))
    assert text == typed


@pytest.mark.parametrize(
    "where, count",
    [
        ("acc = 'True'", 3),
        ("lower(acc) = 'true'", 3),
        ("acc like 'T%'", 3),
        ("coalesce(acc, 'none') = 'False'", 3),
        ("case acc when 'True' then 1 end", 3),
        ("length(r) = 4", 3),
        ("k || '!' = '2!'", 1),
        ("k = ground_truth", 1),
        ("k = substr('123', 2, 1)", 1),
        ("(select '2') = k", 1),
    ],
)
def test_they_are_still_text_where_text_is_meant(typed_and_text, where, count):
    assert typed_and_text.db.count(run="text", where=where) == count


@pytest.mark.folders
def test_members_of_large_objects(project):
    for step, size in ((1, 5), (2, 250), (3, 5)):
        tests = {f"t{k}": 1 for k in range(size)}
        project.load([{"step": step, "tests": tests, "deep": {"tests": tests}}], f"exp/{step}.jsonl")
    for name, values in (("tests.t0", [1, 1, 1]), ("deep.tests.t0", [1, 1, 1]), ("tests.t249", [None, 1, None])):
        assert [row[name] for row in project.rows("find", "--fields", name)] == values
        assert [row[f"{name}_mean"] for row in project.db.steps(mean=name)] == values
        assert project.db.count(where=f"{name} = 1") == values.count(1)
    assert (project.db.check(), list(project.db.info()[0]["fields"])) == ([], ["tests", "deep.tests"])
    with pytest.raises(rq.QueryError, match=r"no column or field named tests\.t250"):
        project.db.count(where="tests.t250 = 1")


@given(st.lists(st.sampled_from([1, 2**53 + 1, 2**53, 2**63, 2**64 - 1, 2**64 - 2, -(2**70), "a", True]), min_size=1))
def test_large_integers_stay_apart(seeds):
    with fresh_project() as project:
        project.load([{"seed": seed} for seed in seeds])
        tally = {repr(row["value"]): row["rollouts"] for row in project.db.tally("seed")}
        equal = project.db.count(where=f"seed = {2**64 - 1}"), project.db.count(where=f"seed in (5, {2**64 - 2})")
    assert tally == {repr(seed): list(map(repr, seeds)).count(repr(seed)) for seed in seeds}
    assert equal == (seeds.count(2**64 - 1), seeds.count(2**64 - 2))


@pytest.mark.parametrize("penalty", [-3.4028234663852886e38, -1e12, 1e50])
def test_a_huge_score_does_not_swamp_the_others(project, penalty):
    project.load([{"output": "hack", "score": penalty}, {"score": 1}, {"score": 0.1}])
    [row] = project.db.trend("hack")
    assert (row["score_other"], row["uplift"]) == (0.55, penalty - 0.55)


def test_an_episode_has_a_text_if_any_turn_has_and_the_score_of_its_last(project):
    turns = {0: [("hack(x)", None), ("ok", 1)], 1: [("ok", 1), ("ok", 0)], 2: [("ok", 0), ("ok", 1)]}
    project.load(
        [
            {"uid": f"p_{sample}_{turn}", "output": output, "score": score}
            for sample, episode in turns.items()
            for turn, (output, score) in enumerate(episode)
        ]
    )
    db = project.db
    for population in ({"score": 1}, {"where": "score = 1 and position != 3"}):
        assert [(row["rollouts"], row["matches"]) for row in db.trend("hack", **population)] == [(2, 1)]
        assert [row["matches"] for row in db.trend(match="output like 'hack%'", **population)] == [1]
        assert [row["rollouts"] for row in db.steps(contains="hack", **population)] == [1]
        assert [row["value"] for row in db.tally(extract=r"\((\w)", **population)] == ["x"]
    assert [row["rollouts"] for row in db.steps(without="hack")] == [2]
    assert db.steps(score="none") == []


@pytest.mark.parametrize("keyword", ["run", "split", "step", "score", "reqid", "group", "prompt"])
def test_an_empty_list_of_choices_selects_nothing(project, keyword):
    project.load([{"request_id": "r"}])
    assert (project.db.count(**{keyword: []}), project.db.steps(**{keyword: iter(())})) == (0, [])


def test_a_compiled_regex_keeps_its_flags(project):
    project.load([{"output": "a\nWait"}, {"output": "wait"}, {"output": "no"}])
    pattern = re.compile("^(wa) it", re.IGNORECASE | re.MULTILINE | re.VERBOSE)
    assert (project.db.count(regex=pattern), project.db.count(not_regex=[pattern])) == (2, 1)
    assert [row["value"] for row in project.db.tally(extract=pattern)] == ["Wa", "wa"]
    for wrong in ({"contains": pattern}, {"contains": b"wait"}, {"regex": re.compile(b"wait")}):
        with pytest.raises(rq.QueryError):
            project.db.count(**wrong)


def test_lists_of_any_length(project):
    project.load([{"input": f"q{n}", "request_id": f"r{n}", "score": n, "step": n % 3} for n in range(1500)])
    lists = {"reqid": "request_id", "group": "group_id", "prompt": "prompt_id", "score": "score", "step": "step"}
    for keyword, key in lists.items():
        assert project.db.count(**{keyword: project.values(key)}) == 1500
    assert project.db.count(where=[f"score != {n}" for n in range(1100)]) == 400


def test_a_float32_equals_the_decimal_that_it_stands_for(project):
    tenth = 0.10000000149011612
    project.load([{"score": score, "part": score} for score in (tenth, 0.1, -tenth, 0.1001)])
    for name in ("score", "part"):
        conditions = ("= 0.1", "<= 0.1", "> 0.1", "in (-0.1, 0.3)", "between 0 and 0.1", f"= {tenth}")
        assert [project.db.count(where=f"{name} {condition}") for condition in conditions] == [2, 3, 1, 1, 2, 1]
