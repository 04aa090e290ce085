"""Split SQL into tokens, just well enough to find the names in it."""

import re
from typing import NamedTuple

from rq.store.sql import identifier

_TOKEN = r"""(?P<space>\s+|--[^\n]*|/\*.*?(?:\*/|\Z))
      | (?P<string>[xX]?'(?:[^']|'')*')
      | (?P<quoted>"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^\]]*\])
      | (?P<number>0[xX][0-9a-fA-F]+|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<word>[^\W0-9][\w$]*)
      | (?P<symbol><=|>=|<>|!=|==|->>?|\|\||.)"""


class Token(NamedTuple):
    kind: str
    text: str

    @property
    def is_name(self) -> bool:
        return self.kind in ("word", "quoted")

    @property
    def name(self) -> str:
        quote = self.text[0]
        return self.text[1:-1].replace(quote * 2, quote) if self.kind == "quoted" else self.text

    @property
    def strict(self) -> str:
        """The token, respelled so that a mistyped name in double quotes is an error and not a string."""
        return identifier(self.name) if self.kind == "quoted" else self.text


def tokens(sql: str) -> list[Token]:
    return [Token(found.lastgroup or "", found[0]) for found in re.finditer(_TOKEN, sql, re.VERBOSE | re.DOTALL)]


def spelled_name(name: str) -> str:
    """Spell a field's name as it has to be typed in an expression."""
    return name if all(part.isidentifier() for part in name.split(".")) else '"' + name.replace('"', '""') + '"'


def with_name_quoted(sql: str, dotted: str) -> str:
    """Quote a name with dots wherever a statement has it, so that SQLite takes it for one column."""
    words, length = [token.text for token in tokens(sql)], 2 * dotted.count(".") + 1
    for at in range(len(words)):
        if "".join(words[at : at + length]) == dotted and words[at]:
            words[at : at + length] = [identifier(dotted), *[""] * (length - 1)]
    return "".join(words)
