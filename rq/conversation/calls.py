"""Read a tool call's name and arguments: from JSON, or from the XML of Qwen3-Coder and GLM."""

import re
from typing import Any, NamedTuple

from rq.core import jsontext

MALFORMED = "(malformed)"
_NO_ARGUMENTS = frozenset({"name", "type", "id", "call_id", "status"})
_XML_NAME = re.compile(r"\s*(?:<function=([^<>\n]+)>|([\w.:-]+)\s*(?=<arg_key>))")
_XML_KEY = re.compile(r"\s*(?:<parameter=([^<>\n]+)>|<arg_key>([^<>\n]+)</arg_key>\s*<arg_value>)")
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
        return _from_xml(text.decode())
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
    return _ESCAPES.sub(lambda escapes: str(jsontext.loads(f'"{escapes[0]}"')), text)


def _built_in_tool(kind: Any) -> str | None:
    """Name a tool of the Responses API by its item's type, as in web_search_call."""
    return kind.removesuffix("_call") if type(kind) is str and kind.endswith("_call") else None


def _from_xml(text: str) -> Call | None:
    named = _XML_NAME.match(text)
    if not named:
        return None
    closing, ending = ("</parameter>", "</function>") if named[1] else ("</arg_value>", "")
    arguments, at = {}, named.end()
    while key := _XML_KEY.match(text, at):
        end = text.find(closing, key.end())
        if end < 0:
            return None
        arguments[key[1] or key[2]] = text[key.end() : end].removeprefix("\n").removesuffix("\n")
        at = end + len(closing)
    return Call(named[1] or named[2], arguments) if text[at:].strip() == ending else None
