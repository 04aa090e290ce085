"""What was asked for, checked and resolved into one immutable value."""

from typing import NamedTuple

from rq.query.filters.conditions import Condition
from rq.query.filters.ranges import Choice

SCOPES_OF_PARTS = ("model", "reasoning", "calls", "results", "final")


class TextTest(NamedTuple):
    text: str
    is_regex: bool
    is_wanted: bool


class Filter(NamedTuple):
    runs: tuple[str, ...] = ()
    splits: tuple[str, ...] = ()
    steps: tuple[Choice, ...] = ()
    with_earlier_attempts: bool = False
    only_steps: tuple[int, ...] | None = None  # Refs, in the order to list them
    conditions: tuple[Condition, ...] = ()
    texts: tuple[TextTest, ...] = ()
    searches: tuple[str, ...] = ()
    scope: str = "output"
    ignore_case: bool = False
    typed: tuple[tuple[str, str], ...] = ()  # Each keyword and value, for a command that must repeat them

    def with_condition(self, condition: Condition) -> "Filter":
        return self._replace(conditions=(*self.conditions, condition))

    def for_whole_steps(self) -> "Filter":
        """This filter without its tests of single rows.

        It lists what to keep, so that a filter which is added later counts as a test of rows until someone says
        otherwise.
        """
        steps = Filter(self.runs, self.splits, self.steps, self.with_earlier_attempts, self.only_steps)
        return steps._replace(scope=self.scope, ignore_case=self.ignore_case, typed=self.typed)

    @property
    def takes_whole_steps(self) -> bool:
        return self == self.for_whole_steps()
