"""A list of rollouts, each with its answer and one line: around its match, or else where the model stopped."""

from functools import partial

from rich.cells import cell_len
from rich.text import Text

from rq.api import Filter
from rq.conversation.parts import TURN, unpacked
from rq.conversation.scopes import KINDS, without_ending
from rq.conversation.turns import last_user_turn
from rq.core.report import Kind, Kinds, Row
from rq.core.wording import shortened
from rq.output.blocks import Table, TableStyle
from rq.output.tables import MATCH_STYLE, one_line
from rq.output.text import with_pads_counted
from rq.query.listing import PARTS_FIELD
from rq.query.text.highlight import Highlighter

KEYS = ("id", "run", "split", "step", "score", "advantage", "chars", "prompt_id", "input", "output", "final_answer")
_LEAST_USEFUL_FIRST = ("prompt", "chars", "advantage", "split", "final_answer", "task", "step")
_WIDE, _WIDEST_ANSWER = 150, 16


def rollouts_table(kinds: Kinds, rows: list[Row], highlighter: Highlighter, sorted_by: list[str], width: int) -> Table:
    columns = ["id", "run", "split", "step", "task", "score", "advantage", "chars", "final_answer"]
    rows = [row | {"final_answer": _briefly(row["final_answer"])} for row in rows]
    columns += [name for name in sorted_by if name not in (*columns, "input", "output")]
    if width >= _WIDE and highlighter.scope != "input":
        columns.append("prompt")
        rows = [row | {"prompt": row["input"] and last_user_turn(row["input"])} for row in rows]
    spare = [name for name in _LEAST_USEFUL_FIRST if name not in sorted_by]
    label = {"any": "text", "model": "output"}.get(highlighter.scope, highlighter.scope)
    draw = partial(excerpt, highlighter)
    labels = {"excerpt": label, "advantage": "adv", "final_answer": "answer"}
    style = TableStyle(spare, "excerpt", 36, draw=draw, labels=labels)
    return Table({name: kinds.get(name, Kind.TEXT) for name in (*columns, "excerpt")}, rows, style)


def matches_table(kinds: Kinds, rows: list[Row], chosen: Filter) -> Table:
    highlighter = Highlighter(chosen)

    def draw(row: Row, width: int) -> Text:
        text = row["snippet"] or ""
        spans = highlighter.spans(text)
        start = max(0, spans[0][0] - width // 3) if spans and len(text) > width else 0
        line = Text(one_line(text), no_wrap=True)
        for span in spans:
            line.stylize(MATCH_STYLE, *span)
        return Text.assemble("…", line[start:]) if start else line

    return Table(kinds, rows, TableStyle((), "snippet", draw=draw) if "snippet" in kinds else None)


def excerpt(highlighter: Highlighter, row: Row, width: int) -> Text:
    side, text, span = highlighter.excerpt(row, width, with_pads_counted)
    if not text:
        return Text("(no text)" if row[side] is None else "(none)" if row[side] else "(empty)", "dim")
    if side == "output" and not span and len(row["output"]) == row["chars"]:  # A huge one is loaded only in part
        return _ending(with_pads_counted(text if highlighter.scope in KINDS else _last_turn(row)), width)
    line = Text(one_line(text), no_wrap=True)
    if span:
        line.stylize(MATCH_STYLE, *span)
    return Text.assemble(("input: ", "dim"), line) if side == "input" and highlighter.scope == "any" else line


def _briefly(answer: object) -> object:
    return shortened(answer, _WIDEST_ANSWER) if isinstance(answer, str) else answer


def _last_turn(row: Row) -> str:
    output = row["output"].encode()
    turns = [output[start:end] for kind, start, end, _ in unpacked(row[PARTS_FIELD.name]) if kind == TURN]
    return without_ending(turns[-1]).decode() if turns else str(row["output"])


def _ending(text: str, width: int) -> Text:
    """As much of the end of a text as fits, since that is where a grader looks."""
    line = one_line(text[-width - 1 :])
    if cell_len(line) > width:
        while line and cell_len(line) >= width:
            line = line[1:]
        line = f"…{line}"
    return Text(line, no_wrap=True)
