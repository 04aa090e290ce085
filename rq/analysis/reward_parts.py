"""Tell from a field's or a metric's name whether it is a part of the reward, and of what sort."""

import re

_PART = re.compile(r"reward|score|(?<![a-z])(?:acc|accuracy|correct|correctness|format|bonus|penalty)(?![a-z])")
_OF_SOMETHING_ELSE = re.compile(
    r"\b(?:std|min|max|average|avg|median|p\d\d|count|num|frac|zero|weights?|coef|threshold|ms|time|timing|model|truth"
    r"|config)\b"
)
_PENALTY = re.compile(r"penal|overlong|repetition|(?<![a-z])(?:kl|len|length)(?![a-z])")
_FORMAT = re.compile(r"format|xml|tag|structure")


def is_a_reward_part(name: str) -> bool:
    words = name.lower()
    return bool(_PART.search(words)) and not _OF_SOMETHING_ELSE.search(words.replace("_", " "))


def is_a_penalty(name: str) -> bool:
    return bool(_PENALTY.search(name.lower()))


def is_about_format(name: str) -> bool:
    return bool(_FORMAT.search(name.lower()))
