"""Where the viewer is among the rollouts, and the moves it can make. Knows nothing of the screen."""

import operator
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

from rq.conversation.turns import last_user_turn
from rq.core.errors import NotFoundError
from rq.core.mask import Mask
from rq.core.report import Row
from rq.query.fields.field import RECORD_FIELDS
from rq.query.filtered_rows import FilteredRows
from rq.query.filters.conditions import GroupIds, Lookup, PromptIds, RolloutIds
from rq.query.filters.filter import Filter, TextTest
from rq.query.hints import json_may_escape, why_empty
from rq.query.id_lookup import identify
from rq.query.listing import fields_to_draw, load_records
from rq.query.ordering import Order
from rq.query.runner import QueryRunner
from rq.query.steps import Series, Step, step_of
from rq.store import entries
from rq.store.files import runs_under
from rq.store.labels import LABELS
from rq.store.sql import in_refs
from rq.store.summaries.cache import SummaryCache
from rq.store.texts import masked_opening

SORTS = {None: "file order", "-score": "best first", "score": "worst first"}
_LISTED_KEYS = ("id", "score", "advantage", "chars", "request_id")
_MOST_IN_A_GROUP, _MOST_VISITS = 300, 2000
_MOST_BYTES, _OPENING_BYTES = 8 << 20, 400  # Of an output: for its page, and for its line in a list
_BLANKS: Row = {"score": None, "advantage": None, "extra": {}, LABELS: []}
Matches = dict[int, set[int]]  # A step's ref -> entries


class View(NamedTuple):
    """All that the viewer's screen shows. It is immutable, because the browser moves in another thread."""

    chosen: Filter
    sort: str | None = None
    steps: Sequence[Step] = ()
    step: Step | None = None
    refs: Sequence[int] = ()  # The step's rollouts
    place: int = 0
    record: Row | None = None
    group: Sequence[Row] = ()
    means: Sequence[tuple[Step, float | None]] = ()  # Of this run and split
    id_length: int = 16
    message: str = ""
    is_blind: bool = False  # Scores, labels and the dump's other fields are hidden, so that they sway no reader


Move = Callable[[], View | None]


