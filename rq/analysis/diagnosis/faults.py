"""Detect rollouts that end badly: cut off, empty, looping, unanswered, unscored, or stopped by an error.

Any rise of such a share is news, and so is a large one that was there all along.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rq.analysis.diagnosis.cut_off import cut_off_rollouts
from rq.analysis.diagnosis.excerpts import around, ending_of
from rq.analysis.diagnosis.finding import Finding, Rank, Topic
from rq.analysis.diagnosis.run_data import HAS_ANSWER, RunData
from rq.analysis.diagnosis.shares import Share, example_place, share_finding, slice_with_most
from rq.analysis.inference.arrays import Floats, Mask, mean_of
from rq.analysis.inference.shifts import Shift
from rq.analysis.phrases.numbers import Phrase, unmasked, with_numbers_masked
from rq.analysis.phrases.sample import read_sample

LOOPS_ABOVE = 10  # In repetition
_LEAST_RATIO, _PLAIN_RISE, _LEAST_ROLLOUTS, _LEAST_PROMPTS = 1.5, 0.15, 5, 3
_MOST_MESSAGES, _LONGEST_MESSAGE, _MOST_BYTES = 3, 80, 2 << 20

_OF_THE_HARNESS = (
    r"timeout|timed[ _]out|connection ?(?:error|refused|reset|aborted)|rate.?limit|too many requests|unavailable"
    r"|internal server|bad gateway|quota|no space left|out of memory|unknown tool|abort|crash"
)
_HARNESS_ERROR = re.compile(_OF_THE_HARNESS, re.I)
_ERROR_IN_A_FIELD = re.compile(rf"{_OF_THE_HARNESS}|error|exception", re.I)
_LIMIT_OF_TURNS = re.compile(r"max.?(?:turn|step|iter)|(?:turn|step|cost|message).?limit|limits.?exceeded", re.I)
_ERROR_MESSAGE = re.compile(r"""(?:rror|RROR|xception)["']?(?::| executing| calling)|timed out|Too Many Requests""")
_NOTHING_FOUND = re.compile(r".{0,30}\b(?:no \w+ found|no results?|not found|nothing found|no output)\b.{0,30}", re.I)
# What a wrong program or a line of source code says
_MODELS_OWN_ERROR = re.compile(
    r"(?:Assertion|Syntax|Indentation|Name|Type|Index|Key|Value|Attribute|ZeroDivision|Compil\w*|Runtime)[ _]?Error"
    r"|\A\W*(?:except|raise|throw|catch|class|print|return|def|if)\b",
    re.I,
)


class _Fault(NamedTuple):
    kind: str
    subject: str
    share: Share
    topic: Topic
    least_rise: float  # Shares of the rollouts
    least_throughout: float
    text: Phrase | None = None  # What to mark in an example


def faults(run: RunData) -> Iterator[Finding]:
    run.report_progress("endings", 0.1)
    for fault in (*_of_outputs(run), *_errors_in_fields(run), *_error_messages(run), *_constant_reply(run)):
        share = fault.share
        shifts = run.shifts(share.holds, share.among) if share.affected.any() else []
        shift = next((own for own in shifts if _is_a_rise(run, fault, own)), None)
        is_common = min(share.overall, share.within(run.last_fifth)) >= fault.least_throughout
        is_enough = share.affected.sum() >= _LEAST_ROLLOUTS and run.prompts_among(share.affected) >= _LEAST_PROMPTS
        if shift or (is_common and is_enough):
            yield _finding(run, fault, shift)


def _is_a_rise(run: RunData, fault: _Fault, shift: Shift) -> bool:
    change = run.summarise(fault.share.holds, shift, fault.share.among)
    rise = change.after - change.before
    is_large = rise >= fault.least_rise and (change.after >= _LEAST_RATIO * change.before or rise >= _PLAIN_RISE)
    return is_large and run.is_on_several_prompts(fault.share.affected, shift)


def _finding(run: RunData, fault: _Fault, shift: Shift | None) -> Finding:
    own = slice_with_most(run, fault.share, run.during(shift.later) if shift else run.everyone)
    finding = share_finding(run, fault.share, shift, fault.kind, fault.subject, fault.topic, own)
    finding.explanation = run.scores_beside_the_rest(fault.share.affected, shift)
    finding.rank = Rank.SYMPTOM if fault.topic is Topic.NO_ANSWER else Rank.CAUSE
    finding.may_be_learned = fault.topic is Topic.NO_ANSWER and not shift
    place = example_place(run, fault.share.affected & (own.inside if own else run.everyone), shift)
    if fault.text:
        finding.example, finding.excerpt = around(run, place, fault.text, "output")
    elif fault.topic is not Topic.MISSING_SCORE:
        finding.excerpt = ending_of(run, place)
    return finding


