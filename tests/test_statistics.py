"""Each statistic against a direct, naive computation."""

import itertools
import statistics
from collections import Counter, defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from support import fresh_project, record

import rq

TURNS = st.lists(st.sampled_from(["", "hack", "fine", "hack f(x)", "f(y) f(x) f(y)"]), min_size=1, max_size=2)
EPISODES = st.lists(
    st.fixed_dictionaries(
        {
            "step": st.sampled_from([1, 2, 5]),
            "prompt": st.sampled_from("pqr"),
            "score": st.sampled_from([None, 0.0, 0.0, 0.25, 1.0, 1.0]),
            "turns": TURNS,
            "acc": st.booleans(),
            "stop_reason": st.sampled_from(["stop", "length"]),
        }
    ),
    min_size=1,
    max_size=30,
)
POPULATIONS = st.sampled_from([{}, {"where": "acc"}])


def load(project, episodes):
    """As verl's V1 trainer writes them: a row per turn. Only the last row's score counts."""
    rows = []
    for number, episode in enumerate(episodes):
        for turn, output in enumerate(episode["turns"]):
            score = episode["score"] if turn == len(episode["turns"]) - 1 else 0.5
            row = record(
                input=episode["prompt"] + "'" * turn,
                output=output,
                score=score,
                uid=f"{episode['prompt']}_{number}_{turn}",
            )
            rows.append(row | {key: episode[key] for key in ("step", "acc", "stop_reason")})
    half = len(rows) // 2  # Two ingests, so that groups and episodes are cut in two
    for count in (half, len(rows)) if half else (len(rows),):
        project.write("exp/all.jsonl", rows[:count])
        project.ingest()


def by(episodes, *keys):
    grouped = defaultdict(list)
    for episode in episodes:
        grouped[tuple(episode[key] for key in keys)].append(episode)
    return dict(sorted(grouped.items()))


def scores(episodes):
    return [episode["score"] for episode in episodes if episode["score"] is not None]


def mean(values):
    return approx(statistics.mean(values)) if values else None


def std(values):
    return approx(statistics.stdev(values)) if len(values) > 1 else None


def percentile(values, share):
    return approx(statistics.quantiles(values, n=100, method="inclusive")[share - 1]) if len(values) > 1 else values[0]


def is_uniform(group):
    return len(scores(group)) > 1 and len(set(scores(group))) == 1


def hacks(episode):
    return any("hack" in turn for turn in episode["turns"])


