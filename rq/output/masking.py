"""Mask what an answer says about rollouts: its rows, sentences, charts and commands.

The rollouts' own text is masked when it is read, before anything is cut out of it. What is left for here are the
values and names that an analysis got from SQL, such as a slice's value, a tool's name or a run's name.
"""

from typing import TYPE_CHECKING, NamedTuple

from rq.core.chart import Chart
from rq.core.mask import Mask
from rq.core.report import Kind, Kinds, Report, Row
from rq.core.values import own_id
from rq.output.blocks import Block, Charts, Command, Example, Paragraph, Table

if TYPE_CHECKING:
    from rq.analysis.step_report import Binnable
    from rq.query.steps import Series


def masked_row(mask: Mask, kinds: Kinds, row: Row) -> Row:
    """Mask these columns of a row. rq's own ids stay, so that the row still leads to its rollouts."""
    if not mask:
        return row
    names = (name for name, kind in kinds.items() if name in row and not (kind is Kind.ID and own_id(row[name])))
    return row | {name: mask.value(row[name]) for name in names}


def masked_block(mask: Mask, block: Block) -> Block:
    match block:
        case _ if not mask:
            return block
        case Paragraph():
            return block._replace(text=mask.text(block.text))
        case Charts(charts, undrawn):
            return block._replace(
                charts=[_masked_chart(mask, chart) for chart in charts], undrawn=mask.value(list(undrawn))
            )
        case Table(kinds, rows, _, steps):
            rows = [masked_row(mask, kinds, row) for row in rows]
            return block._replace(rows=rows, steps=steps and _MaskedSteps(mask, steps))
        case Command(arguments):
            return block._replace(arguments=mask.value(list(arguments)))
        case Example():
            return block._replace(remark=mask.text(block.remark))
    return block  # It is made of records, which are masked already


def _masked_chart(mask: Mask, chart: Chart) -> Chart:
    lines = [line._replace(name=mask.text(line.name)) for line in chart.lines]
    return chart._replace(title=mask.text(chart.title), lines=lines)


class _MaskedSteps(NamedTuple):
    """Masks the rows that a screen makes anew when it bins the steps of a table."""

    mask: Mask
    steps: "Binnable"

    def widths_for(self, most_rows: int) -> dict["Series", int]:
        return self.steps.widths_for(most_rows)

    def in_bins(self, widths: dict["Series", int]) -> Report:
        report = self.steps.in_bins(widths)
        report[:] = [masked_row(self.mask, report.kinds, row) for row in report]
        return report
