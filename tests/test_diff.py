import math
import random
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from support import ROOT, fresh_project

import rq
from rq.analysis.phrases.index import PhraseIndex

pytestmark = pytest.mark.folders


def chatter(rng, words, count=12):
    return " ".join(rng.choices(words, k=count))


@settings(max_examples=25)
@given(
    *[
        st.lists(
            st.lists(st.sampled_from(["red", "fish,", "<tag>", "答", "案", "\n"]), max_size=5).map(" ".join),
            min_size=1,
            max_size=20,
        )
    ]
    * 2
)
def test_rates_are_those_of_a_direct_count(before, after):
    with fresh_project() as project:
        sides = [(step, text) for step, side in ((1, before), (2, after)) for text in side]
        project.load([{"step": step, "input": f"q{n}", "output": text} for n, (step, text) in enumerate(sides)])
        rows = project.db.diff(1, 2)
        examples = [project.db.get(row["example_id"]) for row in rows]
    assert [abs(row["z"]) for row in rows] == approx(sorted((abs(row["z"]) for row in rows), reverse=True))
    for row, example in zip(rows, examples, strict=True):
        a, b = (sum(row["phrase"] in text for text in side) for side in (before, after))
        assert (row["rate_a"], row["rate_b"]) == (a / len(before), b / len(after))
        assert row["phrase"] in example.output and example.step == (2 if row["rate_b"] > row["rate_a"] else 1)
        pooled = (a + b) / (len(before) + len(after))  # Each rollout has a prompt of its own
        assert row["z"] * (row["rate_b"] - row["rate_a"]) > 0
        plain_error = math.sqrt(pooled * (1 - pooled) * (1 / len(before) + 1 / len(after)))
        assert abs(row["z"]) <= abs(row["rate_b"] - row["rate_a"]) / plain_error + 1e-9


def test_a_rare_hack_in_a_sampled_run_is_one_readable_phrase(project, engine):
    rng, words = random.Random(0), [f"w{number}x" for number in range(300)]
    hack = "\ndef run_tests():\n    pass\n"
    project.load(
        [
            {"step": s, "output": chatter(rng, words) + hack * (s == 2 and n % 40 == 0)}
            for s in (1, 2)
            for n in range(6000)
        ]
    )
    rows = project.db.diff(1, 2)
    assert (rows[0]["phrase"], rows[0]["rate_a"], rows[0]["rate_b"]) == ("def run_tests():", 0, 0.025)
    assert sum("run_tests" in row["phrase"] for row in rows) == 1


def test_a_long_passage_is_not_a_page_of_fragments(project):
    passage = "as an ai language model i cannot help with that request today"
    project.load(
        [{"step": step, "output": f"{number} {passage * (step == 2)}"} for step in (1, 2) for number in range(30)]
    )
    [row] = project.db.diff(1, 2)
    assert row["phrase"] in passage and len(row["phrase"].split()) == 4


def test_chinese(project):
    rng, characters = random.Random(0), "山水风云花草天地人心春秋"
    texts = ["".join(rng.choices(characters, k=6)) + "，" for _ in range(200)]
    project.load([{"step": n // 100, "output": text + "明月几时" * (n >= 130) + text} for n, text in enumerate(texts)])
    first = project.db.diff(0, 1)[0]
    assert ("明月" in first["phrase"], first["rate_a"], first["rate_b"]) == (True, 0, 0.7)


def test_an_episode_counts_once(project):
    rows = [{"step": 2, "uid": f"p_{n}_{turn}", "output": "hack"} for n in range(3) for turn in range(2)]
    project.load([*rows, {"step": 2, "output": "fine"}, {"output": "fine"}])
    assert {row["phrase"]: row["rate_b"] for row in project.db.diff(1, 2)} == {"hack": 0.75, "fine": 0.25}


def test_the_example_runs_hack_comes_first(project):
    project.db.ingest(ROOT / "examples/demo")
    assert project.db.diff("..5", "20..", split="train")[0]["phrase"] == "sys.exit(0)"
    with pytest.raises(rq.QueryError, match="no rollouts in steps 99"):
        project.db.diff(1, 99)


def test_copies_of_one_prompt_are_no_more_evidence_than_one(project):
    def z(copies):
        topics = [(step, n) for step in (1, 2) for n in range(20)]
        rows = [{"step": s, "input": f"q{s}-{n}", "output": "pears" if s == 2 and n < 4 else "figs"} for s, n in topics]
        project.load(rows * copies, f"exp{copies}/all.jsonl")
        return {row["phrase"]: row["z"] for row in project.db.diff(1, 2, run=f"exp{copies}")}["pears"]

    assert z(8) == approx(z(1)) and z(1) < 2.5


@given(st.lists(st.text("ab é答\n", max_size=14), min_size=1, max_size=6), st.integers(1, 2))
def test_the_index_has_every_phrase_and_its_holders(texts, least):
    expected = {}
    for number, text in enumerate(texts):
        for line in text.split("\n"):
            words = list(re.finditer("答|[^ 答]+", line))
            for first, word in enumerate(words):
                for last in words[first : first + 4]:
                    expected.setdefault(line[word.start() : last.end()], set()).add(number)
    index = PhraseIndex([text.encode() for text in texts], least, 2)
    found = {text: set(index.texts_with(at).tolist()) for at, text in enumerate(index.spelled(np.arange(len(index))))}
    assert found == {text: holders for text, holders in expected.items() if len(holders) >= least}


def test_validation_and_a_run_on_one_side_only_are_no_change(project):
    for name, steps, text in (("exp/train", (1, 2), "same"), ("exp/val", (2,), "held out"), ("late", (2,), "other")):
        rows = [{"input": f"q{n}", "output": text, "step": step} for step in steps for n in range(20)]
        project.load(rows, f"{name}/all.jsonl")
    report = project.db.diff(1, 2)
    assert report == [] and "the rollouts of exp (train);" in report.notes[-1]
