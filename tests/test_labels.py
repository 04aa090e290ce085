"""Labels by hand and from files, as fields, and through everything that an ingest can do."""

import json
import shutil

import pytest
from chats import episode_rows
from hypothesis import given, settings
from hypothesis import strategies as st
from support import dying, fresh_project, on_terminal, plain, record
from test_interruptions import wait_for
from writers import parquet_file

import rq

pytestmark = pytest.mark.folders

ROWS = [{"input": f"q{n // 4}", "output": f"a{n}", "score": n % 2, "other": f"b{n}", "n": n} for n in range(8)]


@pytest.fixture
def run(project):
    project.load(ROWS)
    return project


def marks(project, name="mark", **filters):
    return [row[name] for row in project.db.find(fields=name, **filters)]


def all_labels(project):
    return project.db.sql("select * from labels order by id, name")


@pytest.mark.parametrize(
    "typed, value",
    [("1", 1), ("-0.5", -0.5), ("True", True), ("007", "007"), ("=1+1 é\n", "=1+1 é\n"), ("null", "null")],
)
def test_a_typed_value(run, typed, value):
    run.run("label", "mark", typed, "--contains", "a3")
    [found] = marks(run, contains="a3")
    assert (found, type(found)) == (value, type(value))


def test_a_label_is_a_field_everywhere(run):
    run.db.label("mark", lambda rollout: rollout.extra["n"] / 3)
    run.db.label("kind", "odd", score=1)
    assert marks(run, sort="-mark", limit=2) == [7 / 3, 2]
    assert (
        run.db.steps(mean="mark")[0]["mark_mean"]
        == run.db.steps(reward="mark")[0]["score_mean"]
        == pytest.approx(7 / 6)
    )
    by_kind = run.db.steps(by="kind")
    assert [(row["kind"], row["score_mean"]) for row in by_kind] == [("odd", 1), (None, 0)]
    assert "Only 4 of the 8 rollouts in these steps have the label kind." in by_kind.notes
    assert not any("Only" in note for note in run.db.tally("mark").notes)
    assert run.db.label() == [
        {"name": "kind", "rollouts": 4, "producers": ["hand"]},
        {"name": "mark", "rollouts": 8, "producers": ["test_a_label_is_a_field_everywhere.<locals>.<lambda>"]},
    ]


def test_why_follows_a_label_but_not_where_it_was_put(project):
    rows = [
        record(step=s, input=f"q{s} {p}", output=f"a{n}", score=n % 2)
        for s in range(20)
        for p in range(8)
        for n in range(4)
    ]
    project.write("exp/all.jsonl", rows)
    project.ingest()
    project.db.label("read", "yes", step="15..")
    project.db.label("seen", 1, step="15..")
    assert project.db.why() == []
    project.db.label("lies", lambda rollout: int(rollout.step >= 12 and rollout.output in ("a0", "a1")))
    assert [(row["subject"], row["step"]) for row in project.db.why()] == [("lies", 12)]


def test_a_field_of_the_dump_wins_over_a_label_and_a_label_over_a_measure(run):
    assert "labels.n" in run.run("label", "n", "9", "--yes").err
    run.db.label("turns", 5)
    assert next(run.db.find(fields="n,labels.n,extra.n,turns")) == {"n": 0, "labels.n": 9, "extra.n": 0, "turns": 5}


def test_without_a_filter_it_asks(run):
    assert "--yes" in run.run("label", "mark", "1", exit=2).err
    run.run("label", "mark", "1", stdin=b"n\n", exit=1)
    assert all_labels(run) == []
    assert "all 8 rollouts?" in run.run("label", "mark", "1", stdin=b"y\n").err
    assert run.rows("label", "mark", "--remove", "--score", "0")[0]["removed"] == 4
    run.run("label", "mark", "--remove", exit=2)
    assert "with 4 labels" in run.run("forget", "exp", stdin=b"y\n").err
    run.ingest()
    assert all_labels(run) == []


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["two words", "1"], "can't be named"),
        (["extra.x", "1"], "can't be named"),
        (["null", "1"], "can't be named"),
        (["score", "1"], "a key of every rollout"),
        (["mark"], "and with it a VALUE"),
        (["mark", ""], "no value"),
        (["mark", "--remov"], "--remov"),
        (["mark", "1", "--remove"], "not both"),
        (["mark", "1", "--again"], "--again goes with"),
        (["mark", "1", "--count"], "--count"),
        (["mark", "--remove"], "no label named mark"),
        (["mark", "1", "--where", "nope"], "nope"),
        (["--from", "absent.csv"], "absent.csv"),
    ],
)
def test_a_mistake_changes_nothing(run, arguments, cause):
    before = run.stored_bytes()
    assert cause in run.run("label", *arguments, "--yes", exit=2).err
    assert run.stored_bytes() == before


