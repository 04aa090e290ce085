"""What `compare` is asked for, and the two selections that this gives for each split."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from rq.core.errors import QueryError
from rq.query.filters.conditions import Where
from rq.query.filters.filter import Filter
from rq.query.filters.ranges import parse_steps
from rq.query.hints import reasons_for_nothing
from rq.query.selection import Selection
from rq.query.steps import all_steps


class Side(NamedTuple):
    typed: str | None  # RUN, RUN@STEPS or @STEPS
    condition: str | None
    flag: str

    @property
    def name(self) -> str:
        return " where ".join(filter(None, (self.typed, self.condition)))


@dataclass(frozen=True)
class CompareRequest:
    side_a: str | None
    side_b: str | None
    a: str | None
    b: str | None
    by: str | None
    prompts: bool
    each: bool = False

    def __post_init__(self) -> None:
        if not ((self.side_a and self.side_b) or self.a or self.b):
            raise QueryError("compare needs two sides, such as 'exp1 exp2' or '@..20 @80..', or --a EXPR and --b EXPR")
        if self.each and (self.prompts or self.by or not self.side_b):
            raise QueryError("--each takes two sides, as in: base 'lr-*' --each. It doesn't go with --by or --prompts")
        if self.prompts and self.by:
            raise QueryError("--prompts lists only prompts, so it doesn't go with --by. Use --where for one slice")

    @property
    def sides(self) -> tuple[Side, Side]:
        """The two sides.

        Unless both are named they start from the same rollouts, and one condition leaves the rest to the other.
        """
        if self.side_a and self.side_b:
            return Side(self.side_a, self.a, "--a"), Side(self.side_b, self.b, "--b")
        a, b = self.a or f"({self.b}) is not true", self.b or f"({self.a}) is not true"
        both = self.side_a or self.side_b
        return Side(both, a, "--a" if self.a else "--b"), Side(both, b, "--b" if self.b else "--a")


def select_side(selection: Selection, side: Side) -> Selection:
    chosen = _named(selection, side.typed) if side.typed else selection.filter
    selected = selection.refiltered(
        chosen.with_condition(Where(side.condition, side.flag)) if side.condition else chosen
    )
    if not selected.occupied_steps:
        raise QueryError("; ".join([f"the side '{side.name}' has no rollouts", *reasons_for_nothing(selected.rows)]))
    return selected


def _named(selection: Selection, typed: str) -> Filter:
    chosen = selection.filter
    runs = {step.run for step in all_steps(selection.db)}
    run, _, steps = typed.rpartition("@") if "@" in typed and typed not in runs else (typed, "", "")
    if run not in runs and re.fullmatch(r"[0-9.,<>=]+|last", run):
        raise QueryError(f"there is no run named {run}. For steps, write @{run}")
    if steps:
        chosen = chosen._replace(steps=(*chosen.steps, parse_steps(steps)))
    if run and chosen.runs:  # Both must hold
        chosen = chosen._replace(only_steps=tuple(step.ref for step in selection.steps))
    return chosen._replace(runs=(run,)) if run else chosen
