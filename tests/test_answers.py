"""The fields `final_answer` and `answer_matches`, and the SQL functions that go with `why`."""

import statistics
from fractions import Fraction
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import on_terminal, plain

from rq.conversation.answer_matching import answer_matches, plain_answer
from rq.conversation.answers import final_answer
from rq.conversation.cutting import Conversation

MARKED = [
    ("So it is\n#### $1,029.00", "$1,029.00"),
    ("the final answer is `#### 8`.\n", "8"),
    ("#### 5\nThe model's answer is correct.", "5"),
    ("Put the answer after `####`.", None),
    ("#### 1. Add them up\nThat gives 7.", None),
    ("#### Step 2\nThat gives 7.", None),
    ("So:\n#### Paris", "Paris"),
    ("#### -$15\nDone.", "-$15"),
    ("#### 12<|im_end|>", "12"),
    ("<think>\\boxed{3}?</think> It is \\boxed{\\frac{58}{2}}.", "\\frac{58}{2}"),
    ("<think>It is \\boxed{3}", None),
    ("\\boxed{1}, or rather \\boxed{\\{2, 3\\}}", "\\{2, 3\\}"),
    ("\\boxed{1}, or rather \\boxed{\\frac{2}{", "1"),
    ("\\boxed{3}. No, wait.\nAnswer: 4", "4"),
    ("Answer: 4. No, wait: $\\boxed{3}$", "3"),
    ("**Final Answer:**\n\n$$\\boxed{7}$$", "7"),
    ("**Answer:** B", "B"),
    ("ANSWER: (C)", "(C)"),
    ("So the answer is **42**. I hope that helps!", "42"),
    ("The answer is not obvious.", None),
    ("#### 90\nThe reward for this answer is 1.0", "90"),
    ("Answer:\n```python\nprint(1)\n```", None),
    ("<answer> B </answer>", "B"),
    ("<answer>\\boxed{5}</answer>", "5"),
    ("<answer>Answer: five</answer>", "Answer: five"),
    ("<answer></answer>", ""),
    ("<SOLUTION>3.5</SOLUTION>", "3.5"),
    ("所以答案是：12。", "12"),
    (
        '<tool_call>{"name": "#### 1"}</tool_call>\nuser\n<tool_response>#### 2</tool_response>',
        None,
    ),
    ("def f():\n    return 29", None),
]
COMPARED = [
    ("$29.00", "29", 1),
    ("\\frac{58}{2}", 29, 1),
    ("1000", "1,000", 1),
    ("1{,}000", 1000.0, 1),
    ("18 \\text{ dollars}", "18", 1),
    ("She makes $18 every day", "18", 1),
    ("x = -5", "-5", 1),
    ("50\\%", "50", 1),
    ("2\\frac{1}{2}", "2.5", 1),
    ("\\sqrt{8}", "2\\sqrt2", 1),
    ("\\dfrac{\\pi}{2}", "\\pi/2", 1),
    ("72", "She sold 48 + 24 = 72 clips.\n#### 72", 1),
    ("72", ["72"], 1),
    ("b", "B", 1),
    ("(B) Oslo", "B", 1),
    ("Yes", True, 1),
    ("oslo", ["Oslo", "Christiania"], 1),
    ("28", "29", 0),
    ("", "29", 0),
    ("28 or 29 or 30", "29", 0),
    ("28, 29", "29", 0),
    ("28 29", "29", 0),
    ("A or B", "B", 0),
    ("C", "B", 0),
    ("\\sqrt{3}", "\\sqrt{2}", 0),
    ("123456789012345678901", 123456789012345678900, 0),
    ("0.333", "\\frac{1}{3}", None),
    ("3.14", "3.14159", None),
    ("50%", "0.5", None),
    ("2 hours", "120", None),
    ("1.5 million", "1500000", None),
    ("not 18", "18", None),
    ("twenty-nine", "29", None),
    ("3:30", "210", None),
    ("(3 + 5) * 3", "24", None),
    ("24", {"target": 24, "numbers": [3, 5, 3]}, None),
    ("3", [3, 5], None),
    ("42", "B", None),
    ("Bergen", "Oslo", None),
    ("29", "assert f() == 29", None),
    ("", "assert f() == 29", None),
    ("print(29)", "29", None),
    ("29", None, None),
]


def matches_of(project, pairs):
    project.load([{"output": f"<answer>{answer}</answer>", "gts": truth} for answer, truth, *_ in pairs])
    return [row["answer_matches"] for row in project.db.find(fields="answer_matches")]


@pytest.mark.folders
def test_the_last_marked_answer_is_found(project):
    project.load([{"output": output} for output, _ in MARKED])
    found = [(row["output"], row["final_answer"]) for row in project.db.find(fields="output,final_answer")]
    assert found == MARKED