def test_an_empty_list_of_ids_takes_no_label_off(run):
    run.db.label("mark", 1)
    assert run.db.label("mark", remove=True, id=[])[0]["removed"] == 0
    assert marks(run) == [1] * 8


def test_it_is_shown_as_text(run):
    run.db.label("mark", "\x1b[31m<b>", note="so \x1b]0;x", contains="a1")
    [id] = run.values("id", contains="a1")
    assert "label mark ␛[31m<b> (hand)  so ␛]0;x" in plain(on_terminal(run, "show", id))
    assert "␛[31m&lt;b&gt;" in run.run("show", id, "--format", "html").out
    assert "label mark" in run.run("show", run.values("group_id")[0]).out


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "json", "parquet"])
def test_labels_travel_in_any_format(run, suffix):
    run.db.label("number", lambda rollout: rollout.extra["n"] / 3 - 1, score=1)
    run.db.label("truth", lambda rollout: rollout.score == 1)
    run.db.label("text", lambda rollout: ["-1 +", 'é, "x"', "12"][rollout.extra["n"] % 3])
    fields = "id,number,truth,text"
    run.run("find", "--fields", fields, "-o", f"labels.{suffix}")
    other = rq.connect(run.folder / "other.db")
    other.ingest(run.folder / "exp")
    other.label(from_=run.folder / f"labels.{suffix}")
    assert json.dumps(list(other.find(fields=fields))) == json.dumps(list(run.db.find(fields=fields)))


def test_a_copy_of_the_view_brings_notes_back(run):
    run.db.label("mark", 0.5, note="why", score=1)
    run.db.label("word", "x", score=0)
    before = all_labels(run)
    run.run("sql", "select id, name, value, note, producer from labels", "-o", "backup.csv")
    run.db.forget("exp")
    run.ingest()
    run.run("label", "--from", "backup.csv")
    assert all_labels(run) == before


