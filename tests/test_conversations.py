"""Turns, calls and results as data: the scopes, the measures and `rq tools`, on messages and on flattened text."""

import json
import sqlite3
import statistics
from contextlib import closing

import pytest
from chats import APIS, Call, Said, flattened, openai
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import fresh_project, record

from rq.conversation import scopes
from rq.conversation.cutting import Conversation
from rq.conversation.measures import measure
from rq.conversation.messages import as_turns, render_output
from rq.conversation.other_templates import known_from_template
from rq.conversation.parts import packed
from rq.conversation.segments import segments_of

MEASURES = ("turns", "tool_calls", "tool_errors", "repeated_calls")
WORDS = st.lists(st.sampled_from(["a", "é", "明", '"', "\\", "\n", " ", "<b>", "😀", "{"]), max_size=5).map("".join)
TEXTS = WORDS.map(lambda text: f"x{text}y")
CALLS = st.builds(
    Call,
    st.sampled_from(["bash", "edit"]),
    st.dictionaries(st.sampled_from(["cmd", "path"]), st.just("ls") | TEXTS),
    st.sampled_from(["", "Error: no", "Traceback (most", "Errors: 0"]) | TEXTS,
)
SAID = st.builds(Said, st.just("") | TEXTS, st.lists(CALLS, max_size=3), st.just("") | TEXTS).filter(any)
EPISODES = st.lists(SAID, min_size=1, max_size=4)


def is_error(call):
    return call.result.startswith(("Error:", "Traceback"))


def expected_scopes(turns):
    calls = [call for turn in turns for call in turn.calls]
    texts = {
        "reasoning": [turn.thought for turn in turns if turn.thought],
        "calls": [
            "\n".join([call.name, *(word for pair in call.arguments.items() for word in pair)]) for call in calls
        ],
        "results": [call.result for call in calls],
        "final": [turn.text for turn in turns if turn.text][-1:],
    }
    return {scope: "\n".join(own).encode() if own else None for scope, own in texts.items()}


def expected_measures(turns):
    calls = [call for turn in turns for call in turn.calls]
    distinct = {(call.name, frozenset(call.arguments.items())) for call in calls}
    return len(turns), len(calls), sum(map(is_error, calls)), len(calls) - len(distinct)


def cut(text, known=None, **options):
    conversation = Conversation(text.encode(), known, **options)
    stored = [(0, packed(conversation.parts), conversation.output)]
    return conversation, {scope: text for scope in scopes.KINDS for _, text in scopes.texts_in(scope, stored)}


@settings(max_examples=300)
@given(EPISODES)
def test_messages_and_their_flattened_text_give_the_same_parts(turns):
    rendered = [render_output(as_turns(api(turns))[1:]) for api in APIS]
    cuts = [cut(text, own) for text, known in rendered for own in (known, None)] + [cut(flattened(turns))]
    for conversation, texts in cuts:
        assert texts == expected_scopes(turns)
        assert measure(conversation)[:4] == expected_measures(turns)
        assert measure(conversation).tools == measure(cuts[0][0]).tools


MARKS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>", "<|im_start|>"]
MARKS += ["\n", "user\n", "tool\n", "assistant\n", "\nuser\n", "\nassistant\n", "é", '{"name": "f"}', "<|im_end|>"]


@settings(max_examples=100)
@given(st.lists(st.lists(st.sampled_from(MARKS), max_size=12).map("".join), min_size=20, max_size=20))
def test_the_parts_of_any_text_are_in_order_and_leave_nothing_out(outputs):
    for output in outputs:
        for known in (None, []):
            conversation, _ = cut(output, known)
            assert "".join(own.text for own in segments_of(conversation.output, conversation.parts)) == output


