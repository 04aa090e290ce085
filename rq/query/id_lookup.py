"""Work out what an id that someone typed stands for."""

from collections.abc import Callable
from typing import NamedTuple

from rq.core.errors import NotFoundError, QueryError
from rq.core.values import id_key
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
    kind: str  # A key of _CONDITIONS
    id: str

    def narrow(self, chosen: Filter) -> Filter:
        return chosen.with_condition(_CONDITIONS[self.kind]([self.id]))


def resolve(db: Connection, typed: str, chosen: Filter) -> tuple[Target, Filter]:
    """What the id means, and a filter for its rollouts. Earlier attempts are looked at if nothing else has the id."""
    if not id_key(typed):
        raise QueryError("an id can't be empty")
    for scope in (chosen, chosen._replace(with_earlier_attempts=True)):
        steps = in_refs(step.ref for step in choose_steps(steps_of_runs(all_steps(db), scope), scope))
        targets = _targets(db, id_key(typed), steps)
        if len(targets) == 1:
            return targets[0], targets[0].narrow(scope)
        if targets:
            names = ", ".join(f"{target.kind} {target.id}" for target in targets[:_MOST_NAMED])
            others = "..." if len(targets) > _MOST_NAMED else ""
            raise QueryError(f"{typed} could be {names}{others}. Type more of it")
    raise NotFoundError(f"no rollout, request, group or prompt has an id that starts with {typed}")


def _targets(db: Connection, key: str, steps: str) -> list[Target]:
    requests = f"SELECT DISTINCT request_id FROM entries WHERE +step {steps} AND"
    if exact := db.value(f"{requests} request_key = ?", key):
        return [Target("request", exact)]
    has_prefix = starts_with("id", "?1")
    selects = {
        "rollout": f"SELECT id FROM entries WHERE {has_prefix} AND +step {steps}",
        "group": f"SELECT id FROM groups WHERE {has_prefix} AND NOT void AND +step {steps}",
        "prompt": f"SELECT DISTINCT {PROMPT_ID} FROM prompts WHERE {has_prefix} AND has_input"
        f" AND EXISTS (SELECT 1 FROM entries WHERE prompt = prompts.ref AND +step {steps})",
        "request": f"{requests} {starts_with('request_key', '?1')}",
    }
    return [
        Target(kind, found)
        for kind, sql in selects.items()
        for found in db.column(f"{sql} LIMIT {_MOST_NAMED + 1}", key)
    ]