class Browser:
    """Moves among rollouts, and returns the new view each time. It loads only one step's refs and one rollout."""

    def __init__(self, runner: QueryRunner, chosen: Filter, sample: Order | None = None) -> None:
        self._runner, self._sample = runner, sample
        self.view = View(chosen)
        self._revision: tuple[int, ...] = ()

    def open(self, start_at: str | None = None, is_blind: bool = False) -> View:
        self.view = self.view._replace(is_blind=is_blind)
        self._load_steps(self._sampled(self.view.chosen))
        with self._runner.connected() as db:
            preferred = runs_under(db, os.path.realpath(start_at)) if start_at else set()
        return self._enter(sorted(self.view.steps, key=lambda step: step.series not in preferred)) or self._nothing()

    def set_filter(self, chosen: Filter) -> View:
        with self._runner.listing(chosen._replace(only_steps=()), Order()):
            pass  # A wrong filter raises here, and leaves the view as it was
        self._load_steps(self._sampled(chosen))
        return self._enter(self._onward(1, inclusive=True) + self._onward(-1)) or self._nothing()

    @property
    def mask(self) -> Mask:
        return self._runner.mask

    def set_mask(self, mask: Mask) -> View:
        self._runner = self._runner._replace(mask=mask)
        return self.reload("")

    def switch_blindness(self) -> View:
        is_blind = not self.view.is_blind
        self.view = self.view._replace(is_blind=is_blind, means=())
        return self.reload("Scores, labels and other fields are hidden. b shows them." if is_blind else "")

    def record(self, id: str) -> Row | None:
        """Load a rollout again, as the page draws it."""
        chosen = Filter(with_earlier_attempts=True).with_condition(RolloutIds([id]))
        with self._runner.listing(chosen, Order(limit=1)) as listing:
            return next(map(self._as_shown, listing.rows_to_draw()), None)

    def refresh(self) -> View | None:
        """Take in what an ingest has added. Returns None if nothing has changed."""
        with self._runner.connected() as db:
            if entries.revision(db) == self._revision:
                return None
        before = self.view
        self._load_steps(before.chosen)
        same = [step for step in self.view.steps if before.step and step.order == before.step.order]
        if same and (refs := self._refs_of(same[0])):
            current = before.refs[before.place]
            return self._show(same[0], refs, refs.index(current) if current in refs else 0)
        return self._enter(self._onward(1) + self._onward(-1)) or self._nothing()

    def reload(self, message: str) -> View:
        view = self.view
        return self._show(view.step, view.refs, view.place, message) if view.step else view

    def move(self, direction: int) -> View:
        """Go to the next or previous rollout, crossing into another step at either end."""
        view = self.view
        if view.step and 0 <= view.place + direction < len(view.refs):
            return self._show(view.step, view.refs, view.place + direction)
        return self._enter(self._onward(direction), 0 if direction > 0 else -1) or self._at_the_end(
            "rollout", direction
        )

    def move_step(self, direction: int) -> View:
        return self._enter(self._onward(direction)) or self._at_the_end("step", direction)

    def move_in_group(self, direction: int) -> View:
        ids = [member["id"] for member in self.view.group]
        if not (self.view.record and self.view.record["id"] in ids):
            return self._say("This rollout has no group.")
        return self.jump(ids[(ids.index(self.view.record["id"]) + direction) % len(ids)])

    def go_to_steps(self, steps: list[Step]) -> View:
        return self._enter(steps) or self._say("Nothing there passes the filter.")

    def go_to_run(self, series: Series) -> View:
        """Go to the nearest step of another run, and there to the same prompt, or else to the same place."""
        before = self.view
        number = (before.step and before.step.number) or 0
        steps = [step for step in before.steps if step.series == series]
        view = self.go_to_steps(sorted(steps, key=lambda step: abs((step.number or 0) - number)))
        if not (view.step and view.step.series == series and before.record):
            return view
        same = self._refs_of(view.step, before.record["prompt_id"]) if before.record["prompt_id"] else []
        return self._show(
            view.step, view.refs, view.refs.index(same[0]) if same else min(before.place, len(view.refs) - 1)
        )

    def next_sort(self) -> View:
        sorts = list(SORTS)
        self.view = self.view._replace(sort=sorts[(sorts.index(self.view.sort) + 1) % len(sorts)])
        return (self.view.step and self._enter([self.view.step])) or self.view

    def jump(self, typed: str) -> View:
        with self._runner.connected() as db:
            target = identify(db, typed, None, Filter())
        with self._runner.listing(target.filter, Order(limit=1)) as listing:
            ref = next(listing.refs, None)
            if ref is None:
                raise NotFoundError(f"{typed} is no longer in the database")
            step = step_of(listing.filtered.db, ref)
        refs = self._refs_of(step)
        if ref in refs:
            return self._show(step, refs, refs.index(ref))
        return self._show(step, [ref, *refs], 0, "This rollout is outside the filter.")

    def listed(self, refs: Sequence[int]) -> list[Row]:
        """Load a short row for each of these rollouts, with its question and the start of its output."""
        fields = [RECORD_FIELDS[key] for key in (*_LISTED_KEYS, "run", "split", "step", "input")]
        with self._runner.connected() as db:
            return [
                self._as_shown(row)
                | {"input": last_user_turn(row["input"] or "")[:_OPENING_BYTES]}
                | {"output": masked_opening(db, ref, _OPENING_BYTES) if row["chars"] else ""}
                for ref, row in zip(refs, load_records(db, refs, fields), strict=True)
            ]

    def visits(self, prompt_id: str) -> list[Row]:
        """List a prompt's rollouts in every run, whatever the filter."""
        everywhere = Filter(with_earlier_attempts=True).with_condition(PromptIds([prompt_id]))
        with self._runner.listing(everywhere, Order(limit=_MOST_VISITS)) as listing:
            return self.listed(list(listing.refs))

    def matches(self, text: str, keep_going: Callable[[int], bool]) -> Matches:
        """Find the rollouts within the filter that hold a text.

        `keep_going` is told the count so far, and can stop it.
        """
        chosen, count = self.view.chosen, 0
        found: Matches = defaultdict(set)
        finder = chosen._replace(texts=(TextTest(text, False, True),), searches=(), ignore_case=text.islower())
        scopes = ("any", "calls") if json_may_escape(text) else ("any",)
        allowed = None
        if chosen.texts or chosen.searches:
            with self._runner.listing(chosen, Order()) as listing:
                allowed = set(listing.refs)
        with self._runner.connected() as db:
            with db.snapshot():
                scans = [FilteredRows(db, finder._replace(scope=s)).unordered() for s in scopes]
            for refs in chain.from_iterable(scans):
                for ref, step in entries.steps_of(
                    db, [ref for ref in refs if allowed is None or ref in allowed]
                ).items():
                    count += ref not in found[step]
                    found[step].add(ref)
                if not keep_going(count):
                    break
        return found

    def next_match(self, matches: Matches) -> View:
        """Go to the next rollout that matches. After the last one comes the first."""
        view = self.view
        here = matches.get(view.step.ref, set()) if view.step else set()
        if view.step and (later := [at for at in range(view.place + 1, len(view.refs)) if view.refs[at] in here]):
            return self._show(view.step, view.refs, later[0])
        for step in self._onward(1) + self._onward(-1, inclusive=True)[::-1]:
            refs = self._refs_of(step) if matches.get(step.ref) else []
            if places := [at for at, ref in enumerate(refs) if ref in matches[step.ref]]:
                return self._show(step, refs, places[0])
        return self._say("")

    def _sampled(self, chosen: Filter) -> Filter:
        if self._sample is None:
            return chosen
        with self._runner.listing(chosen, self._sample) as listing:
            return chosen.with_condition(Lookup(f"e.ref {in_refs(listing.refs)}"))

    def _as_shown(self, row: Row) -> Row:
        return row | {key: blank for key, blank in _BLANKS.items() if key in row} if self.view.is_blind else row

    def _load_steps(self, chosen: Filter) -> None:
        with self._runner.filtered(chosen) as rows:
            self._revision = entries.revision(rows.db)
            id_length = entries.short_id_length(rows.db)
            self.view = self.view._replace(chosen=chosen, steps=rows.steps, means=(), id_length=id_length)

    def _onward(self, direction: int, inclusive: bool = False) -> list[Step]:
        steps, here = self.view.steps[::direction], self.view.step
        if here is None:
            return list(steps) if direction > 0 else []
        is_beyond = operator.gt if direction > 0 else operator.lt
        return [step for step in steps if is_beyond(step.order, here.order) or (inclusive and step.order == here.order)]

    def _refs_of(self, step: Step, prompt_id: str | None = None) -> list[int]:
        chosen = self.view.chosen._replace(only_steps=(step.ref,))
        chosen = chosen.with_condition(PromptIds([prompt_id])) if prompt_id else chosen
        with self._runner.listing(chosen, Order(self.view.sort)) as listing:
            return list(listing.refs)

    def _enter(self, steps: list[Step], place: int = 0) -> View | None:
        """Show the first of these steps in which something passes the filter."""
        if steps and (refs := self._refs_of(steps[0])):
            return self._show(steps[0], refs, place % len(refs))
        others = self.view.chosen._replace(only_steps=tuple(step.ref for step in steps[1:]))
        with self._runner.listing(others, Order(limit=1)) as listing:
            found = [step_of(listing.filtered.db, ref) for ref in listing.refs]
        return self._enter(found, place) if found else None

    def _show(self, step: Step, refs: Sequence[int], place: int, message: str = "") -> View:
        view = self.view
        with self._runner.connected() as db:
            [record] = load_records(db, [refs[place]], [*RECORD_FIELDS.values(), *fields_to_draw(db)], _MOST_BYTES)
            means = view.means
            if not view.is_blind and step.series not in {other.series for other, _ in means}:
                health = SummaryCache(db).health
                means = [(other, health(other.ref).scores.mean) for other in view.steps if other.series == step.series]
        group: list[Row] = []
        if record["group_id"]:
            members = Filter(with_earlier_attempts=True).with_condition(GroupIds([record["group_id"]]))
            order = Order(None if view.is_blind else "-score", _MOST_IN_A_GROUP)
            with self._runner.listing(members, order, _LISTED_KEYS) as listing:
                group = list(map(self._as_shown, listing.rows()))
        record = self._as_shown(record)
        self.view = view._replace(step=step, refs=refs, place=place, record=record, group=group, means=means)
        return self._say(message)

    def _nothing(self) -> View:
        self.view = self.view._replace(step=None, refs=(), place=0, record=None, group=(), means=())
        with self._runner.filtered(self.view.chosen) as rows:
            return self._say(why_empty(rows))

    def _at_the_end(self, noun: str, direction: int) -> View:
        return self._say(f"This is the {'last' if direction > 0 else 'first'} {noun}.")

    def _say(self, message: str) -> View:
        self.view = self.view._replace(message=message)
        return self.view
