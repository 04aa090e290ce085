"""The rows of a comparison of one split, a kind at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rq.analysis.field_survey import is_an_id
from rq.analysis.frame import Frame, Slices
from rq.analysis.inference.arrays import Floats, Mask
from rq.analysis.inference.differences import Difference, Sides, threshold
from rq.analysis.phrases.contrast import contrast_phrases
from rq.core.wording import signed
from rq.query.slicing import Slicing
from rq.store.texts import prompt_id_of


class ComparisonRow(NamedTuple):
    kind: str
    subject: str
    slice: str | None
    difference: Difference
    example_id: str
    slices: Slices | None = None  # That the slice is one of
    is_beyond_chance: bool = False


def _largest_first(items: Iterable[ComparisonRow]) -> list[ComparisonRow]:
    return sorted(items, key=lambda item: -abs(item.difference.size or 0))


def _beyond_chance(items: list[ComparisonRow]) -> list[ComparisonRow]:
    least = threshold(sum(item.difference.size is not None for item in items))
    return _largest_first(item._replace(is_beyond_chance=True) for item in items if abs(item.difference.z) >= least)


class Comparer:
    """Compares the two sides of one split, which are loaded into one frame."""

    def __init__(self, frame: Frame, by: Slicing | None) -> None:
        self.frame, self.is_b, self.by = frame, frame.parts == 1, by
        self.sizes = int((~self.is_b).sum()), int(self.is_b.sum())
        self._sides = frame.sides(self.is_b)
        # An id or a copy of the score differs between the sides without telling anything
        copies = {name for name, values in frame.numbers.items() if frame.copies_the_score(values)}
        self._numbers = {name: own for name, own in frame.numbers.items() if not (name in copies or is_an_id(name))}
        self.slices = [
            own for own in frame.slices if own.slicing is by or not (own.name in copies or is_an_id(own.name))
        ]

    @property
    def overlaps(self) -> bool:
        return bool(np.isin(self.frame.refs[self.is_b], self.frame.refs[~self.is_b]).any())

    def score(self) -> ComparisonRow:
        return self._measure("score", self.frame.scores)

    def scores_by_step(self, of_b: bool, numbers: dict[int, int | None]) -> list[tuple[int, float]]:
        """One side's mean score at each step number, with its runs pooled. `numbers` maps refs of steps to those."""
        frame = self.frame
        is_used = (self.is_b == of_b) & ~np.isnan(frame.scores)
        counts, totals = (np.bincount(frame.steps[is_used], own) for own in (None, frame.scores[is_used]))
        refs: defaultdict[int, list[int]] = defaultdict(list)
        for ref in np.flatnonzero(counts).tolist():
            if (number := numbers[ref]) is not None:
                refs[number].append(ref)
        return [(number, float(totals[own].sum() / counts[own].sum())) for number, own in sorted(refs.items())]

    def findings(self, scope: str) -> list[ComparisonRow]:
        return [*self._measures(), *self._slices(), *self._mix(), *self._phrases(scope)]

    def prompts(self, most: int | None) -> Iterator[ComparisonRow]:
        """Yield the prompts that both sides have scores for, the largest difference first.

        With a limit, only those that moved.
        """
        frame = self.frame
        is_scored = ~np.isnan(frame.scores) & (frame.prompts > 0)
        sides = self._sides.where(is_scored)
        counts, totals = sides.counts, sides.totals(frame.scores[is_scored])
        paired = np.flatnonzero((counts[: sides.prompts] > 0).all(axis=1))
        means = totals[paired] / counts[paired]
        gaps = means[:, 1] - means[:, 0]
        in_b = np.flatnonzero(is_scored & self.is_b)
        in_b = in_b[np.lexsort((frame.scores[in_b], frame.clusters[in_b]))]
        lowest, beyond = (np.searchsorted(frame.clusters[in_b], paired, side) for side in ("left", "right"))
        for at in np.argsort(-np.abs(gaps), kind="stable")[:most]:
            if most is None or abs(gaps[at]) > 1e-12:
                example = in_b[beyond[at] - 1 if gaps[at] > 0 else lowest[at]]
                a, b = means[at].tolist()
                prompt_id = str(prompt_id_of(frame.db, int(frame.prompts[example])))
                difference = Difference(a, b, paired=1, paired_difference=b - a)
                yield ComparisonRow("prompt", prompt_id, None, difference, frame.id_at(example))

    def _measures(self) -> list[ComparisonRow]:
        return _beyond_chance([self._measure(name, values) for name, values in self._numbers.items()])

    def _slices(self) -> list[ComparisonRow]:
        """The slices whose score moved, and every slice of --by."""
        items = [item for slices in self.slices for item in self._scores_in(slices)]
        moved = {item.slice: item for item in _beyond_chance(items) if item.difference.se is not None}
        asked_for = {item.slice: item for item in items if item.slices and item.slices.slicing is self.by}
        return _largest_first((asked_for | moved).values())

    def _mix(self) -> list[ComparisonRow]:
        """The slices whose share moved.

        A number that tells how a rollout turned out is a measure, and no part of the mix.
        """
        drawn = (s for s in self.slices if not s.slicing.field.is_numeric or self.frame.is_trait(s))
        return _beyond_chance([item for slices in drawn for item in self._shares_of(slices)])

    def _phrases(self, scope: str) -> list[ComparisonRow]:
        phrases, least = contrast_phrases(self.frame, self.is_b, scope, only_likely=True)
        items = (
            ComparisonRow("phrase", text, None, found, example, is_beyond_chance=True)
            for text, found, example in phrases
        )
        return _largest_first(item for item in items if abs(item.difference.z) >= least)

    def _measure(self, name: str, values: Floats) -> ComparisonRow:
        difference = self._sides.difference(values)
        return ComparisonRow("measure", name, None, difference, self._example(values, self.is_b, difference))

    def _scores_in(self, slices: Slices) -> Iterator[ComparisonRow]:
        scores = self.frame.scores
        for key, inside in slices.each():
            difference = self._sides.where(inside).difference(scores[inside])
            example = self._example(scores, inside & self.is_b if (inside & self.is_b).any() else inside, difference)
            yield ComparisonRow("slice", "score", slices.slicing.label(key), difference, example, slices)

    def _shares_of(self, slices: Slices) -> Iterator[ComparisonRow]:
        for key, inside in slices.each():
            difference = self._sides.difference_in_share(inside)
            example = np.argmax(inside & (self.is_b == (difference.z > 0)))
            yield ComparisonRow(
                "mix", "share", slices.slicing.label(key), difference, self.frame.id_at(example), slices
            )

    def _example(self, values: Floats, among: Mask, difference: Difference) -> str:
        return self.frame.id_at(self.frame.typical_place(values, among, rose=difference.z >= 0))


class Attribution(NamedTuple):
    """How much of a difference in score comes from the mix of a field's slices, and how much from within them."""

    field: str
    mix: float
    within: float

    @property
    def in_words(self) -> str:
        mix, within = signed(self.mix), signed(self.within)
        return f"Of the difference, {mix} is the mix of {self.field}, and {within} is within its slices."


def attribute(scores: Floats, is_b: Mask, slices: Slices) -> Attribution:
    """Split a difference in score by Kitagawa's method. A slice that one side lacks counts wholly as mix.

    Both sides must have scores. The two parts add up to the difference.
    """
    is_scored = ~np.isnan(scores)
    sides = Sides(is_b, slices.codes.astype(np.int64), 0).where(is_scored)
    counts, totals = sides.counts, sides.totals(scores[is_scored])
    means = totals / np.maximum(counts, 1)
    means = np.where(counts > 0, means, means[:, ::-1])
    shares = counts / counts.sum(axis=0)
    mix = np.diff(shares).ravel() @ means.mean(axis=1)
    within = np.diff(means).ravel() @ shares.mean(axis=1)
    return Attribution(slices.name, round(float(mix), 14), round(float(within), 14))
