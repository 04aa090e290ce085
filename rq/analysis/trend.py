"""How often a behaviour occurs per step, and whether the reward favours it within groups."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from rq.analysis.by_step import StepReport
from rq.analysis.steps import health_of
from rq.core.errors import QueryError
from rq.core.report import Report, Row
from rq.core.stats import Moments
from rq.query.ordering import in_file_order
from rq.query.selection import Selection
from rq.query.steps import Step
from rq.store.connection import as_list

_STATISTICS = "rollouts matches rate score_match score_other uplift uplift_se mixed_groups first_id".split()


class Contrast(NamedTuple):
    """A match and a non-match from one group, for a person to compare."""

    match_id: str
    match_score: float
    other_id: str
    other_score: float
    group_id: str
    step: int | None


@dataclass(slots=True)
class _Part:
    rollouts: int
    scores: Moments
    matches: int = 0
    scored_matches: int = 0
    match_total: float = 0.0
    first_id: str | None = None
    gaps: list[tuple[float, int]] = field(default_factory=list)  # Per mixed group: matches' mean less others'; its ref


class Trend(NamedTuple):
    by_step: StepReport[_Part]
    summary: Report
    contrasts: list[Contrast | None]  # One for each row of the summary


def trend(selection: Selection, match: str | None, width: int | None) -> Trend:
    chosen = selection.filter
    if not (chosen.texts or chosen.searches or match):
        raise QueryError("trend needs something to look for: TEXT, --regex, --search or --match EXPR")
    population = selection.narrowed(texts=(), searches=())
    if match:
        selection.names.condition(match, "--match")  # So that an error names this flag
    matching = selection.narrowed(where=(*chosen.where, match)) if match else selection
    parts = {}
    for step in population.occupied_steps:
        health = health_of(population, step)
        parts[step.ref] = _Part(health.rollouts, health.scores)
    _count_matches(population, matching, parts)
    _find_first_matches(matching, parts)
    listed = [(step, parts[step.ref]) for step in population.occupied_steps]
    by_step = StepReport(_STATISTICS, listed, _describe, width)
    summary = Report(["run", "split", "first_match_step", *_STATISTICS])
    contrasts = []
    for (run, split), in_run in groupby(listed, lambda pair: pair[0][1:3]):
        steps, run_parts = zip(*in_run, strict=True)
        first = next((step.number for step, part in zip(steps, run_parts, strict=True) if part.matches), None)
        summary.append({"run": run, "split": split, "first_match_step": first} | _describe(list(run_parts)))
        contrasts.append(_clearest_pair(population, matching, steps, run_parts, summary[-1]["uplift"]))
    for report in (by_step, summary):
        if any(row["uplift"] is None for row in report):
            report.note("No uplift where no group has both a scored match and a scored non-match.")
        if any(row["mixed_groups"] == 1 for row in report):
            report.note("No uplift_se where there is only one such group.")
    return Trend(by_step, summary, contrasts)


def _count_matches(population: Selection, matching: Selection, parts: dict[int, _Part]) -> None:
    """Only matches are read: what the others scored follows from the totals of their groups."""
    db = population.db
    totals = "SELECT ref, scored, scored * score_mean AS total, uniform FROM groups WHERE NOT void"
    if not population.filter.takes_whole_steps:
        totals = (
            "SELECT e.grp AS ref, count(e.score) AS scored, total(e.score) AS total,"
            " min(e.score) = max(e.score) AS uniform"
            f" FROM entries AS e JOIN groups ON groups.ref = e.grp AND NOT void WHERE {population.counted_anywhere}"
            " GROUP BY e.grp"
        )
    for step, group, count, scored, total, group_scored, group_total, is_uniform in db.execute(
        "SELECT m.*, g.scored, g.total, g.uniform FROM ("
        "  SELECT step, grp, count(*), count(score), total(score) FROM entries"
        f" WHERE ref IN (SELECT ref FROM {matching.counted_table}) GROUP BY +step, +grp"
        f") AS m LEFT JOIN ({totals}) AS g ON g.ref = m.grp"
    ):
        part = parts[step]
        part.matches += count
        part.scored_matches += scored
        part.match_total += total
        if 0 < scored < (group_scored or 0):
            gap = _difference(total / scored, _difference(group_total, total) / (group_scored - scored))
            part.gaps.append((0.0 if is_uniform else gap, group))


def _difference(minuend: float, subtrahend: float) -> float:
    """Without the rounding error that would be left where the two are equal."""
    difference = minuend - subtrahend
    return 0.0 if abs(difference) <= 1e-13 * abs(minuend) else difference


def _find_first_matches(matching: Selection, parts: dict[int, _Part]) -> None:
    firsts: defaultdict[int, list[int]] = defaultdict(list)
    rows = f"(SELECT ref FROM {matching.matching_table})"
    for step, ref in matching.db.execute(
        f"SELECT step, min(+ref) FROM entries WHERE ref IN {rows} GROUP BY +step, +file"
    ):
        firsts[step].append(ref)
    for step, refs in firsts.items():
        first = in_file_order(matching.db, as_list(refs))[0] if len(refs) > 1 else refs[0]
        parts[step].first_id = matching.db.value("SELECT id FROM entries WHERE ref = ?", first)


def _describe(parts: list[_Part]) -> Row:
    rollouts, matches = sum(part.rollouts for part in parts), sum(part.matches for part in parts)
    scored_matches, match_total = sum(p.scored_matches for p in parts), sum(p.match_total for p in parts)
    scored_others = sum(part.scores.n for part in parts) - scored_matches
    other_total = _difference(sum(part.scores.n * part.scores.centre for part in parts), match_total)
    uplift = Moments.of([gap for part in parts for gap, _ in part.gaps])
    return {
        "rollouts": rollouts,
        "matches": matches,
        "rate": matches / rollouts,
        "score_match": match_total / scored_matches if scored_matches else None,
        "score_other": other_total / scored_others if scored_others else None,
        "uplift": uplift.mean,
        "uplift_se": uplift.standard_error,
        "mixed_groups": uplift.n,
        "first_id": next((part.first_id for part in parts if part.first_id), None),
    }


def _clearest_pair(
    population: Selection, matching: Selection, steps: tuple[Step, ...], parts: tuple[_Part, ...], uplift: float | None
) -> Contrast | None:
    """From the group where the gap is widest in the direction of the uplift."""
    if uplift is None:
        return None
    sign = -1 if uplift < 0 else 1
    gaps = [(sign * gap, group, step) for step, part in zip(steps, parts, strict=True) for gap, group in part.gaps]
    _, group, step = max(gaps, key=lambda gap: gap[0])
    in_group = f"e.grp = {group} AND +e.score IS NOT NULL AND {population.counted}"
    members = f"SELECT e.id, e.score FROM entries AS e WHERE {in_group}"
    is_match = f"+e.ref IN (SELECT ref FROM {matching.counted_table})"
    db = population.db
    [match] = db.execute(f"{members} AND {is_match} ORDER BY {sign} * e.score DESC, e.chars LIMIT 1")
    [other] = db.execute(f"{members} AND NOT {is_match} ORDER BY {sign} * e.score, e.chars LIMIT 1")
    return Contrast(
        match[0], match[1], other[0], other[1], db.value("SELECT id FROM groups WHERE ref = ?", group), step.number
    )
