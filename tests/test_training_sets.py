"""The training set: joined to its rollouts, and written back. All data is synthetic."""

import json
import runpy

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from support import ROOT, fresh_project, record

import rq

TEMPLATES = {
    "bare": "{}",
    "chatml": "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n",
    "stripped": "system\nBe brief.\nuser\n{}\nassistant\n<think>\n",
    "llama": "system\n\nToday: 1 Jan\n\nBe brief.user\n\n{}assistant\n\n",
    "gemma": "user\nBe brief.\n\n{}\nmodel\n",
    "mistral": "[INST] {} [/INST]",
    "base": "A talk. User: Double 0. Assistant: 0\nUser: {} Show your work.\nAssistant: <think>",
}
QUESTIONS = ["Double 1.", "Double 1. Then add 5.", "Double 3.", "Halve\n\n8.", "Double 0.", "Never drawn"]


def verl_row(question, index, **more):
    return {
        "data_source": f"source{index % 2}",
        "prompt": [{"role": "user", "content": question}],
        "reward_model": {"ground_truth": str(index)},
        "extra_info": {"index": index},
    } | more


def write_parquet(project, rows, name="train.parquet"):
    parquet.write_table(pyarrow.Table.from_pylist(rows), project.folder / name)
    return project.folder / name


def column(project, name, **filters):
    return [row[name] for row in project.db.find(fields=name, **filters)]


def counts(summary):
    return [(own["matched"], own["unmatched"], own["ambiguous"]) for own in summary["dataset"]]


@pytest.fixture
def joined(project):
    """Row N is solved N times in 4."""
    write_parquet(project, [verl_row(question, n) for n, question in enumerate(QUESTIONS)])
    rows = [
        {"input": TEMPLATES["stripped"].format(question), "output": f"{try_}</think>\n#### {n if try_ < n else 99}"}
        | {"score": int(try_ < n)}
        for n, question in enumerate(QUESTIONS[:5])
        for try_ in range(4)
    ]
    project.load(rows, dataset=project.folder / "train.parquet")
    return project


@pytest.mark.parametrize("template", TEMPLATES)
def test_every_template_gives_each_prompt_its_own_row_and_a_stranger_none(project, template):
    path = project.write("train.jsonl", [verl_row(question, n) for n, question in enumerate(QUESTIONS)])
    asked = [*QUESTIONS[:4], "Double 3. Twice.", "Something else"]
    summary = project.load([{"input": TEMPLATES[template].format(question)} for question in asked], dataset=path)
    assert column(project, "extra_info.index") == [0, 1, 2, 3, None, None] and counts(summary) == [(4, 2, 0)]


@given(st.lists(st.text("ab ", min_size=1, max_size=6), min_size=1, max_size=8), st.sampled_from(["bare", "chatml"]))
def test_a_prompt_gets_the_one_row_with_its_question_or_nothing(texts, template):
    questions = [f"q{text}" for text in texts]
    with fresh_project() as project:
        path = project.write("train.jsonl", [{"prompt": text, "n": n} for n, text in enumerate(questions)])
        project.load([{"input": TEMPLATES[template].format(text)} for text in questions], dataset=path)
        words = [text.split() for text in questions]
        assert column(project, "n") == [n if words.count(own) == 1 else None for n, own in enumerate(words)]


