"""Draw blocks on a page. All text goes through `_text`, so that what a dump says stays text."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files

from rich.text import Text

from rq.api import Database
from rq.core.chart import Chart
from rq.core.commands import command_line
from rq.core.report import Row
from rq.core.wording import listing, number, step_range, steps_in_words
from rq.output.blocks import Block, Charts, Command, Example, Lines, Medium, Paragraph, Rollouts, Table
from rq.output.detail import Detail
from rq.output.html.svg import COLOURS, chart_svg
from rq.output.tables import MATCH_STYLE, cell
from rq.output.text import inert

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_PARAGRAPHS = {"plain": "<p>{}</p>", "heading": "<h2>{}</h2>", "note": '<p class="note">{}</p>', "warning": "<p>{}</p>"}
_SHOWN_CHARS, _CONTEXT = 1500, 400
_FACTS = ("advantage", "chars", "tokens", "stop_reason", "request_id", "group_id", "prompt_id", "ground_truth")


def _text(text: str) -> str:
    return escape(inert(text))


class Page:
    def __init__(self, title: str, database: Database, id_length: int) -> None:
        self._title, self._database, self._id_length = title, database, id_length
        self._parts = [f"<h1>{_text(title)}</h1>"]

    def as_html(self) -> str:
        style = files(__package__).joinpath("page.css").read_text("utf-8")
        head = [
            '<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            f"<title>{_text(self._title)}</title>",
            f"<style>\n{style}</style>",
        ]
        return "\n".join(["<!doctype html>", '<html lang="en">', *head, *self._parts, "</html>\n"])

    def medium(self) -> Medium:
        return Medium(is_page=True)

    def draw(self, block: Block) -> None:
        match block:
            case Paragraph(text, style):
                self._parts.append(_PARAGRAPHS[style].format(_text(text)))
            case Charts(charts, undrawn):
                self._charts(charts, undrawn)
            case Table():
                self._table(block)
            case Command(arguments):
                line = command_line(arguments, self._database.path)
                self._parts.append(f'<pre class="command">{_text(line)}</pre>')
            case Example():
                detail = Detail(marked_by=block.marked_by)
                self._rollout(self._database.example(block.id), detail, block.remark or "example", block.is_open)
            case Rollouts(kind, records, detail):
                if kind == "pair":
                    self.draw(Lines(detail.first_difference(records[0], records[-1])))
                for record in records:
                    self._rollout(record, detail)
            case Lines(lines):
                self._parts.append(_body(Text("\n").join(lines)))

    def _charts(self, charts: Sequence[Chart], undrawn: Sequence[str]) -> None:
        charts = [chart for chart in charts if chart.is_drawable]
        figures = [
            f"<figure><figcaption>{_text(chart.title)}</figcaption>"
            f"{chart_svg(chart, salt=f'{len(self._parts)}-{place}')}</figure>"
            for place, chart in enumerate(charts)
        ]
        self._parts.append(f'<div class="charts">{"".join(figures)}</div>')
        if charts and len(charts[0].lines) > 1:
            pairs = zip(charts[0].lines, COLOURS, strict=False)
            keys = (f'<span><b style="color: {colour}">━━</b> {_text(line.name)}</span>' for line, colour in pairs)
            self._parts.append(f'<p class="legend">{" ".join(keys)}</p>')
        if charts and undrawn:
            self.draw(Paragraph(f"Not drawn: {listing(undrawn)}.", "note"))

    def _table(self, block: Table) -> None:
        rows, (title, kinds) = block.rows, block.title_and_columns()
        if title:
            self.draw(Paragraph(title, "note"))
        names = [name for name in kinds if not (block.has_step_ranges and name == "last_step")]
        is_text = {name: any(isinstance(row[name], str) for row in rows) for name in names}
        classes = {name: "" if is_text[name] else ' class="number"' for name in names}
        labels = block.style.labels if block.style else {}
        lines = ["".join(f"<th{classes[name]}>{_text(labels.get(name, name))}</th>" for name in names)]
        lines += ["".join(f"<td{classes[n]}>{self._cell(block, n, row)}</td>" for n in names) for row in rows]
        body = "\n".join(f"<tr>{line}</tr>" for line in lines)
        self._parts.append(f'<div class="scrolls"><table>\n{body}\n</table></div>')

    def _rollout(self, record: Row, detail: Detail, role: str = "", is_open: bool = True) -> None:
        score = "no score" if record["score"] is None else f"score {number(record['score'])}"
        place = [record["run"], record["split"], steps_in_words(record["step"], None)]
        title = " · ".join([*filter(None, [role]), record["id"][: self._id_length], *place, score])
        facts = {key: record[key] for key in _FACTS if record[key] is not None} | record["extra"]
        pairs = "".join(
            f"<dt>{_text(key)}</dt><dd>{_text(detail.value(value).plain)}</dd>" for key, value in facts.items()
        )
        self._parts += [
            f'<details class="rollout"{" open" if is_open else ""}><summary>{_text(title)}</summary>',
            *(f"<p>{_text(line.plain)}</p>" for line in detail.labels(record)),
            f"<details><summary>Fields</summary><dl>{pairs}</dl></details>",
            _input(detail.input(record)),
            _body(Text("\n").join(text for _, text in detail.output(record))),
            "</details>",
        ]

    def _cell(self, block: Table, name: str, row: Row) -> str:
        if name == "step" and block.has_step_ranges:
            return step_range(row["step"], row["last_step"])
        return _text(cell(block.kinds[name], row[name], self._id_length).plain)


def _matches(text: Text) -> list[tuple[int, int]]:
    return sorted((span.start, span.end) for span in text.spans if span.style == MATCH_STYLE)


def _input(text: Text) -> str:
    return f"<details{' open' if _matches(text) else ''}><summary>Input</summary>{_body(text)}</details>"


def _body(drawn: Text) -> str:
    """Draw a text. A long one is folded, except around its first match, or else at its start."""
    text, spans = drawn.plain, _matches(drawn)
    start = spans[0][0] - _CONTEXT if spans and spans[0][0] > _SHOWN_CHARS - _CONTEXT else 0
    end = start + _SHOWN_CHARS if len(text) > start + _SHOWN_CHARS + _CONTEXT else len(text)
    before, shown, after = (_marked(text, spans, *edges) for edges in ((0, start), (start, end), (end, len(text))))
    return _folded(before, start, "before") + shown + _folded(after, len(text) - end, "more")


def _marked(text: str, spans: list[tuple[int, int]], start: int, end: int) -> str:
    parts, at = [], start
    for first, last in spans:
        first, last = max(first, at), min(last, end)
        if first < last:
            parts += [_text(text[at:first]), f"<mark>{_text(text[first:last])}</mark>"]
            at = last
    return f"<pre>\n{''.join(parts)}{_text(text[at:end])}</pre>"


def _folded(html: str, chars: int, where: str) -> str:
    return f"<details><summary>{chars:,} characters {where}</summary>{html}</details>" if chars else ""
