"""A rollout token by token, with its per-token numbers coloured by size."""

from collections.abc import Iterator

from rich.cells import set_cell_size
from rich.text import Text

from rq.core.report import Kind, Report, Row
from rq.output.blocks import Block, Lines, Medium, ShadedTokens
from rq.output.detail import Detail
from rq.output.tables import one_line

_TOKEN_WIDTH = 26


def token_blocks(record: Row, report: Report, medium: Medium) -> Iterator[Block]:
    header = Detail(medium.width).header(record | {"extra": {}})
    measures = [name for name, kind in report.kinds.items() if kind is Kind.SIGNED]
    if not (medium.is_page and measures):
        yield Lines([*header, *_token_lines(report, measures)])
        return
    yield Lines(header)
    texts = [f"{row['id']} " if row["token"] is None else row["token"] for row in report]
    texts = [text + f"×{row['count']}" * (row["count"] > 1) for text, row in zip(texts, report, strict=True)]
    for name in measures:
        yield ShadedTokens(name, [(text, row[name]) for text, row in zip(texts, report, strict=True)])


def _token_lines(report: Report, measures: list[str]) -> Iterator[Text]:
    widths = {name: max(10, len(name) + 2) for name in measures}
    largest = {name: max((abs(row[name] or 0) for row in report), default=0) or 1 for name in measures}
    heading = f"{'#':>6} {'id':>7}  {'token':<{_TOKEN_WIDTH}}" + "".join(
        f"{one_line(name):>{widths[name]}}" for name in measures
    )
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
                line.append(" " * widths[name])
            else:
                line.append(f"{row[name]:>{widths[name]}.3f}", _colour(row[name] / largest[name]))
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
