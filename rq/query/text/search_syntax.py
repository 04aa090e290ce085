"""Parse a search query. Punctuation is never an error: what isn't a well-formed operator is text to look for."""

import re
from typing import NamedTuple

from rq.core.errors import QueryError

# Scripts written without spaces: Thai, Lao, Myanmar, Khmer, kana and Han
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
_CHUNK = re.compile(r'NEAR\((?:"[^"]*"|[^()"])*\)|\(*"[^"]*"\*?\)*(?=\s|\Z)|\S+')
_OPERATORS = ("AND", "OR", "NOT")
_DEEPEST = 50


class Term(NamedTuple):
    text: str
    is_prefix: bool = False

    @property
    def is_exact(self) -> bool:
        """Whether the word index can't see this term, as with punctuation or Chinese, so that it is matched as text."""
        is_unspaced = not self.text.isascii() and re.search(f"[{UNSPACED}]", self.text)  # It is slow to compile
        return bool(is_unspaced) or not any(map(str.isalnum, self.text))


class Node(NamedTuple):
    operator: str  # AND, OR, NOT (of one operand) or NEAR
    operands: tuple["Node | Term", ...]
    distance: int = 10


def parse_search(query: str) -> Node | Term:
    chunks = _CHUNK.findall(query)
    if not chunks or any(chunk.strip("()*") == '""' for chunk in chunks if len(chunks) == 1):
        raise QueryError("the search is empty")
    parser = _Parser([token for chunk in chunks for token in _split_brackets(chunk)])
    try:
        tree = parser.either(0)
        if not parser.tokens:
            return tree
    except SyntaxError:
        pass
    return Node("AND", tuple(map(_term, chunks)))


def _split_brackets(chunk: str) -> list[str]:
    """Split off the brackets that group terms. Those that a chunk matches itself, as in sys.exit(0), belong to it."""
    unquoted = re.sub(r'"[^"]*"', "", chunk)
    surplus = unquoted.count("(") - unquoted.count(")")
    opening = min(surplus, len(chunk) - len(chunk.lstrip("("))) if surplus > 0 else 0
    closing = min(-surplus, len(chunk) - len(chunk.rstrip(")"))) if surplus < 0 else 0
    inner = chunk[opening : len(chunk) - closing]
    return [token for token in (*chunk[:opening], inner, *chunk[len(chunk) - closing :]) if token]


def _term(token: str) -> Term:
    if quoted := re.fullmatch(r'"([^"]+)"(\*?)', token):
        return Term(quoted[1], bool(quoted[2]))
    is_prefix = token.endswith("*") and token[-2:-1].isalnum() and not token.startswith("*")
    return Term(token[:-1], True) if is_prefix else Term(token)


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self.tokens = tokens

    def _take(self, token: str) -> bool:
        is_next = self.tokens[:1] == [token]
        if is_next:
            del self.tokens[0]
        return is_next

    def either(self, depth: int) -> Node | Term:
        operands = [self._all(depth)]
        while self._take("OR"):
            operands.append(self._all(depth))
        return Node("OR", tuple(operands)) if len(operands) > 1 else operands[0]

    def _all(self, depth: int) -> Node | Term:
        operands = [self._one(depth)]
        while self.tokens and self.tokens[0] not in ("OR", ")"):
            self._take("AND")
            operands.append(self._one(depth))
        return Node("AND", tuple(operands)) if len(operands) > 1 else operands[0]

    def _one(self, depth: int) -> Node | Term:
        if depth > _DEEPEST:
            raise SyntaxError
        if self._take("NOT"):
            return Node("NOT", (self._one(depth + 1),))
        if self._take("("):
            inner = self.either(depth + 1)
            if not self._take(")"):
                raise SyntaxError
            return inner
        if not self.tokens or self.tokens[0] in (*_OPERATORS, ")"):
            raise SyntaxError
        token = self.tokens.pop(0)
        if call := re.fullmatch(r"NEAR\((.*?\S.*?)(?:,\s*([0-9]{1,6})\s*)?\)", token, re.DOTALL):
            return _near(re.findall(r'"[^"]*"\*?|\S+', call[1]), call[2])
        if len(self.tokens) > 1 and (infix := re.fullmatch(r"NEAR(?:/([0-9]{1,6}))?", self.tokens[0])):
            other = self.tokens[1]
            del self.tokens[:2]
            return _near([token, other], infix[1])
        return _term(token)


def _near(tokens: list[str], distance: str | None) -> Node:
    terms = tuple(map(_term, tokens))
    if exact := [term.text for term in terms if term.is_exact]:
        raise QueryError(f"NEAR counts words, and the index has no word {exact[0]}. Use a regex: -e 'A.{{0,50}}B'")
    return Node("NEAR", terms, int(distance or 10))


def as_fts(node: Node | Term) -> str | None:
    """The query in FTS5's syntax, or None if the word index alone can't answer it."""
    if isinstance(node, Term):
        quoted = '"' + node.text.replace('"', '""').replace("\0", " ") + '"'
        if node.is_exact:
            return None
        return f"{quoted}*" if node.is_prefix else quoted
    negated = [part for part in node.operands if isinstance(part, Node) and part.operator == "NOT"]
    wanted = [as_fts(part) for part in node.operands if part not in negated]
    unwanted = [as_fts(part.operands[0]) for part in negated]
    if node.operator == "NOT" or not wanted or None in wanted + unwanted or (negated and node.operator == "OR"):
        return None
    if node.operator == "NEAR":
        return f"NEAR({' '.join(map(str, wanted))}, {node.distance})"
    positive = "(" + f" {node.operator} ".join(map(str, wanted)) + ")"
    return f"({positive} NOT ({' OR '.join(map(str, unwanted))}))" if unwanted else positive


def wanted_terms(node: Node | Term) -> list[Term]:
    if isinstance(node, Term):
        return [node]
    return [] if node.operator == "NOT" else [term for part in node.operands for term in wanted_terms(part)]
