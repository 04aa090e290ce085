"""Compare a new reward with the score: which values differ, and which rollouts would be pushed the other way."""

import math
from collections.abc import Sequence
from heapq import nsmallest
from itertools import groupby
from operator import attrgetter

from rq.core.report import Row
from rq.store.connection import Connection
from rq.store.entries import id_of
from rq.store.labels import Rescored, rescored, types_by_name

_MOST_IDS = 5
_FLOAT32_ERROR = 1e-6


def against_the_score(db: Connection, name: str, refs: list[int]) -> Row:
    """Count the changes for a numeric label. If the function gave a dict, its key `score` is used, as in verl."""
    types = types_by_name(db)
    reward = next((own for own in (name, f"{name}.score") if types.get(own, set()) & {"number", "boolean"}), None)
    if reward is None:
        return {}
    compared = 0
    scores: list[tuple[float, int]] = []  # How far each moved, and its ref
    signs: list[tuple[float, int]] = []
    for group, rows in groupby(rescored(db, reward, refs), attrgetter("group")):
        members = list(rows)
        compared += len(members)
        scores += [(abs(own.new - own.old), own.ref) for own in members if _sign(own.new, own.old)]
        if group is not None and len(members) == members[0].scored_in_group:  # Otherwise the new mean is unknown
            signs += _turned(members)
    if not compared:
        return {}
    counts = {"compared": compared, "scores_changed": len(scores), "signs_changed": len(signs)}
    return counts | {"score_ids": _furthest(db, scores), "sign_ids": _furthest(db, signs)}


def _turned(members: Sequence[Rescored]) -> list[tuple[float, int]]:
    old_mean = sum(own.old / len(members) for own in members)
    new_mean = sum(own.new / len(members) for own in members)
    return [
        (abs((own.new - new_mean) - (own.old - old_mean)), own.ref)
        for own in members
        if _sign(own.old, old_mean) != _sign(own.new, new_mean)
    ]


def _sign(value: float, base: float) -> int:
    if math.isclose(value, base, rel_tol=_FLOAT32_ERROR, abs_tol=1e-12):
        return 0
    return 1 if value > base else -1


def _furthest(db: Connection, moves: list[tuple[float, int]]) -> list[str]:
    return [id_of(db, ref) for _, ref in nsmallest(_MOST_IDS, moves, key=lambda move: (-move[0], move[1]))]