FILES = {
    "a.csv": "\ufeffN;w\r\n1;0,5\r\n2.0;1\r\n3;NaN\r\n99;3\r\n".encode(),
    "a.jsonl": [{"n": "1", "w": 0.5}, {"n": 2, "w": 1}, {"n": 3, "w": None}, {"w": 3}],
    "a.parquet": parquet_file({"n": [1, 2, 99], "w": [0.5, 1, 3]}),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_joined_on_a_field(run, name):
    run.write(name, FILES[name])
    done = run.run("label", "--from", name, "--on", "n")
    assert marks(run, "w")[:4] == [None, 0.5, 1, None] and f"1 row of {name} matched nothing" in done.err


def test_a_stray_word_among_numbers_is_pointed_out(run):
    done = run.run("label", "--from", "-", "--on", "n", stdin=b"n,w\n0,1\n1,n/a\n2,0.5\n")
    assert marks(run, "w")[:3] == [1, "n/a", 0.5] and "at line 3" in done.err


def test_short_ids_from_stdin(run):
    first = run.values("id")[0]
    [row] = run.rows("label", "--from", "-", stdin=f"id,mark\n{first[:8].upper()},1\n{first[:2]},2\n".encode())
    assert (row["labelled"], row["unmatched"], marks(run)[0]) == (1, 1, 1)


@pytest.mark.parametrize(
    "content, cause",
    [
        (b'{"n": 1, "w": 1}\n{"n": 1, "w": 2}\n', "a.jsonl:2: an earlier row has given the same rollout another w"),
        (b'{"n": 1, "w": 1}\n{oops}\n', "a.jsonl:2"),
        (b'{"n": 1, "w": 1}\n{"n": 2, "w', "cut short"),
        (b'{"n": 1, "w": "caf\xe9"}\n', "UTF-8"),
        (b'{"m": 1, "w": 1}\n', "no column n"),
        (b'{"n": 1}\n', "no values"),
        (b"", "no rows"),
    ],
)
def test_a_bad_file_labels_nothing(run, content, cause):
    run.write("a.jsonl", content)
    assert cause in run.run("label", "--from", "a.jsonl", "--on", "n", exit=2).err
    assert all_labels(run) == []


def mark_by_number(project):
    project.db.label("mark", lambda rollout: rollout.extra["n"])


@pytest.mark.parametrize(
    "options",
    [
        {"map": {"output": "other"}},
        {"run": "renamed"},
        {"reader": "generic"},
        {"max_record_size": "1M"},
        {"group_size": 2},
    ],
    ids=str,
)
def test_other_options_keep_each_label_on_its_rollout(project, options):
    project.load([row | {"output": "the same"} for row in ROWS])
    mark_by_number(project)
    project.ingest(**options)
    assert marks(project) == list(range(8))


def test_labels_follow_their_rollouts_when_positions_shift(project):
    lines = [
        {"prompt": f"q{n}", "samples": [{"response": f"a{n}{k}", "reward": 1, "n": 2 * n + k} for k in (0, 1)]}
        for n in range(3)
    ]
    lines[0]["padding"] = "x" * 2000
    project.write("exp/1.jsonl", [lines[1], lines[0], lines[2]])
    project.ingest(max_record_size=1000)
    mark_by_number(project)
    project.ingest(max_record_size=10_000)
    assert marks(project) == [2, 3, None, None, 4, 5]


def test_a_label_waits_for_a_rollout_that_a_wrong_option_lost(run):
    run.write("exp/2.jsonl", [record(n=8, rare="r"), record(n=9)])
    run.ingest()
    mark_by_number(run)
    run.ingest("exp/2.jsonl", map={"output": "rare"})
    assert "1 more label will come back" in run.db.label().notes[0]
    run.ingest("exp/2.jsonl", map={"output": "output"})
    assert marks(run) == list(range(10))


@pytest.mark.parametrize("then", ["moved", "rewritten", "forgotten"])
def test_what_follows_an_interrupted_reading(run, then):
    mark_by_number(run)
    with dying(4):
        run.ingest(map={"output": "other"})
    assert 0 < run.db.count() < 8
    if then == "moved":
        shutil.move(run.folder / "exp", run.folder / "new")
        run.ingest("new")
        assert marks(run) == list(range(8))
        return
    if then == "forgotten":
        run.db.forget("exp")
    run.load([row | {"n": -1, "output": "new", "other": "new"} for row in ROWS])
    assert run.db.sql("select * from labels join rollouts using (id)") == []
    assert then == "forgotten" or marks(run, run="exp~1") == list(range(run.db.count(run="exp~1")))


def test_a_label_goes_to_the_better_copy(project):
    nodes = [
        {"message": {"role": "user", "content": "q"}},
        {"parent": 0, "message": {"role": "assistant", "content": "a"}},
    ]
    traces = [{"id": f"t{n}", "n": n, "nodes": nodes, "rewards": {"r": n}} for n in range(3)]
    project.write("exp/step_1/all/traces.jsonl", traces)
    project.ingest()
    mark_by_number(project)
    project.write("exp/step_1/effective/traces.jsonl", [traces[2] | {"advantage": 1}])
    project.ingest()
    assert project.db.count(where="mark = n") == project.db.count() == 3


def test_a_label_on_an_export_goes_to_the_dumps_that_replace_it(run):
    run.run("find", "--score", "1", "-o", "some.jsonl")
    run.db.forget("exp")
    run.ingest("some.jsonl")
    mark_by_number(run)
    run.ingest()
    assert marks(run) == [None, 1, None, 3, None, 5, None, 7]


def test_labelling_while_a_watch_runs(run):
    watch = run.start("ingest", "exp", "--watch")
    for step in (2, 3):
        run.write(f"exp/{step}.jsonl", [record(step=step)])
        wait_for(lambda step=step: run.db.count(step=step))
        assert "open elsewhere" not in run.run("label", "mark", step, "--step", step).err
    assert marks(run, step="2..") == [2, 3] and watch.poll() is None


def test_labels_that_wait_come_back_in_a_rewritten_file(run):
    mark_by_number(run)
    with dying(4):
        run.ingest(group_size=2)
    run.load(ROWS[::-1])
    assert marks(run) == list(range(8))[::-1]


@settings(max_examples=25)
@given(st.lists(st.lists(st.integers(0, 7), unique=True, min_size=1), min_size=1, max_size=3), st.booleans())
def test_a_label_is_on_its_rollout_whenever_the_file_has_it(versions, mends_scores):
    rows = [row | {"output": "the same" if row["n"] < 3 and not mends_scores else row["output"]} for row in ROWS]
    with fresh_project() as project:
        project.load(rows)
        mark_by_number(project)
        for number, kept in enumerate(versions):
            project.load([rows[n] | {"score": number * mends_scores + n % 2} for n in kept])
            assert marks(project) == kept
        assert sorted(row["value"] for row in all_labels(project)) == list(range(8))


def test_labels_follow_a_file_that_is_mended_and_then_put_back(run):
    mark_by_number(run)
    run.load([row | {"added": 1} for row in ROWS])
    run.load(ROWS[1:])
    assert marks(run) == list(range(1, 8))


def test_a_label_that_was_taken_off_does_not_come_back(run):
    run.db.label("mark", 1, contains="a1")
    run.load(ROWS[1:])
    run.db.label("mark", remove=True, contains="a1")
    run.load([*ROWS[1:], {}])
    assert all_labels(run) == []


VALUES = [["hack", 1], "1.10", "007", "true", "NaN", "'=1", '"q', "a\\n\tb\nc\x1b", " x ", "[1]", True, -0.5, 2**70]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "parquet"])
def test_a_backup_restores_every_value_on_its_own_run(project, suffix):
    for name in ("base", "tuned"):
        project.load([{"output": str(n), "n": n} for n in range(len(VALUES))], f"{name}/1.jsonl")
    project.db.label("mark", lambda rollout: VALUES[rollout.extra["n"]], note="-so\n\\t", run="base")
    project.run("sql", "select * from labels", "-o", f"backup.{suffix}")
    other = rq.connect(project.folder / "other.db")
    other.ingest(project.folder / "tuned")
    assert other.label(from_=project.folder / f"backup.{suffix}")[0]["unmatched"] == len(VALUES)
    other.ingest(project.folder / "base")
    other.label(from_=project.folder / f"backup.{suffix}")
    assert json.dumps([row["mark"] for row in other.find(fields="mark")]) == json.dumps(VALUES + [None] * len(VALUES))
    assert other.sql("select distinct note from labels") == [{"note": "-so\n\\t"}]


