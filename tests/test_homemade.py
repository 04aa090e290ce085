"""Layouts that people make up: read without flags, skipped if they are no rollouts, or refused with a command."""

import csv
import io
import json
import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import fresh_project
from writers import assistant, user

import rq

WHOLE = "Let me see: 7"
SAMPLES = [{"text": WHOLE, "correct": True}, {"text": "no", "correct": False}]
BOTH = [("q", WHOLE, 1, "7"), ("q", "no", 0, "7")]
READ = {
    "spaces and case": ([{"Question": "q", "model output": WHOLE, "Gold": "7", "isCorrect": True}], BOTH[:1]),
    "an extracted answer": ([{"question": "q", "response": "7", "full_response": WHOLE, "reward": 1, "reference": "7"}], BOTH[:1]),
    "the model's answer": ([{"prompt": "q", "generated": WHOLE, "answer": "8", "gold": "7", "score": 1}], BOTH[:1]),
    "the data set's output": ([{"instruction": "q", "output": "7", "model_output": WHOLE}], [("q", WHOLE, None, None)]),
    "correct as the right answer": ([{"prompt": "q", "response": "B", "correct": "C"}], [("q", "B", None, None)]),
    "samples under a question": ([{"question": "q", "gold": "7", "score": 0.5, "rollouts": SAMPLES}], BOTH),
    "answers on both levels": ([{"question": "q", "answer": "7", "samples": [s | {"answer": s["text"]} for s in SAMPLES]}], BOTH),
    "questions in a summary": ({"accuracy": 0.5, "run": {"results": [{"question": "q", "gold": "7", "completions": SAMPLES}]}}, BOTH),
    "lists side by side": ([{"problem": "q", "answer": "7", "responses": [WHOLE, "no"], "preds": ["7", ""], "rewards": [1, 0]}], BOTH),
    "a batch of columns": ([{"prompts": ["q", "q"], "completions": [WHOLE, "no"], "rewards": [1, 0], "gold": "7"}], BOTH),
    "a prompt as messages": ([{"prompt": [user("q")], "generations": [WHOLE]}], [("user\nq", WHOLE, None, None)]),
    "a summary's accuracy": ({"accuracy": 25.0, "results": [{"gold": "7", "question": "q", "model_output": WHOLE}]}, [("q", WHOLE, None, "7")]),
    "code and predictions": ([{"question": "q", "gt": "7", "code": [WHOLE, "no"], "pred": ["7", ""], "score": [True, False]}], BOTH),
    "a list of one": ([{"question": "q", "gold": "7", "responses": [WHOLE], "reward": 1}], BOTH[:1]),
    "a first sample without a score": ({"question": "q", "accuracy": 0.5, "samples": [{"text": "x"}, *SAMPLES]}, [("q", "x", None, None), ("q", WHOLE, 1, None), ("q", "no", 0, None)]),
    "a conversation": ([{"traj": [user("q"), assistant("a")], "text": "x", "reward": 1}], [("user\nq", "a", 1, None)]),
}  # fmt: skip
SKIPPED = {
    "questions": [{"question": "q", "answer": "7", "text": "Some context"}],
    "documents": [{"text": "A page", "score": 3.2}],
    "demonstrations": [{"Question": "q", "Response": "a"}],
    "spans": [{"question": "q", "answers": [{"text": "a", "answer_start": 3}]}],
    "choices": [{"question": "q", "choices": SAMPLES}],
    "tests": [{"problem": "q", "public": [{"input": "1", "output": "2"}]}],
    "steps": [{"question": "q", "reward": 1, "steps": [{"response": "a", "reward": 0}]}],
    "configuration": {"prompt": "q", "examples": [{"input": "1", "output": "2"}], "text": "x"},
    "metrics": {"results": [{"step": 1, "reward": 0.5, "response": 312.5}]},
    "manifest": {"input": "data/train.jsonl", "output": "data/hard.jsonl", "rows": 500},
    "judge_calls.jsonl": [{"prompt": "Is this right?", "response": "Yes"}],
    "metrics.csv": "step,reward,completion\n1,0.5,312.5\n",
    "pairs.csv": "prompt,completion\nq,a\n",
    "notes.txt": "prompt,completion,reward\nq,a,1\n",
}


