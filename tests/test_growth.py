"""Work and memory that must not grow faster than the input. They are counted, not timed."""

import sys
import tracemalloc
from functools import partial
from itertools import count

import pytest
from chats import episode_rows

from rq.conversation.cutting import Conversation
from rq.output.machine import write_rows
from rq.store.connection import Connection
from rq.store.summaries.fields import MOST_FIELDS

LOOPS = ["<tool_response>", "\nuser\n", "\nuser\nx<tool_response>", "<think>", "<think><tool_call>", "<tool_call>{"]
LOOPS += ["\nsystem\n<tool_response></tool_response>", "<tool_call><function=f><parameter=a>", "</think>", "\ntool\n"]


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("known", [None, []])
def test_a_looping_output_is_searched_a_fixed_number_of_times(loop, known):
    class Counted(bytes):
        searched = 0

        def find(self, wanted, start, end=None):
            found = super().find(wanted, start, end)
            Counted.searched += (found if found >= 0 else end or len(self)) - start
            return found

    output = Counted(b"assistant\n" + loop.encode() * 1000)
    assert Conversation(output, known).parts
    assert Counted.searched <= 5 * len(output)


def peak_memory(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("analysis", ["prompts", "groups"])
@pytest.mark.parametrize("order", [{"limit": 1}, {"limit": 1, "sort": "-rollouts"}, {"sample": 1}], ids=str)
def test_a_report_holds_only_the_rows_that_it_keeps(project, analysis, order):
    peaks = []
    for run, size in (("warm", 1), ("small", 300), ("large", 3000)):
        project.load([{"input": f"{n} " + "x" * 2000} for n in range(size)], f"{run}/1.jsonl", no_index=True)
        peaks.append(peak_memory(lambda run=run: getattr(project.db, analysis)(run=run, **order)))
    assert peaks[2] - peaks[1] < 100 * 2700  # A row that is held takes several times that


def test_markdown_is_written_as_it_comes(tmp_path):
    def rows():
        for number in range(200):
            assert number < 100 or file.tell() > 0
            yield {"n": number}

    with (tmp_path / "out.md").open("wb") as file:
        write_rows("markdown", ["n"], rows(), file)
    assert (tmp_path / "out.md").read_text().split("\n")[2:] == [*(f"| {n} |" for n in range(200)), ""]


def test_keys_beyond_the_limit_are_not_listed_but_can_be_asked_for(project):
    for step in (1, 2):
        rows = [{"step": step, f"key{step}_{n}": "True", "acc": n % 2} for n in range(MOST_FIELDS + 200)]
        project.load(rows, f"exp/{step}.jsonl")
    report = project.db.info()
    fields = report[0]["fields"]
    assert (len(fields), fields["acc"]["coverage"], fields["acc"]["mean"]) == (MOST_FIELDS, 1, 0.5)
    assert "Only the first" in report.notes[0]
    assert project.values("step position", where="key2_1100") == [(2, 1101)]


def test_after_an_ingest_only_its_own_runs_are_checked(project):
    project.load([{"score": None}], "faulty/1.jsonl")
    project.write("exp/1.jsonl", [{"input": "q", "output": "a", "score": 1}])
    assert "rq check" not in project.run("ingest", "exp").err


def sqlite_steps(monkeypatch, work):
    """How many thousand instructions SQLite runs."""
    ticks = count()
    original = Connection.set_progress_handler
    monkeypatch.setattr(Connection, "set_progress_handler", lambda db, *_: original(db, lambda: next(ticks) < 0, 1000))
    work()
    monkeypatch.undo()
    return next(ticks)


@pytest.mark.parametrize(
    "ask",
    [
        lambda db: db.tools(by="repo"),
        lambda db: db.trend("move 1", by="repo"),
        lambda db: db.trend(match="chars > 8", by="repo"),
        lambda db: db.tally("chars", by="repo"),
        lambda db: db.steps(by="repo"),
    ],
)
def test_slices_of_episodes_cost_no_more_than_their_rows(project, monkeypatch, ask):
    costs = []
    for tasks in (50, 400):
        project.load([row | {"repo": f"r{n}"} for n in range(tasks) for row in episode_rows(2, 2, n)], no_index=True)
        costs.append(sqlite_steps(monkeypatch, lambda: ask(project.db)))
    assert costs[1] < 12 * costs[0]


def python_lines(work):
    """How many lines Python runs."""
    lines = count()

    def trace(*_):
        next(lines)
        return trace

    sys.settrace(trace)
    try:
        assert work()
    finally:
        sys.settrace(None)
    return next(lines)


def test_pairs_look_at_each_member_of_a_group_a_few_times(project):
    calls = []
    for size in (100, 800):
        rows = [{"input": f"q{n // 2}", "output": str(n), "score": n % 2, "g": 1} for n in range(size)]
        project.load(rows, f"exp{size}/1.jsonl", map={"group_id": "g"})
        calls.append(python_lines(partial(project.db.export, "pairs", run=f"exp{size}")))
    assert calls[1] < 12 * calls[0]
