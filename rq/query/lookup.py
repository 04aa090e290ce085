"""Work out what an id that someone typed stands for."""

from typing import NamedTuple

from rq.core.errors import NotFoundError, QueryError
from rq.query.filters.conditions import id_prefix, request_condition
from rq.query.filters.filter import Filter
from rq.query.steps import all_steps, choose_steps, steps_of_runs
from rq.store.connection import Connection
from rq.store.record import in_refs

_MOST_NAMED = 6


class Target(NamedTuple):
    kind: str  # rollout, request, group or prompt
    id: str

    def narrow(self, chosen: Filter) -> Filter:
        field = {"rollout": "ids", "request": "request_ids", "group": "groups", "prompt": "prompts"}[self.kind]
        return chosen._replace(**{field: (self.id,)})  # type: ignore[arg-type]


def resolve(db: Connection, typed: str, chosen: Filter) -> tuple[Target, Filter]:
    """What the id means, and a filter for its rollouts. Earlier attempts are looked at if nothing else has the id."""
    if not typed.replace("-", "").strip():
        raise QueryError("an id can't be empty")
    for scope in (chosen, chosen._replace(with_earlier_attempts=True)):
        steps = in_refs(step.ref for step in choose_steps(steps_of_runs(all_steps(db), scope), scope))
        targets = _targets(db, typed, steps)
        if len(targets) == 1:
            return targets[0], targets[0].narrow(scope)
        if targets:
            names = ", ".join(f"{target.kind} {target.id}" for target in targets[:_MOST_NAMED])
            raise QueryError(f"{typed} could be {names}{'...' * (len(targets) > _MOST_NAMED)}. Type more of it")
    raise NotFoundError(f"no rollout, request, group or prompt has an id that starts with {typed}")


def _targets(db: Connection, typed: str, steps: str) -> list[Target]:
    requests = f"SELECT DISTINCT request_id FROM entries AS e WHERE +step {steps} AND"
    if exact := db.value(f"{requests} {request_condition(typed, is_exact=True)}"):
        return [Target("request", exact)]
    selects = {
        "rollout": f"SELECT id FROM entries WHERE {id_prefix(typed)} AND +step {steps}",
        "group": f"SELECT id FROM groups WHERE {id_prefix(typed)} AND NOT void AND +step {steps}",
        "prompt": f"SELECT id FROM prompts WHERE {id_prefix(typed)} AND has_input"
        f" AND EXISTS (SELECT 1 FROM entries WHERE prompt = prompts.ref AND +step {steps})",
        "request": f"{requests} {request_condition(typed, is_exact=False)}",
    }
    return [
        Target(kind, found) for kind, sql in selects.items() for found in db.column(f"{sql} LIMIT {_MOST_NAMED + 1}")
    ]


def short_id_length(db: Connection) -> int:
    """Long enough that a printed id is ambiguous about once in a million times."""
    return min(16, max(8, (int(db.value("SELECT last_entry FROM state")).bit_length() + 23) // 4))


def tokenizer_of(db: Connection, rollout_id: str) -> str | None:
    """The tokenizer that a rollout's file was read with."""
    name: str | None = db.value("SELECT tokenizer FROM files JOIN entries ON file = files.ref WHERE id = ?", rollout_id)
    return name


def prompt_text(db: Connection, prompt_id: str | None) -> str | None:
    text: str | None = db.value("SELECT input FROM prompts WHERE id = ?", prompt_id)
    return text
