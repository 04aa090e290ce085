"""Turn the user's SQL into SQL over an entry `e`.

The expression is set inside a one-row table whose columns are the fields that it mentions. SQLite resolves the names
from there by its own rules, in subqueries too.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import NamedTuple

from rq.core.errors import QueryError
from rq.core.report import Kind
from rq.core.values import INT64
from rq.query.fields.coercion import Coercion
from rq.query.fields.field import RECORD_FIELDS, Field
from rq.query.fields.resolver import FieldResolver
from rq.query.fields.sql_tokens import Token, tokens
from rq.store.connection import Connection, explaining_sql_errors
from rq.store.sql import identifier, literal
from rq.store.views import VIEW_NAMES, shadow_views

_OPERATORS = frozenset(
    "and or not is null isnull notnull in like glob regexp match between case when then else end escape true false"
    " distinct from as collate exists".split()
)
_NUMBER_OR_TEXT = frozenset({"number", "text"})
_LIKE_A_NAME = r"[\w./]*"


class Expression(NamedTuple):
    value: str  # True, false or NULL, for a condition
    holds: str  # Never NULL, and it stops at the first part that settles it
    fields: list[Field]  # Those that it mentions


def parse_condition(resolver: FieldResolver, typed: str, flag: str) -> Expression:
    return _Parser(resolver, typed, flag).expression()


def parse_field(resolver: FieldResolver, typed: str, flag: str) -> Field:
    """The field with this name. Anything else is taken as an expression, which is named as it was typed."""
    if field := resolver.find(typed) or resolver.look_for(typed):
        return field
    words = [token for token in tokens(typed) if token.kind != "space"]
    if len(words) == 1 and words[0].is_name:
        return resolver.field(words[0].name)._replace(name=typed)
    try:
        return Field(typed, Kind.UNKNOWN, parse_condition(resolver, typed, flag).value, types=_NUMBER_OR_TEXT)
    except QueryError:
        if re.fullmatch(_LIKE_A_NAME, typed):
            raise resolver.unknown(typed) from None
        raise


def mentions_a_view(sql: str) -> bool:
    return any(token.is_name and token.name.lower() in VIEW_NAMES for token in tokens(sql))


def unknown_column(error: QueryError) -> str:
    """The name that SQLite could not resolve, or an empty text. It has no code for this error, only these words."""
    return str(error).partition("no such column: ")[2].strip("\"'`")


def add_to_views(db: Connection, columns: Mapping[str, str]) -> None:
    """Give `rollouts` and `all_rollouts` these columns, less any whose name they have."""
    taken = {name.lower() for name in (*RECORD_FIELDS, *db.view_columns)}
    if new := {name: sql for name, sql in columns.items() if name.lower() not in taken}:
        shadow_views(db, new)


class _Parser:
    def __init__(self, resolver: FieldResolver, typed: str, flag: str) -> None:
        self._resolver, self._flag, self._typed = resolver, flag, typed
        self._tokens = [token for token in tokens(typed) if token.kind != "space"]
        self._unlisted: dict[str, Field] = {}

    def expression(self) -> Expression:
        self._check_brackets()
        quote_all = False
        while True:
            sql, scope = self._spelled(quote_all)
            if mentions_a_view(self._typed):  # Or a field in a subquery would be that of the outer rollout
                add_to_views(self._resolver.db, {alias: field.sql for alias, field in scope.items()})
            try:
                self._check(sql, scope)
                break
            except QueryError as error:
                if name := unknown_column(error):
                    self._look_for(name)
                elif not quote_all:
                    quote_all = True  # A field may be named `index` or `group`, which SQL reserves
                else:
                    raise
        table = _one_row({alias: field.sql for alias, field in scope.items()})
        return Expression(
            f"(SELECT {sql} FROM {table})", f"EXISTS (SELECT 1 FROM {table} WHERE {sql})", [*scope.values()]
        )

    def _check_brackets(self) -> None:
        depth = 0
        for token in self._tokens:
            depth += (token.text == "(") - (token.text == ")")
            if depth < 0:
                raise QueryError(f"{self._flag} has a ')' too many")

    def _check(self, sql: str, scope: dict[str, Field]) -> None:
        """Compile the expression with no entry around it, so that no name can bind to a column of rq's own."""
        db = self._resolver.db
        with explaining_sql_errors(db, f"{self._flag} '{self._typed}'"):
            db.execute(f"EXPLAIN SELECT 1 FROM {_one_row(dict.fromkeys(scope, 'NULL'))} WHERE {sql}").fetchall()

    def _look_for(self, name: str) -> None:
        field = None if name in self._unlisted else self._resolver.look_for(name)
        if field is None:
            advice = " Text goes in 'single quotes'." if Token("quoted", f'"{name}"') in self._tokens else ""
            raise QueryError(f"{self._resolver.unknown(name)}{advice}")
        self._unlisted[name] = field

    def _spelled(self, quote_all: bool) -> tuple[str, dict[str, Field]]:
        """The expression as SQL, and the fields that it mentions by the names that they have in that SQL."""
        parts = list(self._parts())
        fields = {at: field for at, (_, field) in enumerate(parts) if field}
        coercion = Coercion([token for token, _ in parts], fields)
        scope: dict[str, Field] = {}
        words = []
        for at, (token, field) in enumerate(parts):
            if field is None:
                words.append(token.strict)
                continue
            alias = _alias(field, scope)
            scope[alias] = field
            is_plain = token.kind == "word" and alias == token.text and not quote_all
            words.append(coercion.wrapped(at, alias if is_plain else identifier(alias)))
        return f"({' '.join(words)})", scope

    def _parts(self) -> Iterator[tuple[Token, Field | None]]:
        """Each token and the field that it may name. A dotted name becomes one token."""
        at = 0
        while at < len(self._tokens):
            if self._text(at).lower() == "group_median" and self._text(at + 1) == "(":
                inside = list(takewhile(lambda token: token.text != ")", self._tokens[at + 2 :]))
                median = self._resolver.group_median("".join(token.name for token in inside))
                yield Token("quoted", identifier(median.name)), median
                at += len(inside) + 3
                continue
            end = at + 1
            while self._tokens[at].is_name and self._text(end) == "." and self._text(end + 1):
                end += 2
            token = self._tokens[at]
            name = ".".join(part.name for part in self._tokens[at:end:2])
            is_syntax = token.kind == "word" and (name.lower() in _OPERATORS or self._text(end) == "(")
            field = None
            if token.is_name and not is_syntax:
                field = self._unlisted.get(name) or self._resolver.find(name)
            if end == at + 1:
                yield self._exact(at), field
            elif field or end > at + 3:  # Otherwise it may be a subquery's table.column
                yield Token("quoted", identifier(name)), field
            else:
                yield from ((part, None) for part in self._tokens[at:end])
            at = end

    def _exact(self, at: int) -> Token:
        """The token at a place. An integer that SQLite would round becomes text where it is tested for equality."""
        token = self._tokens[at]
        is_huge = (
            token.text.isdigit() and token.kind == "number" and (len(token.text) > 19 or int(token.text) not in INT64)
        )
        before = at - 1
        while is_huge and (self._text(before) in ("(", ",") or self._text(before).isdigit()):
            before -= 1
        if is_huge and self._text(before).lower() in ("=", "==", "!=", "<>", "in"):
            return Token("string", literal(token.text))
        return token

    def _text(self, at: int) -> str:
        return self._tokens[at].text if 0 <= at < len(self._tokens) else ""


def _alias(field: Field, scope: dict[str, Field]) -> str:
    """A field's name within an expression. It gains a mark if another differs only in case, which SQL ignores."""
    alias = field.name
    while any(taken.lower() == alias.lower() and other.sql != field.sql for taken, other in scope.items()):
        alias += "'"
    return alias


def _one_row(columns: dict[str, str]) -> str:
    """A table of one row with these columns.

    It reads from `state`, so that SQLite works a column out only when needed.
    """
    selected = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in columns.items())
    return f"(SELECT {selected or 1} FROM state)"