def test_ties_are_broken_by_other_messages_then_the_truth_and_never_by_a_guess(project):
    def row(n, system, question, answer):
        return {"prompt": [{"role": "system", "content": system}, {"role": "user", "content": question}]} | {
            "answer": answer,
            "n": n,
        }

    rows = [row(0, "cats", "a?", 1), row(1, "dogs", "a?", 1), row(2, "s", "b?", 1), row(3, "s", "b?", 2)]
    rows += [row(4, "s", "c?", 1), row(5, "s", "c?", 1), row(6, "s", "d?", 1), row(6, "s", "d?", 1)]
    asked = [("dogs", "a?", None), ("s", "b?", "2"), ("s", "c?", "1"), ("s", "d?", None)]
    dump = [{"input": f"system\n{system}\nuser\n{text}\nassistant\n", "gts": truth} for system, text, truth in asked]
    assert counts(project.load(dump, dataset=project.write("train.jsonl", rows))) == [(3, 0, 1)]
    assert column(project, "n") == [1, 3, None, 6]
    exported = project.db.export("dataset", unseen=True)
    assert [row["n"] for row in exported] == [0, 1, 2, 3, 6, 6] and "Left out 2 rows" in exported.notes[-1]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ([{"metadata": {"index": 1}}, {"metadata": {"index": 0}}], [1, 0]),
        ([{"task_id": "t1"}, {"task_id": "t0"}], [1, 0]),
        ([{"index": 0}, {"index": 1}], [None, None]),
    ],
)
def test_rows_that_differ_only_in_an_image_need_an_id_that_is_no_counter(project, more, expected):
    rows = [verl_row("<image>What is it?", n, task_id=f"t{n}", images=[{"bytes": bytes([n, 255])}]) for n in (0, 1)]
    dump = [{"input": "user\nWhat is it?\nassistant\n", "output": f"a{n}"} | own for n, own in enumerate(more)]
    project.load(dump, dataset=write_parquet(project, rows))
    assert column(project, "dataset.extra_info.index") == expected and "images" not in project.db.field_names()


def test_the_same_words_with_another_image_are_not_that_row(project):
    rows = [
        verl_row(text, n, task_id=n, images=[{"bytes": b"\xff"}]) for n, text in enumerate(["Who?", "Who?", "Why?"])
    ]
    project.write("exp/rollout_data/1.jsonl", [record(input="Who?", task_id=1), record(input="Why?", gts="other")])
    project.write("exp/validation_data/1.jsonl", [record(input="Who?", task_id=0)])
    project.ingest(dataset=write_parquet(project, rows))
    assert column(project, "extra_info.index") == [1, None, None]


