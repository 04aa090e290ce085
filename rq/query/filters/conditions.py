"""The filters that an index answers, as SQL over an entry `e`."""

from collections.abc import Iterator

from rq.core.values import id_key
from rq.query.filters.filter import Filter
from rq.query.filters.ranges import Choice
from rq.store.connection import Connection
from rq.store.record import literal, starts_with


def request_condition(typed: str, is_exact: bool) -> str:
    key = id_key(typed)
    return f"e.request_key = {literal(key)}" if is_exact else starts_with("e.request_key", key)


def id_prefix(typed: str) -> str:
    return starts_with("id", id_key(typed))


def lookups(db: Connection, chosen: Filter, in_steps: str) -> Iterator[str]:
    """Conditions that pick out a few entries by an id."""
    if chosen.ids:
        yield f"e.id IN ({', '.join(map(literal, chosen.ids))})"
    if chosen.request_ids:
        conditions = []
        for typed in chosen.request_ids:
            exact = request_condition(typed, is_exact=True)
            has_exact = db.value(f"SELECT 1 FROM entries AS e WHERE {exact} AND +{in_steps}")
            conditions.append(exact if has_exact else request_condition(typed, is_exact=False))
        yield "(" + " OR ".join(f"({condition})" for condition in conditions) + ")"
    if chosen.groups:
        yield f"e.grp IN ({' UNION '.join(_groups(db, typed) for typed in chosen.groups)})"
    if chosen.prompts:
        selects = [f"SELECT ref FROM prompts WHERE {id_prefix(typed)} AND has_input" for typed in chosen.prompts]
        yield f"e.prompt IN ({' UNION '.join(selects)})"


def _groups(db: Connection, typed: str) -> str:
    by_id = f"SELECT ref FROM groups WHERE {id_prefix(typed)} AND NOT void"
    return by_id if db.value(by_id) else f"SELECT ref FROM groups WHERE key = {literal('#' + typed)}"


def score_condition(choice: Choice) -> str:
    options = [f"e.score BETWEEN {literal(low)} AND {literal(high)}" for low, high in choice.intervals]
    return "(" + " OR ".join(options + ["e.score IS NULL"] * ("none" in choice.words)) + ")"
