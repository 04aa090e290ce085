"""Draw blocks on a page."""

from collections.abc import Sequence
from importlib.resources import files

from rich.text import Text

from rq.api import Database
from rq.core.chart import Chart
from rq.core.commands import command_line
from rq.core.report import Row
from rq.core.wording import listing, step_range
from rq.output.blocks import Block, Charts, Command, Example, Lines, Medium, Paragraph, Rollouts, ShadedTokens, Table
from rq.output.detail import Detail
from rq.output.html.rollouts import index_html, rollout_html
from rq.output.html.svg import COLOURS, chart_svg
from rq.output.html.text import escaped, folded
from rq.output.tables import cell

_HUES = {True: "0 114 178", False: "213 94 0"}  # By whether a value is above 0
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_PARAGRAPHS = {"plain": "<p>{}</p>", "heading": "<h2>{}</h2>", "note": '<p class="note">{}</p>', "warning": "<p>{}</p>"}


class Page:
    def __init__(self, title: str, database: Database, id_length: int) -> None:
        self._title, self._database, self._id_length = title, database, id_length
        self._parts = [f"<h1>{escaped(title)}</h1>"]

    def as_html(self) -> str:
        style = files(__package__).joinpath("page.css").read_text("utf-8")
        head = [
            '<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            f"<title>{escaped(self._title)}</title>",
            f"<style>\n{style}</style>",
        ]
        return "\n".join(["<!doctype html>", '<html lang="en">', *head, *self._parts, "</html>\n"])

    def medium(self) -> Medium:
        return Medium(is_page=True)

    def draw(self, block: Block) -> None:
        match block:
            case Paragraph(text, style):
                self._parts.append(_PARAGRAPHS[style].format(escaped(text)))
            case Charts(charts, undrawn):
                self._charts(charts, undrawn)
            case Table():
                self._table(block)
            case Command(arguments):
                line = command_line(arguments, self._database.path)
                self._parts.append(f'<pre class="command">{escaped(line)}</pre>')
            case Example():
                detail = Detail(marked_by=block.marked_by)
                record, role = self._database.example(block.id), block.remark or "example"
                self._parts.append(rollout_html(record, detail, self._id_length, role, block.is_open))
            case Rollouts(kind, records, detail):
                if kind == "pair":
                    self.draw(Lines(detail.first_difference(records[0], records[-1])))
                elif len(records) > 1:
                    self._parts.append(index_html(records, self._id_length))
                    self._parts.append('<a class="up" href="#list">List</a>')
                self._parts += (rollout_html(record, detail, self._id_length) for record in records)
            case ShadedTokens(title, tokens):
                self._shaded(title, tokens)
            case Lines(lines):
                self._parts.append(folded(Text("\n").join(lines)))

    def _charts(self, charts: Sequence[Chart], undrawn: Sequence[str]) -> None:
        charts = [chart for chart in charts if chart.is_drawable]
        figures = [
            f"<figure><figcaption>{escaped(chart.title)}</figcaption>"
            f"{chart_svg(chart, salt=f'{len(self._parts)}-{place}')}</figure>"
            for place, chart in enumerate(charts)
        ]
        self._parts.append(f'<div class="charts">{"".join(figures)}</div>')
        if charts and len(charts[0].lines) > 1:
            pairs = zip(charts[0].lines, COLOURS, strict=False)
            keys = (f'<span><b style="color: {colour}">━━</b> {escaped(line.name)}</span>' for line, colour in pairs)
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
        lines = ["".join(f"<th{classes[name]}>{escaped(labels.get(name, name))}</th>" for name in names)]
        lines += ["".join(f"<td{classes[n]}>{self._cell(block, n, row)}</td>" for n in names) for row in rows]
        body = "\n".join(f"<tr>{line}</tr>" for line in lines)
        self._parts.append(f'<div class="scrolls"><table>\n{body}\n</table></div>')

    def _shaded(self, title: str, tokens: Sequence[tuple[str, float | None]]) -> None:
        values = [value for _, value in tokens if value is not None]
        largest = max(map(abs, values), default=0) or 1
        spans = (_shaded_token(text, value, largest) for text, value in tokens)
        scale = f"From {min(values):.3g} to {max(values):.3g}. " if values else ""
        self.draw(Paragraph(title, "heading"))
        self.draw(Paragraph(f"{scale}Blue is above 0 and orange below. Point at a token for its value.", "note"))
        self._parts.append(f"<pre>\n{''.join(spans)}</pre>")

    def _cell(self, block: Table, name: str, row: Row) -> str:
        if name == "step" and block.has_step_ranges:
            return step_range(row["step"], row["last_step"])
        return escaped(cell(block.kinds[name], row[name], self._id_length).plain)


def _shaded_token(text: str, value: float | None, largest: float) -> str:
    if value is None:
        return escaped(text)
    colour = f"rgb({_HUES[value > 0]} / {0.7 * abs(value) / largest:.2f})"
    return f'<span title="{value:.4g}" style="background: {colour}">{escaped(text)}</span>'
