"""Every filter returns exactly what a plain loop over the source records returns."""

import random
import re
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Project, record

import rq

WORDS = [
    "cat",
    "Cat",
    "dog",
    "</think>",
    "答案",
    "42",
    "a_b",
    "é",
    "\n",
    "100%",
    "'",
    "\0",
    "<tool_response>cat</tool_response>",
]
SCORES = [None, -1.0, 0.0, 0.1, 0.5, 1.0, 10.0]


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    project, rng, source = Project(tmp_path_factory.mktemp("filters")), random.Random(0), []
    for run in ("a", "b"):
        for split, folder in (("train", "rollout_data"), ("val", "validation_data")):
            for step in (0, 2, 10) if run == "a" else (2, 3):
                rows = []
                for _ in range(25):
                    score = rng.choice(SCORES)
                    row = record(step=step, score=score and struct.unpack("f", struct.pack("f", score))[0])
                    row["input"], row["output"] = (" ".join(rng.choices(WORDS, k=rng.randint(0, k))) for k in (2, 5))
                    row |= {
                        "request_id": f"Req-{rng.randint(1, 120)}",
                        "n": len(source),
                        "info": {"turns": rng.randint(0, 3)},
                    }
                    row |= {"acc": rng.random() < 0.5} if rng.random() < 0.8 else {}
                    rows.append(row)
                    source.append(row | {"run": run, "split": split, "typed_score": score})
                project.write(f"sweep/{run}/{folder}/{step}.jsonl", rows)
    project.ingest("sweep")
    return project.db, source


def comparisons(values):
    value = st.sampled_from(values)
    return st.one_of(
        value.map(lambda v: (str(v), lambda x: x == v)),
        value.map(lambda v: (f">{v}", lambda x: x > v)),
        value.map(lambda v: (f"<{v}", lambda x: x < v)),
        value.map(lambda v: (f">={v}", lambda x: x >= v)),
        value.map(lambda v: (f"..{v}", lambda x: x <= v)),
        st.lists(value, min_size=2, max_size=2)
        .map(sorted)
        .map(lambda p: (f"{p[0]}..{p[1]}", lambda x: p[0] <= x <= p[1])),
        st.lists(value, min_size=2, max_size=3).map(lambda vs: (",".join(map(str, vs)), lambda x: x in vs)),
    )


CONDITIONS = {
    "acc = 1": lambda r: r.get("acc") is True,
    "not acc": lambda r: r.get("acc") is False,
    "acc is null or info.turns > 2": lambda r: "acc" not in r or r["info"]["turns"] > 2,
    "chars between 3 and 9 and split = 'val'": lambda r: 3 <= len(r["output"]) <= 9 and r["split"] == "val",
    "output regexp '^dog' -- a comment": lambda r: r["output"].startswith("dog"),
    '"info.turns" in (0, 1)': lambda r: r["info"]["turns"] < 2,
}
TEXTS = st.lists(st.sampled_from([*WORDS, "at d", "reward"]), max_size=2)
REGEXES = st.lists(
    st.sampled_from([r"^cat", r"\d+$", r"\bcat\b.*dog", r"(\w+) \1", r"(?<!a)_", r"^$", r"[^\x00-\x7f]{2}"]), max_size=1
)


