"""Apply a Filter: indexes and SQL first, then a scan of the texts that are left."""

from collections.abc import Callable, Generator, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

import orjson

from rq.query.filters.conditions import lookups, score_condition
from rq.query.filters.filter import Filter
from rq.query.steps import Step, all_steps, choose_steps, steps_of_runs
from rq.store.connection import Connection, as_list
from rq.store.record import chunked, in_refs, temporary_refs

if TYPE_CHECKING:
    from rq.query.fields.expressions import Names
    from rq.query.text.text_filter import TextFilter


class Selection:
    """Build it, and read its SQL conditions, inside one snapshot. Conditions are over an entry `e`."""

    def __init__(self, db: Connection, chosen: Filter, notify: Callable[[str], None], ranked: bool = False) -> None:
        self.db, self.filter, self.notify = db, chosen, notify
        self.is_ranked = ranked
        everything = all_steps(db)
        self._step_count = len(everything)
        self.run_steps = steps_of_runs(everything, chosen)
        self.steps = choose_steps(self.run_steps, chosen)
        if chosen.only_steps is not None:
            by_ref = {step.ref: step for step in self.steps}
            self.steps = [by_ref[ref] for ref in chosen.only_steps if ref in by_ref]
        self.hits: str | None = None  # The table of the first search's matches, with their ranks

    def narrowed(self, **changes: object) -> "Selection":
        return Selection(self.db, self.filter._replace(**changes), self.notify)  # type: ignore[arg-type]

    @cached_property
    def names(self) -> "Names":
        from rq.query.fields.expressions import Names

        return Names(self.db, [step.ref for step in self.run_steps])

    @cached_property
    def _text_filter(self) -> "TextFilter | None":
        if not self.filter.texts:
            return None
        from rq.query.text.text_filter import TextFilter

        return TextFilter(self.db, self.filter)

    @cached_property
    def _in_steps(self) -> str:
        if len(self.steps) == self._step_count and not self.filter.scores:  # With scores, the list lets the index seek
            return "e.step > 0"
        return f"e.step {in_refs(step.ref for step in self.steps)}"

    @cached_property
    def condition(self) -> str:
        """Everything but the scan of outputs."""
        chosen, in_steps = self.filter, self._in_steps
        leading = list(lookups(self.db, chosen, in_steps))
        others = [*map(score_condition, chosen.scores), *(self.names.condition(text) for text in chosen.where)]

        def joined() -> str:
            # The plus keeps SQLite from walking the steps when an id or a word leads straight to the rows
            return " AND ".join([*leading, f"+{in_steps}" if leading else in_steps, *others])

        for query in chosen.searches:
            from rq.query.text.search import search_hits

            table = search_hits(self.db, query, chosen.scope, joined(), self.is_ranked and not self.hits, self.notify)
            self.hits = self.hits or table
            leading.append(f"e.ref IN (SELECT ref FROM {table})")
        if self._text_filter:
            leading += self._text_filter.conditions(joined())
        return joined()

    @property
    def scans(self) -> bool:
        return self._text_filter is not None and self._text_filter.scans_outputs

    def candidates(self) -> tuple[list[tuple[Step, str]], int]:
        """Each step's candidate refs as JSON, and their number. Cheap, so a listing can let go of the database."""
        sql = f"SELECT e.step, group_concat(e.ref), count(*) FROM entries AS e WHERE {self.condition} GROUP BY e.step"
        found = {step: (refs, count) for step, refs, count in self.db.execute(sql)}
        listed = [(step, f"[{found[step.ref][0]}]") for step in self.steps if step.ref in found]
        return listed, sum(count for _, count in found.values())

    def scanned(self, refs: Iterable[int], count: int) -> Generator[list[int], None, None]:
        """The candidates that pass the scan, in their order."""
        if self._text_filter and self.scans:
            yield from self._text_filter.passing(refs, count)
        else:
            yield from chunked(refs)

    def unordered(self) -> Iterator[list[int]]:
        if self.scans and self.condition == self._in_steps and len(self.steps) == self._step_count:
            # Every entry is a candidate, so there is no need to list them. The scan passes over gaps in the range
            first, last = self.db.execute("SELECT (SELECT min(ref) FROM entries), last_entry FROM state").fetchone()
            return self.scanned(range(first or 1, last + 1), last + 1 - (first or 1))
        listed, count = self.candidates()
        return self.scanned(chain.from_iterable(sorted(orjson.loads(refs)) for _, refs in listed), count)

    def count(self) -> int:
        if self.scans:
            return sum(map(len, self.unordered()))
        return int(self.db.value(f"SELECT count(*) FROM entries AS e WHERE {self.condition}"))

    @cached_property
    def matching_table(self) -> str:
        """A temporary table of the entries that pass the whole filter."""
        table = temporary_refs(self.db)
        if self.scans:
            for refs in self.unordered():
                self.db.execute(f"INSERT INTO {table} (ref) SELECT value FROM json_each(?)", [as_list(refs)])
        else:
            self.db.execute(f"INSERT INTO {table} (ref) SELECT e.ref FROM entries AS e WHERE {self.condition}")
        return table

    @property
    def has_episodes(self) -> bool:
        """Whether any rollout in the database is written as several rows."""
        return bool(self.db.value("SELECT 1 FROM entries WHERE lead IS NOT NULL"))

    @cached_property
    def counted_table(self) -> str:
        """The same with an episode as its last row, if any of its rows passes. Statistics are over these."""
        if not self.has_episodes:
            return self.matching_table
        table, rows = temporary_refs(self.db), f"(SELECT ref FROM {self.matching_table})"
        self.db.execute(
            f"INSERT OR IGNORE INTO {table} (ref) SELECT coalesce(lead, ref) FROM entries WHERE ref IN {rows}"
        )
        return table

    @property
    def counted(self) -> str:
        """The condition for the entries of `counted_table`, within a step."""
        return (
            "e.lead IS NULL" if self.filter.takes_whole_steps else f"+e.ref IN (SELECT ref FROM {self.counted_table})"
        )

    @cached_property
    def occupied_steps(self) -> list[Step]:
        """The steps in which something passes."""
        if self.filter.takes_whole_steps:
            return self.steps
        rows = f"(SELECT ref FROM {self.matching_table})"
        occupied = set(self.db.column(f"SELECT DISTINCT step FROM entries WHERE ref IN {rows}"))
        return [step for step in self.steps if step.ref in occupied]

    @property
    def counted_anywhere(self) -> str:
        """`counted`, for a query over all steps at once."""
        if self.filter.takes_whole_steps:
            return f"+e.step {in_refs(step.ref for step in self.steps)} AND e.lead IS NULL"
        return f"e.ref IN (SELECT ref FROM {self.counted_table})"
