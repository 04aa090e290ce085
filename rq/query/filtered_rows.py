"""The rows that pass a Filter: indexes and SQL first, then a scan of the texts that are left."""

from collections.abc import Generator, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

import orjson

from rq.query.filters.filter import Filter
from rq.query.steps import all_steps, choose_steps, chosen_runs
from rq.store.connection import Connection
from rq.store.entries import every_ref, refs_in
from rq.store.sql import all_of, as_list, chunked, in_refs, in_table

if TYPE_CHECKING:
    from rq.query.fields.field import Field
    from rq.query.fields.resolver import FieldResolver
    from rq.query.text.text_filter import TextFilter


class FilteredRows:
    """The rows that pass a filter. Build it, and read its SQL conditions over an entry `e`, inside one snapshot."""

    def __init__(self, db: Connection, chosen: Filter, ranked: bool = False) -> None:
        self.db, self.filter = db, chosen
        self.is_ranked = ranked
        everything = all_steps(db)
        self.runs = chosen_runs(db, everything, chosen)
        self.run_steps = [step for step in everything if step.run in self.runs]
        self.steps = choose_steps(self.run_steps, chosen)
        self.takes_every_step = len(self.steps) == len(everything)
        self.only_steps = None if self.takes_every_step else [step.ref for step in self.steps]
        self.hits: str | None = None  # The table of the first search's matches, with their ranks

    @cached_property
    def fields(self) -> "FieldResolver":
        from rq.query.fields.resolver import FieldResolver

        return FieldResolver(self.db, (step.ref for step in self.run_steps))

    def field(self, typed: str, flag: str) -> "Field":
        """Parse a field or an expression. `flag` names the option that gave it, for errors."""
        from rq.query.fields.expressions import parse_field

        return parse_field(self.fields, typed, flag)

    def shown_field(self, typed: str, flag: str) -> "Field":
        """Like `field`, for one whose values will be shown. Under a mask an expression cuts only masked text."""
        from rq.query.fields.masking import with_shown_text_masked

        field = self.field(typed, flag)
        if not self.db.mask or self.fields.find(typed):
            return field
        return self.field(with_shown_text_masked(typed), flag)._replace(name=typed)

    @cached_property
    def in_steps(self) -> str:
        # Where other conditions follow, a list of steps lets the index seek to a score
        if self.takes_every_step and all(condition.is_lookup for condition in self.filter.conditions):
            return "e.step > 0"
        return f"e.step {in_refs(step.ref for step in self.steps)}"

    @cached_property
    def condition(self) -> str:
        """SQL for all of the filter but the scan of outputs. The rows that pass it are the candidates."""
        chosen = self.filter
        if self.db.outputs.uses_cluster and (chosen.searches or chosen.texts):
            self.db.workers.check()
        lookups = [condition.sql(self) for condition in chosen.conditions if condition.is_lookup]
        others = [condition.sql(self) for condition in chosen.conditions if not condition.is_lookup]

        def joined() -> str:
            # The plus keeps SQLite from walking the steps when an id or a word leads straight to the rows
            return all_of([*lookups, f"+{self.in_steps}" if lookups else self.in_steps, *others])

        for query in chosen.searches:
            from rq.query.text.search import search_hits

            table = search_hits(self, query, joined(), self.is_ranked and not self.hits)
            self.hits = self.hits or table
            lookups.append(f"e.ref {in_table(table)}")
        if self._text_filter:
            lookups += self._text_filter.conditions(joined(), self.only_steps)
        return joined()

    @cached_property
    def _text_filter(self) -> "TextFilter | None":
        if not self.filter.texts:
            return None
        from rq.query.text.text_filter import TextFilter

        return TextFilter(self.db, self.filter)

    @property
    def scans(self) -> bool:
        return self._text_filter is not None and self._text_filter.scans_outputs

    def candidates(self) -> tuple[list[str], int]:
        """Each step's candidates as a JSON array of refs, and their total.

        A listing takes these, and ends its snapshot.
        """
        sql = f"SELECT e.step, group_concat(e.ref), count(*) FROM entries AS e WHERE {self.condition} GROUP BY e.step"
        refs_by_step, total = {}, 0
        for step, refs, count in self.db.execute(sql):
            refs_by_step[step] = f"[{refs}]"
            total += count
        return [refs_by_step[step.ref] for step in self.steps if step.ref in refs_by_step], total

    def scanned(self, refs: Iterable[int], count: int) -> Generator[list[int], None, None]:
        """Yield, in chunks and in their order, the candidates that pass the scan."""
        if self._text_filter and self.scans:
            yield from self._text_filter.passing(refs, count)
        else:
            yield from chunked(refs)

    def unordered(self) -> Iterator[list[int]]:
        """The refs that pass, in chunks and in no set order.

        It avoids reading `entries`, which can take as long as the scan.
        """
        takes_every_entry = self.condition == all_of([self.in_steps]) and self.takes_every_step
        if takes_every_entry and (refs := every_ref(self.db)):
            return self.scanned(refs, len(refs))
        table = self._text_filter and self._text_filter.narrowed_to
        if table and self.takes_every_step and not (self.filter.conditions or self.filter.searches):
            return self.scanned(refs_in(self.db, table), self.db.value(f"SELECT count(*) FROM {table}"))
        by_step, count = self.candidates()
        return self.scanned(chain.from_iterable(sorted(orjson.loads(refs)) for refs in by_step), count)

    def count(self) -> int:
        if self.scans:
            return sum(map(len, self.unordered()))
        return int(self.db.value(f"SELECT count(*) FROM entries AS e WHERE {self.condition}"))

    @cached_property
    def table(self) -> str:
        """The name of a temporary table with the refs of the rows that pass."""
        if not self.scans:
            return self.db.temporary_refs(f"SELECT e.ref FROM entries AS e WHERE {self.condition}")
        table = self.db.temporary_refs()
        for refs in self.unordered():
            self.db.execute(f"INSERT INTO {table} (ref) SELECT value FROM json_each(?)", [as_list(refs)])
        return table
