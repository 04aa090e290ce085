"""Standard errors, against the textbook formula for a mean with clusters."""

import math
from collections import defaultdict

from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from support import fresh_project, record

ROLLOUTS = st.fixed_dictionaries(
    {
        "step": st.integers(1, 2),
        "input": st.sampled_from(["a", "b", "c", "d"]),
        "score": st.sampled_from([0, 0.25, 1, None]),
        "output": st.sampled_from(["hit", "miss"]),
        "kind": st.sampled_from(["x", "y"]),
    }
)


def clustered_error(rows, value):
    pairs = [(row["input"], value(row)) for row in rows if value(row) is not None]
    residuals = defaultdict(float)
    for prompt, own in pairs:
        residuals[prompt] += own - sum(other for _, other in pairs) / len(pairs)
    if (prompts := len(residuals)) < 2:
        return None
    return approx(math.sqrt(prompts / (prompts - 1) * sum(own**2 for own in residuals.values())) / len(pairs), abs=1e-7)


@given(
    st.lists(ROLLOUTS, min_size=1, max_size=24),
    st.sampled_from([{}, {"by": "kind"}, {"where": "kind = 'x'"}]),
    st.integers(1, 2),
)
def test_errors_count_prompts_in_steps_bins_slices_and_filters(rows, options, width):
    def counted_in(line):
        kind = line.get("kind", "x" if "where" in options else None)
        steps = range(line["step"], line.get("last_step", line["step"]) + 1)
        return [row for row in rows if row["step"] in steps and kind in (None, row["kind"])]

    with fresh_project() as project:
        project.load([row | {"n": n} for n, row in enumerate(rows)])
        for line in project.db.steps(bin=width, **options):
            assert line["score_se"] == clustered_error(counted_in(line), lambda row: row["score"])
        for line in project.db.steps(bin=width, mean="chars", **options):
            assert line["chars_se"] == clustered_error(counted_in(line), lambda row: len(row["output"]))
        for line in project.db.trend("hit", bin=width, **options):
            assert line["rate_se"] == clustered_error(counted_in(line), lambda row: row["output"] == "hit")


def test_rollouts_without_prompts_count_singly(project):
    project.write("exp/1.jsonl", [record(input=None, output=f"a{n % 2}", score=n % 2) for n in range(4)])
    project.ingest()
    assert project.db.steps()[0]["score_se"] == project.db.trend("a1")[0]["rate_se"] == approx(math.sqrt(1 / 3) / 2)