@pytest.mark.parametrize(
    "columns, options, runs",
    [("id, name, value, note, producer", {}, []), ("*", {"run": "tuned"}, ["tuned"]), ("id, run, value", {}, ["base"])],
)
def test_an_id_that_two_runs_could_have(project, columns, options, runs):
    for name in ("base", "tuned"):
        project.load([{}], f"{name}/1.jsonl")
    project.db.label("mark", 1, run="base")
    project.run("sql", f"select {columns} from labels join rollouts using (id)", "-o", "backup.csv")
    other = rq.connect(project.folder / "other.db")
    other.ingest([project.folder / "tuned", project.folder / "base"])
    other.label(from_=project.folder / "backup.csv", **options)
    assert [row["run"] for row in other.sql("select run from labels join rollouts using (id)")] == runs


@pytest.mark.parametrize("on", ["key", "request_id"])
def test_keys_that_only_look_alike_are_not_joined(project, on):
    keys = ["1.1", "1.10", "7", "007", "1-11", "11-1", "a", "A", "1e3", "1000", "-x"]
    project.load([{on: key} for key in keys])
    project.run("find", "--fields", f"{on},position", "-o", "keys.csv")
    project.write("keys.csv", (project.folder / "keys.csv").read_text().replace("position", "mark"))
    project.run("label", "--from", "keys.csv", "--on", on)
    assert marks(project) == list(range(1, len(keys) + 1))


def test_a_join_on_several_fields_leaves_earlier_attempts_alone(project):
    for text in ("before", "after"):
        project.load([{"step": step, "n": n, "output": text} for step in (1, 2) for n in (1, 2)])
    project.run("label", "--from", "-", "--on", "step,n", stdin=b"step,n,mark\n1,2,x\n2,1,y\n")
    assert (marks(project), marks(project, run="exp~1")) == ([None, "x", "y", None], [None] * 4)