@pytest.mark.parametrize("content, expected", READ.values(), ids=READ)
def test_read_without_flags(project, content, expected):
    project.write("exp/a.json", content)
    project.ingest()
    assert project.values("input output score ground_truth") == expected
    assert len(project.db.groups()) == 1


@pytest.mark.parametrize("name", SKIPPED)
def test_what_is_no_rollout_is_skipped(project, name):
    project.write(f"exp/{name}", SKIPPED[name])
    summary = project.load([{}])
    assert (summary["rollouts"], summary["skipped"] + summary["logs"]) == (1, 1)


def test_samples_inherit_and_their_question_is_their_group(project):
    lines = [{"question": "What is shown?", "image": f"{n}.png", "tags": [1], "rollouts": SAMPLES} for n in range(3)]
    project.write("exp/a.jsonl", [*lines, {"question": "none"}])
    summary = project.ingest()
    assert (summary["rejected"], "list at rollouts" in summary["notes"][0]) == (1, True)
    assert [row["rollouts"] for row in project.db.groups()] == [2, 2, 2]
    assert project.values("extra")[-1] == {"correct": False, "image": "2.png"}


def test_records_names_one_of_two_lists(project):
    project.write("exp/a.json", {"question": "q", "before": SAMPLES, "after": SAMPLES[:1]})
    with pytest.raises(rq.IngestError, match="--records"):
        project.ingest()
    with pytest.raises(rq.IngestError, match="--records names later, where there is no list"):
        project.ingest(records="later")
    assert project.ingest(records="after")["rollouts"] == 1


def test_a_truth_that_is_newly_read_changes_no_id(project):
    project.write("exp/a.jsonl", [{"prompt": "q", "response": "a", "reward": 1, "reference": "7"}])
    project.ingest(map="ground_truth=nothing")
    before = project.values("id prompt_id group_id extra")
    project.ingest(map="score=reward")
    assert (project.values("id prompt_id group_id extra"), project.values("ground_truth")) == (before, ["7"])


ODD = [
    {"nr": n, "frage": f"Wie viel ist {n // 2} mal 3?", "it's said": f"Also, {n}", "punkte": n % 2} for n in range(6)
]
REFUSED = {
    "a.jsonl": ODD,
    "a.json": {"modell": "m", "daten": {"liste": ODD}},
    "b.json": [{"a": {"frage": row["frage"], "b": [{"c": row["it's said"]}], "punkte": row["punkte"]}} for row in ODD],
    "a.table.json": {"columns": list(ODD[0]), "data": [list(row.values()) for row in ODD]},
    "a.csv": "".join(";".join(map(str, cells)) + "\n" for cells in [ODD[0], *(row.values() for row in ODD)]),
}


@pytest.mark.parametrize("name", REFUSED)
@pytest.mark.parametrize("is_named", [True, False])
def test_a_refusal_ends_in_a_command_that_works(project, name, is_named):
    project.write(f"my exp/{name}", REFUSED[name])
    project.write("my exp/config.json", {"name": "x"})
    refusal = project.run(
        "ingest", f"my exp/{name}" if is_named else "my exp", "--run", "r", "--db", "o.db", exit=2
    ).err
    project.run(*shlex.split(re.search(r"(?m)^ +rq (ingest .*)$", refusal)[1]))
    rows = project.rows("find", "--db", "o.db", "--fields", "run,input,output,score")
    assert [tuple(row.values()) for row in rows] == [("r", r["frage"], r["it's said"], r["punkte"]) for r in ODD]


def numbered(**row):
    return [{key: value(n) if callable(value) else value for key, value in row.items()} for n in range(4)]


def prose(n):
    return f"Some words of number {n}."