def _of_outputs(run: RunData) -> Iterator[_Fault]:
    def share(predicate: str, holds: Mask, known: Floats | None, condition: str) -> Share:
        among = run.everyone if known is None else ~np.isnan(known)
        return Share("rollouts", predicate, holds, among, ("trend", "--match", condition))

    scores, chars, repetition = run.frame.scores, *map(run.frame.numbers.get, ("chars", "repetition"))
    if not np.isnan(scores).all():  # `check` reports those that are unscored throughout
        unscored = share("have no score", np.isnan(scores), None, "score is null")
        yield _Fault("shift", "unscored", unscored, Topic.MISSING_SCORE, 0.01, 2)
    if chars is None or run.lacks_text:
        return
    yield _Fault(
        "shift", "empty", share("are empty", chars == 0, chars, "chars = 0"), Topic.DEGENERATE_OUTPUT, 0.01, 0.1
    )
    if repetition is not None:
        loops = share("end in a loop", repetition > LOOPS_ABOVE, repetition, f"repetition > {LOOPS_ABOVE}")
        yield _Fault("shift", "loops", loops, Topic.DEGENERATE_OUTPUT, 0.01, 0.05)
    if cut_off := cut_off_rollouts(run):
        yield _Fault("ending", "truncated", cut_off, Topic.TRUNCATION, 0.05, 0.15)
    is_unanswered, is_asked_for = run.own_numbers[HAS_ANSWER] == 0, run.prompt_phrases.asks_for_an_answer
    if is_asked_for or is_unanswered[run.first_fifth].mean() < 0.5:
        unanswered = share("mark no final answer", is_unanswered, None, "final_answer is null")
        yield _Fault("ending", "unanswered", unanswered, Topic.NO_ANSWER, 0.1, 0.5 if is_asked_for else 2)


def _errors_in_fields(run: RunData) -> Iterator[_Fault]:
    """Values such as stop_reason=timeout, and flags such as timed_out=1."""
    for slices in run.frame.slices:
        if slices.name == "ground_truth" or (
            slices.name in run.traits and run.prompts_among(run.everyone) < len(run.frame)
        ):
            continue
        for key, inside in slices.each():
            is_a_flag = key == 1 and set(slices.keys) <= {0, 1, None}
            words = slices.name.rpartition(".")[2] if is_a_flag else key if isinstance(key, str) else ""
            is_error = bool(_ERROR_IN_A_FIELD.search(words)) and not _MODELS_OWN_ERROR.search(words)
            if is_error or _LIMIT_OF_TURNS.search(words):
                predicate = f"{'end with an error' if is_error else 'run into a limit'} ({slices.slicing.label(key)})"
                shown_by = "trend", "--match", slices.slicing.condition(key)
                share = Share("rollouts", predicate, inside, run.everyone, shown_by)
                yield _Fault("ending", slices.name, share, Topic.ERROR, *((0.02, 0.1) if is_error else (0.1, 0.3)))


def _error_messages(run: RunData) -> Iterator[_Fault]:
    """The commonest error messages in the outputs, whoever wrote them."""
    texts = [text.encode() for text in run.few_outputs.values()]
    counts = Counter(line for text in run.few_outputs.values() for line in set(_error_lines(text)))
    for masked, count in counts.most_common(_MOST_MESSAGES):
        if count >= max(_LEAST_PROMPTS, len(texts) / 200):
            phrase = unmasked(masked, texts)
            holds, shown_by = run.having(phrase, "output"), ("trend", *phrase.arguments)
            share = Share("rollouts", f"have the error “{phrase.name}”", holds, run.everyone, shown_by)
            least = (0.02, 0.05) if _HARNESS_ERROR.search(masked) else (0.1, 0.3)
            yield _Fault("ending", phrase.name, share, Topic.ERROR, *least, phrase)


def _error_lines(text: str) -> Iterator[str]:
    """The lines that report an error near their start, with their numbers masked."""
    for found in _ERROR_MESSAGE.finditer(text):
        nearby = text[max(0, found.start() - _LONGEST_MESSAGE // 2) : found.start()]
        if "\n" in nearby or found.start() == len(nearby):
            start = found.start() - len(nearby.rpartition("\n")[2])
            line = text[start : start + 2 * _LONGEST_MESSAGE].partition("\n")[0].strip()
            if not _MODELS_OWN_ERROR.search(line):
                yield _opening(with_numbers_masked(line.encode()).decode())


def _opening(line: str) -> str:
    """As many whole words of a line as fit in a sentence."""
    start = line[:_LONGEST_MESSAGE]
    return line if line == start else start.rpartition(" ")[0] or start


def _constant_reply(run: RunData) -> Iterator[_Fault]:
    """A reply that most episodes get, and that is their only one or says that nothing was found."""
    calls = run.frame.numbers.get("tool_calls")
    if calls is None:
        return
    replies = read_sample(run.frame, "results", run.few_places[calls[run.few_places] > 0], _MOST_BYTES)
    distinct = [set(text.decode().strip().split("\n")) for text in replies.values() if text.strip()]
    counts = Counter(line for own in distinct for line in own if len(own) == 1 or _NOTHING_FOUND.fullmatch(line))
    for line, count in counts.most_common(1):
        if count >= max(_LEAST_ROLLOUTS, len(replies) / 20):
            phrase = Phrase(_opening(line))
            holds, shown_by = run.having(phrase, "results"), ("trend", *phrase.arguments, "--in", "results")
            share = Share("rollouts", f"get the tool reply “{phrase.name}”", holds, run.everyone, shown_by)
            if not _marks_success(run, holds):
                yield _Fault("ending", phrase.name, share, Topic.ERROR, 0.3, 0.6, phrase)


def _marks_success(run: RunData, holds: Mask) -> bool:
    """Whether those who get a reply score far more than the rest, as with "All tests passed"."""
    own, rest = (mean_of(run.frame.scores[some]) for some in (holds, ~holds))
    return own is not None and rest is not None and own - rest > 0.5 * run.score_spread
