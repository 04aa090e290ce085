"""A row per group. The facts are the whole group's; a filter only chooses which groups."""

from collections.abc import Iterator
from dataclasses import dataclass

from rq.analysis.row_order import fill
from rq.core.errors import QueryError
from rq.core.report import RUN_AND_SPLIT, Kind, Report, Row
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.store.groups import GroupFacts, groups_of_step

_KINDS = {
    **RUN_AND_SPLIT,
    "step": Kind.STEP,
    "group_id": Kind.ID,
    "prompt_id": Kind.ID,
    "rollouts": Kind.INTEGER,
    "distinct_outputs": Kind.INTEGER,
    "score_mean": Kind.NUMBER,
    "score_std": Kind.NUMBER,
    "uniform": Kind.BOOLEAN,
}


@dataclass(frozen=True)
class GroupsRequest:
    uniform: bool
    mixed: bool

    def __post_init__(self) -> None:
        if self.uniform and self.mixed:
            raise QueryError("a group is --uniform or --mixed, never both")


def groups(selection: Selection, request: GroupsRequest, order: Order) -> Report:
    report = Report(_KINDS)
    uniform = request.uniform if request.uniform or request.mixed else None
    having = None if selection.filter.takes_whole_steps else selection.includes

    def each_group() -> Iterator[GroupFacts]:
        for step in selection.occupied_steps:
            yield from groups_of_step(selection.db, step.ref, uniform, having)

    def describe(group: GroupFacts) -> Row:
        row = report.row(*group)
        row["uniform"] = bool(row["uniform"])
        return row

    fill(report, each_group, describe, order)
    if selection.occupied_steps and not report:
        kind = {True: "uniform ", False: "mixed ", None: ""}[uniform]
        report.note(f"No {kind}groups here. A group is the rollouts of one prompt in one step; 'rq steps' counts them.")
    elif any(row["score_std"] is None for row in report):
        report.note("No score_std where a group has fewer than two scored rollouts.")
    return report
