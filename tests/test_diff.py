import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from support import ROOT, fresh_project

import rq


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
def test_rates_and_z_are_those_of_a_direct_count(before, after):
    with fresh_project() as project:
        project.load([{"step": step, "output": text} for step, side in ((1, before), (2, after)) for text in side])
        rows = project.db.diff(1, 2)
        examples = [project.db.get(row["example_id"]) for row in rows]
    assert [abs(row["z"]) for row in rows] == sorted((abs(row["z"]) for row in rows), reverse=True)
    for row, example in zip(rows, examples, strict=True):
        a, b = (sum(row["phrase"] in text for text in side) for side in (before, after))
        assert (row["rate_a"], row["rate_b"]) == (a / len(before), b / len(after))
        assert row["phrase"] in example.output and example.step == (2 if row["rate_b"] > row["rate_a"] else 1)
        prior = max(1, (len(before) + len(after)) / 10)
        yes = prior * (a + b) / (len(before) + len(after))
        cells = [(hits + yes, len(side) - hits + prior - yes) for hits, side in ((a, before), (b, after))]
        log_odds = [math.log(with_it / without) for with_it, without in cells]
        assert row["z"] == approx((log_odds[1] - log_odds[0]) / math.sqrt(sum(1 / n for pair in cells for n in pair)))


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
