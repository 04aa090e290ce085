"""Decide from its place in an expression whether a field is read as a number. Dumps write some as "0.5" or "True"."""

import re
from array import array
from collections.abc import Mapping, Sequence
from enum import Enum, auto

from rq.query.fields.field import Field
from rq.query.fields.sql_tokens import Token
from rq.store.sql import literal

_COMPARISONS = frozenset("= == != <> < <= > >= is in between".split())
_TEXT_OPERATORS = frozenset("|| like glob regexp -> ->> collate".split())
_ARITHMETIC = frozenset("+-*/%")
_BEFORE_A_TRUTH, _AFTER_A_TRUTH = {"", "and", "or", "not", "when", "where"}, {"", "and", "or", "then"}
_TEXT_FUNCTIONS = frozenset(
    "concat concat_ws format glob group_concat hex instr length like lower ltrim octet_length printf quote regexp"
    " regexp_extract replace rtrim substr substring trim typeof unicode upper".split()
)
_NUMBER_FUNCTIONS = frozenset("abs avg round sum total".split())
_PASSING_FUNCTIONS = frozenset("coalesce ifnull iif max min nullif".split())  # They return one of their arguments


class Wanted(Enum):
    NUMBER = auto()
    TEXT = auto()
    AS_WRITTEN = auto()
    NO_CLUE = auto()


class Coercion:
    """Decides for the fields of one expression. `tokens` has no spaces, and `fields` says which tokens are fields."""

    def __init__(self, tokens: Sequence[Token], fields: Mapping[int, Field]) -> None:
        self._tokens, self._fields = tokens, fields

    def wrapped(self, at: int, name: str) -> str:
        """Wrap the name of the field at this token in whatever makes it read as it should there."""
        field = self._fields[at]
        wanted = self._wanted(field, at, at + 1)
        if wanted is Wanted.NUMBER:
            return self._without_float32_error(at, f"number({name})" if field.has_text else name)
        if wanted is Wanted.TEXT and "boolean" in field.types and "number" not in field.types:
            return f"CASE {name} WHEN 1 THEN {self._spelling('yes')} WHEN 0 THEN {self._spelling('no')} ELSE {name} END"
        if wanted is Wanted.TEXT and "number" in field.types:
            return f"CAST({name} AS TEXT)"
        if wanted is Wanted.NO_CLUE and field.is_numeric and field.has_text and self._word(at - 1) != "as":
            return f"CAST(number({name}) AS NUMERIC)"  # The cast's affinity lets it equal '5' as well as 5
        return name

    def _without_float32_error(self, at: int, value: str) -> str:
        """Make a value that a trainer computed in float32 equal to the decimal that it is compared with.

        Then `score = 0.1` holds for 0.10000000149011612, as --score 0.1 does, and `score > 0.1` doesn't.
        """
        if not {self._word(at - 1), self._word(at + 1), self._word(at + 2)} & _COMPARISONS:
            return value
        decimals = {float(token.text) for token in self._tokens if re.fullmatch(r"\d*\.\d+", token.text)}
        rounded = {array("f", [own])[0]: own for decimal in sorted(decimals) for own in (decimal, -decimal)}
        cases = [
            f"WHEN {literal(single)} THEN {literal(own)}"
            for single, own in rounded.items()
            if single not in decimals and -single not in decimals
        ]
        return f"(CASE {value} {' '.join(cases)} ELSE {value} END)" if cases else value

    def _spelling(self, word: str) -> str:
        """A label of yes or no is stored as a truth, which as text is that word, however the expression spells it."""
        return next((token.text for token in self._tokens if token.text.lower() == f"'{word}'"), f"'{word}'")

    def _word(self, at: int) -> str:
        return self._tokens[at].text.lower() if 0 <= at < len(self._tokens) else ""

    def _wanted(self, field: Field, start: int, end: int) -> Wanted:
        """What its surroundings want the operand from `start` up to `end` to be."""
        before, after = self._word(start - 1), self._word(end)
        operator_at = end + 1 if after == "not" else end
        operator = self._word(operator_at)
        if {before, operator} & _TEXT_OPERATORS:
            return Wanted.AS_WRITTEN if {before, after} & {"->", "->>"} else Wanted.TEXT
        if {before, after} & _ARITHMETIC:
            return Wanted.NUMBER
        if operator == "in" and self._is_mixed_list(operator_at + 1):
            return Wanted.AS_WRITTEN
        if operator in _COMPARISONS or (before, after) == ("case", "when"):
            other = operator_at + 1
            while self._word(other) in ("(", "-", "+", "not"):
                other += 1
            return self._wanted_beside(field, other)
        if before in _COMPARISONS:
            return self._wanted_beside(field, start - 2)
        if before in ("(", ",") and after in (")", ",", "as"):
            return self._wanted_in_brackets(field, start, end)
        if before in {*_BEFORE_A_TRUTH, "(", ","} and after in {*_AFTER_A_TRUTH, ")", ","}:
            return Wanted.NUMBER
        return Wanted.NO_CLUE

    def _is_mixed_list(self, opening: int) -> bool:
        members = self._tokens[opening + 1 : self._bracket(opening + 1, 1)]
        return {token.kind for token in members if token.text != ","} == {"number", "string"}

    def _wanted_beside(self, field: Field, other_at: int) -> Wanted:
        if "||" in (self._word(other_at - 1), self._word(other_at + 1)):
            return Wanted.TEXT
        if other := self._fields.get(other_at):
            are_numbers = field.is_numeric and other.is_numeric
            one_has_no_text = any(side.is_numeric and not side.has_text for side in (field, other))
            return Wanted.NUMBER if are_numbers or one_has_no_text else Wanted.TEXT
        kind = self._tokens[other_at].kind if self._word(other_at) else None
        if kind == "number" or self._word(other_at) in ("true", "false"):
            return Wanted.NUMBER
        return Wanted.TEXT if kind == "string" or self._word(other_at) in _TEXT_FUNCTIONS else Wanted.NO_CLUE

    def _wanted_in_brackets(self, field: Field, start: int, end: int) -> Wanted:
        opening, closing = self._bracket(start - 1, -1), self._bracket(end, 1)
        function = self._word(opening - 1)
        casts_to_text = function == "cast" and self._word(closing - 1) in ("text", "blob")
        if function in _TEXT_FUNCTIONS or function.startswith("json") or casts_to_text:
            return Wanted.AS_WRITTEN
        if function in _NUMBER_FUNCTIONS:
            return Wanted.NUMBER
        if function in _PASSING_FUNCTIONS:
            if (function, start) == ("iif", opening + 1):
                return Wanted.NUMBER
            has_string = any(token.kind == "string" for token in self._tokens[opening:closing])
            return Wanted.AS_WRITTEN if has_string else self._wanted(field, opening - 1, closing + 1)
        is_call = function.isidentifier() and function not in _BEFORE_A_TRUTH
        return Wanted.NO_CLUE if is_call else self._wanted(field, opening, closing + 1)

    def _bracket(self, at: int, direction: int) -> int:
        """The place of the nearest enclosing bracket in this direction, or of the end of the expression."""
        inward, outward = ("(", ")") if direction > 0 else (")", "(")
        depth = 0
        while word := self._word(at):
            depth += (word == inward) - (word == outward)
            if depth < 0:
                break
            at += direction
        return at
