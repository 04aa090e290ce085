"""Count the matches of a trend, and add up what they and the other rollouts scored, by step and within groups."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from rq.analysis.uplift import difference
from rq.query.columns import EACH_VALUE, GROUP, GROUP_ID, GROUP_MEAN, GROUP_SCORED, ROLLOUTS, SCORE, STEP
from rq.query.selection import Selection
from rq.query.slicing import Slices
from rq.store.entries import id_of
from rq.store.sql import in_refs
from rq.store.summaries.by_prompt import GROUPS_PROMPT, PromptTotals, sizes_of_groups

_SCORED_AND_TOTAL = f"count({SCORE})", f"total({SCORE})"
_LEAST_REMAINDER = 1e-4  # Of a total, for the remainder of a subtraction to keep twelve digits


@dataclass(slots=True)
class ScoreTotal:
    count: int = 0
    total: float = 0.0

    @property
    def mean(self) -> float:
        return self.total / self.count

    def add(self, other: "ScoreTotal") -> None:
        self.count += other.count
        self.total += other.total


@dataclass(slots=True)
class MatchFacts:
    """The counts and scores of one step."""

    rollouts: int
    groups: int
    matches: int = 0
    squares: int = 0  # The sum over groups of the squared number of matches, which tells how they clump
    matching: ScoreTotal = field(default_factory=ScoreTotal)
    others: ScoreTotal = field(default_factory=ScoreTotal)
    first_id: str | None = None
    by_prompt: PromptTotals = field(default_factory=PromptTotals)
    gaps: list[tuple[float, int]] = field(default_factory=list)  # Per mixed group: matches' mean less others'; its ref


def facts_by_step(population: Selection, matching: Selection) -> dict[int, MatchFacts]:
    """Count each step, by its ref. Where it can, this reads only the matches, and gets the others by subtraction."""
    totals = _totals_by_step(population)
    facts = {step: MatchFacts(own.rollouts, own.groups) for step, own in totals.items()}
    in_group: dict[int, int] = {}
    for step, group, matches, count, total, group_count, group_mean in matching.aggregate(
        [STEP, GROUP], [ROLLOUTS, *_SCORED_AND_TOTAL, GROUP_SCORED, GROUP_MEAN]
    ):
        found = facts[step]
        found.matches += matches
        in_group[group] = matches
        found.squares += matches if group_count is None else matches * matches
        found.matching.add(ScoreTotal(count, total))
        if 0 < count < (group_count or 0):
            others_mean = difference(group_count * group_mean, total) / (group_count - count)
            found.gaps.append((difference(total / count, others_mean), group))
    for step, group, prompt, rollouts in _group_sizes(population):
        facts[step].by_prompt.groups.append((prompt, rollouts, in_group.get(group, 0)))
    unsure = []
    for step, found in facts.items():
        own, groups = totals[step], found.by_prompt.groups
        matches_alone = found.matches - sum(matches for _, _, matches in groups)
        found.by_prompt.add(None, found.rollouts - sum(size for _, size, _ in groups), matches_alone, matches_alone)
        found.others = ScoreTotal(own.scored - found.matching.count, own.total - found.matching.total)
        is_swamped = not abs(found.others.total) >= _LEAST_REMAINDER * own.scored * (own.largest or 0)
        if found.matches and (is_swamped or not population.filter.takes_whole_steps):
            unsure.append(step)
    if unsure:
        _count_others(population, matching, {step: facts[step] for step in unsure})
    for (_, step), first in matching.first_rows().items():
        facts[step].first_id = id_of(matching.db, first)
    return facts


def _group_sizes(population: Selection) -> Iterator[tuple[int, int, int, int]]:
    """Each group's step, ref and prompt, and how many of its rollouts are selected."""
    if population.filter.takes_whole_steps:
        return sizes_of_groups(population.db, [step.ref for step in population.steps])
    return population.aggregate([STEP, GROUP], [GROUPS_PROMPT, ROLLOUTS], f"{GROUPS_PROMPT} NOTNULL")


def facts_by_slice(population: Selection, matching: Selection, slices: Slices) -> dict[tuple[int, int], MatchFacts]:
    """Count each slice in each step, by the slice's place and the step's ref, in one pass over the rollouts."""
    facts: dict[tuple[int, int], MatchFacts] = {}
    figures = [GROUP_ID, GROUPS_PROMPT, ROLLOUTS, f"sum({matching.includes})"]
    figures += [f"{function}({score})" for score in _scores(matching) for function in ("count", "total")]
    for place, step, group, group_id, prompt, rollouts, matches, *scores in population.aggregate(
        [EACH_VALUE, STEP, GROUP], figures, each=slices.table
    ):
        found = facts.setdefault((place, step), MatchFacts(0, 0))
        of_matches, of_others = ScoreTotal(*scores[:2]), ScoreTotal(*scores[2:])
        found.rollouts += rollouts
        found.groups += bool(group_id)
        found.by_prompt.add(prompt, rollouts, matches, matches)
        found.matches += matches
        found.squares += matches * matches if group_id else matches
        found.matching.add(of_matches)
        found.others.add(of_others)
        if group_id and of_matches.count and of_others.count:
            found.gaps.append((difference(of_matches.mean, of_others.mean), group))
    for key, first in matching.first_rows(slices.table).items():
        facts[key].first_id = id_of(matching.db, first)
    return facts


def _scores(matching: Selection) -> list[str]:
    """SQL for the score of a rollout that matches, and for that of one that doesn't."""
    return [f"CASE WHEN {no}{matching.includes} THEN {SCORE} END" for no in ("", "NOT ")]


class _Totals(NamedTuple):
    rollouts: int
    groups: int
    scored: int
    total: float
    largest: float | None


def _totals_by_step(population: Selection) -> dict[int, _Totals]:
    if population.is_as_stored:
        healths = {step.ref: population.health(step) for step in population.steps}
        return {
            step: _Totals(h.rollouts, h.groups.total(), h.scores.n, h.scores.n * h.scores.centre, h.scores.largest)
            for step, h in healths.items()
        }
    figures = [ROLLOUTS, f"count(DISTINCT {GROUP_ID})", *_SCORED_AND_TOTAL, f"max(abs({SCORE}))"]
    return {step: _Totals._make(totals) for step, *totals in population.aggregate([STEP], figures)}


def _count_others(population: Selection, matching: Selection, facts: dict[int, MatchFacts]) -> None:
    """Read the rollouts that don't match too.

    That is needed where a filter has left part of a group, or where one huge score would swamp a subtraction.
    """
    for found in facts.values():
        found.others, found.gaps = ScoreTotal(), []
    of_match, of_other = _scores(matching)
    figures = [GROUP_ID, f"avg({of_match})", f"count({of_other})", f"total({of_other})"]
    for step, group, group_id, match_mean, count, total in population.aggregate(
        [STEP, GROUP], figures, f"{STEP} {in_refs(facts)}"
    ):
        found = facts[step]
        found.others.add(ScoreTotal(count, total))
        if group_id and count and match_mean is not None:
            found.gaps.append((difference(match_mean, total / count), group))
