"""The filters that SQL answers, each as a condition on an entry `e`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

from rq.core.errors import QueryError
from rq.core.values import id_key
from rq.core.wording import listing
from rq.query.filters.ranges import parse_scores
from rq.store import request_index
from rq.store.connection import Connection
from rq.store.sql import any_of, in_table, literal, starts_with

if TYPE_CHECKING:
    from rq.query.fields.resolver import FieldResolver


class Context(Protocol):
    """What a condition may use to build its SQL. `FilteredRows` is one."""

    db: Connection

    @property
    def in_steps(self) -> str: ...

    @property
    def fields(self) -> "FieldResolver": ...


class Condition(ABC):
    is_lookup = False  # An index leads straight to its few rows
    judges_last_row = False  # Of an episode. Otherwise any row will do

    @abstractmethod
    def sql(self, context: Context) -> str: ...

    def why_none(self, context: Context) -> str | None:
        """A likely reason why nothing passed."""
        return None


class Scores(Condition):
    judges_last_row = True

    def __init__(self, typed: str) -> None:
        self._choice = parse_scores(typed)

    def sql(self, context: Context) -> str:
        options = [f"e.score BETWEEN {literal(low)} AND {literal(high)}" for low, high in self._choice.intervals]
        if "none" in self._choice.words:
            options.append("e.score IS NULL")
        return any_of(options)

    def why_none(self, context: Context) -> str:
        sql = f"SELECT min(score), max(score) FROM entries AS e WHERE {context.in_steps}"
        low, high = context.db.execute(sql).fetchone()
        return "nothing here has a score" if low is None else f"scores run from {low:g} to {high:g}"


class Where(Condition):
    def __init__(self, expression: str, flag: str = "--where") -> None:
        self._expression, self._flag = expression, flag

    def sql(self, context: Context) -> str:
        from rq.query.fields.expressions import parse_condition

        return parse_condition(context.fields, self._expression, self._flag).holds


class Tool(Condition):
    def __init__(self, name: str) -> None:
        self._name = name

    def sql(self, context: Context) -> str:
        return f"EXISTS (SELECT 1 FROM json_each(e.tools) WHERE key = {literal(self._name)})"

    def why_none(self, context: Context) -> str | None:
        names = context.db.column(f"SELECT DISTINCT key FROM entries AS e, json_each(e.tools) WHERE {context.in_steps}")
        if not names:
            return "nothing here calls a tool"
        return None if self._name in names else f"the tools are {listing(sorted(names))}"


class Lookup(Condition):
    """A condition that rq builds itself, and that an index answers."""

    is_lookup = True

    def __init__(self, sql: str) -> None:
        self._sql = sql

    def sql(self, context: Context) -> str:
        return self._sql


class Ids(Condition):
    """Holds for any of some ids, each of which may be a prefix."""

    is_lookup = True

    def __init__(self, typed: Iterable[str]) -> None:
        self._typed = tuple(typed)
        if not all(map(id_key, self._typed)):
            raise QueryError("an id can't be empty")

    def _table(self, db: Connection, *selects: str) -> str:
        """Make a table of the refs that the ids lead to.

        Each id is looked up by the first of the SELECTs that finds any.
        """
        table = db.temporary_refs()

        def add(typed: str) -> bool:
            parameters = {"typed": typed, "key": id_key(typed)}
            return any(db.execute(f"REPLACE INTO {table} (ref) {select}", parameters).rowcount for select in selects)

        for typed in dict.fromkeys(self._typed):
            if not add(typed) and "," in typed:  # A dump's own key may hold a comma, so the whole comes first
                for part in filter(id_key, typed.split(",")):
                    add(part.strip())
        return table


class RolloutIds(Ids):
    def sql(self, context: Context) -> str:
        by_id = f"SELECT ref FROM entries WHERE {starts_with('id', ':key')}"
        return f"e.ref {in_table(self._table(context.db, by_id))}"


class RequestIds(Ids):
    def sql(self, context: Context) -> str:
        table = request_index.table_to_look_in(context.db, sum(typed.count(",") + 1 for typed in self._typed))
        entries = f"SELECT e.ref FROM {table} AS e WHERE +{context.in_steps}"
        exact, by_prefix = "e.request_key = :key", starts_with("e.request_key", ":key")
        return f"e.ref {in_table(self._table(context.db, f'{entries} AND {exact}', f'{entries} AND {by_prefix}'))}"

    def why_none(self, context: Context) -> str | None:
        if context.db.value(f"SELECT 1 FROM entries AS e WHERE {context.in_steps} AND request_id IS NOT NULL"):
            return None
        return "this run has no request ids, which many trainers don't write. 'rq show' takes the ids that rq prints"


class GroupIds(Ids):
    def sql(self, context: Context) -> str:
        from rq.store.packed_rows import WRITERS_KEY

        by_id = f"SELECT ref FROM groups WHERE {starts_with('id', ':key')} AND NOT void"
        by_key = f"SELECT ref FROM groups WHERE step IN (SELECT ref FROM steps) AND key = '{WRITERS_KEY}' || :typed"
        return f"e.grp {in_table(self._table(context.db, by_id, by_key))}"


class PromptIds(Ids):
    def sql(self, context: Context) -> str:
        by_id = f"SELECT ref FROM prompts WHERE {starts_with('id', ':key')} AND has_input"
        return f"e.prompt {in_table(self._table(context.db, by_id))}"