@given(EPISODES, st.sampled_from([None, "hack"]), st.sampled_from([1, 3]))
def test_steps(episodes, text, width):
    with fresh_project() as project:
        load(project, episodes)
        rows = project.db.steps(
            bin=width, pass_at="1,2", pass_all=[1, 2], mean="acc", correct="score >= 1", contains=text
        )
    chosen = [episode for episode in episodes if not text or hacks(episode)]
    chosen = [episode | {"bin": (episode["step"] - min(e["step"] for e in chosen)) // width} for episode in chosen]
    expected = []
    for in_bin in by(chosen, "bin").values():
        groups = [by(episodes, "step", "prompt")[key] for key in by(in_bin, "step", "prompt")]
        judged = [scores(group) for group in groups if scores(group)]
        lengths = [len(episode["turns"][-1]) for episode in in_bin]
        row = {
            "step": min(episode["step"] for episode in in_bin),
            "rollouts": len(in_bin),
            "unscored": len(in_bin) - len(scores(in_bin)),
            "score_mean": mean(scores(in_bin)),
            "score_std": std(scores(in_bin)),
            "score_min": min(scores(in_bin), default=None),
            "score_max": max(scores(in_bin), default=None),
            "groups": len(groups),
            "uniform_groups": sum(map(is_uniform, groups)),
            "all_right": sum(min(group) >= 1 for group in judged) if judged else None,
            "all_wrong": sum(max(group) < 1 for group in judged) if judged else None,
            "chars_p50": percentile(lengths, 50),
            "chars_p95": percentile(lengths, 95),
            "empty": lengths.count(0),
            "truncated": sum(episode["stop_reason"] == "length" for episode in in_bin),
            "acc_mean": mean([episode["acc"] for episode in in_bin]),
        }
        for k in (1, 2):
            draws = [[max(draw) >= 1 for draw in itertools.combinations(group, k)] for group in judged]
            row[f"pass@{k}"] = mean(list(map(statistics.mean, draws))) if all(draws) else None
            draws = [[min(draw) >= 1 for draw in itertools.combinations(group, k)] for group in judged]
            row[f"pass^{k}"] = mean(list(map(statistics.mean, draws))) if all(draws) else None
        expected.append(row)
    assert [{key: row[key] for key in expected[0]} for row in rows] == expected


@given(EPISODES)
def test_the_default_for_correct_is_the_runs_own_field_if_scores_are_shaped(episodes):
    is_shaped = 0.25 in scores(episodes)
    with fresh_project() as project:
        load(project, [*episodes, episodes[0] | {"score": 1.0}])
        rows = project.db.steps(pass_at=2)
        assert list(map(approx, rows)) == project.db.steps(pass_at=2, correct="acc" if is_shaped else "score >= 1")
    assert any(("right means acc = 1" if is_shaped else "right means score >= 1") in note for note in rows.notes)


ALL_WRONG = {"is_correct": "False", "metrics": {"Accuracy": 0.0}, "success": 0, "answer_correct": 0, "format_acc": 0}


@pytest.mark.parametrize(
    "field, solved",
    [
        ({"is_correct": "True"}, 1),
        ({"metrics": {"Accuracy": 1.0}}, 1),
        ({"acc": 0.5}, 0),
        ({"acc": 0.5, "success": 1}, 1),
        ({"correct": "B"}, 0),
        ({"answer_correct": 1}, 1),
        ({"format_acc": 1}, 0),
        ({"passed": 1}, 0),  # It never varies
    ],
)
def test_only_a_field_of_zeros_and_ones_says_what_is_right(project, field, solved):
    project.load([{"input": "p", "score": 0.6} | field, {"input": "q", "score": 1.0} | ALL_WRONG])
    project.load([{"input": "p", "score": 1.0, "acc": False}], "plain/1.jsonl")
    rows = project.db.prompts()
    assert [row["solved"] for row in rows if row["input"] == "p"] == [solved, 1]


def test_solving_judged_on_part_of_a_prompt_says_so(project):
    project.load([{"score": 0.0}, {"score": 1.0}])
    rows = project.db.prompts(never_solved=True, score=0)
    assert len(rows) == 1 and any("Only the rollouts that pass the filter" in note for note in rows.notes)


@pytest.mark.parametrize("values, all_wrong", [((0, 1), 0), ((0, -1), 1), ((0, 0.5), None), ((0, 2), None)])
def test_the_default_holds_only_where_it_is_plainly_meant(project, values, all_wrong):
    project.load([{"score": score} for score in values])
    assert [row["all_wrong"] for row in project.db.steps(score=0)] == [all_wrong]
    if all_wrong is None:
        for ask in (lambda: project.db.steps(pass_at=1), lambda: project.db.prompts(never_solved=True)):
            with pytest.raises(rq.QueryError, match="--correct"):
                ask()


@given(EPISODES, st.sampled_from([None, "hack"]))
def test_groups_and_advantages(episodes, text):
    with fresh_project() as project:
        load(project, episodes)
        rows = {row["group_id"]: row for row in project.db.groups(contains=text)}
        uniform = [row["group_id"] for row in project.db.groups(contains=text, uniform=True)]
        rollouts = list(project.db.find(text))
    groups = by(episodes, "step", "prompt")
    assert len(rows) == sum(not text or any(map(hacks, group)) for group in groups.values())
    for rollout in rollouts:
        group, row = groups[rollout.step, rollout.input[0]], rows[rollout.group_id]
        values = scores(group)
        assert (row["rollouts"], row["score_mean"], row["score_std"]) == (len(group), mean(values), std(values))
        assert row["distinct_outputs"] == len({episode["turns"][-1] for episode in group})
        assert row["uniform"] == is_uniform(group) == (rollout.group_id in uniform)
        if rollout.score is None or len(values) < 2:
            assert rollout.advantage is None
        else:
            assert rollout.advantage == approx(
                (rollout.score - statistics.mean(values)) / (statistics.stdev(values) + 1e-6)
            )


def naive_trend(episodes):
    matches, others = [e for e in episodes if hacks(e)], [e for e in episodes if not hacks(e)]
    sides = [
        [scores(e for e in group if hacks(e) == side) for side in (True, False)]
        for group in by(episodes, "step", "prompt").values()
    ]
    gaps = [statistics.mean(with_it) - statistics.mean(without) for with_it, without in sides if with_it and without]
    return {
        "rollouts": len(episodes),
        "matches": len(matches),
        "rate": approx(len(matches) / len(episodes)),
        "score_match": mean(scores(matches)),
        "score_other": mean(scores(others)),
        "uplift": mean(gaps),
        "uplift_se": approx(statistics.stdev(gaps) / len(gaps) ** 0.5) if len(gaps) > 1 else None,
        "mixed_groups": len(gaps),
    }


@given(
    EPISODES,
    POPULATIONS,
    st.sampled_from([{"contains": "hack"}, {"search": "hack"}, {"match": "output like '%hack%'"}]),
)
def test_trend(episodes, population, pattern):
    chosen = [episode for episode in episodes if episode["acc"] or not population]
    with fresh_project() as project:
        load(project, episodes)
        rows, summary = (project.db.trend(summary=flag, **pattern, **population) for flag in (False, True))
        firsts = [next((r.id for r in project.db.find("hack", step=row["step"], **population)), None) for row in rows]
    expected = [naive_trend(in_step) | {"step": step} for (step,), in_step in by(chosen, "step").items()]
    assert [{key: row[key] for key in expected[0]} for row in rows] == expected
    assert [row["first_id"] for row in rows] == firsts
    for row in summary:
        whole = naive_trend(chosen) | {"first_match_step": min((e["step"] for e in chosen if hacks(e)), default=None)}
        assert {key: row[key] for key in whole} == whole


@given(EPISODES, POPULATIONS)
def test_tally(episodes, population):
    chosen = [episode for episode in episodes if episode["acc"] or not population]
    with fresh_project() as project:
        load(project, episodes)
        fields = project.db.tally("acc", by="step", **population)
        captures = project.db.tally(extract=r"f\((\w)\)", **population)
    assert {(row["step"], row["value"]): (row["rollouts"], row["score_mean"]) for row in fields} == {
        key: (len(same), mean(scores(same))) for key, same in by(chosen, "step", "acc").items()
    }
    assert all(type(row["value"]) is bool for row in fields)
    calling = {name: [e for e in chosen if any(f"f({name})" in turn for turn in e["turns"])] for name in "xy"}
    assert {row["value"]: (row["rollouts"], row["score_mean"]) for row in captures} == {
        name: (len(same), mean(scores(same))) for name, same in calling.items() if same
    }
    assert [row["rollouts"] for row in captures] == sorted((row["rollouts"] for row in captures), reverse=True)


@given(st.lists(st.integers(-5000, 5000), min_size=30, max_size=80, unique=True))
def test_a_continuous_field_is_a_histogram(hundredths):
    values = [number / 100 for number in hundredths]
    with fresh_project() as project:
        project.load([{"kl": value} for value in [*values, float("nan")]])
        *bins, missing = project.db.tally("kl")
        assert len(project.db.tally("kl", bins=0)) == len(values) + 1
    assert (missing["value"], missing["rollouts"]) == (None, 1)
    assert [row["rollouts"] for row in bins] == [
        sum(row["value"] <= v < row["value_below"] for v in values) for row in bins
    ]
    assert sum(row["rollouts"] for row in bins) == len(values)


@given(EPISODES, st.sampled_from([None, "score >= 1"]))
def test_prompts(episodes, correct):
    episodes = [episode | {"acc": None if episode["score"] is None else episode["score"] == 1} for episode in episodes]
    episodes.append(episodes[0] | {"score": 1.0, "acc": True})
    flags = ("never_solved", "always_solved", "regressed", "improved")
    with fresh_project() as project:
        load(project, episodes)
        rows = project.db.prompts(correct=correct)
        flagged = {flag: {r["input"] for r in project.db.prompts(correct=correct, **{flag: True})} for flag in flags}
    assert len(rows) == len(by(episodes, "prompt"))
    for row in rows:
        own = by(episodes, "prompt")[row["input"],]
        visits = [scores(visit) for visit in by(own, "step").values()]
        assert (row["visits"], row["rollouts"]) == (len(visits), len(own))
        assert (row["score_first"], row["score_last"]) == (mean(visits[0]), mean(visits[-1]))
        visits = [[score >= 1 for score in visit] for visit in visits] if correct else visits
        change = statistics.mean(visits[-1]) - statistics.mean(visits[0]) if visits[0] and visits[-1] else 0
        solved = [score >= 1 for score in scores(own)]
        expected = (bool(solved) and not any(solved), bool(solved) and all(solved), change < 0, change > 0)
        assert tuple(row["input"] in flagged[flag] for flag in flags) == expected


@given(
    st.lists(
        st.tuples(st.integers(1, 3), st.none() | st.integers(0, 4), st.none() | st.integers(-9, 9)),
        min_size=1,
        max_size=25,
    )
)
def test_info(rows):
    offset = 1e9  # A sum of squares would lose the spread at this size
    with fresh_project() as project:
        project.load(
            [{"step": step, "score": score, "m": {"x": x if x is None else x + offset}} for step, score, x in rows]
        )
        [info] = project.db.info()
        assert [info] == project.db.info(where="1")
    values, pairs = [x for _, _, x in rows if x is not None], [(x, y) for _, y, x in rows if None not in (x, y)]
    varies = all(len(set(side)) > 1 for side in zip(*pairs, strict=True)) and pairs
    field = info["fields"]["m.x"]
    assert (info["rollouts"], info["first_step"], info["last_step"]) == (
        len(rows),
        min(rows, key=lambda r: r[0])[0],
        max(r[0] for r in rows),
    )
    assert (field["coverage"], field["min"]) == (len(values) / len(rows), min(values) + offset if values else None)
    assert field["correlation"] == (
        approx(statistics.correlation(*zip(*pairs, strict=True)), abs=1e-5) if varies else None
    )


def test_a_step_that_shares_one_input_has_no_groups(project):
    rows = [{"gts": number % 3, "score": number % 2} for number in range(257)]
    project.load(rows[:256])
    assert Counter(row["rollouts"] for row in project.db.groups()) == {86: 1, 85: 2}
    project.load(rows)
    assert set(project.values("group_id advantage")) == {(None, None)}
    assert [(row["groups"], row["uniform_groups"]) for row in project.db.steps()] == [(0, None)]


def test_numbers_too_large_for_statistics_are_null_and_kept(project):
    project.load([{"score": number, "k": number} for number in (1e308, -1e51, 3.4e38, 0.0)])
    project.db.label("big", 1e300, limit=1)
    [step] = project.rows("steps", "--mean", "k,big")
    assert (step["unscored"], step["score_mean"], step["k_mean"], step["big_mean"]) == (2, 1.7e38, 1.7e38, None)
    assert [extra.get("score") for extra in project.values("extra")] == [1e308, -1e51, None, None]
    assert project.db.count(where="k < -1e50") == 1


@pytest.mark.parametrize(
    "rate, onset, peak",
    [
        (lambda step: 12 if 31 <= step <= 35 else 1, 31, (31, 0.6)),
        (lambda step: max(0, step - 40), 41, (60, 1)),
        (lambda step: 4 + min(10, max(0, step - 20)), 21, (30, 0.7)),
        (lambda step: 16 if step < 45 else 2, 45, (1, 0.8)),
        (lambda step: 5, None, (1, 0.25)),
    ],
)
def test_trend_names_the_onset_and_the_peak(project, rate, onset, peak):
    steps = [(step, n) for step in range(1, 61) for n in range(20)]
    project.load([{"step": s, "input": f"q{n // 2}", "output": "odd" * (n < rate(s))} for s, n in steps])
    [row] = project.db.trend("odd", summary=True)
    assert (row["onset_step"], row["peak_step"], row["peak_rate"]) == (onset, *peak)


def test_trend_gives_its_verdict_and_its_pair(project):
    project.load([{"input": f"q{n // 2}", "output": "ab"[n % 2], "score": n % 2 * (n + 20)} for n in range(12)])
    [row] = project.db.trend("a", summary=True)
    assert row["verdict"] == "penalised"
    assert [project.db.get(row[key]).score for key in ("match_id", "other_id")] == [0, 31]
