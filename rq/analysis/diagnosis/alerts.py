"""Decide which findings of a run that is still training to tell now: each once, and none that may yet be chance."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from rq.analysis.diagnosis.finding import Finding, Findings, Topic
from rq.core.report import Row

_STEPS_TO_HOLD = 2
_STEPS_TO_LEARN = 20  # A model may take this long to learn its format, or to find its first reward


class _Told(NamedTuple):
    run: str
    what: tuple[str, str]
    step: int  # That the run had reached


class Alerts:
    """Looking at every step gives chance many more tries than looking once does.

    So a finding is told only if it also held a few steps ago, unless it is certain, as a NaN is.
    """

    def __init__(self, look: Callable[[str | None, int | None], Findings]) -> None:
        """`look` runs `why` on all runs, or on one run up to a step."""
        self._look = look
        self._told: list[_Told] = []

    def new_findings(self) -> Findings:
        found = self._look(None, None)
        new, look_back = Findings(found.kinds, found.series), cache(self._what_held)
        for row in found:
            finding, steps = found.finding(row), found.steps.get(row["run"], [])
            if self._was_told(row, finding) or (finding.may_be_learned and 0 < len(steps) < _STEPS_TO_LEARN):
                continue
            needs_no_wait = finding.is_certain or finding.kind == "dump" or not steps
            earlier = steps[-1 - _STEPS_TO_HOLD] if len(steps) > _STEPS_TO_HOLD else None
            if needs_no_wait or (earlier is not None and _what(finding) in look_back(row["run"], earlier)):
                new.add(row, finding)
        for row in new:
            self._told.append(_Told(row["run"], _what(new.finding(row)), max(found.steps.get(row["run"]) or [0])))
        return new

    def _what_held(self, run: str, step: int) -> set[tuple[str, str]]:
        found = self._look(run, step)
        return {_what(found.finding(row)) for row in found}

    def _was_told(self, row: Row, finding: Finding) -> bool:
        """The estimate of an onset moves as steps arrive. So only what began after it was last told is new."""
        reached = [told.step for told in self._told if (told.run, told.what) == (row["run"], _what(finding))]
        return bool(reached) and (finding.step is None or finding.step <= max(reached))


def _what(finding: Finding) -> tuple[str, str]:
    """What stays the same from look to look. The phrase that stands for a behaviour doesn't."""
    return finding.kind, "" if finding.topic is Topic.PHRASE else finding.subject
