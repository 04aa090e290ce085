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
