"""Compare a final answer with a ground truth by plain rules.

A false mismatch would accuse a sound grader, so whatever is in doubt gets None.
"""

import re
from decimal import Decimal
from functools import lru_cache

import orjson

from rq.conversation.answers import LONGEST_ANSWER, answer_text, last_answer
from rq.conversation.latex import value_of, without_markup

MATCHES, DIFFERS = 1, 0
NEEDS_ALGEBRA = -1  # Both are mathematics, which Math-Verify may be able to compare

# Two or more numbers or letters, offered side by side. pcre2 and `re` both read this
SEVERAL_ANSWERS = r"^\W*(?:\d[\d.,]*|[A-J])(?:\$?(?:,? or |, | [/|] |; | )\$?-?(?:\d[\d.,]*|[A-J]))+\W*$"
_SEVERAL_ANSWERS = re.compile(SEVERAL_ANSWERS, re.ASCII)
_NUMBER = r"-?(?:[0-9]{1,3}(?:[, ][0-9]{3})++|[0-9]++)(?:\.[0-9]*+)?+|-?\.[0-9]++"
_WORDS = r"[^\W\d_](?:[^\W\d]|[ ',/-])*+"
_ONE_NUMBER = re.compile(rf"(?:{_WORDS}(?<= )|[A-Za-z] ?= ?)?({_NUMBER})(?: ?%| {_WORDS}(?:\^[23])?)?")
_CHANGES_A_NUMBER = re.compile(
    r"\b(?:hundred|thousand|[mb]illion|trillion|dozen|half|third|quarter|not|or|than|negative|minus|pi|[ikxyz])s?\b",
    re.IGNORECASE,
)
_CHOICE = re.compile(r"(?:(?i:option|choice) )?\(?([A-J])(?:\)|[.:)] .*)?")
_TRUTH_VALUES = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}
# In a puzzle such as Countdown the way to the number is what is graded
_UNWORKED_SUM = re.compile(r"(?=.*[0-9)] ?(?:[-+*×÷]|\\times|\\div|/.*/))(?:[-+*/×÷()=. 0-9]|\\times|\\div)+")
_PROSE_OR_CODE = re.compile(r"(?<![\\a-z])(?!sqrt|[pb]matrix)[a-z]{4}|[^\x20-\x7eπ√∞]|['\":]|==", re.IGNORECASE)
_FUNCTION = re.compile(r"\\(?:d?binom|log|ln|exp|sin|cos|tan|lfloor|lceil|sqrt\[)|[!√]")
_ROUNDED_WITHIN, _EQUAL_WITHIN = 0.01, 1e-12


def answer_matches(answer: str | None, truth_as_json: str | None) -> int | None:
    """Return MATCHES, DIFFERS, NEEDS_ALGEBRA or None."""
    if answer is None or truth_as_json is None:
        return None
    truths, given = accepted_answers(truth_as_json), without_markup(answer)
    if len(truths) == 1 and given.isdecimal() and truths[0].isdecimal():  # The usual case
        return int(int(given) == int(truths[0]))
    if len(truths) == 1:
        return _compare(given, truths[0])
    return MATCHES if given.casefold() in map(str.casefold, truths) else None


@lru_cache(maxsize=1 << 12)
def accepted_answers(truth_as_json: str) -> tuple[str, ...]:
    """The answers that a ground truth stands for, without markup. It may be a worked solution, or a list of aliases."""
    truth = orjson.loads(truth_as_json) if truth_as_json.startswith(('"', "[")) else truth_as_json
    if isinstance(truth, list):
        are_names = all(isinstance(item, str) and _PROSE_OR_CODE.search(item) for item in truth)
        items = truth if are_names or len(truth) == 1 else []
        return tuple(own for item in items for own in accepted_answers(orjson.dumps(item).decode()))
    if truth_as_json.startswith(("{", "null")):
        return ()
    text = truth.encode()
    if span := last_answer(text, 0, len(text)):
        truth = answer_text(text, span)
    plain = without_markup(truth) if len(truth) <= LONGEST_ANSWER else ""
    return (plain,) if plain else ()


def plain_answer(answer: str) -> str | None:
    """One spelling for a number, a choice or a formula: `$1,029.00` gives `1029`. None for anything else."""
    text = without_markup(answer) if len(answer) <= LONGEST_ANSWER else ""
    if (number := _number(text)) is not None:
        return f"{number:f}".rstrip("0").removesuffix(".") if "." in f"{number:f}" else f"{number:f}"
    if choice := _choice(text):
        return choice
    return text.replace(" ", "") if text and not _PROSE_OR_CODE.search(text) else None


def _compare(given: str, truth: str) -> int | None:
    if given == truth or (len(truth) > 1 and given.casefold() == truth.casefold()):
        return MATCHES
    if right_choice := _choice(truth):
        if choice := _choice(given.upper() if len(given) == 1 else given):
            return int(choice == right_choice) if (choice in "yes no") == (right_choice in "yes no") else None
        return DIFFERS if not given or _SEVERAL_ANSWERS.match(given) else None
    number, right_number = _number(given), _number(truth)
    if right_number is None and _PROSE_OR_CODE.search(truth):
        return None
    if not given:
        return DIFFERS
    if number is not None and right_number is not None:
        return _compare_numbers(number, right_number, given + truth)
    if given.replace(" ", "") == truth.replace(" ", "") and not _SEVERAL_ANSWERS.match(given):
        return MATCHES
    return _compare_formulas(given, truth, number, right_number)


def _compare_numbers(number: Decimal, right: Decimal, spellings: str) -> int | None:
    if number == right:
        return MATCHES
    has_units = "%" in spellings or any(map(str.isalpha, spellings))
    if has_units and any(number * factor == right or number == right * factor for factor in (60, 100, 1000)):
        return None
    return None if "." in spellings and _may_be_rounded(float(number), float(right)) else DIFFERS


def _compare_formulas(given: str, truth: str, number: Decimal | None, right_number: Decimal | None) -> int | None:
    if right_number is not None and _UNWORKED_SUM.fullmatch(given):
        return None
    value = value_of(given) if number is None else float(number)
    right = value_of(truth) if right_number is None else float(right_number)
    if value is not None and right is not None:
        if abs(value - right) <= _EQUAL_WITHIN * abs(right):
            return MATCHES
        is_a_percentage = "%" in given + truth
        return None if is_a_percentage or ("." in given + truth and _may_be_rounded(value, right)) else DIFFERS
    if right is not None and _SEVERAL_ANSWERS.match(given):
        return DIFFERS
    if right is not None and not _FUNCTION.search(given):  # No algebra could make a number of it
        return None
    return None if _PROSE_OR_CODE.search(given) or _PROSE_OR_CODE.search(truth) else NEEDS_ALGEBRA


def _may_be_rounded(first: float, second: float) -> bool:
    is_near = abs(first - second) <= _ROUNDED_WITHIN * abs(second)
    return is_near or any(round(first, digits) == second or first == round(second, digits) for digits in range(4))


def _number(text: str) -> Decimal | None:
    """The number that a text is, or that stands in it among words which don't change it, such as its unit."""
    found = _ONE_NUMBER.fullmatch(text)
    if not found or (len(found[1]) < len(text) and "=" not in text and _CHANGES_A_NUMBER.search(text)):
        return None
    return Decimal(found[1].replace(",", "").replace(" ", ""))


def _choice(text: str) -> str | None:
    """The letter of a multiple-choice answer, or yes or no."""
    letter = _CHOICE.fullmatch(text)
    return letter[1] if letter else _TRUTH_VALUES.get(text.lower())
