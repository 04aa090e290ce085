"""--by, --reward, --id and expressions, each against another way to ask the same."""

import re
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from support import ROOT, fresh_project, record

import rq
from rq.cli import _COMMANDS
from rq.query import parallel_steps
from rq.store.entries import revision

ROWS = st.lists(
    st.fixed_dictionaries(
        {
            "step": st.sampled_from([1, 2, 5]),
            "prompt": st.sampled_from("pqr"),
            "score": st.sampled_from([None, 0.0, 0.25, 1.0]),
            "turns": st.lists(
                st.tuples(st.sampled_from(["", "hack", "fine"]), st.sampled_from(["x", "y", None])),
                min_size=1,
                max_size=2,
            ),
            "acc": st.booleans(),
            "judge": st.sampled_from([None, 0, 0.5, 1]),
        }
    ),
    min_size=1,
    max_size=20,
)


def load(project, episodes, score="score"):
    """The field `kind` may differ between the turns of an episode."""
    rows = [
        record(input=e["prompt"], output=text, score=e[score], uid=f"{e['prompt']}_{n}_{turn}", kind=kind)
        | {key: e[key] for key in ("step", "acc", "judge")}
        | {"has_kind": any(kind for _, kind in e["turns"])}
        for n, e in enumerate(episodes)
        for turn, (text, kind) in enumerate(e["turns"])
    ]
    project.load([*rows, {"step": 9, "kind": "x", "has_kind": True, "judge": 1, "acc": True}])


def without(rows, *keys):
    return [approx({key: value for key, value in row.items() if key not in keys}) for row in rows]


@settings(max_examples=30)
@given(ROWS, st.sampled_from([{}, {"where": "acc"}]), st.sampled_from([None, 3]))
def test_a_slice_is_what_the_filter_gives(episodes, filters, width):
    with fresh_project() as project:
        load(project, episodes)
        db, where = project.db, list(filters.values())
        for ask in (
            lambda **keywords: db.steps(mean="judge", pass_at=1, correct="acc", bin=width, **keywords),
            lambda **keywords: db.trend("hack", bin=width, **keywords),
            lambda **keywords: db.trend("hack", summary=True, **keywords),
            lambda **keywords: db.tally("judge", **keywords),
            lambda **keywords: db.tally(extract="hack|fine", **keywords),
        ):
            rows = ask(by="kind", **filters)
            for value, condition in (("x", "kind = 'x'"), ("y", "kind = 'y'"), (None, "not has_kind")):
                alone = ask(where=[*where, condition])
                assert list(alone) == without([row for row in rows if row["kind"] == value], "kind")


def test_workers_give_the_same_slices(project, monkeypatch):
    project.db.ingest(ROOT / "examples/demo")

    def ask():
        return project.db.steps(by="output regexp 'sys'", mean="acc"), project.db.compare("@..5", "@20..")

    alone = ask()
    monkeypatch.setattr(parallel_steps, "_ROWS_WORTH_WORKERS", 0)
    assert ask() == alone


def test_workers_do_not_see_what_arrives_meanwhile(project, monkeypatch):
    project.load([{"kind": "x"}] * 2)
    monkeypatch.setattr(parallel_steps, "_ROWS_WORTH_WORKERS", 0)
    with closing(sqlite3.connect(project.main_file)) as db:
        db.execute("PRAGMA journal_mode = wal")  # As during an ingest

    def revision_and_then_a_row(db):
        with closing(sqlite3.connect(project.main_file)) as writer, writer:
            writer.execute("UPDATE state SET last_entry = 3")
            writer.execute("UPDATE entries SET score = 0")
        return revision(db)

    monkeypatch.setattr(parallel_steps, "revision", revision_and_then_a_row)
    assert [row["score_mean"] for row in project.db.steps(by="kind")] == [1]


def test_a_continuous_field_is_sliced_in_bins(project):
    project.load([{"kl": n / 10} for n in range(40)] + [{}])
    *bins, missing = project.db.steps(by="kl")
    assert [(row["kl"], row["kl_below"], row["rollouts"]) for row in bins] == [
        (n / 2, n / 2 + 0.5, 5) for n in range(8)
    ]
    assert (missing["kl"], missing["rollouts"]) == (None, 1)


def test_slices_keep_their_values_and_their_spread(project):
    project.load([{"score": 1e9 + n, "ok": n < 3, "level": "2", "value": 1} for n in range(4)])
    assert [(row["ok"], row["score_std"]) for row in project.db.steps(by="ok")] == [(False, None), (True, approx(1))]
    assert [row["level"] for row in project.db.steps(by="level")] == ["2"]
    assert project.db.steps(by="run") == project.db.steps()
    with pytest.raises(rq.QueryError, match=r"Use --by '\(value\)'"):
        project.db.tally(by="value")
    assert project.db.tally(by="(value)")[0]["(value)"] == 1


