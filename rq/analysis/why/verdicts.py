"""The field in which a run says whether an answer is right, whatever the score."""

import re
from typing import NamedTuple

import numpy as np

from rq.analysis.inference.arrays import Mask
from rq.analysis.why.scene import Scene, correlation
from rq.query.fields.sql_text import spelled_name

_NAMES = re.compile(
    r"(?:^|[._/ -])(?:acc|accuracy|correct|correctness|success|pass|passed|solved|resolved|right|match|em)(?:$|_)",
    re.IGNORECASE,
)
_LEAST_CORRELATION = 0.75  # With the score, for a field of another name


class Verdicts(NamedTuple):
    name: str
    right: Mask
    wrong: Mask

    def condition(self, is_right: bool) -> str:
        return f"{spelled_name(self.name)} = {int(is_right)}"


def verdicts_of(scene: Scene) -> Verdicts | None:
    ranked = []
    for name, values in scene.frame.numbers.items():
        right, wrong = values == 1, values == 0
        if right.any() and wrong.any() and (right | wrong | np.isnan(values)).all() and not name.startswith("("):
            is_named, with_score = bool(_NAMES.search(name)), correlation(values, scene.frame.scores)
            if is_named or with_score >= _LEAST_CORRELATION:
                ranked.append((not is_named, "format" in name.lower(), -with_score, Verdicts(name, right, wrong)))
    return min(ranked, key=lambda entry: entry[:3])[3] if ranked else None
