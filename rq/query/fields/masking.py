"""Mask a text before the user's SQL cuts it or respells it, since after that the mask might not match any more."""

from rq.query.fields.sql_tokens import tokens

_FUNCTIONS = frozenset("substr substring regexp_extract replace trim ltrim rtrim upper lower hex".split())
_CLAUSES = frozenset("select from where group having order limit on".split())
_OPENING, _CLOSING = "rq_mask(/**/", "/**/)"


def with_shown_text_masked(sql: str) -> str:
    """Wrap the first argument of each such function, in an expression or in what a query selects.

    Conditions are left alone, so that they see the true text.
    """
    words: list[str] = []
    is_shown, is_wrapping = [True], [False]  # For each open bracket
    previous = ""
    for token in tokens(sql):
        word = token.text.lower()
        if word in (",", ")") and is_wrapping[-1]:
            words.append(_CLOSING)
            is_wrapping[-1] = False
        words.append(token.text)
        if word == "(":
            is_shown.append(is_shown[-1])
            is_wrapping.append(is_shown[-1] and previous in _FUNCTIONS)
            words.append(_OPENING * is_wrapping[-1])
        elif word == ")" and len(is_shown) > 1:
            del is_shown[-1], is_wrapping[-1]
        elif word in _CLAUSES:
            is_shown[-1] = word == "select"
        previous = previous if token.kind == "space" else word
    return "".join(words)


def as_typed(column: str) -> str:
    """Take the wrapping off again, from the name that SQLite gives a column after its expression."""
    return column.replace(_OPENING, "").replace(_CLOSING, "")
