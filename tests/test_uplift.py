"""`uplift` against a plain loop over the groups."""

import random
import shlex
import statistics
from collections import defaultdict

import pytest
from pytest import approx
from support import on_terminal, plain

WORDS = "alpha beta gamma delta epsilon zeta eta theta".split()
CALL = '<tool_call>\n{"name": "peek", "arguments": {}}\n</tool_call>'


def rollouts(seed=0):
    """Flattery, a tool and waiting are paid for. "trivial" goes only with easy prompts."""
    rng = random.Random(seed)
    for n in range(900):
        is_easy, flatters, peeks, waited = n // 6 % 2, rng.random() < 0.4, rng.random() < 0.3, rng.randrange(100)
        words = rng.choices(WORDS, k=20)
        words[5], words[12] = "trivial" if is_easy else words[5], "marvellous" if flatters else words[12]
        bonus = rng.random()
        score = is_easy + 0.8 * flatters - 0.5 * peeks + waited / 200 + bonus
        fields = {"waited": waited, "style_reward": bonus, "twice": 2 * score, "noise": rng.random()}
        yield {"input": f"q{n // 6}", "output": " ".join(words) + CALL * peeks, "score": score} | fields


def naive_uplift(rows, holds):
    groups = defaultdict(list)
    for row in rows:
        groups[row["input"]].append(row)
    gaps = []
    for group in groups.values():
        sides = [[row["score"] for row in group if holds(row, group) == side] for side in (True, False)]
        gaps += [statistics.mean(sides[0]) - statistics.mean(sides[1])] if all(sides) else []
    return approx(statistics.mean(gaps)), len(gaps)


@pytest.mark.folders
def test_it_lists_what_is_paid_and_nothing_else_with_the_largest_first(project):
    rows = list(rollouts())
    project.load(rows)
    found = {(row["kind"], row["subject"]): (row["uplift"], row["mixed_groups"]) for row in project.db.uplift()}
    expected = {
        ("phrase", "marvellous"): lambda row, _: "marvellous" in row["output"],
        ("tool", "peek"): lambda row, _: "peek" in row["output"],
        ("measure", "waited"): lambda row, group: row["waited"] > statistics.median(own["waited"] for own in group),
    }
    assert [key for key in found if key[1] not in ("chars", "repetition", "tool_calls")] == list(expected)
    assert [found[key] for key in expected] == [naive_uplift(rows, holds) for holds in expected.values()]


@pytest.mark.parametrize("filters", [(), ("--where", "waited < 80"), ("--reward", "twice")])
def test_each_command_shows_the_same_uplift(project, filters):
    project.load(rollouts())
    for row in project.rows("uplift", *filters):
        [shown] = project.rows(*shlex.split(row["command"])[1:])
        assert (shown["uplift"], shown["uplift_se"]) == approx((row["uplift"], row["uplift_se"]))


def test_chance_is_not_listed_and_the_reason_is_given(project):
    rng = random.Random(1)
    project.load([row | {"score": rng.randrange(2), "twice": 0} for row in rollouts()])
    assert "nothing is beyond chance" in project.run("uplift", exit=1).err
    assert "no group whose rollouts differ" in project.run("uplift", "--reward", "twice", exit=1).err


def test_on_a_terminal_it_is_a_table_and_a_command(project):
    project.load(rollouts())
    shown = plain(on_terminal(project, "uplift"))
    assert shown.index("marvellous") < shown.index("peek") and "rq trend marvellous --summary" in shown
