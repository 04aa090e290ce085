"""Keep the statistics of each group up to date with its rows, tell which groups are unreliable, and read them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from rq.core.advantages import are_contradicted, are_standardised
from rq.core.stats import Moments
from rq.store.connection import Connection
from rq.store.episodes import IS_ROLLOUT, OPENING_PROMPT
from rq.store.packed_rows import OWN_ID
from rq.store.sql import IN_LIST, all_of, as_list, in_refs
from rq.store.texts import PROMPT_ID

SOLVED_FROM = 1 - 2**-23  # A score of 1, allowing for float32
MOST_ROWS_SHARING_AN_INPUT = 256
_FEWEST_ROWS_OF_A_BATCH = 16
_CROWDED, _ONLY_INPUT = 1, 2  # The bits of `void`
_SUMMARY = (
    "(prompt, rollouts, distinct_outputs, scored, solved, uniform, score_mean, score_std)"
    " = (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)"
)

Member = tuple[float | None, int | None, int]  # Of a group: its score, the hash of its output, and its prompt


class GroupScores(NamedTuple):
    """The columns of `groups` that follow from the scores."""

    scored: int
    solved: int
    uniform: int  # 0 or 1
    score_mean: float | None
    score_std: float | None

    @classmethod
    def of(cls, all_scores: Iterable[float | None]) -> "GroupScores":
        scores = [score for score in all_scores if score is not None]
        moments = Moments.of(scores)
        solved = sum([score >= SOLVED_FROM for score in scores])
        return cls(moments.n, solved, int(moments.n > 1 and moments.low == moments.high), moments.mean, moments.std)


def summarise_groups(db: Connection, groups: set[int], steps: set[int], new: Mapping[int, list[Member]]) -> set[int]:
    """Update the groups and steps that have changed. Returns the steps in which a group's reliability has changed.

    `new` has further groups with all their rows, which therefore need not be read back.
    """
    refs = as_list(sorted(groups))
    db.execute(
        f"UPDATE groups SET entries = (SELECT count(*) FROM entries WHERE grp = groups.ref) WHERE ref {IN_LIST}", [refs]
    )
    db.executemany(
        f"UPDATE groups SET entries = ?2, {_SUMMARY} WHERE ref = ?9",
        [(*_summary(own), ref) for ref, own in new.items()],
    )
    rejudged = mark_unreliable_groups(db, as_list([*groups, *new]), steps)
    db.execute(f"DELETE FROM groups WHERE ref {IN_LIST} AND entries = 0", [refs])
    _drop_stale_advantages(db, refs)
    rows = db.execute(
        f"SELECT g.ref, e.score, e.output_hash, {OPENING_PROMPT}"
        " FROM groups AS g CROSS JOIN entries AS e ON e.grp = g.ref"
        f" WHERE g.ref {IN_LIST} AND NOT g.void AND {IS_ROLLOUT} ORDER BY g.ref",
        [as_list({*groups, *rejudged})],
    )
    updates = [(*_summary([row[1:] for row in own]), ref) for ref, own in groupby(rows, itemgetter(0))]
    db.executemany(f"UPDATE groups SET {_SUMMARY} WHERE ref = ?9", updates)
    return set(rejudged.values())


def _summary(members: list[Member]) -> tuple[object, ...]:
    scores, outputs, prompts = zip(*members, strict=True)
    return prompts[0], len(members), len(set(outputs) - {None}) or None, *GroupScores.of(scores)


def _drop_stale_advantages(db: Connection, refs: str) -> None:
    """Drop the advantages in an export whose scores someone has edited. rq computed them from the old scores."""
    rows = db.execute(
        "SELECT g.ref, e.score, e.advantage FROM groups AS g CROSS JOIN entries AS e ON e.grp = g.ref"
        f" WHERE g.ref {IN_LIST} AND substr(g.key, 1, 1) = '{OWN_ID}' AND {IS_ROLLOUT} AND e.advantage NOTNULL"
        " ORDER BY g.ref",
        [refs],
    )
    stale = []
    for ref, members in groupby(rows, itemgetter(0)):
        _, scores, advantages = zip(*members, strict=True)
        if are_standardised(advantages) and (None in scores or are_contradicted(scores, advantages)):
            stale.append(ref)
    db.execute(f"UPDATE entries SET advantage = NULL WHERE grp {IN_LIST}", [as_list(stale)])


# Run, split, step, id, prompt id, rollouts, distinct outputs, the scores' mean and std, and whether it is uniform
GroupFacts = tuple[str, str, int | None, str, str | None, int, int | None, float | None, float | None, int]


def groups_of_step(db: Connection, step: int, uniform: bool | None, having: str | None) -> Iterator[GroupFacts]:
    """Yield a step's groups. `uniform` picks uniform or mixed ones, and `having` those with such an entry `e`."""
    conditions = ["s.ref = ?1", "g.step = ?1", "NOT g.void"]
    if uniform is not None:
        conditions.append("g.uniform" if uniform else "g.scored > 1 AND NOT g.uniform")
    if having:
        conditions.append(f"g.ref IN (SELECT e.grp FROM entries AS e WHERE e.step = ?1 AND {having})")
    prompt_id = f"(SELECT {PROMPT_ID} FROM prompts WHERE ref = g.prompt)"
    sql = (
        f"SELECT s.run, s.split, s.step, g.id, {prompt_id}, g.rollouts, g.distinct_outputs,"
        " g.score_mean, g.score_std, g.uniform FROM steps AS s CROSS JOIN groups AS g"
        f" WHERE {all_of(conditions)} ORDER BY +g.ref"
    )
    return db.execute(sql, [step])