def test_an_answer_is_compared_with_the_ground_truth_or_left_in_doubt(project):
    assert [(*pair[:2], own) for pair, own in zip(COMPARED, matches_of(project, COMPARED), strict=True)] == COMPARED


def test_math_verify_decides_what_plain_rules_cannot(project):
    pairs = [
        ("(x+1)^2", "x^2+2x+1", 1),
        ("(x+2)^2", "x^2+2x+1", 0),
        ("\\{2, 1\\}", "\\{1, 2\\}", 1),
        ("\\binom{5}{2}", "10", 1),
        ("y + 1", "x + 1", None),
    ]
    with mock.patch("rq.ingest.algebra.find_spec", return_value=None):
        assert matches_of(project, pairs) == [None] * 5
    with mock.patch("rq.ingest.algebra._LEAST_SECONDS", 100):  # However slow the machine
        project.db.ingest()
    assert [row["answer_matches"] for row in project.db.find(fields="answer_matches")] == [own for *_, own in pairs]


def test_a_hostile_answer_is_never_executed_and_ends(project):
    trap = project.folder / "executed"
    answers = [
        "9^{9^{9^{9}}}",
        "(9^{9^{9}})!",
        "9" * 10**6,
        "(" * 400,
        f"__import__('os').mkdir('{trap}')",
        "1" * 400 + "x",
    ]
    assert 1 not in matches_of(project, [(answer, truth) for answer in answers for truth in ("7", "x + 1")])
    assert not trap.exists()


def test_a_ground_truth_that_was_attached_later_counts(project):
    project.load([{"output": f"#### {n}", "request_id": f"r{n}"} for n in (1, 2)])
    truths = project.write("truths.jsonl", [{"request_id": f"r{n}", "ground_truth": "2"} for n in (1, 2)])
    project.db.label(from_=truths, on="request_id")
    assert [row["answer_matches"] for row in project.db.find(fields="answer_matches")] == [0, 1]


SPELLINGS = [
    lambda n: f"\\frac{{{n.numerator}}}{{{n.denominator}}}",
    lambda n: f"{n.numerator * 3}/{n.denominator * 3}",
    lambda n: f"{float(n):.3f}",
    lambda n: f"\\${float(n):,.3f}",
    lambda n: f"{float(n)} \\text{{ apples}}",
]
EIGHTHS = st.integers(-(10**6), 10**6).map(lambda n: Fraction(n, 8))


@given(EIGHTHS, EIGHTHS, st.sampled_from(SPELLINGS), st.sampled_from(SPELLINGS))
def test_numbers_match_by_their_value_however_they_are_spelled(first, second, spell_answer, spell_truth):
    def truth(number):
        return '"' + spell_truth(number).replace("\\", "\\\\") + '"'

    assert answer_matches(spell_answer(first), truth(first)) == 1
    assert first == second or answer_matches(spell_answer(first), truth(second)) in (0, None)
    assert abs(first - second) <= 1 + abs(second) / 50 or answer_matches(spell_answer(first), truth(second)) != 1


PIECES = ["\\boxed", "{", "}", "####", "<answer>", "</answer>", "Answer:", "答案是", "\\frac", "^", *"1 9.,-/$(é。`\n"]


@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(['"1"', '"\\\\frac{1}{9}"', '"B"', "[1]"]))
def test_any_text_gives_an_answer_that_stands_in_it_or_none(text, truth):
    answer = final_answer(text.encode(), Conversation(text.encode()).parts)
    assert answer is None or answer in text
    assert answer_matches(answer, truth) in (-1, 0, 1, None)
    assert plain_answer(text) != ""


def test_plain_answer_gives_one_spelling(project):
    project.load([{"output": f"#### {answer}"} for answer in ("$1,020.00", "1020 apples", "1020", "(B)", "done")])
    rows = project.db.sql("select plain_answer(final_answer) as own from rollouts")
    assert [row["own"] for row in rows] == ["1020", "1020", "1020", "B", None]


def test_group_median_goes_by_the_whole_group(project):
    lengths = {"a": [1, 2, 3, 10], "b": [5, 5, 9]}
    project.load([{"input": name, "output": "x" * n} for name, own in lengths.items() for n in own])
    rows = project.db.find(where="chars > group_median(chars) and chars != 3", fields="chars")
    expected = [n for own in lengths.values() for n in own if n > statistics.median(own) and n != 3]
    assert [row["chars"] for row in rows] == expected


def test_a_list_of_rollouts_shows_where_grading_happens(project):
    project.load([{"output": "To solve this problem " * 30 + f"we get\n#### {n}<|im_end|>"} for n in (41, 42)])
    lines = plain(on_terminal(project, "find")).splitlines()
    heading, *rows = [line.split() for line in lines if "answer" in line or "…" in line]
    assert "answer" in heading and [row[-1] for row in rows] == ["41", "42"]
