"""What an ingest does differently when it is large. The limits are lowered, so that small dumps reach them."""

import statistics
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import dying, fresh_project, record

from rq.core.observer import Observer


def schema(project):
    return project.db.sql("SELECT name, sql FROM main.sqlite_master ORDER BY name")


@pytest.mark.folders
def test_request_ids_are_found_while_their_index_is_dropped_and_the_next_ingest_builds_it(project, monkeypatch):
    project.write("exp/0.jsonl", [record(step=0, request_id="first")])
    project.ingest()
    whole = schema(project)
    project.write("exp/1.jsonl", [record(step=1, request_id=f"Req-{n:02}", output=f"o{n}") for n in range(30)])
    monkeypatch.setattr("rq.store.request_index._FEWEST_ROWS", 10)
    with dying(at_batch=21):
        project.ingest()
    assert {row["name"] for row in whole} - {row["name"] for row in schema(project)} == {"entries_by_request"}
    for _ in ("without the index", "with it"):
        assert [row.output for row in project.db.find(reqid="req07")] == ["o7"]
        assert project.db.count(reqid=["first", "req-0", "req12,req13", "none"]) == 13
        project.ingest()
        assert schema(project) == whole


def test_an_ingest_that_adds_less_than_there_was_keeps_the_index(project, monkeypatch):
    monkeypatch.setattr("rq.store.request_index._FEWEST_ROWS", 10)
    project.write("exp/0.jsonl", [record(step=0, output=f"o{n}") for n in range(30)])
    project.ingest()
    whole = schema(project)
    project.write("exp/1.jsonl", [record(step=1, output=f"o{n}") for n in range(29)])
    with dying(at_batch=28):
        project.ingest()
    assert project.db.count() == 58
    assert schema(project) == whole


@pytest.mark.folders
@given(
    rows=st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("xyz"), st.sampled_from([None, 0, 0.5, 1]))),
    most_unsettled=st.integers(1, 12),
    batch_size=st.sampled_from([1, 2000, 1 << 20]),
)
def test_groups_are_the_same_however_their_rows_fall_into_batches(rows, most_unsettled, batch_size):
    rows = [("a", "x", 1), *rows]
    members = defaultdict(list)
    for prompt, output, score in rows:
        members[prompt].append((output, score))
    expected = []
    for own in members.values():
        scores = [score for _, score in own if score is not None]
        mean = pytest.approx(statistics.mean(scores)) if scores else None
        std = pytest.approx(statistics.stdev(scores)) if len(scores) > 1 else None
        expected.append((len(own), len({output for output, _ in own}), mean, std))
    with fresh_project() as project, pytest.MonkeyPatch.context() as patch:
        patch.setattr("rq.store.writer._MOST_UNSETTLED_ROWS", most_unsettled)
        patch.setattr("rq.ingest.parsing._BATCH_SIZE", batch_size)
        patch.setattr("rq.formats.guesses._MOST_RECORDS", 1)
        project.load([{"input": prompt, "output": output, "score": score} for prompt, output, score in rows])
        columns = "rollouts, distinct_outputs, score_mean, score_std"
        assert [tuple(row.values()) for row in project.db.sql(f"SELECT {columns} FROM groups ORDER BY ref")] == expected


@pytest.mark.parametrize("index", [True, False])
def test_a_writer_that_has_to_wait_indexes_words_meanwhile(project, monkeypatch, index):
    for step in range(6):
        project.write(f"exp/{step}.jsonl", [record(step=step, output=f"word{n % 2} " * 10) for n in range(10)])
    monkeypatch.setattr("rq.store.catch_up._IDLE_SECONDS", -1)
    monkeypatch.setattr("rq.store.word_index._CHARS_AT_ONCE", 1000)
    monkeypatch.setattr("rq.ingest.pipeline._SECONDS_PER_COMMIT", 0)
    seen = []

    def look(*_):
        [state] = project.db.sql("SELECT last_entry, indexed_entry FROM state")
        assert project.db.count(search="word1") == state["last_entry"] // 2
        seen.append(state)

    monkeypatch.setattr(Observer, "advance", look)
    project.db.ingest(project.folder / "exp", no_index=not index)
    assert any(0 < state["indexed_entry"] < state["last_entry"] < 60 for state in seen) is index
    project.ingest()
    project.assert_intact()
