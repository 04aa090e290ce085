"""Rollouts as arrays, for the analyses that try hundreds of things on the same rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rq.analysis.inference.arrays import Floats, Integers, Mask, correlation
from rq.analysis.inference.differences import Sides
from rq.query.slicing import Key, Slicing
from rq.store.connection import Connection
from rq.store.entries import id_of
from rq.store.episodes import earlier_turns

_COPY_FROM = 0.98  # A correlation with the score
_TRAIT_DISAGREEMENT = 0.05  # Within a prompt, as a share of that between any two rollouts


class Slices(NamedTuple):
    """The slices of a field that has few values."""

    slicing: Slicing
    keys: list[Key]
    codes: Integers  # For each rollout, the place of its key
    further: Mapping[int, list[int]] = {}  # By such a place: the episodes that have this key beside their first

    @property
    def name(self) -> str:
        return self.slicing.field.name

    @property
    def used_codes(self) -> list[int]:
        return sorted({*np.flatnonzero(np.bincount(self.codes)).tolist(), *self.further})

    def each(self) -> Iterator[tuple[Key, Mask]]:
        """Each key in order, with the rollouts that are in its slice."""
        used = {self.keys[code]: code for code in self.used_codes}
        for key in self.slicing.in_order(used):
            inside = self.codes == used[key]
            inside[self.further.get(used[key], [])] = True
            yield key, inside


@dataclass
class Frame:
    """Arrays with an item for each rollout. Steps, groups and prompts are refs, and 0 where there is none."""

    db: Connection
    refs: Integers
    parts: Integers  # Which of the selections it was loaded from
    steps: Integers
    groups: Integers
    prompts: Integers
    scores: Floats
    numbers: dict[str, Floats]
    slices: list[Slices]

    def __len__(self) -> int:
        return len(self.refs)

    def id_at(self, place: int | np.integer[Any]) -> str:
        return id_of(self.db, int(self.refs[place]))

    def typical_place(self, values: Floats, among: Mask, rose: bool) -> int:
        """The place of a rollout whose value is high, or unless `rose` low, without being the most extreme."""
        places = np.flatnonzero(among & ~np.isnan(values))
        if not len(places):
            return int(np.argmax(among))
        signed = values[places] if rose else -values[places]
        beyond = places[signed >= min(signed.max(), signed.mean())]
        return int(beyond[np.argsort(values[beyond], kind="stable")[len(beyond) // 2]])

    def sides(self, is_b: Mask) -> Sides:
        return Sides(is_b, *self._clusters)

    def copies_the_score(self, values: Floats) -> bool:
        return abs(correlation(values, self.scores)) >= _COPY_FROM

    def is_trait(self, slices: Slices) -> bool:
        """Whether a field describes the prompt, as a data source does, and not how a rollout turned out."""
        if slices.further:
            return False
        clusters = self.clusters
        firsts = np.zeros(clusters.max() + 1, slices.codes.dtype)
        firsts[clusters] = slices.codes
        repeats = len(self) - len(firsts)
        if repeats < 10:
            return not slices.slicing.field.is_numeric and slices.name != "stop_reason"
        by_chance = 1 - ((np.bincount(slices.codes) / len(self)) ** 2).sum()
        return bool((firsts[clusters] != slices.codes).sum() / repeats <= _TRAIT_DISAGREEMENT * by_chance)

    @property
    def clusters(self) -> Integers:
        return self._clusters[0]

    @cached_property
    def earlier_turns(self) -> tuple[Integers, Integers]:
        """Two arrays: the refs of all rows that are not the last of their episode, and the refs of those last rows."""
        pairs = np.array(earlier_turns(self.db), np.int64).reshape(-1, 2)
        return pairs[:, 0], pairs[:, 1]

    @cached_property
    def units(self) -> Integers:
        """Each rollout's group, numbered from 0. One that has no group is a unit by itself."""
        return _numbered(np.where(self.groups > 0, self.groups, -self.refs))

    @cached_property
    def _clusters(self) -> tuple[Integers, int]:
        """Each rollout's cluster, and how many clusters are prompts.

        A rollout without a prompt is clustered by its unit.
        """
        has_prompt = self.prompts > 0
        prompts = len(np.unique(self.prompts[has_prompt]))
        if prompts == 1 and self._has_several_units_in_a_step():  # One input for all tells no tasks apart
            return self.units, 0
        if has_prompt.all():
            return _numbered(self.prompts), prompts
        return _numbered(np.where(has_prompt, self.prompts, self.prompts.max() + 1 + self.units)), prompts

    def _has_several_units_in_a_step(self) -> bool:
        return int(self.units.max()) + 1 > len(np.unique(self.steps))


def _numbered(values: Integers) -> Integers:
    return np.unique(values, return_inverse=True)[1]
