"""Mask a text before the user's SQL cuts it or respells it, since after that the mask might not match any more."""

from dataclasses import dataclass

from rq.query.fields.sql_tokens import tokens

_FUNCTIONS = frozenset("substr substring regexp_extract replace trim ltrim rtrim upper lower hex".split())
_FORMATTERS = frozenset({"printf", "format"})  # Their texts come after the first argument
_CLAUSES = frozenset("select from where group having order limit on".split())
_OPENING, _CLOSING = "rq_mask(/**/", "/**/)"


@dataclass
class _Bracket:
    function: str  # The word before it
    is_shown: bool
    is_wrapping: bool = False


def with_shown_text_masked(sql: str) -> str:
    """Wrap the text that each such function is given, in an expression or in what a query selects.

    Conditions are left alone, so that they see the true text.
    """
    words: list[str] = []
    brackets = [_Bracket(function="", is_shown=True)]
    previous = ""
    for token in tokens(sql):
        word, inner = token.text.lower(), brackets[-1]
        if word in (",", ")") and inner.is_wrapping:
            words.append(_CLOSING)
            inner.is_wrapping = False
        words.append(token.text)
        if word == "(":
            inner = _Bracket(previous, inner.is_shown)
            brackets.append(inner)
        elif word == ")" and len(brackets) > 1:
            brackets.pop()
        elif word in _CLAUSES:
            inner.is_shown = word == "select"
        opens_a_text = (word == "(" and inner.function in _FUNCTIONS) or (word == "," and inner.function in _FORMATTERS)
        if opens_a_text and inner.is_shown:
            words.append(_OPENING)
            inner.is_wrapping = True
        previous = previous if token.kind == "space" else word
    return "".join(words)


def as_typed(column: str) -> str:
    """Take the wrapping off again, from the name that SQLite gives a column after its expression."""
    return column.replace(_OPENING, "").replace(_CLOSING, "")