def test_an_id_joins_where_texts_differ_but_not_against_them(project):
    path = project.write("tasks.jsonl", [{"task_id": n, "goal": f"goal {n}"} for n in range(3)])
    project.load([{"input": f"Hello {n}", "task_id": n // 2} for n in range(4)], dataset=path)
    assert column(project, "goal") == ["goal 0", "goal 0", "goal 1", "goal 1"]
    path = project.write("other.jsonl", [{"task_id": n, "prompt": f"Hello {3 - n}", "n": n} for n in range(4)])
    project.ingest(dataset=path)
    assert column(project, "n") == [3, 2, 1, 0] and "goal" not in project.db.field_names()


def test_validation_numbers_are_not_those_of_the_training_set(project):
    path = project.write("train.jsonl", [{"prompt": f"train {n}", "task_id": n, "n": n} for n in range(2)])
    for folder, text in (("rollout_data", "train"), ("validation_data", "val")):
        project.write(f"exp/{folder}/1.jsonl", [record(input=f"{text} {n}", task_id=n) for n in range(2)])
    project.ingest(dataset=path)
    assert (column(project, "n", split="train"), column(project, "n", split="val")) == ([0, 1], [None, None])


@pytest.mark.folders
def test_the_truth_reaches_answers_views_and_later_steps(joined):
    joined.load(
        [{"input": TEMPLATES["stripped"].format("Double 3."), "output": "</think>#### 2", "step": 2}], "exp/2.jsonl"
    )
    assert joined.db.count(where="answer_matches = score") == 21 and joined.values("ground_truth", step=2) == ["2"]
    assert joined.db.sql("select ground_truth, data_source from rollouts where step = 2") == [
        {"ground_truth": "2", "data_source": "source0"}
    ]
    assert joined.db.info()[0]["fields"]["data_source"]["coverage"] == 1


def test_info_counts_only_the_rollouts_that_have_a_value(project):
    path = project.write("train.jsonl", [{"prompt": "a", "level": 3}, {"prompt": "b", "level": None}])
    project.load([{"input": "a", "output": "#### 1"}, {"input": "b"}, {"input": "c"}, {"input": "d"}], dataset=path)
    fields = project.db.info()[0]["fields"]
    assert fields["level"]["coverage"] == fields["final_answer"]["coverage"] == 0.25


def test_a_reward_function_gets_the_row(joined):
    joined.db.label(
        "got",
        lambda data_source, solution_str, ground_truth, extra_info: [data_source, ground_truth, extra_info["index"]],
    )
    assert column(joined, "got")[4] == ["source1", "1", 1]


def test_compare_slices_by_the_data_set_unasked(project):
    path = project.write("train.jsonl", [verl_row(f"q{n}", n) for n in range(80)])
    for step in (1, 2):
        dump = [{"input": f"q{n // 2}", "step": step, "score": int(step == 1 or n // 2 % 2)} for n in range(160)]
        project.load(dump, f"exp/{step}.jsonl", dataset=path)
    assert "data_source=source0" in [row["slice"] for row in project.db.compare("@1", "@2")]


def test_another_data_set_replaces_the_first_and_forgetting_removes_it(joined):
    joined.ingest(dataset=joined.write("new.jsonl", [{"question": "Double 3.", "answer": "99"}]))
    assert column(joined, "answer_matches") == [None] * 8 + [0, 0, 1, 1] + [None] * 8
    assert joined.db.sql("select count(*) as n from training_rows") == [{"n": 1}]
    joined.db.forget("exp")
    assert joined.db.sql("select count(*) as n from training_rows") == [{"n": 0}]
    joined.assert_intact()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "empty"),
        (b'{"a": 1}\n', "no column with a prompt"),
        (b'{"prompt": "q"}\n{oops\n{"prompt": "r"}\n', "line 2"),
    ],
)
def test_a_bad_data_set_changes_nothing(joined, content, said):
    joined.write("bad.jsonl", content)
    assert said in joined.run("ingest", "exp", "--dataset", "bad.jsonl", exit=2).err
    assert joined.db.count(where="data_source is null") == 0 and len(joined.db.sql("select * from training_sets")) == 1


def test_the_next_data_set_has_the_same_schema_and_order_and_is_no_dump(joined):
    done = joined.run("export", "dataset", "--solve-rate", "0.2..0.5", "--unseen", "-o", "exp/next.parquet")
    original = parquet.read_table(joined.folder / "train.parquet")
    assert parquet.read_table(joined.folder / "exp/next.parquet").equals(original.take([1, 2, 5]))
    assert "from step 1" in done.err and joined.ingest()["rollouts"] == 0
    assert joined.rows("export", "dataset", "--where", "score > 0", "-n", 2) == original.take([1, 2]).to_pylist()
    assert "overwrite" in joined.run("export", "dataset", "-o", "train.parquet", exit=2).err


def test_an_export_keeps_images_and_obeys_the_mask(project):
    rows = [verl_row(f"secret {n}", n, images=[{"bytes": b"secret\xff"}]) for n in range(2)]
    project.load([{"input": "secret 1"}], dataset=write_parquet(project, rows))
    project.run("export", "dataset", "--mask", "secret", "-o", "next.parquet")
    assert parquet.read_table(project.folder / "next.parquet").to_pylist() == [
        verl_row("* 1", 1, images=rows[1]["images"])
    ]


def test_a_changed_file_is_not_exported(joined):
    write_parquet(joined, [verl_row("other", 0)])
    with pytest.raises(rq.QueryError, match="has changed"):
        joined.db.export("dataset")


def test_the_examples_training_set_is_current():
    lines = (ROOT / "examples/tasks.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == runpy.run_path(ROOT / "examples/generate.py")["training_set"]()


def episode(opening, ending, score):
    messages = [("user", opening), ("assistant", "Which?"), ("user", "That."), ("assistant", ending)]
    tools = [{"name": "look", "description": "Looks.", "input_schema": {"type": "object"}}]
    return {"messages": [{"role": role, "content": text} for role, text in messages], "tools": tools} | {
        "reward": score,
        "task_id": 7,
    }


def test_episodes_that_open_differently_pair_as_whole_conversations_with_their_tools(project):
    rows = [episode("Hi", "Done.", 1), episode("Hello", "No.", 0)]
    project.write("exp/1.jsonl", rows)
    project.ingest(map={"task": "task_id"})
    [pair] = project.db.export("pairs", messages=True)
    tool = {"type": "function", "function": {"name": "look", "description": "Looks.", "parameters": {"type": "object"}}}
    assert json.loads(pair.pop("tools")) == [tool]
    assert pair == {"chosen": rows[0]["messages"], "rejected": rows[1]["messages"]}
    assert project.db.export("pairs")[0]["chosen"].startswith("user\nHi\nassistant\nWhich?")
