"""Which tools are called, how often they fail, and whether the reward favours calling them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import groupby
from operator import itemgetter

import orjson

from rq.analysis.row_order import in_order
from rq.analysis.step_report import as_curves, curve_kinds, slicing_for
from rq.analysis.uplift import difference
from rq.core.report import Kind, Report, Row
from rq.core.stats import Moments
from rq.query.ordering import Order
from rq.query.parallel_steps import for_each_step
from rq.query.selection import Selection
from rq.query.slicing import Key, Slicing
from rq.query.steps import Step
from rq.store.connection import Connection
from rq.store.conversations import Callers, callers
from rq.store.entries import id_of
from rq.store.groups import unreliable_groups

_STATISTICS = {
    "tool": Kind.TEXT,
    "calls": Kind.INTEGER,
    "rollouts": Kind.INTEGER,
    "errors": Kind.INTEGER,
    "error_rate": Kind.SHARE,
    "uplift": Kind.SIGNED,
    "uplift_se": Kind.NUMBER,
    "mixed_groups": Kind.INTEGER,
    "example_id": Kind.ID,
}


@dataclass(slots=True)
class _Use:
    """How one tool was used in one step."""

    calls: int = 0
    rollouts: int = 0
    errors: int = 0
    judged: int = 0  # The calls of which rq can tell whether they failed
    first: int = 2**63
    gaps: list[float] = field(default_factory=list)  # Per mixed group: its callers' mean score less the others'


_Uses = dict[str, _Use]


def tools(selection: Selection, by: str | None, order: Order) -> Report:
    slicing = slicing_for(selection, by, _STATISTICS)
    report = Report({**curve_kinds(slicing), **({"step": Kind.STEP} if by == "step" else {}), **_STATISTICS})
    for curve, steps in as_curves(slicing, _points(selection, slicing)).items():
        if by == "step":
            for step, uses in steps:
                report += _rows(selection.db, curve.cells | {"step": step.number}, [uses])
        else:
            report += _rows(selection.db, curve.cells, [uses for _, uses in steps])
    if not report and selection.occupied_steps:
        report.note("Nothing here calls a tool. rq knows the calls of chat messages and of the common templates.")
    if any(row["errors"] is None for row in report):
        report.note("No count of errors where the results are a terminal's screen, which has no return codes.")
    if any(row["uplift"] is None for row in report):
        report.note("No uplift where no group has scored rollouts both with the tool and without it.")
    return in_order(report, order)


def _points(selection: Selection, slicing: Slicing | None) -> Iterator[tuple[Step, Key, _Uses]]:
    no_groups = frozenset([None, *unreliable_groups(selection.db)])
    work = partial(_uses_by_key, selection.includes_in_its_step, slicing and slicing.key, no_groups)
    for step, by_key in for_each_step(selection, work):
        yield from ((step, key, uses) for key, uses in by_key.items())


def _uses_by_key(
    counted: str, key: str | None, no_groups: frozenset[int | None], db: Connection, step: int
) -> dict[Key, _Uses]:
    by_key: dict[Key, _Uses] = {}
    for (own_key, group), members in groupby(callers(db, step, counted, key), itemgetter(0, 1)):
        _add_group(by_key.setdefault(own_key, {}), list(members), is_group=group not in no_groups)
    return by_key


def _add_group(uses: _Uses, members: list[Callers], is_group: bool) -> None:
    names: set[str] = set()
    for _, _, called, rollouts, _, _, first in members:
        for name, (calls, judged, errors) in _tools_of(called).items():
            use = uses.get(name) or uses.setdefault(name, _Use())
            use.calls += calls * rollouts
            use.judged += judged * rollouts
            use.errors += errors * rollouts
            use.rollouts += rollouts
            use.first = min(use.first, first)
            names.add(name)
    for name in names if is_group and len(members) > 1 else ():
        if (gap := _gap(name, members)) is not None:
            uses[name].gaps.append(gap)


def _gap(name: str, members: list[Callers]) -> float | None:
    callers_scored = others_scored = 0
    callers_total = others_total = 0.0
    for _, _, called, _, scored, total, _ in members:
        if name in _tools_of(called):
            callers_scored, callers_total = callers_scored + scored, callers_total + total
        else:
            others_scored, others_total = others_scored + scored, others_total + total
    if not (callers_scored and others_scored):
        return None
    return difference(callers_total / callers_scored, others_total / others_scored)


@lru_cache(maxsize=4096)
def _tools_of(lines: str | None) -> dict[str, tuple[int, int, int]]:
    """Add up each tool's calls, judged calls and errors from the lines of JSON that a rollout's rows have."""
    found: dict[str, tuple[int, int, int]] = {}
    for line in lines.split("\n") if lines else ():
        for name, (calls, errors) in orjson.loads(line).items():
            all_calls, judged, all_errors = found.get(name, (0, 0, 0))
            found[name] = all_calls + calls, judged + (0 if errors is None else calls), all_errors + (errors or 0)
    return found


def _rows(db: Connection, cells: Row, steps: Iterable[_Uses]) -> list[Row]:
    by_name: defaultdict[str, list[_Use]] = defaultdict(list)
    for uses in steps:
        for name, use in uses.items():
            by_name[name].append(use)
    rows = [cells | _describe(db, name, uses) for name, uses in sorted(by_name.items())]
    return sorted(rows, key=lambda row: -row["calls"])


def _describe(db: Connection, name: str, uses: list[_Use]) -> Row:
    calls, errors = sum(use.calls for use in uses), sum(use.errors for use in uses)
    judged = sum(use.judged for use in uses)
    uplift = Moments.of([gap for use in uses for gap in use.gaps])
    return {
        "tool": name,
        "calls": calls,
        "rollouts": sum(use.rollouts for use in uses),
        "errors": errors if judged else None,
        "error_rate": errors / judged if judged else None,
        "uplift": uplift.mean and round(uplift.mean, 15) + 0.0,  # Gaps that cancel leave a rounding error
        "uplift_se": uplift.standard_error,
        "mixed_groups": uplift.n,
        "example_id": id_of(db, uses[0].first),
    }