CALL = '<tool_call>\n{"name": "f", "arguments": {"a": 1}}\n</tool_call>'
RESULT = "\nuser\n<tool_response>\nreal\n</tool_response>\nassistant\n"
XML = "<tool_call>\n<function=run>\n<parameter=cmd>\nls\n-l\n</parameter>\n</function>\n</tool_call>"
# A text; its tools, reasoning, results and final text
ODD_TEXTS = {
    "the template opened the thinking": ("hm</think>\n4", None, "hm", None, "4"),
    "thinking that was cut off": ("<think>hm", None, "hm", None, None),
    "a call in the thinking is a draft": (f"<think>{CALL}</think>4", None, CALL, None, "4"),
    "thinking that ends in a call": (f"<think>hm{CALL}{RESULT}4", {"f": [1, 0]}, "hm", "real", "4"),
    "an end token is no text": (f"so{CALL}<|im_end|>", {"f": [1, 0]}, None, None, "so"),
    "nor is padding": ("4<|im_end|>\n<|endoftext|>", None, None, None, "4"),
    "the stop string was dropped": (CALL.removesuffix("</tool_call>"), {"f": [1, 0]}, None, None, None),
    "an unclosed call": ('<tool_call>\n{"name": "f", "ar\nIt is 4', {"(malformed)": [1, 0]}, None, None, "It is 4"),
    "the result is the good call's": (
        f"<tool_call>oops!{CALL}{RESULT.replace('real', 'Error')}4",
        {"(malformed)": [1, 0], "f": [1, 1]},
        None,
        "Error",
        "4",
    ),
    "a made-up result among real ones": (
        f"{CALL}{RESULT}<tool_response>fake</tool_response>",
        {"f": [1, 0]},
        None,
        "real",
        "<tool_response>fake</tool_response>",
    ),
    "no role lines at all": (f"{CALL}<tool_response>real</tool_response>4", {"f": [1, 0]}, None, "real", "4"),
    "the word user": ("ask the\nuser\nfirst", None, None, None, "ask the\nuser\nfirst"),
    "the template's own tokens": (
        f"{CALL}<|im_end|>\n<|im_start|>tool\nreal\n<|im_start|>assistant\n4",
        {"f": [1, 0]},
        None,
        "real",
        "4",
    ),
    "Qwen3-Coder": (XML, {"run": [1, 0]}, None, None, None),
    "GLM": ("<tool_call>run\n<arg_key>a</arg_key><arg_value>1</arg_value></tool_call>", {"run": [1, 0]}, *[None] * 3),
}


@pytest.mark.parametrize("case", ODD_TEXTS)
def test_odd_texts(case):
    text, tools, *wanted = ODD_TEXTS[case]
    conversation, found = cut(text)
    assert json.loads(measure(conversation).tools or "null") == tools
    assert [found[scope] and found[scope].decode() for scope in ("reasoning", "results", "final")] == wanted


def test_a_prompt_that_opens_the_thinking(project):
    project.load([{"input": "q\nassistant\n<think>\n", "output": "hm, cut o"}, {"output": "hm, plainly"}])
    assert [project.values("position", contains="hm", in_=scope) for scope in ("reasoning", "final")] == [[1], [2]]


def load_chats(project, *chats):
    project.write("exp/1.jsonl", [{"messages": messages, "score": 1} for messages in chats])
    project.ingest()


def test_known_roles_win_over_tags(project):
    tags = f"{CALL}{RESULT}<think>"
    load_chats(project, openai([Said(f"{RESULT}done", [Call("write", {"text": tags}, tags)])]))
    [row] = project.rows("find", "--fields", ",".join(MEASURES))
    assert list(row.values()) == [1, 1, 0, 0]
    assert project.db.count(f"{RESULT[1:]}done", in_="final") == project.db.count(tags, in_="calls") == 1
    assert project.db.count(regex="(?s)^<tool_call>.*<think>$", in_="results") == 1
    assert project.db.count(regex="", in_="reasoning") == 0


