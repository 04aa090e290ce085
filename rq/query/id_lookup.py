"""Work out what an id that someone typed stands for."""

from collections.abc import Callable
from typing import NamedTuple

from rq.core.errors import NotFoundError, QueryError
from rq.core.values import id_key
from rq.query.filtered_rows import FilteredRows
from rq.query.filters.conditions import Condition, GroupIds, PromptIds, RequestIds, RolloutIds
from rq.query.filters.filter import Filter
from rq.query.steps import all_steps, choose_steps, steps_of_runs
from rq.store.connection import Connection
from rq.store.sql import in_refs, starts_with
from rq.store.texts import PROMPT_ID

_MOST_NAMED = 6
_CONDITIONS: dict[str, Callable[[list[str]], Condition]] = {
    "rollout": RolloutIds,
    "request": RequestIds,
    "group": GroupIds,
    "prompt": PromptIds,
}


class Target(NamedTuple):
    kind: str  # A key of _CONDITIONS, or "pair"
    filter: Filter  # For its rollouts
    ids: tuple[str, ...] = ()  # Of a pair, in the order in which they were typed


def identify(db: Connection, typed: str, other: str | None, chosen: Filter) -> Target:
    """What one id stands for, or two. Text filters don't apply to a single rollout, so that they can highlight it."""
    without_text = chosen._replace(texts=(), searches=())
    if other is not None:
        ids = _one_rollout(db, typed, without_text), _one_rollout(db, other, without_text)
        return Target("pair", Filter(with_earlier_attempts=True).with_condition(RolloutIds(ids)), ids)
    target = _resolve(db, typed, chosen)
    return target._replace(filter=target.filter._replace(texts=(), searches=())) if target.kind == "rollout" else target


def _one_rollout(db: Connection, typed: str, chosen: Filter) -> str:
    target = _resolve(db, typed, chosen)
    with db.snapshot():
        found = db.column(f"SELECT e.id FROM entries AS e WHERE {FilteredRows(db, target.filter).condition} LIMIT 2")
    if not found:
        raise NotFoundError(f"{typed} is outside the filter")
    if len(found) > 1:
        raise QueryError(f"show compares two rollouts, and the {target.kind} {typed} has several, such as {found[0]}")
    return str(found[0])


def _resolve(db: Connection, typed: str, chosen: Filter) -> Target:
    """Earlier attempts are looked at only if nothing else has the id."""
    if not id_key(typed):
        raise QueryError("an id can't be empty")
    for scope in (chosen, chosen._replace(with_earlier_attempts=True)):
        steps = in_refs(step.ref for step in choose_steps(steps_of_runs(db, all_steps(db), scope), scope))
        candidates = _candidates(db, id_key(typed), steps)
        if len(candidates) == 1:
            [(kind, whole_id)] = candidates
            return Target(kind, scope.with_condition(_CONDITIONS[kind]([whole_id])))
        if candidates:
            names = ", ".join(f"{kind} {whole_id}" for kind, whole_id in candidates[:_MOST_NAMED])
            others = "..." if len(candidates) > _MOST_NAMED else ""
            raise QueryError(f"{typed} could be {names}{others}. Type more of it")
    raise NotFoundError(f"no rollout, request, group or prompt has an id that starts with {typed}")


def _candidates(db: Connection, key: str, steps: str) -> list[tuple[str, str]]:
    """The kind and the whole id of each thing whose id starts with this key."""
    requests = f"SELECT DISTINCT request_id FROM entries WHERE +step {steps} AND"
    if exact := db.value(f"{requests} request_key = ?", key):
        return [("request", exact)]
    has_prefix = starts_with("id", "?1")
    selects = {
        "rollout": f"SELECT id FROM entries WHERE {has_prefix} AND +step {steps}",
        "group": f"SELECT id FROM groups WHERE {has_prefix} AND NOT void AND +step {steps}",
        "prompt": f"SELECT DISTINCT {PROMPT_ID} FROM prompts WHERE {has_prefix} AND has_input"
        f" AND EXISTS (SELECT 1 FROM entries WHERE prompt = prompts.ref AND +step {steps})",
        "request": f"{requests} {starts_with('request_key', '?1')}",
    }
    return [
        (kind, found) for kind, sql in selects.items() for found in db.column(f"{sql} LIMIT {_MOST_NAMED + 1}", key)
    ]
