"""HTML for notebooks. All that a dump says is escaped, and kept from the notebook's own rendering of mathematics."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

from rq.core.jsontext import as_text
from rq.core.wording import significant

_MOST_ROWS, _LONGEST_CELL, _LONGEST_TEXT = 60, 400, 100_000
_LEFT = 'style="text-align: left; white-space: pre-wrap; overflow-wrap: anywhere"'


def report_html(columns: Sequence[str], rows: Sequence[Mapping[str, object]], notes: Iterable[str]) -> str:
    head = "".join(f"<th>{escape(name)}</th>" for name in columns)
    body = "".join(f"<tr>{''.join(_cell(row.get(name)) for name in columns)}</tr>" for row in rows[:_MOST_ROWS])
    cut = [f"The first {_MOST_ROWS} of {len(rows):,} rows."] if len(rows) > _MOST_ROWS else []
    remarks = "".join(f"<p>{escape(note)}</p>" for note in (*cut, *notes))
    return _block(f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{remarks}")


def rollout_html(record: Mapping[str, object]) -> str:
    facts = {key: value for key, value in record.items() if key not in ("input", "output", "extra")}
    table = "".join(f"<tr><th>{key}</th>{_cell(value)}</tr>" for key, value in facts.items() if value is not None)
    texts = (
        f"<details{' open' * (key != 'extra')}><summary>{key}</summary>"
        f"<pre {_LEFT}>{_text(record[key], _LONGEST_TEXT)}</pre></details>"
        for key in ("input", "output", "extra")
        if record[key]
    )
    return _block(f"<table>{table}</table>{''.join(texts)}")


def _block(html: str) -> str:
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def _cell(value: object) -> str:
    if value is None or isinstance(value, int | float):
        return f"<td>{'' if value is None else significant(value) if isinstance(value, float) else value}</td>"
    return f"<td {_LEFT}>{_text(value, _LONGEST_CELL)}</td>"


def _text(value: object, longest: int) -> str:
    text = as_text(value)
    return escape(text if len(text) <= longest else f"{text[:longest]}… ({len(text):,} characters)")