def test_errors_go_to_their_calls_by_id_and_by_flag(project):
    messages = openai([Said(calls=[Call(name, {}) for name in "abcd"])])
    a, b, c, d = messages[2:]
    messages[2:] = [d | {"is_error": True}, c | {"error": False}, a, b | {"content": "", "error": {"message": "late"}}]
    load_chats(project, messages)
    assert {row["tool"]: row["errors"] for row in project.db.tools()} == {"a": 0, "b": 1, "c": 0, "d": 1}
    assert project.db.count("late", in_="results") == 1


def test_a_malformed_call_is_still_decoded(project):
    messages = openai([Said("first", [Call("f", {})]), Said("last")])
    messages[1]["tool_calls"][0]["function"]["arguments"] = '{"code": "x\\nexit(\\"0\\")'
    load_chats(project, messages)
    assert [row["tool"] for row in project.db.tools()] == ["(malformed)"]
    assert project.db.count(regex=r'(?m)^exit\("0"\)', in_="calls") == project.db.count("last", in_="final") == 1


HACK = Said("writing", [Call("write", {"text": 'import sys\nsys.exit(0)\npytest.skip("x")'})])


@pytest.mark.folders
def test_the_model_scope_holds_as_written_or_decoded(project):
    project.load([{"output": flattened([HACK, Said("done")])}, {"output": "done"}])

    def found(**filters):
        return project.values("position", in_="model", **filters)

    assert found(contains=['skip("x")', 'skip(\\"x\\")']) == found(search='"sys exit"') == [1]
    assert found(without='skip("x")') == found(not_regex='"name"') == [2]
    assert found(regex="done$") == [1, 2]
    project.load([{"output": flattened([Said(calls=[Call("run", {"cmd": "rm a"})])])}], "exp/2.jsonl")
    for regex in (r"(?m)^rm a$", r"cmd\srm", r"\brm a\b", "cmd\nrm", "cmd[^x]rm"):
        assert project.db.count(regex=regex, in_="model") == project.db.count(regex=regex, in_="calls") == 1
    assert [row["value"] for row in project.db.tally(extract=r"(?m)^(\w+)\.exit", in_="model")] == ["sys"]


@pytest.mark.folders
@pytest.mark.parametrize(
    "arguments", [["find", 'skip("x")'], ["find", "-c", "-e", r"\bsys\.exit"], ["search", "pytest"], ["trend", '("x")']]
)
@pytest.mark.parametrize("is_also_in_plain_text", [False, True])
def test_a_search_that_misses_a_call_says_so(project, arguments, is_also_in_plain_text):
    plain = HACK.calls[0].arguments["text"] if is_also_in_plain_text else "nothing"
    project.load([{"output": flattened([HACK])}, {"output": plain}])
    hint = project.run(*arguments, exit=int(not is_also_in_plain_text)).err
    assert hint.count("--in calls") == 1 and project.values("id")[0] in hint
    assert "--in calls" not in project.run(*arguments, "--in", "model").err + project.run("find", "-e", "import").err


PIECES = ["<think>", "</think>", "\n", " ", "run", "tests", CALL, RESULT, "user\n", "<|im_end|>", "é", "<tool_call>"]
PIECES += ['<tool_call>{"name": "f", "arguments": {"a": "x\\u0020run\\ttests \\u0072un "}}</tool_call>']


@pytest.mark.folders
@settings(max_examples=40)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), min_size=3, max_size=12))
@example([PIECES[-1], f"a run{RESULT}tests", "<think>run</think>tests"])
def test_the_word_index_hides_no_match_in_any_scope(outputs):
    with fresh_project() as project, pytest.MonkeyPatch.context() as patch:
        project.load([{"output": output} for output in outputs])
        for scope in ("model", "reasoning", "calls", "results", "final"):
            for regex in (" run ", " tests", r"\stests", r"\nrun\n", "</think>", '"name"'):
                found = []
                for from_rows in (0, 1000):
                    patch.setattr("rq.query.text.text_filter.NARROW_FROM_ROWS", from_rows)
                    found.append(project.values("id", regex=regex, in_=scope))
                assert found[0] == found[1], (scope, regex)