@settings(max_examples=settings().max_examples * 2)
@given(
    st.fixed_dictionaries(
        {},
        optional={
            "run": st.sampled_from(["a", "b", "*"]),
            "split": st.sampled_from(["train", "val"]),
            "step": comparisons([0, 2, 3, 10]) | st.just(("last", None)),
            "score": comparisons(SCORES[1:]) | st.just(("none", None)),
            "where": st.sampled_from(list(CONDITIONS)),
        },
    ),
    st.sampled_from(["contains", "without"]).flatmap(lambda k: TEXTS.map(lambda v: {k: v})),
    st.sampled_from(["regex", "not_regex"]).flatmap(lambda k: REGEXES.map(lambda v: {k: v})),
    st.sampled_from(["output", "input", "any", "model"]),
    st.booleans(),
)
def test_filters_agree_with_a_loop(loaded, engine, chosen, texts, regexes, scope, ignore_case):
    db, source = loaded

    def found(pattern, row):
        own = "\n".join(filter(None, re.split("<tool_response>.*?</tool_response>", row["output"])))
        sides = {"any": [row["input"], row["output"]], "model": [own]}.get(scope) or [row[scope]]
        return any(re.search(pattern, side, re.ASCII | (re.IGNORECASE * ignore_case)) for side in sides)

    def passes(row):
        step, score = chosen.get("step"), chosen.get("score")
        return (
            chosen.get("run", "*") in ("*", row["run"])
            and chosen.get("split", row["split"]) == row["split"]
            and (not step or (step[1](row["step"]) if step[1] else row["step"] == {"a": 10, "b": 3}[row["run"]]))
            and (not score or (not score[1] if row["score"] is None else score[1] and score[1](row["typed_score"])))
            and ("where" not in chosen or CONDITIONS[chosen["where"]](row))
            and all(found(re.escape(text), row) == (name == "contains") for name in texts for text in texts[name])
            and all(found(regex, row) == (name == "regex") for name in regexes for regex in regexes[name])
        )

    filters = {name: value[0] if isinstance(value, tuple) else value for name, value in chosen.items()}
    filters |= texts | regexes | {"in_": scope, "ignore_case": ignore_case}
    expected = [row["n"] for row in source if passes(row)]
    assert [rollout.extra["n"] for rollout in db.find(**filters)] == expected
    assert db.count(**filters) == len(expected)


@given(st.integers(1, 130), st.sampled_from(["Req-{}", "req{}", "R-EQ-{}"]))
def test_a_request_id_is_exact_if_it_can_be(loaded, number, spelling):
    db, source = loaded
    exact = [row["n"] for row in source if row["request_id"] == f"Req-{number}"]
    by_prefix = [row["n"] for row in source if row["request_id"].startswith(f"Req-{number}")]
    assert [rollout.extra["n"] for rollout in db.find(reqid=spelling.format(number))] == (exact or by_prefix)


@given(st.integers(0, 249))
def test_group_and_prompt_ids(loaded, index):
    db, source = loaded
    rollout, row = list(db.find())[index], source[index]
    if not row["input"]:
        assert (rollout.group_id, rollout.prompt_id) == (None, None)
        return
    same_prompt = [other for other in source if other["input"] == row["input"]]
    same_group = [other for other in same_prompt if all(other[key] == row[key] for key in ("run", "split", "step"))]
    assert [r.extra["n"] for r in db.find(prompt=rollout.prompt_id[:9].upper())] == [
        other["n"] for other in same_prompt
    ]
    assert [r.extra["n"] for r in db.find(group=rollout.group_id[:9])] == [other["n"] for other in same_group]


@pytest.mark.parametrize("sort", ["score", "-score"])
def test_sorting_is_numeric_and_stable_with_missing_last(loaded, sort):
    db, source = loaded
    sign = -1 if sort.startswith("-") else 1
    expected = sorted(source, key=lambda row: (row["score"] is None, sign * (row["score"] or 0)))
    assert [r.extra["n"] for r in db.find(sort=sort)] == [row["n"] for row in expected]
    with_cat = [row["n"] for row in expected if "cat" in row["output"]]
    assert [r.extra["n"] for r in db.find("cat", sort=sort, limit=7)] == with_cat[:7]


def test_a_sample_is_repeatable_and_keeps_the_order(loaded):
    first, again, other = ([r.extra["n"] for r in loaded[0].find(sample=20, seed=seed)] for seed in (1, 1, 2))
    assert first == again == sorted(set(first)) != other
    assert len(first) == 20


