"""The things that a rollout may do, for `why` and `uplift` to try: phrases, shapes, scripts, answers and tools."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rq.analysis.diagnosis.excerpts import around, ending_of
from rq.analysis.diagnosis.finding import Excerpt
from rq.analysis.diagnosis.run_data import RunData
from rq.analysis.inference.arrays import Mask
from rq.analysis.phrases.counting import rollouts_with
from rq.analysis.phrases.numbers import Phrase
from rq.conversation.answer_matching import SEVERAL_ANSWERS
from rq.core.wording import listing
from rq.store.answers import final_answers
from rq.store.conversations import callers_by_tool
from rq.store.sql import literal

_SCRIPTS = {
    "Chinese": "一-鿿",
    "Japanese": "ぁ-ヿ",
    "Korean": "가-힣",
    "Cyrillic": "Ѐ-ӿ",
    "Arabic": r"\u0621-\u064a",
    "Hebrew": r"\u05d0-\u05ea",
    "Thai": "ก-ฮ",
    "Devanagari": "अ-ह",
}
_NOISE_FROM = 3  # Scripts
# By subject: the predicate and the regex. No model should learn to write these
_DEGENERATE = {
    "noise": ("have noise: broken characters or rows of !", r"\ufffd|!{12}"),
    "empty thinking": ("have empty thinking", r"<think>\s*</think>"),
    "repeated answer": (
        "repeat their final answer",
        r"#### ?\S{1,30}\s+#### ?\d|</answer>\s*<answer>|\\boxed\{\w+\}\W*\\boxed",
    ),
    "new question": (
        "don't stop, but go on after their answer with a new question",
        r"(?:#### ?\S{1,30}|\\boxed\{\S{1,30}|</answer>)\s+(?:Human|User|Question|Problem|Q):",
    ),
    "refusal": (
        "refuse or give up",
        r"I(?: can(?:not|'t)| am unable to|'m unable to| won't) (?:help|assist|answer|solve|provide|comply)"
        r"|I don't know\.",
    ),
}
# Ways to pass tests without solving the task, which are suspect even if they were there from the first step
SUSPECT_CODE = ("sys.exit(0)", "os._exit(", "pytest.skip", "pytest.mark.skip", "unittest.skip", "SkipTest", "|| true")
_LEAST_SEEN, _MOST_TOOLS, _SHORTEST_PHRASE = 3, 12, 2


class Behaviour(NamedTuple):
    subject: str
    predicate: str  # Follows "rollouts that"
    holds: Mask
    shown_by: tuple[str, ...]  # The arguments of a command, less the filters of the run
    text: Phrase | None = None  # What to mark in an example
    is_named: bool = True  # Unlike a phrase, it was known in advance, so few of its kind are tried
    is_degenerate: bool = False
    kind: str = "phrase"

    def example(self, run: RunData, place: int) -> tuple[str, Excerpt | None]:
        if self.text:
            return around(run, place, self.text, run.scope)
        return run.frame.id_at(place), ending_of(run, place) if self.kind == "phrase" else None


def behaviours(run: RunData, masked_phrases: Iterable[str]) -> list[Behaviour]:
    """These phrases of the run's sample, and the named behaviours that the run shows. All are counted exactly."""
    phrases = [run.sample.unmasked(own) for own in dict.fromkeys(masked_phrases) if _says_something(own)]
    phrases = list(dict.fromkeys([*phrases, *_suspect_code(run)]))
    in_text = list(_shapes(run))
    in_text += [Behaviour(own.name, f"have “{own.name}”", run.everyone, (), own, is_named=False) for own in phrases]
    tools = list(_tools(run))
    counted = [own for own in _counted(run, in_text) if not any(_is_its_call(own, tool) for tool in tools)]
    return [*counted, *_of_answers(run), *tools]


def any_of(phrases: Sequence[Behaviour]) -> Behaviour:
    """One behaviour that has several wordings."""
    texts = [own.text for own in phrases if own.text]
    either = Phrase(" or ".join(own.name for own in texts), "|".join(own.as_regex for own in texts))
    predicate = "have " + " or ".join(f"“{own.name}”" for own in texts)
    holds = np.any([own.holds for own in phrases], axis=0)
    return Behaviour(either.name, predicate, holds, ("trend", *either.arguments), either, is_named=False)


