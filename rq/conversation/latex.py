"""Read the little LaTeX that most answers are written in. Nothing is ever executed."""

import ast
import math
import operator
import re
from collections.abc import Callable
from contextlib import suppress

_TEXT_COMMAND = re.compile(r"\\(?:text(?:bf|it|rm)?|math(?:bf|rm)|mbox)\s*\{([^{}]*)\}")
_MARKUP = re.compile(r"\\(?:left|right|displaystyle|[!,;$()\[\]])|\^\{?\\circ\}?|[$€£¥°`]|^\*+|\*+$")
_RESPELLINGS = {"\\dfrac": "\\frac", "\\tfrac": "\\frac", "\\%": "%", "{,}": ",", "−": "-", "\\ ": " ", "~": " "}

_LONGEST_FORMULA = 100
_GROUP = r"(?:\{([^{}]*)\}|([0-9]))"
_INNERMOST = [
    (re.compile(rf"\\frac ?{_GROUP} ?{_GROUP}"), r"((\1\2)/(\3\4))"),
    (re.compile(rf"\\sqrt ?{_GROUP}"), r"((\1\2)**0.5)"),
    (re.compile(r"\^\{([^{}]*)\}"), r"**(\1)"),
]
_SYMBOLS = {"\\pi": f"({math.pi})", "π": f"({math.pi})", "\\cdot": "*", "\\times": "*", "^": "**"}
_MIXED_NUMBER = re.compile(r"([0-9]+) ?(\\frac\{[0-9]+\}\{[0-9]+\}| [0-9]+/[0-9]+)")
_IMPLIED_PRODUCT = re.compile(r"(?<=[0-9)]) *(?=\()")
_ARITHMETIC = re.compile(r"[-+*/(). 0-9]+")
_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
}


def without_markup(answer: str) -> str:
    """An answer without currency signs, maths delimiters, emphasis and spacing commands."""
    if answer.isalnum():
        return answer
    text = _TEXT_COMMAND.sub(r" \1", answer)
    for spelling, plain in _RESPELLINGS.items():
        text = text.replace(spelling, plain)
    return " ".join(_MARKUP.sub("", text).split()).removesuffix(".")


def value_of(formula: str) -> float | None:
    """The value of a formula of numbers, fractions, roots, powers and π. None for any other, or if it overflows.

    Math-Verify can do this too, but takes hundreds of times as long.
    """
    if len(formula) > _LONGEST_FORMULA:
        return None
    text, before = _MIXED_NUMBER.sub(r"(\1+\2)", formula), ""
    while text != before:
        before = text
        for pattern, replacement in _INNERMOST:
            text = pattern.sub(replacement, text)
    for symbol, meaning in _SYMBOLS.items():
        text = text.replace(symbol, meaning)
    if _ARITHMETIC.fullmatch(text):
        with suppress(SyntaxError, ArithmeticError, ValueError):
            value = _evaluated(ast.parse(_IMPLIED_PRODUCT.sub("*", text).strip(), mode="eval").body)
            return value if abs(value) < 1e12 else None  # Beyond that, floats can't tell neighbours apart
    return None


def _evaluated(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_evaluated(operand))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_evaluated(left), _evaluated(right))
    raise ValueError("not arithmetic")
