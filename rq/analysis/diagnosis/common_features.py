"""Find what misgraded rollouts have in common, by reading some of them beside some that were graded rightly."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rq.analysis.diagnosis.change_summary import percent
from rq.analysis.diagnosis.run_data import RunData
from rq.analysis.inference.arrays import Floats, Integers, Mask
from rq.analysis.phrases.in_prompts import MARKUP
from rq.analysis.phrases.sample import Sample
from rq.conversation.answer_matching import SEVERAL_ANSWERS
from rq.conversation.answers import last_answer
from rq.conversation.scopes import without_ending
from rq.core.jsontext import as_text
from rq.core.report import Kind
from rq.core.wording import shortened
from rq.query.fields.field import RECORD_FIELDS, Field
from rq.query.listing import load_records
from rq.store.answers import FINAL_ANSWER

_MOST_READ, _MOST_BYTES = 300, 2 << 20  # Of each side
_LEAST_SHARE, _LEAST_RATIO, _LEAST_COUNT, _MOST_TOLD = 0.12, 3, 3, 3
_GOES_ON_FROM = 40  # Bytes after the answer
_FIELDS = [
    Field("answer", Kind.TEXT, FINAL_ANSWER),
    *map(RECORD_FIELDS.__getitem__, ("ground_truth", "input", "output")),
]
_SPELLINGS = {
    "list several answers": SEVERAL_ANSWERS,
    "give an empty answer": r"\A\Z",
    "have a currency sign": r"[$€£] ?\d[^$]*\Z",
    "have a decimal point": r"\d\.\d",
    "group the digits": r"\d(?:,|\{,\})\d{3}",
    "have a percent sign": "%",
    "give a fraction": r"frac|\d/\d",
    "give a negative number": r"\A-",
    "have words in the answer": r"\d.* [A-Za-z]{2}|\A[A-Za-z]{2,} .*\d|\\text",
}


class _Feature(NamedTuple):
    predicate: str
    holds: Mask  # Of the rollouts that were read
    example: Callable[[int], str] | None = None  # Quotes the answer of one of them
    weight: float = 1  # Below 1 for what says less than the others, where they fit equally


class Comparison:
    """Some odd rollouts against some usual ones."""

    def __init__(self, run: RunData, odd: Mask, usual: Mask) -> None:
        self._run, self._odd = run, odd
        # The usual ones come from the same steps as the odd ones, or whatever changed in the run would tell them apart
        in_window = [np.bincount(run.windows[side], minlength=run.windows.max() + 1) for side in (odd, usual)]
        odds = (in_window[0] / np.maximum(in_window[1], 1))[run.windows]
        drawn = [_drawn(odd.astype(float)), _drawn(usual * odds)]
        self._places = np.concatenate(drawn)
        self._is_odd = np.arange(len(self._places)) < len(drawn[0])
        self._rows = list(load_records(run.db, run.frame.refs[self._places].tolist(), _FIELDS, _MOST_BYTES))
        self._outputs = [row["output"] or "" for row in self._rows]
        lacking = list(self._lacking_markup())
        self._told: list[_Feature] = []
        if not self._is_odd.all():
            self._told = self._best([*self._spellings(), *lacking, *self._markup()]) or self._best(list(self._others()))
        # The share of the odd ones that lack something which their prompt asks for
        self.lacking_markup = self._share(np.any([own.holds for own in lacking], axis=0)) if lacking else 0.0
        self.is_about_spelling = any(own.example for own in self._told)

    @property
    def example(self) -> int | None:
        """The place of a short odd rollout that has the commonest feature."""
        chosen = np.flatnonzero(self._is_odd & self._told[0].holds if self._told else self._is_odd)
        shortest = min(chosen, key=lambda at: len(self._rows[at]["output"] or ""), default=None)
        return None if shortest is None else int(self._places[shortest])

    @property
    def sentence(self) -> str:
        if not self._told:
            return ""
        about = "about " if self._is_odd.sum() < self._odd.sum() else ""
        parts = []
        for own in self._told:
            example = f" ({own.example(int(np.argmax(own.holds & self._is_odd)))})" if own.example else ""
            parts.append(f"{percent(self._share(own.holds))} {own.predicate}{example}")
        return f"Of those, {about}{', '.join(parts[:-1])}{' and ' if len(parts) > 1 else ''}{parts[-1]}."

    def _share(self, holds: Mask) -> float:
        return float(holds[self._is_odd].mean()) if self._is_odd.any() else 0.0

    def _best(self, features: list[_Feature]) -> list[_Feature]:
        """Choose features that few usual rollouts have, each covering odd ones that the others don't."""
        telling = [own for own in features if self._share(own.holds) >= _LEAST_RATIO * own.holds[~self._is_odd].mean()]
        told: list[_Feature] = []
        left = self._is_odd
        while telling and len(told) < _MOST_TOLD:
            best = max(telling, key=lambda own: own.weight * (own.holds & left).sum())
            if best.weight * (best.holds & left).sum() < max(_LEAST_SHARE * self._is_odd.sum(), _LEAST_COUNT):
                break
            told.append(best)
            left = left & ~best.holds
        return told

    def _spellings(self) -> Iterator[_Feature]:
        answers = [row["answer"] for row in self._rows]
        truths = [None if row["ground_truth"] is None else as_text(row["ground_truth"]) for row in self._rows]

        def quoted(at: int) -> str:
            beside = f" for “{shortened(truths[at] or '', 30)}”" if truths[at] not in (None, answers[at]) else ""
            return f"“{shortened(answers[at], 30)}”{beside}"

        for predicate, regex in _SPELLINGS.items():
            holds = [own is not None and bool(re.search(regex, own)) for own in answers]
            yield _Feature(predicate, np.array(holds), quoted)
        pairs = list(zip(answers, truths, strict=True))
        differ = np.array([None not in pair and pair[0] != pair[1] for pair in pairs])
        overlap = np.array([bool(own and truth and (truth in own or own in truth)) for own, truth in pairs])
        yield _Feature("are spelled otherwise than the ground truth", differ, quoted, 0.7)
        yield _Feature("contain the ground truth, or are part of it", differ & overlap, quoted, 0.65)

    def _lacking_markup(self) -> Iterator[_Feature]:
        """Markup that a rollout's prompt has, and that the usual rollouts with such a prompt nearly always have."""
        for mark in sorted(self._run.prompt_phrases.asked_for):
            is_asked, has_it = (
                np.array([mark in (row[side] or "") for row in self._rows]) for side in ("input", "output")
            )
            if (usual := has_it[is_asked & ~self._is_odd]).any() and usual.mean() >= 0.9:
                yield _Feature(f"lack the “{mark}” that the prompt asks for", is_asked & ~has_it)

    def _markup(self) -> Iterator[_Feature]:
        outputs = self._outputs
        yield _Feature("have text after the answer", np.array([_goes_on(output) for output in outputs]), weight=0.95)
        for mark in sorted({mark for output in outputs for mark in MARKUP.findall(output)}):
            counts = np.array([output.count(mark) for output in outputs])
            yield _Feature(f"have “{mark}”", counts > 0, weight=0.8)
            yield _Feature(f"have “{mark}” twice or more", counts > 1, weight=0.7)

    def _others(self) -> Iterator[_Feature]:
        """What to try if neither the answer nor its markup tells them apart."""
        frame, outputs = self._run.frame, self._outputs
        lengths = np.array([len(output) for output in outputs])
        short, long = np.quantile(lengths[~self._is_odd], [0.1, 0.9], method="nearest")
        yield _Feature(f"are longer than {long:,} characters", lengths > long, weight=0.6)
        yield _Feature(f"are shorter than {short:,} characters", lengths < short, weight=0.6)
        for slices in frame.slices:
            if slices.name not in frame.numbers or not frame.copies_the_score(frame.numbers[slices.name]):
                yield from (
                    _Feature(f"have {slices.slicing.label(key)}", inside[self._places], weight=0.9)
                    for key, inside in slices.each()
                )
        yield from self._phrases()

    def _phrases(self) -> Iterator[_Feature]:
        odd, was_read = self._odd, np.isin(np.arange(len(self._run.frame)), self._places)
        sample = Sample(self._run.frame, "output", [was_read], 2 * _MOST_READ, _MOST_BYTES, masks_numbers=True)
        is_odd = odd[sample.places]
        hits = sample.index.totals(is_odd)
        surprise = sample.surprise(sample.index.counts - hits, float((~is_odd).sum()), hits, float(is_odd.sum()))
        for masked in sample.best(np.maximum(surprise, 0), _MOST_TOLD, least_merit=12):
            phrase = sample.unmasked(masked)
            holds = np.array([bool(phrase.in_python.search(output)) for output in self._outputs])
            yield _Feature(f"have “{phrase.name}”", holds, weight=0.5)


def _drawn(weights: Floats) -> Integers:
    size = min(_MOST_READ, int(np.count_nonzero(weights)))
    if not size:
        return np.zeros(0, np.int64)
    return np.random.default_rng(0).choice(len(weights), size, replace=False, p=weights / weights.sum())


def _goes_on(output: str) -> bool:
    text = without_ending(output.encode())
    span = last_answer(text, 0, len(text))
    return span is not None and len(text) - span[1] >= _GOES_ON_FROM
