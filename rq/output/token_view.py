"""A rollout token by token, with its per-token numbers coloured by size."""

from collections.abc import Iterator

from rich.cells import set_cell_size
from rich.text import Text

from rq.core.report import Kind, Report, Row
from rq.output.blocks import Block, Lines, Medium
from rq.output.detail import Detail
from rq.output.tables import one_line

_TOKEN_WIDTH = 26


def token_blocks(record: Row, report: Report, medium: Medium) -> Iterator[Block]:
    yield Lines([*Detail(medium.width).header(record | {"extra": {}}), *_token_lines(report)])


def _token_lines(report: Report) -> Iterator[Text]:
    measures = [name for name, kind in report.kinds.items() if kind is Kind.SIGNED]
    largest = {name: max((abs(row[name] or 0) for row in report), default=0) or 1 for name in measures}
    heading = f"{'#':>6} {'id':>7}  {'token':<{_TOKEN_WIDTH}}" + "".join(f"{name:>10}" for name in measures)
    part = None
    for row in report:
        if row["part"] != part:
            part = row["part"]
            yield Text(f"── {part}", "bold")
            yield Text(heading, "dim")
        line = Text.assemble(
            (f"{row['position']:>6} {'' if row['id'] is None else row['id']:>7}  ", "dim"), _token(row)
        )
        for name in measures:
            if row[name] is None:
                line.append(" " * 10)
            else:
                line.append(f"{row[name]:>10.3f}", _colour(row[name] / largest[name]))
        line.rstrip()
        yield line


def _token(row: Row) -> Text:
    text = one_line(row["token"] or "").replace(" ", "·")[: _TOKEN_WIDTH - 8]
    if row["count"] > 1:
        text += f"×{row['count']}"
    if row["special"]:
        text += " special"
    return Text(set_cell_size(text, _TOKEN_WIDTH), "bold blue" if row["special"] else "")


def _colour(share: float) -> str:
    hue = "green" if share > 0 else "red"
    return "dim" if abs(share) < 0.1 else hue if abs(share) < 0.6 else f"bold reverse {hue}"
