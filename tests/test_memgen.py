import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import fresh_project
from writers import EQUALS, RULE, memgen_log, memgen_samples

from rq.formats.containers.memgen_log import MEMGEN_TEXT_LOG
from rq.formats.records import Rejected
from rq.formats.source import NotRolloutsError, Source

LOG, TWIN = "exp/logs/grpo_logs.txt", "exp/logs/grpo_samples.jsonl"
BLOCKS = [
    (
        0,
        "train",
        [{"prompt": p, "completion": f"{p}\n{RULE}\nReward: 9\r{n}", "reward": n / 3} for n, p in enumerate("aaba")],
    ),
    (3, "eval", [{"prompt": "a", "completion": "", "reward": 1.0, "stop": "unknown"}]),
]
COMPLETIONS = [sample["completion"] for _, _, samples in BLOCKS for sample in samples]


@pytest.mark.parametrize("version", ["first", "baseline", "image", "latest"])
def test_the_two_logs_are_one_set_of_rollouts(project, version):
    project.write(LOG, memgen_log(BLOCKS, version))
    project.write(TWIN, memgen_samples(BLOCKS, version))
    project.ingest()
    assert project.values("run split step input") == [("exp", "train", 0, p) for p in "aaba"] + [("exp", "val", 3, "a")]
    assert project.values("output tokens") == [(text, len(text)) for text in COMPLETIONS]
    assert project.values("score") == [0, 1 / 3, 2 / 3, 1, 1]
    assert project.values("stop_reason") == ([None] * 5 if version == "first" else ["eos"] * 4 + [None])
    assert [row["rollouts"] for row in project.db.groups()] == [2, 1, 1, 1]
    assert project.db.count(where="_accuracy_reward > 0.5 and _format_reward is not 0") == 3
    assert project.ingest(TWIN)["rollouts"] == 0


@pytest.mark.parametrize("version", ["baseline", "image", "latest", "trigger"])
def test_the_text_log_alone(project, version):
    project.write(LOG, memgen_log(BLOCKS, version))
    project.ingest()
    second = list(project.db.find())[1]
    assert project.values("output") == COMPLETIONS
    if version == "trigger":
        assert (second.score, second.ground_truth) == (None, None)
    else:
        assert (second.score, second.ground_truth, second.extra["solution"]) == (0.333333, "4\nor four", "x")
        assert second.extra.get("verify") == (None if version == "latest" else True)


@pytest.mark.parametrize(
    "version, steps", [("first", [0, 0, 0, 0, 3]), ("baseline", [None] * 5), ("latest", [None] * 5)]
)
def test_the_json_log_alone_and_then_with_the_text_log(project, version, steps):
    project.write(TWIN, memgen_samples(BLOCKS, version))
    project.ingest()
    assert project.values("step output") == list(zip(steps, COMPLETIONS, strict=True))
    project.write(LOG, memgen_log(BLOCKS, version))
    assert project.ingest()["rollouts"] == 0
    assert project.values("step output") == list(zip([0, 0, 0, 0, 3], COMPLETIONS, strict=True))


@pytest.mark.parametrize("ending", [b"", b"\n\n\n", b"\n  \n"])
def test_an_editors_last_lines_make_no_difference(project, ending):
    project.write(LOG, memgen_log(BLOCKS)[:-1] + ending)
    assert (project.ingest()["unfinished"], project.values("output")) == (0, COMPLETIONS)


def test_a_twin_that_catches_up_adds_token_counts_and_no_rollouts(project):
    project.write(LOG, memgen_log(BLOCKS))
    project.write(TWIN, memgen_samples(BLOCKS[:1]))
    assert (project.ingest()["rollouts"], project.values("tokens")[-1]) == (5, None)
    project.write(TWIN, memgen_samples(BLOCKS))
    assert (project.ingest()["rollouts"], project.values("tokens")[-1]) == (0, 0)


def test_a_restart_empties_the_logs_and_keeps_the_earlier_attempt(project):
    for blocks in (BLOCKS, [], BLOCKS[1:]):
        project.write(LOG, memgen_log(blocks))
        project.write(TWIN, memgen_samples(blocks))
        project.ingest()
    assert (project.db.count(), project.db.count(run="exp~1")) == (1, 5)


LABELS = [
    RULE,
    EQUALS,
    "\n",
    "\n",
    "\r",
    "答",
    "[Sample 0]",
    "Prompt: ",
    "Completion: ",
    "Stop reason: eos",
    "Reward: 1.0",
    "Solution: ",
]
TEXT = st.lists(st.sampled_from(LABELS), max_size=5).map("".join)
SAMPLES = st.lists(
    st.fixed_dictionaries({"prompt": TEXT, "completion": TEXT, "reward": st.just(1 / 3)}), min_size=1, max_size=3
)


@given(
    st.lists(st.tuples(st.integers(0, 1), st.just("train"), SAMPLES), min_size=1, max_size=2).map(
        lambda b: sorted(b, key=lambda x: x[0])
    ),
    st.sampled_from(["first", "baseline", "latest"]),
    st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), max_size=3),
)
def test_growing_logs_full_of_false_labels_end_right(blocks, version, cuts):
    log, twin = memgen_log(blocks, version), memgen_samples(blocks, version)
    with fresh_project() as project:
        project.load([{}], "other/1.jsonl")
        for log_share, twin_share in zip(
            *(sorted([*shares, 1]) for shares in zip((0, 0), *cuts, strict=True)), strict=True
        ):
            project.write(LOG, log[: 210 + int(log_share * (len(log) - 210))])
            project.write(TWIN, twin[: int(twin_share * len(twin))])
            assert project.ingest("other", "exp")["rewritten"] == 0
        assert project.values("step input output score tokens", run="exp") == [
            (step, s["prompt"], s["completion"], 1 / 3, len(s["completion"]))
            for step, _, samples in blocks
            for s in samples
        ]
        assert project.db.sql("select * from problems") == []


@given(
    st.lists(
        st.tuples(st.integers(0, 1500), st.integers(0, 90), st.binary(max_size=8) | TEXT.map(str.encode)), max_size=5
    )
)
def test_any_damage_gives_records_or_a_rejection(edits):
    data = memgen_log(BLOCKS)
    for at, removed, inserted in edits:
        data = data[:at] + inserted + data[at + removed :]
    with fresh_project() as project:
        try:
            values = list(MEMGEN_TEXT_LOG.values(Source(str(project.write(LOG, data))), data))
        except NotRolloutsError:
            values = []
    assert len(values) <= data.count(b"[Sample ") + 1
    assert all(isinstance(value.data, Rejected) or {"prompt", "completion"} <= value.data.keys() for value in values)