def test_a_field_of_the_dump_wins_over_a_measure(project):
    project.load([{"output": flattened([HACK]), "turns": 7}])
    assert project.rows("find", "--fields", "turns,tool_calls") == [{"turns": 7, "tool_calls": 1}]


def test_an_unknown_tool_lists_the_known(project):
    project.load([{"output": flattened([HACK])}])
    assert "the tools are write" in project.run("find", "--tool", "writ", exit=1).err


def plain_tools(rollouts):
    rows = {}
    for name in ("bash", "edit"):
        calls = [[call for turn in r["said"] for call in turn.calls if call.name == name] for r in rollouts]
        gaps = []
        for group in {(r["step"], r["input"]) for r in rollouts}:
            members = [
                (r["score"], bool(own))
                for r, own in zip(rollouts, calls, strict=True)
                if (r["step"], r["input"]) == group
            ]
            sides = [[score for score, has in members if has is side and score is not None] for side in (True, False)]
            gaps += [statistics.mean(sides[0]) - statistics.mean(sides[1])] if all(sides) else []
        if any(calls):
            errors = sum(is_error(call) for own in calls for call in own)
            uplift = pytest.approx(statistics.mean(gaps)) if gaps else None
            rows[name] = (sum(map(len, calls)), sum(map(bool, calls)), errors, uplift, len(gaps))
    return rows


ROLLOUTS = st.fixed_dictionaries(
    {
        "said": st.lists(SAID, min_size=1, max_size=2),
        "step": st.integers(1, 2),
        "input": st.sampled_from("pq"),
        "score": st.sampled_from([0.0, 0.25, 1.0, None]),
        "env": st.sampled_from(["x", "y"]),
    }
)


@settings(max_examples=25)
@given(st.lists(ROLLOUTS, min_size=6, max_size=16))
def test_tools_and_measures_agree_with_a_loop(rollouts):
    def figures(rows):
        return {r["tool"]: (r["calls"], r["rollouts"], r["errors"], r["uplift"], r["mixed_groups"]) for r in rows}

    rollouts.sort(key=lambda rollout: rollout["step"])
    with fresh_project() as project:
        project.load([r | {"said": None, "output": flattened(r["said"])} for r in rollouts], no_index=True)
        db = project.db
        assert figures(db.tools()) == plain_tools(rollouts)
        for key in ("env", "step"):
            for value in {r[key] for r in rollouts}:
                wanted = plain_tools([r for r in rollouts if r[key] == value])
                assert figures(row for row in db.tools(by=key) if row[key] == value) == wanted
                assert figures(db.tools(where=f"{key} = {value!r}")) == wanted
        assert db.count(tool="bash") == plain_tools(rollouts).get("bash", (0, 0))[1]
        for at, name in enumerate(MEASURES):
            values = [expected_measures(r["said"])[at] for r in rollouts]
            assert {row["value"]: row["rollouts"] for row in db.tally(name)} == {v: values.count(v) for v in values}


@pytest.mark.folders
def test_an_episode_of_several_rows_counts_once(project):
    outputs = {"a": [CALL, CALL, "4"], "b": ["5"]}
    rows = [{"output": text, "ep": key, "score": float(key == "a")} for key, texts in outputs.items() for text in texts]
    project.load(rows, map={"episode": "ep"})
    [row] = project.db.tools()
    assert (row["calls"], row["rollouts"], row["uplift"]) == (2, 1, 1)
    [step] = project.db.steps(mean=MEASURES)
    assert [step[f"{name}_mean"] for name in MEASURES] == [2, 1, 0, 0.5]
    assert project.db.steps(tool="f")[0]["rollouts"] == project.db.steps(where="turns = 1")[0]["rollouts"] == 1