@settings(max_examples=30)
@given(ROWS)
def test_a_reward_answers_as_a_dump_with_that_score_would(episodes):
    with fresh_project() as project, fresh_project() as rescored:
        load(project, episodes)
        load(rescored, episodes, score="judge")
        for ask in (
            lambda db, **reward: db.steps(mean="advantage", pass_at=1, **reward),
            lambda db, **reward: db.steps(score=1, by="kind", **reward),
            lambda db, **reward: db.groups(uniform=True, **reward),
            lambda db, **reward: db.trend("hack", **reward),
            lambda db, **reward: db.prompts(regressed=True, **reward),
            lambda db, **reward: db.tally("round(advantage, 3)", **reward),
            lambda db, **reward: db.compare("@1..", "@9", **reward),
        ):
            expected = without(ask(rescored.db), "example_id", "first_id", "group_id")
            found = ask(project.db, reward="judge")
            assert [
                {key: row[key] for key in own.expected} for row, own in zip(found, expected, strict=True)
            ] == expected


def test_a_reward_must_be_numbers(project):
    project.load([{"score": 1.0, "output": "abcd", "note": "hm"}])
    assert project.db.steps(reward="score - chars / 8.0")[0]["score_mean"] == 0.5
    assert project.db.steps()[0]["score_mean"] == 1
    assert "note has none" in project.run("steps", "--reward", "note", exit=2).err
    assert "Did you mean note" in project.run("steps", "--reward", "nose", exit=2).err


def test_expressions_serve_as_fields(project):
    project.load([{"output": f"is {n}, so", "gts": "7", "a": n, "a/b": 1} for n in (7, 8, 10)] + [{"output": "no"}])
    answer = r"regexp_extract(output, 'is (\d+),')"
    assert [r.extra["a"] for r in project.db.find(sort=f"-max(a % 4, 1),{answer}", limit=3)] == [7, 10, 8]
    assert {row["value"] for row in project.db.tally(answer)} == {"7", "8", "10", None}
    [row] = project.rows("steps", "--mean", f'{answer} = ground_truth, a/b,"a/b" * 2', "--sort", "-rollouts / groups")
    assert [row[f"{answer} = ground_truth_mean"], row["a/b_mean"], row['"a/b" * 2_mean']] == [approx(1 / 3), 1, 2]
    assert [row["value"] for row in project.db.tally("a", sort="abs(value - 10), rollouts")] == [10, 8, 7, None]
    assert project.db.sql("select regexp_extract('a1', '[0-9]') as whole") == [{"whole": "1"}]
    for wrong in (
        ["steps", "--mean", "avg(a)"],
        ["tally", "a +"],
        ["steps", "--sort", "a + 1"],
        ["find", "--sort", "b"],
    ):
        project.run(*wrong, exit=2)


def test_lists_of_ids(project):
    project.load([{"input": f"q{n}", "output": str(n)} for n in range(3000)])
    for key, flag in (("id", "id"), ("group_id", "group"), ("prompt_id", "prompt")):
        ids = [value[:12] for value in project.values(key)]
        assert project.db.count(**{flag: ",".join(ids[1:])}) == 2999
        assert [row["output"] for row in project.rows("find", f"--{flag}", f"{ids[5]}, {ids[2].upper()},")] == [
            "2",
            "5",
        ]


@pytest.mark.parametrize("command", [name for name in _COMMANDS if name not in ("view", "forget", "sql")])
def test_help_lists_the_json_keys(project, command):
    project.db.ingest(ROOT / "examples/demo")
    arguments = {
        "search": [["sys"]],
        "show": [[next(project.db.find()).id, "--json"]],
        "trend": [["sys"], ["sys", "--summary"]],
        "compare": [["@1", "@24"]],
        "diff": [["1", "24"]],
        "label": [["seen", "1", "--step", "1"], []],
        "export": [["sft"], ["pairs"], ["prompts"]],
    }
    if command == "check":
        project.load([{"score": None}])
    if command == "tools":
        project.load([{"output": '<tool_call>{"name": "f"}</tool_call>'}])
    text = project.run(command, "--help").out.partition("JSON keys:")[2].partition("\n\n")[0]
    for given_ in arguments.get(command, [[]]):
        assert set(project.rows(command, *given_, exit=int(command == "check"))[0]) <= set(re.findall(r"\w+", text))