def group_of_other_size(db: Connection, steps: list[int], size: int) -> str:
    return str(db.value(f"SELECT id FROM groups WHERE step {in_refs(steps)} AND NOT void AND rollouts != ?", size))


def unreliable_groups(db: Connection) -> list[int]:
    return db.column("SELECT ref FROM groups WHERE void")


def group_signals(db: Connection, steps: list[int]) -> list[tuple[int, int, int, int, int | None]]:
    """Return each group's ref, rollouts, scored rollouts, whether it is uniform, and distinct outputs."""
    columns = "ref, rollouts, scored, uniform, distinct_outputs"
    return db.execute(f"SELECT {columns} FROM groups WHERE step {in_refs(steps)} AND NOT void ORDER BY +ref").fetchall()


def id_of_group(db: Connection, group: int) -> str:
    return str(db.value("SELECT id FROM groups WHERE ref = ?", group))


class Graded(NamedTuple):
    step: int
    group: int | None
    score: float | None
    advantage: float | None
    extra: str  # JSON, without its bulk


def graded_rows(db: Connection, steps: list[int], most: int) -> list[Graded]:
    """Read the scores and advantages of whole steps in file order, until there are about `most` rows."""
    rows: list[Graded] = []
    sql = f"SELECT step, grp, score, advantage, extra FROM entries AS e WHERE step = ? AND {IS_ROLLOUT} ORDER BY +ref"
    for step in steps:
        rows += map(Graded._make, db.execute(f"{sql} LIMIT {4 * most}", [step]))
        if len(rows) >= most:
            break
    return rows


def mark_unreliable_groups(db: Connection, groups: str, steps: set[int]) -> dict[int, int]:
    """Set or clear the column `void` of groups, and return those that changed, each with its step.

    Where a dump has no group key, rollouts with equal inputs are taken for a group. That fails in a vision run, where
    the image tells prompts apart and the dump has only the text that they share. So such a group is unreliable if too
    many rows share its input, or if most steps have only that input. Queries ignore unreliable groups.
    """
    changed = _flip(db, _CROWDED, _misjudged_by_size(db, groups))
    for run, split in db.execute(
        f"SELECT DISTINCT run, split FROM steps WHERE ref {IN_LIST}", [as_list(steps)]
    ).fetchall():
        changed |= _flip(db, _ONLY_INPUT, _misjudged_by_run(db, run, split))
    return changed


def _flip(db: Connection, bit: int, groups: dict[int, int]) -> dict[int, int]:
    db.execute(f"UPDATE groups SET void = (void | {bit}) - (void & {bit}) WHERE ref {IN_LIST}", [as_list(groups)])
    return groups


