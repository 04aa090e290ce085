"""Turn --where conditions and field names into SQL over an entry `e`. An unknown name is an error, never NULL."""

from functools import cached_property

from rq.core.errors import QueryError, nearest
from rq.query.fields.sql_text import Token, add_functions, tokens, users_sql
from rq.store.connection import Connection
from rq.store.record import COLUMNS, literal
from rq.store.summaries.cache import step_field_kinds
from rq.store.summaries.fields import NUMERIC_KINDS, NUMERIC_TEXT, Path

_KEYWORDS = frozenset(
    "and or not is null isnull notnull in like glob regexp match between case when then else end escape true false"
    " distinct from as collate exists".split()
)
_COMPARISONS = frozenset({"=", "==", "!=", "<>", "<", "<=", ">", ">=", "is", "in", "between", "like", "glob", "regexp"})
_TEXT_KINDS = {"text", NUMERIC_TEXT}


class Names:
    """The record's columns, and the `extra` fields of some steps."""

    def __init__(self, db: Connection, steps: list[int]) -> None:
        self._db, self._steps = db, steps
        add_functions(db)

    @cached_property
    def _kinds(self) -> dict[Path, set[str]]:
        kinds: dict[Path, set[str]] = {}
        for step in self._steps:
            for path, found in step_field_kinds(self._db, step):
                kinds.setdefault(path, set()).update(found)
        return kinds

    @cached_property
    def fields(self) -> dict[str, Path]:
        """By dotted name. A key that itself holds dots wins over a nested one."""
        return {".".join(path): path for path in sorted(self._kinds, key=len, reverse=True)}

    def path(self, name: str) -> Path | None:
        """The field that a name means, or None for a column. A column wins unless the name starts with `extra.`."""
        if name in COLUMNS:
            return None
        by_name = self.fields
        for spelling in (name.removeprefix("extra."), name):
            if spelling in by_name:
                return by_name[spelling]
        parent, _, key = name.removeprefix("extra.").rpartition(".")
        if parent in by_name and self._is_open(by_name[parent]):
            return (*by_name[parent], key)
        if name.lower() in COLUMNS:
            return None
        raise QueryError(f"there is no column or field named {name}. {nearest(name, [*COLUMNS, *by_name])}")

    def _is_open(self, path: Path) -> bool:
        """An object with too many keys to list."""
        return "object" in self._kinds[path] and not any(other[:-1] == path for other in self._kinds)

    def kinds(self, name: str) -> set[str]:
        path = self.path(name)
        if path is None:
            return {"text", "number"} if name.lower() == "ground_truth" else set()
        return self._kinds.get(path, {"object", "text"})

    def json_parts(self, name: str) -> tuple[str, Path] | None:
        """The JSON document that holds a value, and the path in it. None for a plain column."""
        path = self.path(name)
        if path is None:
            return (COLUMNS["ground_truth"], ()) if name.lower() == "ground_truth" else None
        kinds = self.kinds(name)
        if kinds <= NUMERIC_KINDS and path in self._kinds:
            return "e.extra", path
        if "object" in kinds:
            return COLUMNS["extra"], path
        is_emptied = f"{json_value('e.extra', path)} IN ('', '[]')"
        return f"CASE WHEN {is_emptied} THEN {COLUMNS['extra']} ELSE e.extra END", path

    def value(self, name: str, compared_with: str | None = None) -> str:
        """Dumps write some numbers as text, and SQLite ranks any text above any number; those are read as numbers."""
        parts = self.json_parts(name)
        sql = COLUMNS[name.lower()] if parts is None else json_value(*parts)
        kinds = self.kinds(name)
        mostly_numbers = kinds <= NUMERIC_KINDS and len(kinds) > 1
        if kinds & _TEXT_KINDS and (compared_with == "number" or (compared_with is None and mostly_numbers)):
            return f"number({sql})"
        return f"CAST({sql} AS TEXT)" if compared_with == "string" and "number" in kinds else sql

    def number(self, name: str) -> str:
        return f"number({self.value(name)})" if self.json_parts(name) is None else self.value(name, "number")

    def sort_key(self, name: str) -> str:
        return self.value(name, "number" if self.kinds(name) <= NUMERIC_KINDS else None)

    def condition(self, expression: str, flag: str = "--where") -> str:
        sql = f"({' '.join(self._rewritten([t for t in tokens(expression) if t.kind != 'space'], flag))})"
        with users_sql(self._db, f"{flag} '{expression}'"):
            self._db.execute(f"EXPLAIN SELECT 1 FROM entries AS e WHERE {sql}").fetchall()
        return sql

    def _rewritten(self, parts: list[Token], flag: str) -> list[str]:
        sql: list[str] = []
        at = depth = 0
        subquery_depth = None
        while at < len(parts):
            token, start = parts[at], at
            at += 1
            word, previous = token.text.lower(), parts[start - 1].text.lower() if start else ""
            depth += (word == "(") - (word == ")")
            if depth < 0:
                raise QueryError(f"{flag} has a ')' too many")
            if subquery_depth is None and word in ("select", "with") and previous == "(":
                subquery_depth = depth
            elif subquery_depth is not None and depth < subquery_depth:
                subquery_depth = None
            is_syntax = word in _KEYWORDS or previous in ("as", "collate") or _text_at(parts, at) == "("
            if subquery_depth is not None or not (token.kind == "quoted" or (token.kind == "word" and not is_syntax)):
                sql.append(token.strict)
                continue
            name = token.name
            while _text_at(parts, at) == "." and at + 1 < len(parts):
                name, at = f"{name}.{parts[at + 1].name}", at + 2
            sql.append(self._named(name, token, _compared_with(parts, start, at)))
        return sql

    def _named(self, name: str, token: Token, compared_with: str | None) -> str:
        try:
            return self.value(name, compared_with)
        except QueryError as error:
            raise QueryError(f"{error} Text goes in 'single quotes'." if token.text[0] == '"' else str(error)) from None


