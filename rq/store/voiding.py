"""Where a dump has no group key, equal inputs stand in for one. Such a group is void if they plainly can't.

In a vision run the image tells the prompts apart, and the dump has only the text that they share.
"""

from itertools import groupby
from operator import itemgetter

from rq.store.connection import Connection
from rq.store.sql import IN_LIST, as_list, in_refs

MOST_ROWS_SHARING_AN_INPUT = 256
_FEWEST_ROWS_OF_A_BATCH = 16
_CROWDED, _ONLY_INPUT = 1, 2  # The bits of `void`


def review_standing(db: Connection, groups: str, steps: set[int]) -> dict[int, int]:
    """After these groups and steps have changed. Returns the groups whose standing changed, each with its step."""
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
    """One input for a step may be one prompt, but hardly if every other step has that input too."""
    in_run = "step IN (SELECT ref FROM steps WHERE run = ? AND split = ?)"
    now = dict(db.execute(f"SELECT ref, step FROM groups WHERE void & {_ONLY_INPUT} AND {in_run}", [run, split]))
    live = f"FROM groups WHERE {in_run} AND entries"
    inputs = db.column(f"SELECT DISTINCT input_hash {live} LIMIT 2", run, split)
    rows = []
    if len(inputs) == 1 and inputs != [None]:
        rows = db.execute(f"SELECT step, ref, entries {live} ORDER BY step", [run, split]).fetchall()
    by_step = {step: {ref: size for _, ref, size in own} for step, own in groupby(rows, itemgetter(0))}
    wanted = {ref: step for step, sizes in by_step.items() if len(by_step) > 1 and _is_a_batch(sizes) for ref in sizes}
    return {ref: step for ref, step in (now | wanted).items() if (ref in now) != (ref in wanted)}


def _is_a_batch(sizes: dict[int, int]) -> bool:
    """Several groups of one size mean that the ground truth does tell the prompts apart."""
    are_told_apart = len(sizes) > 2 and len(set(sizes.values())) == 1
    return sum(sizes.values()) >= _FEWEST_ROWS_OF_A_BATCH and not are_told_apart


def steps_with_void_groups(db: Connection, steps: list[int]) -> list[int]:
    return db.column(f"SELECT DISTINCT step FROM groups WHERE void AND step {in_refs(steps)}")