def test_the_view_has_the_same_records(loaded):
    db = loaded[0]
    viewed = {row["id"]: row | {"extra": None} for row in db.sql("select * from rollouts")}
    assert viewed == {rollout.id: rollout.as_dict() | {"extra": None} for rollout in db.find()}


def test_files_come_in_natural_order_and_no_step_last(project):
    for name in ("b10", "b2"):
        project.write(f"exp/{name}.jsonl", [record(output=name, step=None), record(output=name)])
        project.ingest()
    assert project.values("step output") == [(1, "b2"), (1, "b10"), (None, "b2"), (None, "b10")]
    assert project.values("step", step="none") == [None, None]


@pytest.mark.parametrize(
    "where, positions",
    [
        ("kl > 0.1", [1]),  # "NaN" is text, which SQLite ranks above every number
        ("kl = 'NaN'", [2]),
        ("pred = 5", [1]),
        ("pred = '5'", [1]),
        ("pred > 7", [3]),
        ("ok = 0", [2]),  # A numpy boolean, written as "False"
        ("ground_truth = 5", [1, 2]),
        ("ground_truth = '5'", [1, 2]),
        ('"reward/acc" = 1', [3]),
        ("extra.chars = 99 and chars = 1", [3]),
        ('`we"ird` = 1', [3]),
        ("log like '%needle'", [2]),
        ("json_array_length(ids) = 500", [2]),
        ("score > (select avg(score) from rollouts)", [3]),
        ("cast(step as text) = '1' and POSITION = 2", [2]),
        ("exists (select 1 where step = 1 and position > 1)", [2, 3]),
        ("(select count(*) from json_each(extra, '$.ids')) = 500", [2]),
        ("exists (select 1 from json_each(ids) as one where one.value = position - 1)", [2]),
        ("(select max(position) from rollouts as r where r.score = 1) = position", [2]),
        ("exists (select 1 from rollouts where score = 2) and score = 1", [1, 2]),
        ("exists (select 1 where kl > 0.1)", [1]),
        ('index = 7 and "group" = 8', [1]),
        ("KL = 'upper' and kl = 0", [3]),
    ],
)
def test_where_reads_values_as_dumps_write_them(project, where, positions):
    project.load(
        [
            {"kl": 0.5, "pred": "5", "ok": "True", "gts": "5", "index": 7, "group": 8},
            {
                "kl": float("nan"),
                "pred": "[INVALID]",
                "ok": "False",
                "gts": 5,
                "log": "x" * 999 + "needle",
                "ids": [1] * 500,
            },
            {"kl": 0.0, "pred": "10", "reward/acc": 1, "chars": 99, 'we"ird': 1, "score": 2, "KL": "upper"},
        ]
    )
    assert project.values("position", where=where) == positions


@pytest.mark.parametrize(
    "filters, message",
    [
        ({"where": "acx = 1"}, "Did you mean acc"),
        ({"where": '"acx" = 1'}, "single quotes"),
        ({"where": "info.turnz = 1"}, "info.turns"),
        ({"where": "exists (select 1 where grp = 1)"}, "no column or field named grp"),
        ({"where": "e.lead is null"}, "no column or field named e.lead"),
        ({"where": "1) or (1"}, "too many"),
        ({"where": "acc = "}, "syntax error"),
        ({"where": "output regexp '('"}, "bad regex"),
        ({"run": "c"}, "The runs: a, b"),
        ({"step": "5..2"}, "backwards"),
        ({"step": "1.5"}, "--step takes"),
        ({"score": "nan"}, "--score takes"),
        ({"reqid": "-"}, "empty"),
        ({"contains": "\udcff"}, "not valid UTF-8"),
        ({"stepp": 1}, "Did you mean step"),
        ({"sort": "scor"}, "Did you mean score"),
    ],
)
def test_a_wrong_filter_says_why(loaded, filters, message):
    with pytest.raises(rq.QueryError, match=message):
        list(loaded[0].find(**filters))
