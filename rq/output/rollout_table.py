"""A list of rollouts, each with a one-line excerpt around its match."""

from functools import partial

from rich.text import Text

from rq.conversation.turns import last_user_turn
from rq.core.report import Kind, Kinds, Row
from rq.output.blocks import Table, TableStyle
from rq.output.tables import MATCH_STYLE, one_line
from rq.output.text import with_pads_counted
from rq.query.text.highlight import Highlighter

KEYS = ("id", "run", "split", "step", "score", "advantage", "chars", "request_id", "input", "output")
_WIDE = 150


def rollouts_table(kinds: Kinds, rows: list[Row], highlighter: Highlighter, sorted_by: list[str], width: int) -> Table:
    columns = ["id", "run", "split", "step", "score", "advantage", "chars"]
    columns += [name for name in sorted_by if name not in (*columns, "input", "output")]
    if width >= _WIDE and highlighter.scope != "input":
        columns.append("prompt")
        rows = [row | {"prompt": row["input"] and last_user_turn(row["input"])} for row in rows]
    spare = [name for name in ("prompt", "chars", "advantage", "split", "step") if name not in sorted_by]
    label = {"any": "text", "model": "output"}.get(highlighter.scope, highlighter.scope)
    draw = partial(excerpt, highlighter)
    style = TableStyle(spare, "excerpt", 36, draw=draw, labels={"excerpt": label, "advantage": "adv"})
    return Table({name: kinds.get(name, Kind.TEXT) for name in (*columns, "excerpt")}, rows, style)


def excerpt(highlighter: Highlighter, row: Row, width: int) -> Text:
    side, text, span = highlighter.excerpt(row, width, with_pads_counted)
    if not text:
        return Text("(no text)" if row[side] is None else "(none)" if row[side] else "(empty)", "dim")
    line = Text(one_line(text), no_wrap=True)
    if span:
        line.stylize(MATCH_STYLE, *span)
    return Text.assemble(("input: ", "dim"), line) if side == "input" and highlighter.scope == "any" else line