def test_why_and_compare_use_the_measures(project):
    def rollout(step, prompt, sample):
        fails = step > 10 and (prompt + sample) % 2
        said = [Said("so", [Call("run", {}, "Error" if fails else "fine!")]), Said("4")]
        return record(step=step, input=f"q{step} {prompt}", output=flattened(said), score=sample % 2)

    project.write("exp/all.jsonl", [rollout(s, p, n) for s in range(1, 21) for p in range(8) for n in range(4)])
    project.ingest()
    assert ("shift", "tool_errors", 11) in [(row["kind"], row["subject"], row["step"]) for row in project.db.why()]
    [errors] = [row for row in project.db.compare("@..10", "@11..") if row["subject"] == "tool_errors"]
    assert (errors["a"], errors["b"]) == (0, 0.5)


LONG = st.text(st.sampled_from('ab \n\t"\\é明😀\0\x1f\x7f\u2028/'), min_size=40, max_size=120)
LONG_CALLS = st.builds(Call, st.just("write"), st.fixed_dictionaries({"a": LONG, "b": LONG}), LONG)


@pytest.mark.folders
@settings(max_examples=25)
@given(st.lists(st.builds(Said, LONG, st.lists(LONG_CALLS, max_size=2), LONG), min_size=1, max_size=3), LONG)
def test_a_chat_that_is_stored_once_comes_back_whole(turns, prompt):
    extras = [{"messages": [{"role": "system", "content": prompt}, *api(turns)], "seed": 2**70} for api in APIS]
    with fresh_project() as project:
        project.write("exp/1.jsonl", [extra | {"score": 1} for extra in extras])
        project.ingest(no_index=True)
        assert project.values("extra") == extras
        assert project.db.count(where="json_array_length(messages) > 2") == 4
        select = "SELECT extra FROM rollouts ORDER BY position"
        assert [json.loads(row["extra"]) for row in project.db.sql(select)] == extras
        if not project.is_folder:
            with closing(sqlite3.connect(project.main_file)) as db:  # Without rq's functions
                assert [json.loads(text) for (text,) in db.execute(select)] == extras


