"""Recover a prompt's messages from the text that a chat template made of them, with or without its special tokens."""

import re
from typing import NamedTuple

from rq.conversation.scopes import without_ending
from rq.conversation.turns import ROLES
from rq.core.report import Row


class UnclearMessagesError(ValueError):
    """A text doesn't show where its messages begin and end."""


class _Template(NamedTuple):
    is_used_by: re.Pattern[str]
    opens_a_message: re.Pattern[str]  # It captures the role
    has_tokens: bool = True  # Without them a role is a plain word, which a message may also hold


def _with_tokens(opens_a_message: str) -> _Template:
    return _Template(re.compile(opens_a_message), re.compile(opens_a_message))


def _stripped(is_used_by: str, opens_a_message: str) -> _Template:
    return _Template(re.compile(is_used_by, re.DOTALL), re.compile(opens_a_message, re.MULTILINE), has_tokens=False)


_TEMPLATES = (
    _stripped(r"\A(?:system|user)\n\n.*\Sassistant\n\n\Z", r"(system|user|assistant|ipython)\n\n"),  # Llama 3
    _stripped(r"\Auser\n.*\nmodel\n?\Z", r"^(user|model)(?:\n|\Z)"),  # Gemma
    _stripped(rf"\A(?:{ROLES})\n", rf"^({ROLES})(?:\n|\Z)"),  # ChatML, and rq's own spelling of messages
    _with_tokens(rf"<\|im_start\|>({ROLES})(?:\n|<\|im_sep\|>)?"),  # ChatML, Phi-4
    _with_tokens(r"<\|start_header_id\|>(\w+)<\|end_header_id\|>\n*"),  # Llama 3
    _with_tokens(r"<start_of_turn>(user|model)\n?"),  # Gemma
    _with_tokens(r"<｜(User|Assistant)｜>"),  # DeepSeek
    _with_tokens(r"<\|(system|user|assistant|observation)\|>\n?"),  # GLM, Phi-3
)
_ROLE_NAMES = {"model": "assistant", "ipython": "tool", "observation": "tool", "environment": "tool"}
_START = re.compile(r"\A(?:<s>|<bos>|<\|begin_of_text\|>|<\|endoftext\|>|<｜begin▁of▁sentence｜>|\[gMASK\]|<sop>)*")
_LLAMAS_DATES = re.compile(r"\ACutting Knowledge Date: [^\n]*\nToday Date: [^\n]*(?:\n\n|\Z)")  # Added again if kept
_IN_TURNS = re.compile(r"[sd]{0,2}u(?:a(?:u|t+))*a?")  # Over the roles' first letters
_TEMPLATE_TOKEN = re.compile(
    r"<\|(?:im_start|im_end|start_header_id|eot_id|start|channel|message|system|user|assistant|observation)\|>"
    r"|<\|(?:turn>|START_OF_TURN_TOKEN\|>|start_of_role\|>)|<(?:start|end)_of_turn>|\[/INST\]"
    r"|<｜(?:User|Assistant|tool▁)"
)
_UNKNOWN_STRIPPED = re.compile(r"(?s)\A(?:system|developer|user)[^a-z\s].*assistant\s*\Z")  # As gpt-oss leaves it


def prompt_messages(text: str) -> tuple[list[Row], str]:
    """Return a prompt's messages, and what the template had already written of the reply.

    A text without roles is one message from the user. Raises UnclearMessagesError.
    """
    opened = _START.sub("", text)
    template = next((own for own in _TEMPLATES if own.is_used_by.search(opened)), None)
    if template is None:
        if _UNKNOWN_STRIPPED.match(opened):
            raise UnclearMessagesError("its prompt is in a chat template that rq doesn't know")
        return checked([{"role": "user", "content": text}]), ""
    opening, *rest = template.opens_a_message.split(opened)
    roles = [_ROLE_NAMES.get(role, role.lower()) for role in rest[::2]]
    if not (template.has_tokens or _IN_TURNS.fullmatch("".join(role[0] for role in roles))):
        raise UnclearMessagesError("its prompt has a line such as 'assistant' that may or may not start a message")
    said = [*([("system", opening)] if opening.strip() else []), *zip(roles, rest[1::2], strict=True)]
    begun = said.pop()[1] if said[-1][0] == "assistant" else ""
    messages = [{"role": role, "content": trimmed(_LLAMAS_DATES.sub("", content))} for role, content in said]
    return checked([own for own in messages if own["content"] or own["role"] != "system"]), begun


def is_templated(text: str) -> bool:
    return any(template.is_used_by.search(_START.sub("", text)) for template in _TEMPLATES)


def has_template_tokens(messages: list[Row]) -> bool:
    return any(_TEMPLATE_TOKEN.search(str(message.get("content"))) for message in messages)


def checked(messages: list[Row]) -> list[Row]:
    """Return messages that were cut from a text, unless a template's tokens in them show that the cut was wrong."""
    if not messages or has_template_tokens(messages):
        raise UnclearMessagesError("it has tokens of a chat template that rq can't take apart")
    return messages


def trimmed(content: str) -> str:
    """Strip what a template puts after a message. A `</s>` stays if the message opened it, as HTML does."""
    if "<s>" in content and content.rstrip().endswith("</s>"):
        return content.rstrip()
    return without_ending(content.encode()).decode()