def _misjudged_by_size(db: Connection, groups: str) -> dict[int, int]:
    sql = f"""WITH inputs AS (
            SELECT step, input_hash, (
                SELECT sum(entries) FROM groups AS same
                WHERE same.step = touched.step AND same.input_hash = touched.input_hash
            ) > {MOST_ROWS_SHARING_AN_INPUT} AS crowded
            FROM (SELECT DISTINCT step, input_hash FROM groups WHERE ref {IN_LIST}) AS touched
            WHERE input_hash IS NOT NULL
        )
        SELECT ref, step FROM inputs CROSS JOIN groups USING (step, input_hash) WHERE void & {_CROWDED} != crowded"""
    return dict(db.execute(sql, [groups]))


def _misjudged_by_run(db: Connection, run: str, split: str) -> dict[int, int]:
    """The groups whose mark for having the run's only input is wrong. One input for most steps is hardly one prompt."""
    in_run = "step IN (SELECT ref FROM steps WHERE run = ? AND split = ?)"
    now = dict(db.execute(f"SELECT ref, step FROM groups WHERE void & {_ONLY_INPUT} AND {in_run}", [run, split]))
    sql = f"SELECT step, ref, entries FROM groups WHERE {in_run} AND input_hash = ? AND entries ORDER BY step"
    rows = db.execute(sql, [run, split, _input_of_most_steps(db, run, split)])
    by_step = {step: {ref: size for _, ref, size in own} for step, own in groupby(rows, itemgetter(0))}
    wanted = {ref: step for step, sizes in by_step.items() if _is_a_batch(sizes) for ref in sizes}
    return {ref: step for ref, step in (now | wanted).items() if (ref in now) != (ref in wanted)}


def _input_of_most_steps(db: Connection, run: str, split: str) -> int | None:
    """Return the hash of an input that is the only one in several steps, and in at least half of those of the run."""
    inputs = "SELECT input_hash FROM groups WHERE step = s.ref AND input_hash NOTNULL AND entries ORDER BY input_hash"
    sql = f"SELECT ({inputs} LIMIT 1), ({inputs} DESC LIMIT 1) FROM steps AS s WHERE run = ? AND split = ?"
    ends = db.execute(sql, [run, split]).fetchall()
    only_inputs = Counter(first for first, last in ends if first is not None and first == last)
    enough = 2 if len(ends) == 2 else max(3, len(ends) / 2)
    return next((own for own, steps in only_inputs.most_common(1) if steps >= enough), None)


def _is_a_batch(sizes: dict[int, int]) -> bool:
    """Whether a step's rows look like one undivided batch.

    Several groups of one size were told apart by ground truth.
    """
    are_told_apart = len(sizes) > 2 and len(set(sizes.values())) == 1
    return sum(sizes.values()) >= _FEWEST_ROWS_OF_A_BATCH and not are_told_apart


def steps_with_unreliable_groups(db: Connection, steps: list[int]) -> list[int]:
    return db.column(f"SELECT DISTINCT step FROM groups WHERE void AND step {in_refs(steps)}")


def whole_groups(db: Connection, rollouts: list[int]) -> list[list[int]]:
    """The refs of all rollouts in each group that has one of these. A rollout without a group is one by itself."""
    group = "(SELECT ref FROM groups WHERE ref = e.grp AND NOT void)"
    groups = dict(db.execute(f"SELECT e.ref, {group} FROM entries AS e WHERE e.ref {IN_LIST}", [as_list(rollouts)]))
    members = f"SELECT ref FROM entries AS e WHERE grp = ? AND {IS_ROLLOUT} ORDER BY ref"
    alone = [[ref] for ref in rollouts if groups.get(ref) is None]
    return [db.column(members, group) for group in dict.fromkeys(filter(None, map(groups.get, rollouts)))] + alone


def group_median_sql(db: Connection, steps: list[int], value: str) -> str:
    """SQL for the median of a value in the group of an entry `e`. It is worked out once, for these steps' groups."""
    from statistics import median

    rows = f"entries AS e WHERE e.step {in_refs(steps)} AND {IS_ROLLOUT} AND e.grp NOTNULL AND value NOTNULL"
    sql = f"SELECT +e.grp, {value} AS value FROM {rows} ORDER BY 1"
    if sql not in db.group_medians:
        medians = [(group, median(row[1] for row in own)) for group, own in groupby(db.execute(sql), itemgetter(0))]
        db.group_medians[sql] = table = db.temporary_refs()
        db.executemany(f"INSERT INTO {table} VALUES (?, ?)", medians)
    return f"(SELECT rank FROM {db.group_medians[sql]} WHERE ref = e.grp)"