def test_tsv_whose_backslashes_may_be_escapes_is_refused(run):
    run.write("a.tsv", "n\tw\n1\t2 \\times 3\n")
    assert "may or may not be escapes" in run.run("label", "--from", "a.tsv", "--on", "n", exit=2).err
    run.write("a.tsv", "n\tw\n0\t\\boxed{2 \\times 3}\n")
    run.run("label", "--from", "a.tsv", "--on", "n")
    assert marks(run, "w")[0] == "\\boxed{2 \\times 3}"


@pytest.mark.parametrize("action", [["new"], ["--remove"]])
@pytest.mark.parametrize("chosen", [["--contains", ""], ["-e", "", "--step", "1"], ["-e", "hack|"], ["--where", ""]])
def test_a_filter_from_an_unset_variable_changes_no_label(run, action, chosen):
    run.db.label("mark", "old")
    run.run("label", "mark", *action, *chosen, exit=2)
    assert marks(run) == ["old"] * 8


def test_yes_and_no_are_truths_and_still_equal_their_words(project):
    project.load([{"gts": "yes"}, {"gts": "no"}, {"gts": "maybe"}])
    project.db.label("said", lambda rollout: rollout.ground_truth.title())
    assert marks(project, "said") == [True, False, "Maybe"]
    for condition, positions in {
        "said = 1": [1],
        "not said": [2],
        "said = 'Yes'": [1],
        "said in ('no', 'Maybe')": [2, 3],
        "said != 'no'": [1, 3],
    }.items():
        assert project.values("position", where=condition) == positions, condition


def test_a_label_on_any_row_is_the_episodes(project):
    project.load(episode_rows(samples=2, turns=3))
    [row] = project.db.label("mark", "hack", contains="move 1.0")
    assert (row["labelled"], marks(project)) == (1, [None] * 3 + ["hack"] * 3)
    assert project.db.export("sft", where="mark is null") == []
    assert "label mark hack" in project.run("show", project.values("id")[-1]).out
    project.db.label("mark", "fine", contains="move 1.1")
    assert [(row["mark"], row["rollouts"]) for row in project.db.steps(by="mark")] == [("fine", 1), (None, 1)]
    assert project.db.label("mark", remove=True, contains="move 1.2")[0]["removed"] == 1
    assert all_labels(project) == []


def test_sql_and_info_know_what_where_knows(project):
    project.load([{"n": n, "name": "dump", "deep": {"x": str(n)}, "output": "<tool_call>"} for n in range(4)])
    project.db.label("odd", lambda rollout: rollout.extra["n"] % 2)
    query = "select r.n, deep.x as x, turns from rollouts as r where odd and deep.x > 2"
    assert project.db.sql(query) == [{"n": 3, "x": 3, "turns": 1}]
    assert project.db.sql("select distinct name from labels join rollouts using (id) where n") == [{"name": "odd"}]
    assert "Did you mean odd" in project.run("sql", "select oddd from rollouts", exit=2).err
    fields = project.db.info()[0]["fields"]
    assert (fields["odd"]["mean"], fields["odd"]["coverage"], fields["tool_calls"]["max"]) == (0.5, 1, 1)


def test_a_subquery_sees_fields_and_the_reward(run):
    run.load([{"n": 6}], "other/1.jsonl")
    assert run.db.count(run="exp", where="group_id in (select group_id from rollouts where n = 5)") == 4
    above = "score > (select avg(score) from rollouts where run = '{}')"
    counts = [run.db.steps(run="exp", reward="n", where=above.format(name))[0]["rollouts"] for name in ("exp", "other")]
    assert counts == [4, 1]


def test_a_backup_whose_header_was_restyled_and_numbers_with_separators(run):
    first = run.values("id")[0]
    run.run("label", "--from", "-", stdin=f"ID,Name,Value,Value Type\n{first},mark,1,boolean\n".encode())
    assert marks(run)[0] is True
    assert "read as text" in run.run("label", "--from", "-", "--on", "n", stdin=b'n,w\n1,"1,250.5"\n').err


def test_removing_a_label_everywhere_takes_it_off_rollouts_that_wait(run):
    mark_by_number(run)
    with dying(4):
        run.ingest(group_size=2)
    run.db.label("mark", remove=True)
    run.ingest(group_size=2)
    assert all_labels(run) == []
