"""Read a tool call's name and arguments: from JSON, or as a chat template spells it."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from rq.core import jsontext

MALFORMED = "(malformed)"
_NO_ARGUMENTS = frozenset({"name", "type", "id", "call_id", "status"})
_AFTER_GPT_OSS_NAME = r"(?:(?:<\|channel\|>)?(?:commentary|analysis))?(?=[ <{]) ?(?:<\|constrain\|>)?(?:json|code)?"
_NAME_BEFORE_JSON = re.compile(
    rf"to=(?:functions\.)?([\w.-]+?){_AFTER_GPT_OSS_NAME}(?:<\|message\|>)?"
    r"|(?:function<｜tool▁sep｜>)?([\w.:-]+)(?:\n```json\n|<｜tool▁sep｜>)"  # DeepSeek
)
_SEARCH = re.compile(r"<(search)>(.*)</search>", re.DOTALL)  # Search-R1


class _Xml(NamedTuple):
    """How one template spells a call in XML. The two patterns capture the name and a key."""

    name: re.Pattern[str]
    key: re.Pattern[str]
    after_value: re.Pattern[str]
    ending: re.Pattern[str]


_XMLS = [
    _Xml(*map(re.compile, patterns))
    for patterns in (
        (r"\s*<function=([^<>\n]+)>", r"\s*<parameter=([^<>\n]+)>", "</parameter>", "</function>"),  # Qwen3-Coder
        (
            r"(?:\s*(?=\S+\s*<arg_key>))?([\w.:-]+)",
            r"\s*<arg_key>([^<>\n]+)</arg_key>\s*<arg_value>",
            "</arg_value>",
            "",
        ),  # GLM
        (
            r'<｜DSML｜ ?invoke name="([^"]+)">',  # DeepSeek since V3.2
            r'\s*<｜DSML｜ ?parameter name="([^"]+)"[^<>]*>',
            "</｜DSML｜ ?parameter>",
            "</｜DSML｜ ?invoke>",
        ),
    )
]
_ESCAPES = re.compile(r'(?:\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})+')


class Call(NamedTuple):
    name: str
    arguments: Any  # JSON data


def parse_call(text: bytes) -> Call | None:
    """Parse a tool call, or return None if it is malformed.

    A trainer's parser forgives nothing, so neither does this.
    """
    try:
        value = jsontext.loads_strictly(text)
    except ValueError:
        return _from_template(text.decode())
    if type(value) is not dict:
        return None
    name = value.get("name") or _built_in_tool(value.get("type"))
    if "arguments" in value:
        arguments = value["arguments"]
    else:
        arguments = value.get("parameters", {key: item for key, item in value.items() if key not in _NO_ARGUMENTS})
    if type(arguments) is str:
        try:
            arguments = jsontext.loads_strictly(arguments.strip() or "{}")
        except ValueError:
            return None
    return Call(name, {} if arguments is None else arguments) if type(name) is str else None


def decoded_call(text: bytes) -> str:
    """Spell a call for searching: its name and each key and value on a line of its own, without JSON's escapes."""
    call = parse_call(text)
    if call is None:
        written = text.decode().strip("\n")
        is_within_text = re.search(r'"arguments":\s*"', written)  # Then they are escaped twice
        return _unescaped(_unescaped(written) if is_within_text else written)
    return "\n".join(lines_of(call))


def lines_of(call: Call) -> list[str]:
    lines = [call.name]
    _add_lines(lines, call.arguments)
    return lines


def _add_lines(lines: list[str], value: Any) -> None:
    if type(value) is dict:
        for key, item in value.items():
            lines.append(key)
            _add_lines(lines, item)
    elif type(value) is list:
        for item in value:
            _add_lines(lines, item)
    else:
        lines.append(value if type(value) is str else jsontext.dumps(value))


def _unescaped(text: str) -> str:
    return _ESCAPES.sub(lambda escapes: _characters(escapes[0]), text)


@lru_cache(maxsize=1024)
def _characters(escapes: str) -> str:
    return str(jsontext.loads(f'"{escapes}"'))


def _built_in_tool(kind: Any) -> str | None:
    """Name a tool of the Responses API by its item's type, as in web_search_call."""
    return kind.removesuffix("_call") if type(kind) is str and kind.endswith("_call") else None


def _from_template(text: str) -> Call | None:
    if named := _NAME_BEFORE_JSON.match(text):
        return _with_json_arguments(named[1] or named[2], text[named.end() :].removesuffix("\n```"))
    if search := _SEARCH.fullmatch(text):
        return Call(search[1], {"query": search[2].strip()})
    return next(filter(None, (_from_xml(text, xml) for xml in _XMLS)), None)


def _with_json_arguments(name: str, arguments: str) -> Call | None:
    if name == "python" and not arguments.startswith("{"):  # The tool that gpt-oss has built in takes bare code
        return Call(name, {"code": arguments})
    try:
        return Call(name, jsontext.loads_strictly(arguments.strip() or "{}"))
    except ValueError:
        return None


def _from_xml(text: str, xml: _Xml) -> Call | None:
    named = xml.name.match(text)
    if not named:
        return None
    arguments, at = {}, named.end()
    while key := xml.key.match(text, at):
        closing = xml.after_value.search(text, key.end())
        if not closing:
            return None
        arguments[key[1]] = text[key.end() : closing.start()].removeprefix("\n").removesuffix("\n")
        at = closing.end()
    return Call(named[1], arguments) if xml.ending.fullmatch(text[at:].strip()) else None