UNCONVINCING = {
    "only a prompt": numbered(task_prompt=prose, passed=lambda n: n % 2),
    "a data set": numbered(frage=prose, answer=prose, level=lambda n: n % 3),
    "ids": numbered(frage=prose, ergebnis=lambda n: f"runs/{n}/out.json", punkte=lambda n: n % 2),
    "categories": numbered(frage=prose, modell=lambda n: "ab"[n // 2], punkte=lambda n: n % 2),
    "an echo": numbered(frage=prose, kopie=prose, punkte=lambda n: n % 2),
    "a schema": {"fields": numbered(name=str, description=prose, required=lambda n: n % 2)},
    "turns": {"goal": "g", "history": numbered(said=prose, seen=lambda n: f"It is {n}.", punkte=lambda n: n % 2)},
}


@pytest.mark.parametrize("content", UNCONVINCING.values(), ids=UNCONVINCING)
def test_keys_that_fail_the_trial_are_shown_and_not_suggested(project, content):
    project.write("exp/a.json", content)
    refusal = project.run("ingest", "exp", exit=2).err
    assert refusal.endswith("--map input=KEY --map output=KEY --map score=KEY\n")
    assert re.search(r'(?m)^  \w+ \(text\): "Some words of number 0\."$', refusal)


@pytest.mark.parametrize("number", [{"cost": lambda n: 0.3 * (n % 3)}, {"n_correct": lambda n: n % 3}, {"acc": 0.75}])
def test_a_cost_a_count_or_a_files_rate_is_not_suggested_as_the_score(project, number):
    project.write("exp/a.json", numbered(frage=prose, bot_responded=lambda n: f"It is {n}.", **number))
    assert project.run("ingest", "exp", exit=2).err.endswith("--map output=bot_responded --map input=frage\n")


def test_a_suggested_score_is_that_of_the_suggested_output(project):
    sides = {"old_reply": "Short one.", "old_pass": False, "new_reply": "A longer one.", "new_pass": True}
    project.write("exp/a.json", numbered(question=prose, **sides))
    assert project.run("ingest", "exp", exit=2).err.endswith(
        "output=new_reply --map input=question --map score=new_pass\n"
    )


@pytest.mark.parametrize("last", ["Total,,,1", ",Mean:,,0.5"])
def test_a_row_of_totals_is_no_rollout(project, last):
    project.write("exp/a.csv", f"n,prompt,response,reward\n1,q,a,1\n2,q,,0\n{last}\n")
    assert (project.ingest()["rejected"], project.values("output score")) == (1, [("a", 1), ("", 0)])


def test_a_terminal_shows_a_rollout_of_an_unknown_layout_as_it_was_read(project):
    project.write("exp/a.jsonl", [{"question": "Why?\x1b[2J", "model_output": "So " * 99 + "it is.", "correct": True}])
    shown = project.run("ingest", "exp", "--format", "table").out
    assert re.search(r"input +Why\?.*\n +output +So So .*….* it is\.\n +ground_truth +\(none\)\n +score +1", shown)
    project.write("known/1.jsonl", [{"input": "q", "output": "a", "score": 1, "step": 1}])
    assert "\x1b" not in shown and "layout" not in project.run("ingest", "known", "--format", "table").out


@given(st.lists(st.sampled_from(['"To be', 'It is 5"', "plain", '"a" b']), min_size=1, max_size=5), st.integers(0, 2))
def test_a_quotation_mark_in_plain_tsv_swallows_no_rows(answers, place):
    def line(prompt, reward, response):
        cells = [prompt, reward]
        cells.insert(place, response)
        return "\t".join(cells) + "\n"

    with fresh_project() as project:
        project.write("exp/a.tsv", line("prompt", "reward", "response") + "".join(line("q", "1", a) for a in answers))
        assert not project.ingest()["rejected"]
        assert project.values("output") == answers


@pytest.mark.parametrize("name", ["kept.csv", "kept.tsv"])
def test_a_spreadsheet_export_reads_back_unchanged_and_adds_nothing(project, name):
    project.load([{"output": text, "note": "a\\n"} for text in ("- one \\boxed{1}\n\t- two", '"=1', "'@")])
    project.run("find", "-o", f"exp/{name}")
    assert project.ingest()["rollouts"] == 0
    other = rq.connect(project.folder / "other.db")
    other.ingest(project.folder / "exp" / name)
    assert [(own.id, own.output, own.extra) for own in other.find()] == project.values("id output extra")


def test_a_map_wins_and_one_that_reaches_nothing_says_so(project):
    project.write("exp/a.jsonl", [{"input": "q", "output": "x", "talk": [user("q"), assistant("a")], "score": 1}])
    notes = project.ingest(map=["messages=talk", "task=typo", "step=input"])["notes"]
    assert project.values("output") == ["a"] and project.values("extra")[0]["output"] == "x"
    assert [note.split()[:3] for note in notes] == [["--map", "names", "typo,"], ["--map", "step=input", "gives"]]
    with pytest.raises(rq.IngestError, match="--map names said, which no record has"):
        project.db.ingest(project.write("b.jsonl", [{"prompt": "q", "response": "a"}]), map="output=said")


CELLS = st.text(st.sampled_from(['"', ",", "\t", ";", "\n", "\r", " ", "é", "0", "\\", "\u2028", "\0"]), max_size=6)


@given(
    st.lists(CELLS, min_size=1, max_size=5),
    st.sampled_from(",\t;"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.floats(0, 1),
)
def test_any_table_cut_anywhere_is_read_as_it_was_written(outputs, delimiter, quoting, encoding, cut):
    text = io.StringIO()
    rows = [["prompt", "completion", "reward"], *(["q", output, n + 0.25] for n, output in enumerate(outputs))]
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
    data = text.getvalue().encode(encoding)
    with fresh_project() as project:
        project.load([{}], "exp/other.jsonl")
        for content in (data[: int(cut * len(data))], data):
            project.write("exp/a.csv", content)
            assert project.ingest()["rejected"] == 0
        assert project.values("output score", step="none") == [(cells[1], cells[2]) for cells in rows[1:]]
        assert project.db.sql("select count(*) as n from all_rollouts") == [{"n": len(rows)}]


def test_cells_are_text_and_may_be_long(project):
    talk = json.dumps([user("q"), assistant("x" * 200_000)]).replace('"', '""')
    project.write("exp/a.csv", f'sep=,\n,messages,answer,reward,zip,zip\n\n0,"{talk}",007,1,01,\n1,2\n,,,,,\n')
    assert project.ingest()["problems"] == [f"{project.folder}/exp/a.csv:5: 2 cells where the header has 6"]
    [rollout] = project.db.find(where="zip = 1")
    assert (rollout.chars, rollout.ground_truth, rollout.extra["zip"], rollout.extra["zip_6"]) == (
        200_000,
        "007",
        "01",
        None,
    )


def test_tsv_without_quoting_and_reward_columns_in_a_pipe(project):
    project.run("ingest", "-", stdin=b'step\tprompt\tcompletion\ta\tb\tadvantage\n1\tq\t"Hi" he said\t1\t0.5\t0')
    assert project.values("step output score") == [(1, '"Hi" he said', 1.5)]


@pytest.mark.parametrize(
    "text",
    [
        "Run 7,,\n,,\nprompt,completion,reward\nq,a,-0.5\n",
        '"Run 7, again"\nprompt,completion,reward\nq,a,-0.5\n',
        "```csv\nprompt,completion,reward\nq,a,-0.5\n```\n",
        "prompt;completion;reward\nq;a;-0,5\n",
    ],
)
def test_a_table_as_spreadsheets_and_chats_give_it(project, text):
    project.write("exp/a.csv", text)
    assert project.ingest()["rejected"] == 0
    assert project.values("input output score") == [("q", "a", -0.5)]


def test_what_is_ambiguous_in_a_table_is_named(project):
    project.write("exp/a.csv", 'prompt,completion,reward,size\n,,,kg\nq,a,"1,250",3\nq,b,1,3\n')
    summary = project.ingest()
    assert "a.csv:2: no output" in summary["problems"][0]
    assert summary["notes"][0].startswith("score '1,250' at line 3 of a.csv is no plain number")
    assert project.values("score") == [None, 1]


def test_a_first_sample_that_failed_does_not_hide_the_list(project):
    project.write("exp/a.json", {"question": "q", "results": [{"text": None}, *SAMPLES]})
    project.ingest()
    assert project.values("output score") == [(None, None), (WHOLE, 1), ("no", 0)]