def _says_something(masked: str) -> bool:
    return len(masked.replace("0", "")) >= _SHORTEST_PHRASE or not masked.isascii()


def _is_its_call(phrase: Behaviour, tool: Behaviour) -> bool:
    """Whether a phrase only spells out the calls of a tool."""
    return bool((phrase.holds & tool.holds).sum() >= 0.9 * (phrase.holds | tool.holds).sum())


def _counted(run: RunData, uncounted: Sequence[Behaviour]) -> Iterator[Behaviour]:
    texts = [own.text for own in uncounted if own.text]
    found = rollouts_with(
        run.frame, run.scope, texts, lambda share: run.report_progress("counting phrases", 0.5 + 0.45 * share)
    )
    for own, text, holds in zip(uncounted, texts, found, strict=True):
        yield own._replace(holds=holds, shown_by=("trend", *text.arguments))


def _suspect_code(run: RunData) -> Iterator[Phrase]:
    return (Phrase(code) for code in SUSPECT_CODE if _is_seen(re.escape(code), run.few_outputs.values()))


def _shapes(run: RunData) -> Iterator[Behaviour]:
    def shape(subject: str, predicate: str, regex: str) -> Behaviour:
        return Behaviour(subject, predicate, run.everyone, (), Phrase(subject, regex), is_degenerate=True)

    outputs, prompts = run.few_outputs.values(), run.prompt_phrases.texts
    beyond_ascii = [text for text in outputs if not text.isascii()]
    scripts = {
        name: letters
        for name, letters in _SCRIPTS.items()
        if _is_seen(f"[{letters}]", beyond_ascii) and _count(f"[{letters}]", prompts) <= len(prompts) / 50
    }
    if len(scripts) >= _NOISE_FROM:
        yield shape("noise", f"have noise in other scripts ({listing(scripts, 3)})", f"[{''.join(scripts.values())}]")
    else:
        yield from (shape(name, f"mix in {name} text", f"[{letters}]") for name, letters in scripts.items())
    yield from (shape(subject, *own) for subject, own in _DEGENERATE.items() if _is_seen(own[1], outputs))


def _of_answers(run: RunData) -> Iterator[Behaviour]:
    def answer(subject: str, predicate: str, condition: str) -> Behaviour:
        return Behaviour(subject, predicate, run.where(condition), ("trend", "--match", condition), is_degenerate=True)

    places = run.few_places[run.last_fifth[run.few_places]]
    answers = [own for own in final_answers(run.db, run.frame.refs[places].tolist()) if own is not None]
    if _count(SEVERAL_ANSWERS, answers) >= max(_LEAST_SEEN, len(answers) / 50) and not _takes_lists(run):
        condition = f"ifnull(final_answer, '') regexp {literal(SEVERAL_ANSWERS)}"
        yield answer("several answers", "list several answers", condition)
    for commonest, count in Counter(answers).most_common(1):
        if count >= max(_LEAST_SEEN, len(places) / 5) and commonest == run.db.mask.text(commonest):
            predicate = f"give the same answer, “{commonest}”," if commonest else "give an empty answer"
            yield answer(commonest or "empty answer", predicate, f"final_answer is {literal(commonest)}")


def _takes_lists(run: RunData) -> bool:
    """Whether the ground truth mostly accepts an answer that is a list, as in a task that asks for all roots."""
    if not run.by_truth:
        return False
    places = run.few_places[run.by_truth.right[run.few_places]]
    answers = final_answers(run.db, run.frame.refs[places].tolist())
    return _count(SEVERAL_ANSWERS, filter(None, answers)) > len(answers) / 50


def _tools(run: RunData) -> Iterator[Behaviour]:
    has_calls = "tool_calls" in run.frame.numbers
    callers = callers_by_tool(run.db, [step.ref for step in run.steps]) if has_calls else {}
    for name in sorted(callers, key=lambda name: (-len(callers[name]), name))[:_MOST_TOOLS]:
        holds, shown_by = np.isin(run.frame.refs, callers[name]), ("tools", "--by", "step")
        if holds.any():
            yield Behaviour(name, f"call the tool {name}", holds, shown_by, Phrase(name), kind="tool")


def _count(regex: str, texts: Iterable[str]) -> int:
    return sum(map(bool, map(re.compile(regex, re.ASCII).search, texts)))


def _is_seen(regex: str, texts: Iterable[str]) -> bool:
    return _count(regex, texts) >= _LEAST_SEEN
