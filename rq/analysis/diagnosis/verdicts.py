"""The field in which a run says whether an answer is right, whatever the score."""

import re
from typing import NamedTuple

import numpy as np

from rq.analysis.diagnosis.measures import TRUNCATED
from rq.analysis.diagnosis.run_data import RunData
from rq.analysis.inference.arrays import Mask, correlation
from rq.query.fields.sql_tokens import spelled_name

_WORDS = "acc|accuracy|correct|correctness|success|pass|passed|solved|resolved|right|exact_match|em"
_NAMES = re.compile(rf"(?:^|[./])(?:is_|answer_|final_|task_)?(?:{_WORDS})(?:_answer|_reward|_score|_func)*$", re.I)
_LEAST_CORRELATION = 0.75  # With the score, for a field of another name


class Verdicts(NamedTuple):
    name: str
    right: Mask
    wrong: Mask

    def condition(self, is_right: bool) -> str:
        return f"{spelled_name(self.name)} = {int(is_right)}"


def verdicts_of(run: RunData) -> Verdicts | None:
    ranked = []
    for name, values in run.frame.numbers.items():
        right, wrong = values == 1, values == 0
        is_yes_or_no = right.any() and wrong.any() and (right | wrong | np.isnan(values)).all()
        if is_yes_or_no and name != TRUNCATED and "format" not in name.lower():
            is_named, with_score = bool(_NAMES.search(name)), correlation(values, run.frame.scores)
            if is_named or with_score >= _LEAST_CORRELATION:
                ranked.append((is_named, with_score, Verdicts(name, right, wrong)))
    return max(ranked, key=lambda entry: entry[:2])[2] if ranked else None