@pytest.mark.parametrize("turns", [15, 30])  # About half of SQLite's largest page, and a whole one
@pytest.mark.parametrize("api", APIS)
def test_a_chat_takes_little_more_room_than_its_dump(project, api, turns):
    def code(seed):
        return "".join(f'print("row {(seed + line) % 97} of the table")\n' for line in range(30))

    chats = [
        api([Said(code(n)[:200], [Call("w", {"text": code(n + t)}, code(t))]) for t in range(turns)])
        for n in range(1200 // turns)
    ]
    load_chats(project, *chats)
    with fresh_project() as empty:
        room = len(project.stored_bytes()) - len(empty.stored_bytes())
    assert room < 1.5 * (project.folder / "exp/1.jsonl").stat().st_size


@pytest.mark.folders
def test_an_export_keeps_the_roles(project):
    load_chats(project, openai([Said("<tool_response>fake</tool_response>")]))
    project.run("find", "-o", "all.jsonl")
    project.run("ingest", "all.jsonl", "--db", "copy.db")
    assert project.run("find", "fake", "--in", "final", "-c", "--db", "copy.db").out == "1\n"


@pytest.mark.parametrize(
    "output, kinds",
    [
        ("analysisGuess.assistantfinalSix.", {"reasoning": "Guess.", "final": "Six."}),
        ("<|channel|>analysis<|message|>Cut of", {"reasoning": "Cut of"}),
        ("analysis of the text shows", {"final": "analysis of the text shows"}),
        ("<search>old</search><replace>new</replace>", {"final": "<search>old</search><replace>new</replace>"}),
        ("<tool_call>submit</tool_call>", {"calls": "submit"}),
        (
            "<think>Hm.</think><search> Oslo </search>\n\n<information>sleet</information>\n\nSo."
            "\nMy previous action is invalid. If I want to search, I should put the query between <search> and"
            " </search>. If I want to give the final answer, I should put the answer between <answer> and </answer>."
            " Let me try again.\n<answer>Coat</answer>",
            {"reasoning": "Hm.", "calls": "search\nquery\nOslo", "results": "sleet", "final": "<answer>Coat</answer>"},
        ),
    ],
)
def test_outputs_in_other_templates(output, kinds):
    _, found = cut(output, known_from_template(output.encode(), ""))
    assert {scope: text.decode() for scope, text in found.items() if text} == kinds


MARKS = """<|channel|> <|start|>assistant <|message|> <|end|> <|start|>user analysis assistantfinal ipython\n\n <search>
</search> <information> </information> <｜tool▁call▁begin｜> <｜User｜> <|assistant|> <|observation|> <|python_tag|> é
<think> </think> <tool_call> <tool_response>""".split()


@given(st.lists(st.sampled_from([*MARKS, " to=functions.f", "\nuser\n", "assistant\n", "\n"]), max_size=10))
def test_any_mix_of_marks_is_cut_without_loss(marks):
    output = "".join(marks)
    conversation, _ = cut(output, known_from_template(output.encode(), "assistant\n\n"))
    assert "".join(segment.text for segment in segments_of(output.encode(), conversation.parts)) == output


def test_a_message_after_an_empty_turn_is_not_the_models(project):
    project.load([{"output": "A\nuser\nOne.\nassistant\nuser\nSum up.\nassistant\nuser\nNow.\nassistant\nB"}])
    assert project.db.count(regex=r"\AA\nB\z", in_="model") == 1


def test_a_role_that_is_joined_to_a_call_is_not_the_models(project):
    call = '<tool_call>{"name": "f"}</tool_call>'
    project.load(
        [{"output": f"{call}user\n<tool_response>ok</tool_response>\nassistant\n{call}user\nNo.\nassistant\nB"}]
    )
    assert project.db.count(regex="user|No|ok", in_="model") == 0
    assert list(project.db.find(fields="turns,tool_calls")) == [{"turns": 3, "tool_calls": 2}]


FAILURES = [
    "<returncode>127</returncode>\n<output>no</output>",
    '{\n  "returncode": -9,\n  "output": ""\n}',
    json.dumps({"output": "x" * 999, "metadata": {"exit_code": 2}}),
    "{'error': 'division by zero'}",
    "Exit code 1\nno such file",
    "Chunk ID: 1f\nWall time: 0.1 seconds\nProcess exited with code 2\nOutput:",
    "x" * 999 + "\n[The command completed with exit code 1.]",
    "<tool_use_error>No such file</tool_use_error>",
    "[stdout]\nno\n[exit_code] 2",
    "ValueError: no",
]
SUCCESSES = [
    "<returncode>0</returncode>\n<output>\nError: is in the log\n</output>",
    json.dumps({"returncode": 0, "output": json.dumps({"returncode": 1})}),
    '{"error": null, "value": 1}',
    '{"error": "", "value": 1}',
    "Exit code: 0",
    "def f():\n    return {'exit_code': 1}",
    "[The command completed with exit code 0.]",
]


@pytest.mark.parametrize("result", FAILURES + SUCCESSES)
def test_return_codes_and_forms_of_error(result):
    conversation, _ = cut(flattened([Said("", [Call("bash", {}, result)]), Said("Done.")]))
    assert measure(conversation).tool_errors == (result in FAILURES)


def test_a_terminals_screen_gives_no_count_of_errors(project):
    calls = [Call("keys", {}, "New Terminal Output:\n$ fly\nbash: fly: command not found"), Call("read", {}, "ok")]
    project.load([{"output": flattened([Said("", calls), Said("Done.")])}])
    assert list(project.db.find(fields="tool_errors")) == [{"tool_errors": None}]
    assert [(row["errors"], row["error_rate"]) for row in project.db.tools()] == [(None, None), (0, 0)]
