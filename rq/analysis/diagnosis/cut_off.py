"""Tell which outputs were cut off at a length limit: by the dump's stop reason, or else by how their lengths pile up.

A limit counts tokens, so the outputs that hit it differ in characters. But they are all about as long as any, and they
lack an ending. Outputs that merely lack an ending are as long as the others.
"""

import re

import numpy as np

from rq.analysis.diagnosis.run_data import HAS_ANSWER, TRUNCATED, RunData
from rq.analysis.diagnosis.shares import Share
from rq.analysis.inference.arrays import Floats, Mask
from rq.analysis.phrases.numbers import Phrase

_MID_SENTENCE = r"[A-Za-z,:=(_+\\-] *\z"  # Not after a digit, in which an answer may end
_IN_PYTHON = re.compile(_MID_SENTENCE.replace(r"\z", r"\Z"))
_LEAST_CUT, _LEAST_CHARS, _LEAST_TOKENS = 5, 100, 32
_SHORTEST, _LONGEST = 0.6, 1.6  # A cut output's length, and that of nearly all outputs, against the median cut one's


def cut_off_rollouts(run: RunData) -> Share | None:
    if TRUNCATED in run.own_numbers and (run.own_numbers[TRUNCATED] == 1).any():
        return _as_recorded(run, run.own_numbers[TRUNCATED])
    return _by_tokens(run) or _by_characters(run)


def _by_tokens(run: RunData) -> Share | None:
    if (tokens := run.frame.numbers.get("tokens")) is None:
        return None
    limit = np.nanmax(tokens)
    at_the_limit, just_below = (tokens == limit).sum(), ((tokens < limit) & (tokens >= 0.95 * limit)).sum()
    if at_the_limit < max(_LEAST_CUT, just_below) or limit < _LEAST_TOKENS or not (tokens < limit).any():
        return None
    predicate, condition = f"are cut off at a limit of {limit:,.0f} tokens", f"tokens = {limit:.0f}"
    return Share("rollouts", predicate, tokens == limit, ~np.isnan(tokens), ("trend", "--match", condition))


def _by_characters(run: RunData) -> Share | None:
    chars, has_answer = run.frame.numbers["chars"], run.own_numbers[HAS_ANSWER] == 1
    if (has_answer.mean() > 0.2 or run.prompt_phrases.asks_for_an_answer) and (
        shortest := _pile_up(chars, ~has_answer)
    ):
        holds, condition = ~has_answer & (chars >= shortest), f"final_answer is null and chars >= {shortest}"
        predicate = f"are cut off at a length limit (no answer in {shortest:,} characters or more)"
        return Share("rollouts", predicate, holds, ~np.isnan(chars), ("trend", "--match", condition))
    outputs = run.few_outputs
    stops = np.array([bool(_IN_PYTHON.search(text[-20:])) for text in outputs.values()])
    has_sentences = sum(bool(re.search(r"\.\s|\n", text)) for text in outputs.values()) > len(outputs) / 2
    if has_sentences and (shortest := _pile_up(chars[list(outputs)], stops)):
        holds = run.having(Phrase("", _MID_SENTENCE), "output") & (chars >= shortest)
        predicate = f"are cut off at a length limit (in mid-sentence, after {shortest:,} characters or more)"
        shown_by = "trend", "-e", _MID_SENTENCE, "--match", f"chars >= {shortest}"
        return Share("rollouts", predicate, holds, ~np.isnan(chars), shown_by)
    return None


def _as_recorded(run: RunData, truncated: Floats) -> Share:
    shown_by: tuple[str, ...] = "steps", "--fields", "step,rollouts,truncated,chars_p95,score_mean"
    for slices in run.frame.slices:
        for key, inside in slices.each() if slices.name == "stop_reason" else ():
            if np.array_equal(inside, truncated == 1):
                shown_by = "trend", "--match", slices.slicing.condition(key)
    return Share("rollouts", "are cut off at the length limit", truncated == 1, run.everyone, shown_by)


def _pile_up(chars: Floats, is_unfinished: Mask) -> int | None:
    """The length from which the unfinished outputs count as cut off, or None unless they pile up at the top."""
    is_unfinished, chars = is_unfinished[chars > 0], chars[chars > 0]
    if is_unfinished.sum() < _LEAST_CUT:
        return None
    is_among_the_longest = chars >= np.quantile(chars, 1 - is_unfinished.mean() / 2)
    cut = chars[is_unfinished & (chars >= _SHORTEST * np.median(chars[is_among_the_longest]) / _LONGEST)]
    if len(cut) < _LEAST_CUT or is_unfinished[is_among_the_longest].mean() < 0.5:
        return None
    usual = float(np.median(cut))
    are_alike = usual >= _LEAST_CHARS and (cut >= _SHORTEST * usual).mean() >= 0.9
    is_a_ceiling = np.quantile(cut, 0.95) <= _LONGEST * usual
    finished = chars[~is_unfinished]
    are_longer = len(finished) < len(chars) / 2 or usual > np.quantile(finished, 0.7)
    return int(float(f"{_SHORTEST * usual:.2g}")) if are_alike and is_a_ceiling and are_longer else None
