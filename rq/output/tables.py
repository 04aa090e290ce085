"""Rich tables that fit the screen: text is cut, and the least useful columns give way."""

from collections.abc import Callable

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from rq.conversation.turns import last_user_turn
from rq.core import jsontext
from rq.core.report import Kind, Kinds
from rq.core.wording import number, share, signed, significant, step_range
from rq.output import blocks
from rq.output.blocks import TableStyle
from rq.output.text import inert, with_pads_counted

MATCH_STYLE = "bold black on yellow"
_LONGEST_CELL = 2000
_NARROWEST_TEXT = 12


def one_line(text: str) -> str:
    return inert(text[:_LONGEST_CELL]).replace("\n", "↵").replace("\t", " ")


def cell(kind: Kind, value: object, id_length: int = 16) -> Text:
    if value is None:
        return Text("-", "dim")
    if isinstance(value, bool):
        return Text(jsontext.dumps(value))
    if isinstance(value, int | float):
        return _number_cell(kind, value)
    if not isinstance(value, str):
        return Text(one_line(with_pads_counted(jsontext.dumps(value))))
    if kind is Kind.ID and len(value) == 16:
        return Text(one_line(value[:id_length]), "cyan")
    return Text(one_line(with_pads_counted(last_user_turn(value) if kind is Kind.PROMPT else value)))


def _number_cell(kind: Kind, value: float) -> Text:
    if kind is Kind.SHARE and 0 <= value <= 1:
        return Text(share(value))
    if kind in (Kind.SIGNED, Kind.SIGNED_SHARE) and value:
        return Text(signed(value, number if kind is Kind.SIGNED else share), "green" if value > 0 else "red")
    if kind is Kind.STEP:
        return Text(str(value))
    if kind is Kind.METRIC:
        return Text(significant(value))
    return Text(number(round(value) if kind is Kind.LENGTH else value))


def build_table(block: blocks.Table, kinds: Kinds, width: int, id_length: int) -> tuple[Table, list[str]]:
    """Lay out these columns of a table. Also return the names of those that there was no room for."""
    rows, style = block.rows, block.style or TableStyle()
    drawn = style.stretchy if style.draw else None
    cells = {
        name: _cells(kind, [row[name] for row in rows], id_length) for name, kind in kinds.items() if name != drawn
    }
    if block.has_step_ranges and "last_step" in cells:
        cells["step"] = [Text(step_range(row["step"], row["last_step"])) for row in rows]
        del cells["last_step"]
    headers = {
        name: _header(style.labels.get(name, name), cells.get(name)) for name in kinds if name in (*cells, drawn)
    }
    widths = {
        name: max([*map(cell_len, header.split("\n")), *(text.cell_len for text in cells.get(name, ()))])
        for name, header in headers.items()
    }
    numeric = {name for name in cells if not any(isinstance(row[name], str | list | dict) for row in rows)}
    if drawn:
        widths[drawn] = width
    left_out = _fit(widths, numeric, {name for name in kinds if kinds[name] is Kind.ID}, style, width)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style="bold")
    for name, column_width in widths.items():
        table.add_column(
            Text(headers[name]),
            width=column_width,
            justify="right" if name in numeric else "left",
            no_wrap=name not in style.wraps,
            overflow="fold" if name in style.wraps else "ellipsis",
        )
    for index, row in enumerate(rows):
        table.add_row(
            *(style.draw(row, widths[name]) if style.draw and name == drawn else cells[name][index] for name in widths)
        )
    return table, left_out


def _cells(kind: Kind, values: list[object], id_length: int) -> list[Text]:
    """Draw a column. Its numbers get the same decimals, so that their points line up."""
    texts = [cell(kind, value, id_length) for value in values]
    plain = [
        (text, value)
        for text, value in zip(texts, values, strict=True)
        if isinstance(value, int | float) and text.plain[-1].isdigit() and "e" not in text.plain
    ]
    decimals = max((len(text.plain.partition(".")[2]) for text, _ in plain), default=0)
    for text, value in plain if decimals and kind not in (Kind.STEP, Kind.LENGTH) else ():
        text.plain = f"{value + 0.0:{'+' if text.plain[0] == '+' else ''},.{decimals}f}"
    return texts


def _header(label: str, texts: list[Text] | None) -> str:
    """Break a column's name into two lines where one would be wider than the values."""
    label = one_line(label)
    is_wide = texts is not None and len(label) > max((text.cell_len for text in texts), default=0)
    return "\n".join(label.rsplit("_", 1)) if is_wide and not label.startswith("_") else label


def _fit(widths: dict[str, int], numeric: set[str], ids: set[str], style: TableStyle, width: int) -> list[str]:
    """Shrink `widths` in place until the table fits, and return the columns that had to be dropped."""

    def excess(caps: Callable[[str], int]) -> int:
        return sum(min(value, caps(name)) + 2 for name, value in widths.items()) - 2 - width

    def comfortable(name: str) -> int:
        return width if name in numeric else style.wanted_width if name == style.stretchy else 36

    left_out = []
    for name in style.spare:
        if name in widths and excess(comfortable) > 0:
            left_out.append(name)
            del widths[name]
    if style.stretchy in widths and excess(lambda _: width) > 0:
        room = widths[style.stretchy] - excess(lambda name: 10**9 if name == style.stretchy else comfortable(name))
        widths[style.stretchy] = min(widths[style.stretchy], max(room, style.wanted_width))
    while sum(widths.values()) + 2 * len(widths) - 2 > width:
        widest = max(widths, key=lambda name: 0 if name in numeric | ids else widths[name])
        if widths[widest] > _NARROWEST_TEXT and widest not in numeric | ids:
            widths[widest] -= 1
        elif len(widths) > 1:
            left_out.append(widths.popitem()[0])
        else:
            widths[widest] = width
    return left_out
