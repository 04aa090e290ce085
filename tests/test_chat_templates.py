"""Exports against the real chat templates that TRL ships. `make test` installs TRL without its dependencies."""

import json
import re
from importlib.metadata import PackageNotFoundError, distribution

import pyarrow.parquet
import pytest
from chats import Call, Said, flattened, openai
from jinja2.sandbox import ImmutableSandboxedEnvironment

from rq.conversation.templates import prompt_messages


def render(name, messages, add_generation_prompt=False):
    """As transformers does it."""
    try:
        source = distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja").read_text()
    except PackageNotFoundError:
        pytest.skip("TRL is not installed")
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False} | options)
    environment.globals |= {"raise_exception": pytest.fail, "strftime_now": lambda _: "today"}
    return environment.from_string(source).render(
        messages=messages, add_generation_prompt=add_generation_prompt, bos_token="", eos_token=""
    )


TURNS = [Said("", [Call("weather", {"town": "Oslo"}, "rain")]), Said("It rains.")]


@pytest.mark.parametrize("row", [{"messages": openai(TURNS)}, {"input": "q", "output": flattened(TURNS)}])
@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_call_is_rendered_once_by_every_template(project, row, suffix):
    project.write("exp/1.jsonl", [row | {"score": 1}])
    project.ingest()
    project.run("export", "sft", "--messages", "-o", f"sft.{suffix}")
    if suffix == "jsonl":
        exported = json.loads((project.folder / "sft.jsonl").read_text())
    else:
        [exported] = pyarrow.parquet.read_table(project.folder / "sft.parquet").to_pylist()
        exported["completion"] = list(map(json.loads, exported["completion"]))
    for name in ("qwen2_5", "qwen3", "llama3_1", "gptoss", "qwen3_coder", "glm4moe"):
        text = render(name, exported["prompt"] + exported["completion"])
        assert re.search(r'\{"town": "Oslo"\}|town>\nOslo|town</arg_key>\n<arg_value>Oslo', text), name
        assert "It rains." in text and '\\"' not in text, name


CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Name a fish."},
    {"role": "assistant", "content": "Cod."},
    {"role": "user", "content": "Another,\nplease."},
]
SPECIAL_TOKENS = r"<\|\w+\|>|<(?:start|end)_of_turn>"


@pytest.mark.parametrize(
    "name, is_stripped",
    [
        *((name, stripped) for name in ("qwen2_5", "qwen3", "llama3", "llama3_1", "gemma3") for stripped in (0, 1)),
        *((name, 0) for name in ("glm4moe", "deepseekv3", "phi3", "phi4")),
    ],
)
@pytest.mark.parametrize("count", [2, 4])
def test_a_prompt_is_recovered_so_that_it_renders_the_same_again(name, is_stripped, count):
    text = render(name, CHAT[:count], add_generation_prompt=True)
    messages, _ = prompt_messages(re.sub(SPECIAL_TOKENS, "", text) if is_stripped else text)
    assert render(name, messages, add_generation_prompt=True) == text
    assert name == "gemma3" or messages[-1] == CHAT[count - 1]  # Gemma has the system's text in the user's message


def assistant(content, *towns, spell=dict):
    calls = [{"type": "function", "function": {"name": "weather", "arguments": spell({"town": t})}} for t in towns]
    return {"role": "assistant", "content": content} | ({"tool_calls": calls} if calls else {})


def episode_in(template, is_stripped):
    """A prompt and its output, as a trainer would decode them."""
    is_text = template in ("deepseekv3", "deepseekv3_v6")
    messages = [
        {"role": "user", "content": "Which coat?"},
        assistant(None if is_text else "", "Oslo", spell=json.dumps if is_text else dict),
        {"role": "tool", "name": "weather", "content": "sleet"},
        assistant("", "Bern", spell=json.dumps if is_text else dict) | ({"content": None} if is_text else {}),
        {"role": "tool", "name": "weather", "content": "Error: closed"},
        assistant("A warm one."),
    ]
    text = render(template, messages)
    opening = (
        r"Which coat\?.*?(?:<\|start\|>assistant|assistant<\|end_header_id\|>\n\n|<｜Assistant｜>|<\|assistant\|>)"
    )
    cut = re.search(opening, text, re.DOTALL).end()
    special = r"<\|\w+\|>|<｜end▁of▁sentence｜>" if is_stripped else "(?!)"
    return {"input": re.sub(special, "", text[:cut]), "output": re.sub(special, "", text[cut:])}


@pytest.mark.parametrize("is_stripped", [False, True])
@pytest.mark.parametrize(
    "template", ["gptoss", "llama3_1", "deepseekv3", "deepseekv3_v6", "deepseekv4_1_flash", "glm4moe", "glm4_7"]
)
def test_an_episode_is_cut_alike_in_every_template(project, template, is_stripped):
    project.load([episode_in(template, is_stripped)])
    [row] = project.db.find(fields="turns,tool_calls,tool_errors,repeated_calls")
    assert row == {"turns": 3, "tool_calls": 2, "tool_errors": 1, "repeated_calls": 0}
    assert [(row["tool"], row["errors"]) for row in project.db.tools()] == [("weather", 1)]
    for scope, pattern in [
        ("calls", r"\Aweather\ntown\nOslo\nweather\ntown\nBern\z"),
        ("results", r'\A"?sleet"?\n"?Error: closed"?\z'),
        ("final", r"\AA warm one\.\z"),
    ]:
        assert project.run("find", "-e", pattern, "--in", scope, "--count").out == "1\n"
    project.run("find", "sleet", "--in", "model", exit=1)


@pytest.mark.parametrize("template", ["gptoss", "llama3_1", "deepseekv3", "glm4moe"])
def test_a_users_later_message_is_not_the_models(project, template):
    turns = [{"role": role, "content": f"by {role} {n}."} for n, role in enumerate(["user", "assistant"] * 2)]
    text = render(template, turns)
    project.load([{"output": text[text.index("by assistant 1") :]}])
    assert project.db.count("by assistant 3", in_="final") == 1
    assert project.db.count("by user", in_="model") == 0


def test_a_stripped_llama_episode_is_exported_as_its_messages(project):
    project.load([episode_in("llama3_1", is_stripped=True)])
    [row] = project.rows("export", "sft", "--messages")
    assert [message["role"] for message in row["completion"]] == ["assistant", "tool"] * 2 + ["assistant"]


def test_markup_that_no_message_can_hold_is_not_exported(project):
    project.load([{"output": "analysisGuess.assistantfinalSix."}])
    assert "markup" in project.run("export", "sft", "--messages", exit=2).err