def json_value(document: str, path: Path, function: str = "json_extract") -> str:
    """SQLite's JSON paths can't spell a key with a quote or a backslash in it, so those are looked up by name."""
    if not path and function == "json_extract":  # An integer beyond 64 bits would be rounded, so it stays text
        is_huge = "json_type(j) = 'integer' AND typeof(json_extract(j, '$')) = 'real'"
        return f"(SELECT CASE WHEN {is_huge} THEN j ELSE json_extract(j, '$') END FROM (SELECT {document} AS j))"
    if all(key.isprintable() and key and not {'"', "\\"} & set(key) for key in path):
        return f"{function}({document}, {literal('$' + ''.join(f'.{chr(34)}{key}{chr(34)}' for key in path))})"
    for key in path[:-1]:
        document = f"(SELECT value FROM json_each({document}) WHERE key = {literal(key)} AND type = 'object')"
    column = "type" if function == "json_type" else "value"
    return f"(SELECT {column} FROM json_each({document}) WHERE key = {literal(path[-1])})"


def _text_at(parts: list[Token], at: int) -> str:
    return parts[at].text.lower() if 0 <= at < len(parts) else ""


def _compared_with(parts: list[Token], start: int, end: int) -> str | None:
    """`string` or `number`, if the name from start to end stands next to a comparison with such a literal."""
    after = end + (_text_at(parts, end) == "not")
    if _text_at(parts, after) in _COMPARISONS:
        other = after + 1
        while _text_at(parts, other) in ("(", "-", "+", "not"):
            other += 1
    elif _text_at(parts, start - 1) in _COMPARISONS:
        other = start - 2
    else:
        return "number" if {_text_at(parts, start - 1), _text_at(parts, end)} & set("+-*/") else None
    if _text_at(parts, other) in ("true", "false"):
        return "number"
    kind = parts[other].kind if 0 <= other < len(parts) else None
    return kind if kind in ("string", "number") else None
