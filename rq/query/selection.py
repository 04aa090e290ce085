"""The rollouts that a Filter selects, and figures about them by any keys. An episode of several rows counts once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any

from rq.core.errors import QueryError
from rq.core.report import Report
from rq.query.fields.resolver import FieldResolver
from rq.query.filtered_rows import FilteredRows
from rq.query.filters.conditions import Condition, Lookup
from rq.query.filters.filter import Filter
from rq.query.hints import hint_about
from rq.query.steps import Series, Step, all_steps, steps_of_runs
from rq.store.connection import Connection
from rq.store.entries import in_file_order
from rq.store.episodes import IS_ROLLOUT, OPENING_PROMPT, ROLLOUT, has_episodes, is_row_of, slices_of_rollouts
from rq.store.labels import coverage
from rq.store.sql import all_of, as_list, in_refs, in_table, temporary_name
from rq.store.summaries.cache import SummaryCache
from rq.store.summaries.fields import FieldSummaries, measure_fields
from rq.store.summaries.health import Health, measure_health
from rq.store.texts import FIRST_WORDINGS, has_wordings


class Selection:
    """The rollouts that an analysis is about. Use it inside one snapshot.

    Keys, measures and conditions are SQL over an entry `e`, which for an episode is its last row.
    """

    def __init__(self, db: Connection, chosen: Filter, reward: str | None = None) -> None:
        """With `reward`, that field is the score from now on, for every selection on this connection."""
        self.db, self.filter = db, chosen
        self.rows = FilteredRows(db, chosen)
        self.steps = self.rows.steps
        self.summaries = SummaryCache(db)
        if reward:
            self._score_by(reward)

    @property
    def fields(self) -> FieldResolver:
        return self.rows.fields

    def refiltered(self, chosen: Filter) -> "Selection":
        return Selection(self.db, chosen)

    def add_caveats(self, report: Report) -> None:
        """Add the notes that any analysis owes: why it is empty, what a search missed, and which labels are partial."""
        hint = hint_about(self.rows, found_any=bool(report or report.notes))
        if hint and not any(hint in note for note in report.notes):
            report.note(hint)
        steps = [step.ref for step in self.steps] if self.db.labels_used else []
        rollouts = sum(self.summaries.health(step).rollouts for step in steps)
        for name in sorted(self.db.labels_used):
            if (count := coverage(self.db, name, steps)) < rollouts:
                report.note(f"Only {count:,} of the {rollouts:,} rollouts in these steps have the label {name}.")

    def narrowed(self, condition: Condition) -> "Selection":
        return self.refiltered(self.filter.with_condition(condition))

    def where_known(self, expression: str, flag: str) -> "Selection":
        """Leave out the rollouts for which a condition is NULL, such as those that lack the label that it tests."""
        from rq.query.fields.expressions import parse_condition

        value = parse_condition(self.fields, expression, flag).value
        if not self.db.value(f"SELECT 1 FROM entries AS e WHERE {self.rows.condition} AND {value} ISNULL"):
            return self
        rows = f"entries AS e WHERE e.ref {in_table(self.every_row.table)} AND {value} NOTNULL"
        known = self.db.temporary_refs(f"SELECT {ROLLOUT} FROM {rows}")
        return self.narrowed(Lookup(is_row_of(f"SELECT ref FROM {known}")))

    def in_split(self, split: str) -> "Selection":
        is_all = all(step.split == split for step in self.steps)
        return self if is_all else self.refiltered(self.filter._replace(splits=(split,)))

    def in_series(self, series: Series) -> "Selection":
        is_all = all(step.series == series for step in self.steps)
        return self if is_all else self.refiltered(self.filter._replace(runs=(series.run,), splits=(series.split,)))

    def aggregate(
        self,
        by: Sequence[str],
        measures: Sequence[str],
        where: str | None = None,
        order: Sequence[str] = (),
        each: str | None = None,
    ) -> Iterator[tuple[Any, ...]]:
        """Yield the keys and then the measures, for each combination of the keys in `by`.

        `each` names a table from `values_table` or `slices_table`. A rollout then counts once for each of its values
        there.
        """
        source = f"{each} AS each CROSS JOIN entries AS e ON e.ref = each.ref" if each else "entries AS e"
        is_few = any(condition.is_lookup for condition in self.filter.conditions)
        selected = self.includes if each or (where and not is_few) else self._leads_to_rollouts
        sql = f"SELECT {', '.join([*by, *measures])} FROM {source} WHERE {all_of([selected, where or '1'])}"
        if by:
            sql += f" GROUP BY {', '.join(str(number) for number in range(1, len(by) + 1))}"
        if order:
            sql += f" ORDER BY {', '.join(order)}"
        return self.db.execute(sql)

    def first(self, values: Sequence[str], where: str, order: Sequence[str]) -> tuple[Any, ...]:
        """The values of the first rollout for which a condition holds. There must be one."""
        rows = f"entries AS e WHERE {all_of([self.includes, where])}"
        [row] = self.db.execute(f"SELECT {', '.join(values)} FROM {rows} ORDER BY {', '.join(order)} LIMIT 1")
        return tuple(row)

    def count_distinct(self, value: str, up_to: int) -> int:
        values = f"SELECT DISTINCT {value} AS value FROM entries AS e WHERE {self._leads_to_rollouts} AND value NOTNULL"
        return int(self.db.value(f"SELECT count(*) FROM ({values} LIMIT {up_to})"))

    def first_rows(self, each: str | None = None) -> dict[tuple[int, int], int]:
        """The ref of each step's first rollout in file order, by its value in the table `each`, or 0, and its step.

        For an episode it is the first row that passes the whole filter by itself, or else the last row.
        """
        firsts = self._first_rows(self._rollouts, each)
        return firsts | self._first_rows(self.rows.table, each) if self.has_episodes else firsts

    def key_by_step(self, keys: Mapping[int, int]) -> str:
        """SQL for a key that depends only on a rollout's step, given the key of each step's ref."""
        if len(set(keys.values())) < 2:
            return f"(0 + {max(keys.values(), default=0)})"  # A bare number would name a column
        table = self.db.temporary_refs()
        self.db.executemany(f"INSERT INTO {table} VALUES (?, ?)", keys.items())
        return f"(SELECT CAST(rank AS INTEGER) FROM {table} WHERE ref = e.step)"

    @cached_property
    def prompt_key(self) -> str:
        """SQL for a rollout's prompt, as a ref. All wordings of a task get the ref of the first."""
        if not has_wordings(self.db):
            return f"+{OPENING_PROMPT}"
        table = self.db.temporary_refs()
        self.db.execute(f"INSERT INTO {table} {FIRST_WORDINGS}")
        return f"(SELECT CAST(rank AS INTEGER) FROM {table} WHERE ref = {OPENING_PROMPT})"

    def values_table(self, values: Iterable[tuple[int, str]]) -> str:
        """Store pairs of a row's ref and a value in a temporary table, which has each value of a rollout once."""
        table = temporary_name()
        self.db.execute(f"CREATE TEMP TABLE {table} (ref INTEGER, value TEXT, PRIMARY KEY (ref, value)) WITHOUT ROWID")
        self.db.executemany(
            f"INSERT OR IGNORE INTO {table} SELECT {ROLLOUT}, ?2 FROM entries AS e WHERE ref = ?1", values
        )
        return table

    def slices_table(self, key: str) -> str:
        """Like `values_table`, for the values of a key: a rollout comes once for each slice that it is in."""
        table, among = temporary_name(), f"e.ref {in_table(self.every_row.table)}"
        plain = f"SELECT e.ref, {key} FROM entries AS e WHERE {among}"
        self.db.execute(f"CREATE TEMP TABLE {table} (ref INTEGER, value)")
        self.db.execute(f"INSERT INTO {table} {slices_of_rollouts(key, among) if self.has_episodes else plain}")
        return table

    @property
    def is_as_stored(self) -> bool:
        """Whether this is whole steps with their own scores.

        Then stored summaries describe it, and workers can read it.
        """
        return self.filter.takes_whole_steps and not (self.db.reward or self.db.view_columns or self.db.group_medians)

    @property
    def includes(self) -> str:
        """SQL for whether a rollout is selected. It uses no index, so that another condition can."""
        if not self.filter.takes_whole_steps:
            return f"+e.ref {in_table(self._rollouts)}"
        return self._in_whole_steps("+e.step")

    @property
    def includes_in_its_step(self) -> str:
        """Like `includes`, but simpler, for an entry that is known to be in a selected step."""
        if not self.filter.takes_whole_steps:
            return self.includes
        return IS_ROLLOUT if self.has_episodes else "1"

    @cached_property
    def every_row(self) -> FilteredRows:
        """All rows of the selected rollouts, which for an episode includes those that don't pass the filter."""
        if self.filter.takes_whole_steps or not self.has_episodes:
            return self.rows
        return self._rows_of(self._rollouts, self.filter.for_whole_steps())

    @cached_property
    def occupied_steps(self) -> list[Step]:
        """The steps in which something is selected."""
        if self.filter.takes_whole_steps:
            return self.steps
        occupied = set(self.db.column(f"SELECT DISTINCT +e.step FROM entries AS e WHERE {self._leads_to_rollouts}"))
        return [step for step in self.steps if step.ref in occupied]

    def health(self, step: Step) -> Health:
        if self.filter.takes_whole_steps:
            return self.summaries.health(step.ref)
        return measure_health(self.db, step.ref, self.includes)

    def field_summaries(self, steps: Iterable[Step]) -> FieldSummaries:
        merged = FieldSummaries()
        for step in steps:
            if not self.filter.takes_whole_steps:
                measure_fields(self.db, step.ref, f"+e.ref {in_table(self.every_row.table)}", merged)
            elif (stored := self.summaries.fields(step.ref)).is_full:  # It may lack a field that others list
                measure_fields(self.db, step.ref, "1", merged)
            else:
                merged.add(stored)
        return merged

    @cached_property
    def has_episodes(self) -> bool:
        return has_episodes(self.db)

    def _score_by(self, reward: str) -> None:
        from rq.query.fields.expressions import mentions_a_view
        from rq.store.rescoring import rescore

        in_reach = self.filter._replace(with_earlier_attempts=True)  # A side of a comparison may name one
        if any(name == "where" and mentions_a_view(typed) for name, typed in self.filter.typed):
            in_reach = Filter(with_earlier_attempts=True)  # A subquery may ask about any run
        steps = [step.ref for step in steps_of_runs(self.db, all_steps(self.db), in_reach)]
        rescore(self.db, steps, self.rows.field(reward, "--reward").number)
        self.db.reward = reward
        if steps and not self.db.value(f"SELECT 1 FROM entries WHERE step {in_refs(steps)} AND score NOTNULL"):
            raise QueryError(f"--reward needs numbers, and {reward} has none")

    @property
    def _leads_to_rollouts(self) -> str:
        """Like `includes`, in the form that is quickest when there is no other condition."""
        if not self.filter.takes_whole_steps:
            return f"e.ref {in_table(self._rollouts)}"
        return self._in_whole_steps("e.step")

    def _in_whole_steps(self, step: str) -> str:
        conditions = [IS_ROLLOUT] if self.has_episodes else []
        if not self.rows.takes_every_step:
            conditions.append(f"{step} {in_refs(step.ref for step in self.steps)}")
        return all_of(conditions)

    @cached_property
    def _rollouts(self) -> str:
        """A temporary table of the selected rollouts' refs.

        An episode has a text if any of its rows has it, whichever row passes the other filters.
        """
        if not self.has_episodes:
            return self.rows.table
        table = None
        for part, is_wanted in _parts_of(self.filter):
            if table:
                rows = self._rows_of(table, part)
            else:
                rows = self.rows if part == self.filter else FilteredRows(self.db, part)
            having = self.db.temporary_refs(f"SELECT {ROLLOUT} FROM entries AS e WHERE e.ref {in_table(rows.table)}")
            if is_wanted:
                table = having
            else:
                self.db.execute(f"DELETE FROM {table} WHERE ref {in_table(having)}")
        assert table
        for condition in self.filter.conditions:
            if condition.judges_last_row:
                passes = f"SELECT 1 FROM entries AS e WHERE e.ref = {table}.ref AND {condition.sql(self.rows)}"
                self.db.execute(f"DELETE FROM {table} WHERE NOT EXISTS ({passes})")
        return table

    def _first_rows(self, table: str, each: str | None) -> dict[tuple[int, int], int]:
        rows = f"entries AS e CROSS JOIN {each} AS each ON each.ref = {ROLLOUT}" if each else "entries AS e"
        rows += f" WHERE e.ref {in_table(table)} AND {ROLLOUT} {in_table(self._rollouts)}"
        keys = f"{'each.value' if each else 0}, +e.step"
        by_file = self.db.execute(f"SELECT {keys}, min(+e.ref) FROM {rows} GROUP BY 1, 2, +e.file").fetchall()
        return {
            key: in_file_order(self.db, as_list(ref for *_, ref in firsts))[0]
            for key, firsts in groupby(by_file, itemgetter(0, 1))
        }

    def _rows_of(self, rollouts: str, chosen: Filter) -> FilteredRows:
        return FilteredRows(self.db, chosen.with_condition(Lookup(is_row_of(f"SELECT ref FROM {rollouts}"))))


def _parts_of(chosen: Filter) -> list[tuple[Filter, bool]]:
    """Split a filter for episodes. Each part comes with True if some row must pass it, and False if no row may.

    The first part is always of the former kind.
    """
    whole_steps = chosen.for_whole_steps()
    of_any_row = tuple(condition for condition in chosen.conditions if not condition.judges_last_row)
    wanted = [whole_steps._replace(conditions=of_any_row)] if of_any_row else []
    wanted += [whole_steps._replace(searches=(query,)) for query in chosen.searches]
    wanted += [whole_steps._replace(texts=(test,)) for test in chosen.texts if test.is_wanted]
    unwanted = [whole_steps._replace(texts=(t._replace(is_wanted=True),)) for t in chosen.texts if not t.is_wanted]
    return [(part, True) for part in wanted or [whole_steps]] + [(part, False) for part in unwanted]
